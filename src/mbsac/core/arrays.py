"""Code that runs both on the host, where acting is quickest, and in compiled updates."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

Tensor = Any
"""A NumPy or a JAX array."""

Metrics = dict[str, jax.Array]


class HostModule(eqx.Module):
    """A module that acts at every step. Equinox's own lookup takes a microsecond a field."""

    __getattribute__ = object.__getattribute__


def namespace(array: Tensor) -> Any:
    return np if isinstance(array, np.ndarray) else jnp


def to_host[T](tree: T) -> T:
    """Copy to NumPy. A view would keep the device's buffer from being donated."""
    return jax.tree.map(np.array, tree)


def concatenate[T](*trees: T) -> T:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *trees)


def take[T](tree: T, index: Any) -> T:
    """Index the first axis of every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def pick(array: Tensor, columns: Tensor) -> Tensor:
    """Index the last axis. A column past its end is 0."""
    xp, size = namespace(array), array.shape[-1]
    return xp.where(columns < size, array[..., xp.minimum(columns, size - 1)], 0)


def put[T](tree: T, index: jax.Array, rows: T) -> T:
    """Write `rows` at `index` of the first axis. Rows whose index is past the end are dropped."""
    return jax.tree.map(lambda leaf, new: leaf.at[index].set(new, mode="drop"), tree, rows)


def append_to_ring[T](ring: T, cursor: jax.Array, rows: T, wanted: jax.Array) -> T:
    """Write the wanted rows one after the other from `cursor` on, going round at the end."""
    capacity = len(jax.tree.leaves(ring)[0])
    return put(ring, jnp.where(wanted, (cursor + wanted.cumsum() - 1) % capacity, capacity), rows)
