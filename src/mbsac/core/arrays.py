"""Code that runs both on the host, where acting is quickest, and in compiled updates."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

T = TypeVar("T")

Tensor = Any
"""A NumPy or a JAX array."""

Metrics = dict[str, jax.Array]


def namespace(array: Tensor) -> Any:
    return np if isinstance(array, np.ndarray) else jnp


def to_host(tree: T) -> T:
    """Copy to NumPy. A view would keep the device's buffer from being donated."""
    return jax.tree.map(np.array, tree)


def concatenate(*trees: T) -> T:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *trees)


def take(tree: T, index: Any) -> T:
    """Index the first axis of every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def put(tree: T, index: jax.Array, rows: T) -> T:
    """Write `rows` at `index` of the first axis. Rows whose index is past the end are dropped."""
    return jax.tree.map(lambda leaf, new: leaf.at[index].set(new, mode="drop"), tree, rows)
