"""Parameters together with the state of their optimiser."""

import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

from mbsac.config.base import OffPolicyConfig, Optimiser

SETTLED = 20


class Trained[T](eqx.Module):
    parameters: T
    optimiser_state: optax.OptState


def start_training[T](optimiser: optax.GradientTransformation, parameters: T) -> Trained[T]:
    return Trained(parameters, optimiser.init(parameters))


def descend[T](optimiser: optax.GradientTransformation, old: Trained[T], gradient: T) -> Trained[T]:
    change, state = optimiser.update(gradient, old.optimiser_state, old.parameters)
    return Trained(optax.apply_updates(old.parameters, change), state)


def adam(
    learning_rate: optax.ScalarOrSchedule, clip: float = 0, epsilon: float = 1e-8
) -> optax.GradientTransformation:
    """The gradient's norm is clipped first, unless `clip` is 0."""
    clipping = optax.clip_by_global_norm(clip) if clip else optax.identity()
    return optax.chain(clipping, optax.adam(learning_rate, eps=epsilon))


def network_optimiser(
    name: Optimiser, rate: optax.ScalarOrSchedule, decay: Any, stacked: bool = False
) -> optax.GradientTransformation:
    """Only the networks' matrices decay, and only they get Muon's steps. The rest get Adam's."""

    def for_matrices(value: Any, otherwise: Any) -> Any:
        def choose(path: Any, leaf: jax.Array) -> Any:
            is_matrix = "weights" in jax.tree_util.keystr(path) and leaf.shape[-1] > 1
            return value if is_matrix else otherwise

        return lambda parameters: jax.tree.map_with_path(choose, parameters)

    if name == "adam":
        return optax.adamw(rate, weight_decay=decay, mask=for_matrices(True, False))
    axes = optax.contrib.MuonDimensionNumbers(int(stacked), stacked + 1)
    return optax.contrib.muon(
        rate,
        # After this preconditioning, two iterations fit a model as well as the usual five.
        ns_steps=2,
        preconditioning="aol",
        weight_decay=decay,
        consistent_rms=0.2,
        muon_weight_dimension_numbers=for_matrices(axes, None),
    )


def settled(value: float, pace: int, updates: Any) -> Any:
    """`value` is halved after `pace` updates, and falls as 1/t down to a floor. 0 is no fall."""
    return value / jnp.minimum(1 + updates / pace, SETTLED) if pace else value


def agent_optimiser(config: OffPolicyConfig) -> optax.GradientTransformation:
    """For the actor and the critics."""
    rate = functools.partial(settled, config.learning_rate, config.settling_updates)
    return network_optimiser(config.optimiser, rate, config.weight_decay)
