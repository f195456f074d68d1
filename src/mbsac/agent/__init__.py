"""What users hold: the agents, and loading, evaluating and exporting them."""

from mbsac.agent.agent import Agent
from mbsac.agent.evaluating import evaluate
from mbsac.agent.exporting import export
from mbsac.agent.named import DDPG, MSAC, PPO, SAC, TD3, load

__all__ = ["DDPG", "MSAC", "PPO", "SAC", "TD3", "Agent", "evaluate", "export", "load"]
