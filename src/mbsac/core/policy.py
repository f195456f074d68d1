"""The one form of policy that every algorithm hands to the user, and that export writes."""

import equinox as eqx
import jax

from mbsac.core.arrays import HostModule, Tensor, namespace
from mbsac.core.distributions import squashed_log_probability, squashed_sample
from mbsac.core.networks import MLP
from mbsac.core.statistics import Normaliser


class Policy(HostModule):
    """The network's first `action_size` outputs, brought into [-1, 1] by tanh or by clipping."""

    normaliser: Normaliser
    network: MLP
    action_size: int = eqx.field(static=True)
    squashed: bool = eqx.field(static=True, default=True)

    def output(self, observation: Tensor) -> Tensor:
        return self.network(self.normaliser(observation))

    def __call__(self, observation: Tensor) -> Tensor:
        """The deterministic action."""
        mean = self.output(observation)[..., : self.action_size]
        return namespace(mean).tanh(mean) if self.squashed else mean.clip(-1, 1)


def sample(policy: Policy, observation: jax.Array, noise: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A reparameterised action of a squashed Gaussian policy, and its log-probability."""
    output = policy.output(observation)
    return squashed_sample(output, noise), squashed_log_probability(output, noise)
