"""How these checkpoints were made. They stand for users' files: never write them again."""

import json
from pathlib import Path

from environments import Reach
from support import small

HERE = Path(__file__).parent
TINY = {"hidden": (2,), "batch_size": 4, "warmup": 10, "update_every": 10}
MODEL = {"model.hidden": (2,), "model.termination_hidden": (2,), "imagined_capacity": 4}
MODEL |= {"critic_hidden": (2,)}

actions = {}
for algo in ("msac", "sac", "td3", "ddpg", "ppo"):
    agent = small(algo, Reach, **TINY, **(MODEL if algo == "msac" else {})).learn(25)
    agent.save(HERE / algo)
    actions[algo] = agent.act([0.3, -0.2, 0, 0]).tolist()
(HERE / "actions.json").write_text(json.dumps(actions))
