"""What users hold: the agents, and loading and evaluating them."""

from mbsac.agent.agent import Agent
from mbsac.agent.evaluating import evaluate
from mbsac.agent.named import DDPG, MSAC, PPO, SAC, TD3, load

__all__ = ["DDPG", "MSAC", "PPO", "SAC", "TD3", "Agent", "evaluate", "load"]
