"""The one update step of an actor. Algorithms differ only in the objective that they give it."""

from collections.abc import Callable

import jax
import optax

from mbsac.core.arrays import Metrics
from mbsac.core.networks import MLP
from mbsac.core.optimisation import Trained, descend
from mbsac.core.statistics import Statistics


def actor_step[T](
    optimiser: optax.GradientTransformation,
    statistics: Statistics,
    actor: Trained[MLP],
    objective: Callable[[MLP], tuple[jax.Array, T]],
) -> tuple[Trained[MLP], T, Metrics]:
    """Ascend `objective`, which is in the reward's unit, and pass on its second result."""

    def loss(network: MLP) -> tuple[jax.Array, T]:
        value, byproduct = objective(network)
        return -value / statistics.reward_scale, byproduct

    (value, byproduct), gradient = jax.value_and_grad(loss, has_aux=True)(actor.parameters)
    return descend(optimiser, actor, gradient), byproduct, {"actor_loss": value}
