"""Which spaces mbsac takes, and how it writes them to JSON."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from gymnasium.vector import utils

from mbsac.errors import UsageError
from mbsac.limits import MAX_ACTION_SIZE, MAX_OBSERVATION_SIZE

LARGEST_BOUND = 1e30
IMAGE_SIZE = 1_024
_FLAT = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def leaves(space: spaces.Space, name: str) -> Iterator[tuple[str, Any]]:
    """The parts of a space in the order of flattening, each with its dotted name."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in parts:
            yield from leaves(part, f"{name}.{key}")
    else:
        yield name, space


def component_names(space: spaces.Space, name: str) -> list[str]:
    """A name for each number of a flattened element, such as `observation.tank[1]`."""
    return [
        f"{leaf_name}[{index}]" if spaces.flatdim(leaf) > 1 else leaf_name
        for leaf_name, leaf in leaves(space, name)
        for index in range(spaces.flatdim(leaf))
    ]


def batched(space: spaces.Space, elements: Sequence[Any]) -> Any:
    """Elements of a space as one batch, as a vector environment takes it."""
    empty: Any = utils.create_empty_array(space, len(elements))
    return utils.concatenate(space, elements, empty)


def check_space(space: Any, role: Literal["observation", "action"]) -> None:
    limit = MAX_ACTION_SIZE if role == "action" else MAX_OBSERVATION_SIZE
    if not isinstance(space, spaces.Space):
        raise UsageError(
            f"The {role} space must be a gymnasium.spaces space, not {type(space).__module__}."
            f"{type(space).__name__}. Spaces of the old Gym must be rebuilt with Gymnasium."
        )
    for name, leaf in leaves(space, role):
        (_check_action if role == "action" else _check_observation)(name, leaf)
    if not 0 < (size := spaces.flatdim(space)) <= limit:
        raise UsageError(f"The {role} has {size:,} numbers. mbsac takes from 1 to {limit:,}.")


def _check_observation(name: str, leaf: Any) -> None:
    if not isinstance(leaf, _FLAT):
        raise UsageError(
            f"The {name} is a {type(leaf).__name__} space, which has no fixed list of numbers. "
            "Wrap the environment to give a Box or a Discrete in its place."
        )
    axes, size = len(leaf.shape or ()), spaces.flatdim(leaf)
    if (axes >= 2 and leaf.dtype == np.uint8) or (axes >= 3 and size >= IMAGE_SIZE):
        raise UsageError(
            f"The {name} looks like an image ({leaf.dtype}, shape {leaf.shape}). mbsac learns "
            "from measurements: give it the state, or features that you extract from the image."
        )


def _check_action(name: str, leaf: Any) -> None:
    if not (isinstance(leaf, spaces.Box) and np.issubdtype(leaf.dtype, np.floating)):
        raise UsageError(
            f"The {name} space is {leaf}, which is discrete. mbsac needs continuous actions, a Box "
            "of floats: use the task's continuous version, or a library for discrete actions."
        )
    if not (np.abs(np.array([leaf.low, leaf.high], np.float64)) < LARGEST_BOUND).all():
        raise UsageError(
            f"The {name} space {leaf} is unbounded, so there is no range to explore. "
            "Give the Box the finite low and high that the actuators really have."
        )


def to_json(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "parts": [[key, to_json(part)] for key, part in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [to_json(part) for part in space]}
    if isinstance(space, spaces.Box):
        # As text, since JSON has no infinity.
        low, high = ([*map(str, bound.ravel().tolist())] for bound in (space.low, space.high))
        shape = list(space.shape)
        return {"type": "Box", "low": low, "high": high, "shape": shape, "dtype": str(space.dtype)}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "shape": list(space.shape)}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    return {"type": "MultiDiscrete", "n": space.nvec.tolist(), "start": space.start.tolist()}


def from_json(saved: dict[str, Any]) -> spaces.Space:
    match saved["type"]:
        case "Dict":
            # From pairs, Gymnasium keeps the order; from a dict, it sorts the keys.
            return spaces.Dict([(key, from_json(part)) for key, part in saved["parts"]])
        case "Tuple":
            return spaces.Tuple([from_json(part) for part in saved["parts"]])
        case "Box":
            dtype, shape = np.dtype(saved["dtype"]), tuple(saved["shape"])
            low, high = (
                np.array(saved[bound]) == "True"
                if dtype.kind == "b"
                else np.array(saved[bound], dtype)
                for bound in ("low", "high")
            )
            return spaces.Box(low.reshape(shape), high.reshape(shape), shape, dtype.type)
        case "MultiBinary":
            return spaces.MultiBinary(saved["shape"])
        case "Discrete":
            return spaces.Discrete(saved["n"], start=saved["start"])
        case _:
            return spaces.MultiDiscrete(saved["n"], start=saved["start"])


def structure(space: spaces.Space) -> dict[str, tuple[int, ...]]:
    """What two spaces must share for one agent to serve both. A Dict's order is no part of it."""
    return {name: (spaces.flatdim(leaf), *leaf.shape) for name, leaf in leaves(space, "")}
