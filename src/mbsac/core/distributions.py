"""Diagonal Gaussians, plain and squashed by tanh."""

import math

import jax
import jax.numpy as jnp

from mbsac.core.arrays import Tensor, namespace

LOG_DEVIATION_RANGE = (-10.0, 2.0)


def gaussian_log_probability(noise: Tensor, log_deviation: Tensor) -> Tensor:
    """The log-density of `mean + exp(log_deviation) * noise`."""
    return -(0.5 * noise**2 + log_deviation + 0.5 * math.log(2 * math.pi)).sum(-1)


def _sample(output: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """A network's output holds the means, then the log deviations."""
    size = noise.shape[-1]
    log_deviation = output[..., size:].clip(*LOG_DEVIATION_RANGE)
    return output[..., :size] + namespace(output).exp(log_deviation) * noise, log_deviation


def squashed_sample(output: Tensor, noise: Tensor) -> Tensor:
    return namespace(output).tanh(_sample(output, noise)[0])


def squashed_log_probability(output: jax.Array, noise: jax.Array) -> jax.Array:
    """The log-density of `squashed_sample(output, noise)`."""
    sample, log_deviation = _sample(output, noise)
    # log(1 - tanh(x)^2), in the softplus form that stays finite where tanh rounds to 1.
    # It is spelled out because XLA vectorises log, but not the log1p in jax.nn.softplus.
    size = jnp.abs(sample)
    log_slope = 2 * (math.log(2) - size - jnp.log(1 + jnp.exp(-2 * size)))
    return gaussian_log_probability(noise, log_deviation) - log_slope.sum(-1)
