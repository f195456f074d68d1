"""Limiting the gradient that flows back through a batch, row by row."""

import functools

import jax
import jax.numpy as jnp


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def limit_gradient(rows: jax.Array, unit: jax.Array, limit: float) -> jax.Array:
    """`rows` as they are, but none passes back more than `limit` times the typical gradient.

    Lengths are measured with each column in its `unit`.
    """
    return rows


def _limited(limit: float, unit: jax.Array, gradient: jax.Array) -> tuple[jax.Array, None]:
    length = jnp.linalg.norm(gradient * unit, axis=-1, keepdims=True)
    # One huge row hardly moves this mean, and rows that have ended do not make it 0.
    largest = limit * jnp.sqrt(length).mean() ** 2
    return gradient * jnp.where(length > largest, largest / length, 1), None


limit_gradient.defvjp(lambda rows, unit, limit: (rows, unit), _limited)
