"""Parameters together with the state of their optimiser."""

from typing import Generic, TypeVar

import equinox as eqx
import optax

T = TypeVar("T")


class Trained(eqx.Module, Generic[T]):
    parameters: T
    optimiser_state: optax.OptState


def start_training(optimiser: optax.GradientTransformation, parameters: T) -> Trained[T]:
    return Trained(parameters, optimiser.init(parameters))


def descend(optimiser: optax.GradientTransformation, old: Trained[T], gradient: T) -> Trained[T]:
    change, state = optimiser.update(gradient, old.optimiser_state, old.parameters)
    return Trained(optax.apply_updates(old.parameters, change), state)


def adam(
    learning_rate: optax.ScalarOrSchedule, clip: float = 0, epsilon: float = 1e-8
) -> optax.GradientTransformation:
    """Adam, after clipping the gradient's norm unless `clip` is 0."""
    clipping = optax.clip_by_global_norm(clip) if clip else optax.identity()
    return optax.chain(clipping, optax.adam(learning_rate, eps=epsilon))
