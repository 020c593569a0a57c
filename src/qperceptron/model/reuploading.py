"""Real-valued features, uploaded into the angles of every layer."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.model.arrays import Array, as_real, check_count
from qperceptron.model.perceptron import Perceptron
from qperceptron.model.stack import Stack
from qperceptron.model.states import ProductStates


class Reuploading(eqx.Module):
    """A perceptron that starts from |0>, with a linear map of the features added to each layer's U1.

    The map is divided by the square root of the number of features, so one learning rate suits any width.

    Examples:
        >>> model = Reuploading.random(30, Perceptron.random(3, n_layers=2))
        >>> model.expect(np.zeros((5, 30))).shape
        (5, 1, 1)
    """

    model: Any  # a `Perceptron`, one on atoms, or a `Stack`, whose first stage takes the features
    weights: Array  # (features, layers, qubits, 3)

    @classmethod
    def random(
        cls,
        n_features: int,
        model: Perceptron | Stack,
        *,
        scale: float = 0.3,
        seed: int | np.random.Generator | None = None,
    ) -> "Reuploading":
        """Normal weights, which give each angle the width `scale` on standardised features."""
        check_count(n_features, "n_features")
        first = model.stages[0] if isinstance(model, Stack) else model
        shape = n_features, first.n_layers, first.n_inputs + first.n_outputs, 3
        return cls(model, jnp.asarray(np.random.default_rng(seed).normal(0, scale, shape)))

    @property
    def n_inputs(self) -> int:
        """The number of features."""
        return len(self.weights)

    def upload(self, features: Any) -> tuple[ProductStates, jax.Array]:
        """The `states` and `offsets` with which `model` runs these rows, of shape `(B, features)`."""
        features = as_real(features, "features")
        if features.ndim != 2 or features.shape[1] != self.n_inputs:
            raise ValueError(f"`features` must have shape (rows, {self.n_inputs}), got {features.shape}.")
        zeros = ProductStates.from_bits(np.zeros((len(features), self.model.n_inputs)))
        return zeros, jnp.tensordot(features, self.weights, 1, precision="highest") / self.n_inputs**0.5

    def expect(self, features: Any, **options: Any) -> jax.Array:
        """As the `expect` of `model`, whose options it takes."""
        states, offsets = self.upload(features)
        return self.model.expect(states, offsets=offsets, **options)
