"""The command line. It parses and calls; JAX is imported only once the arguments are sound."""

import logging
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

import tyro

from mbsac.cli import single, studies
from mbsac.errors import MbsacError, UsageError

COMMANDS: dict[str, Callable[..., None]] = {
    "train": single.train,
    "resume": single.resume,
    "eval": single.evaluate,
    "export": single.export,
    "compare": studies.compare,
    "report": studies.report,
}


def main(arguments: list[str] | None = None) -> None:
    logging.getLogger("mbsac").addHandler(logging.StreamHandler())
    sys.path.append("")  # So that `module:Id-v0` finds a module in the working folder.
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits none.
    signal.signal(signal.SIGTERM, lambda number, frame: _exit(128 + number, "Terminated."))
    try:
        tyro.extras.subcommand_cli_from_dict(
            COMMANDS,
            prog="mbsac",
            description="Model-Based Soft Actor-Critic, with SAC, TD3, DDPG and PPO beside it.",
            args=arguments,
            config=(tyro.conf.FlagCreatePairsOff,),
        )
    except UsageError as error:
        _exit(2, f"mbsac: {error}")
    except MbsacError as error:
        _exit(1, f"mbsac: {error}")
    except KeyboardInterrupt:
        _exit(128 + signal.SIGINT, "Interrupted.")


def _exit(status: int, message: str) -> NoReturn:
    print(message, file=sys.stderr)
    raise SystemExit(status)
