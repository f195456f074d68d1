"""A multilayer perceptron that takes batches, on the host or on the device."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from mbsac.config.base import Activation
from mbsac.core.arrays import Tensor

_ON_DEVICE: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
    "tanh": jnp.tanh,
}
_ON_HOST: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: 0.5 * x * (1 + np.tanh(0.5 * x)),
    "tanh": np.tanh,
}
NORM_EPSILON = 1e-6


class MLP(eqx.Module):
    weights: tuple[Tensor, ...]
    biases: tuple[Tensor, ...]
    activation: Activation = eqx.field(static=True)
    norm: bool = eqx.field(static=True, default=False)

    def __call__(self, x: Tensor) -> Tensor:
        on_host = isinstance(x, np.ndarray)
        activate = (_ON_HOST if on_host else _ON_DEVICE)[self.activation]
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer and self.norm:
                x = x * ((x * x).mean(-1, keepdims=True) + NORM_EPSILON) ** -0.5
            if layer:
                x = activate(x)
            # einsum stays out of BLAS, whose idle threads would spin against the learner's.
            x = (np.einsum("...i,io->...o", x, weight) if on_host else x @ weight) + bias
        return x


def uniform_mlp(
    key: jax.Array, sizes: Sequence[int], activation: Activation, norm: bool = False
) -> MLP:
    """Weights and biases uniform in +-1 / sqrt(inputs)."""
    shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(sizes)]
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    # One draw for the whole network: each further one would add to the time to compile.
    draws = jnp.split(jax.random.uniform(key, (ends[-1],), minval=-1), ends[:-1])
    layers = [
        draw.reshape(shape) * (shape[0] - 1) ** -0.5
        for draw, shape in zip(draws, shapes, strict=True)
    ]
    return MLP(tuple(w[:-1] for w in layers), tuple(w[-1] for w in layers), activation, norm)


def orthogonal_mlp(
    key: jax.Array, sizes: Sequence[int], activation: Activation, output_gain: float
) -> MLP:
    """Orthogonal weights and zero biases, as PPO's results assume."""
    gains = [2**0.5] * (len(sizes) - 2) + [output_gain]
    weights = tuple(
        jax.nn.initializers.orthogonal(gain)(jax.random.fold_in(key, layer), shape)
        for layer, (gain, shape) in enumerate(zip(gains, pairwise(sizes), strict=True))
    )
    return MLP(weights, tuple(jnp.zeros(size) for size in sizes[1:]), activation)
