"""A multilayer perceptron that takes batches, on the host or on the device."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from mbsac.config.base import Activation
from mbsac.core.arrays import HostModule, Tensor, namespace

_ON_DEVICE: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
    "tanh": jnp.tanh,
    "rsqrt": jax.lax.rsqrt,
}
_ON_HOST: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: 0.5 * x * (1 + np.tanh(0.5 * x)),
    "tanh": np.tanh,
    "rsqrt": lambda x: x**-0.5,
}
NORM_EPSILON = 1e-6


def _affine(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    # Row by row, BLAS needs no threads, which would spin against the learner's when idle.
    return (np.vecmat(x, weight) if isinstance(x, np.ndarray) else x @ weight) + bias


class MLP(HostModule):
    """Hidden layers are normalised to an RMS of `norm`, unless it is 0.

    With `shortcuts`, layers see the input too, and add to an equally wide one before them.
    """

    weights: tuple[Tensor, ...]
    biases: tuple[Tensor, ...]
    activation: Activation = eqx.field(static=True)
    norm: float = eqx.field(static=True, default=0)
    shortcuts: bool = eqx.field(static=True, default=False)

    def __call__(self, inputs: Tensor) -> Tensor:
        functions = _ON_HOST if isinstance(inputs, np.ndarray) else _ON_DEVICE
        first, *layers = zip(self.weights, self.biases, strict=True)
        x, hidden = _affine(inputs, *first), None
        for layer in layers:
            if self.norm:
                # XLA takes a mean faster as a product.
                mean = np.full((x.shape[-1], 1), 1 / x.shape[-1], np.float32)
                x = x * (self.norm * functions["rsqrt"](_affine(x * x, mean, NORM_EPSILON)))
            x = functions[self.activation](x)
            if self.shortcuts:
                hidden = hidden + x if hidden is not None and hidden.shape == x.shape else x
                x = namespace(x).concatenate([hidden, inputs], axis=-1)
            x = _affine(x, *layer)
        return x


def uniform_mlp(
    key: jax.Array,
    sizes: Sequence[int],
    activation: Activation,
    norm: float = 0,
    shortcuts: bool = False,
) -> MLP:
    """Weights and biases uniform in +-1 / sqrt(inputs)."""
    inputs = [sizes[0], *(size + shortcuts * sizes[0] for size in sizes[1:-1])]
    shapes = [(rows + 1, columns) for rows, columns in zip(inputs, sizes[1:], strict=True)]
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    # One draw for the whole network: each further one would add to the time to compile.
    draws = jnp.split(jax.random.uniform(key, (ends[-1],), minval=-1), ends[:-1])
    layers = [
        draw.reshape(shape) * (shape[0] - 1) ** -0.5
        for draw, shape in zip(draws, shapes, strict=True)
    ]
    weights, biases = tuple(w[:-1] for w in layers), tuple(w[-1] for w in layers)
    return MLP(weights, biases, activation, norm, shortcuts)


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
