"""Any states as weighted pure states, which a swap test can take in turn."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qperceptron.model import DensityMatrices
from qperceptron.model.arrays import as_finite, as_numbers
from qperceptron.model.states import TOLERANCE, as_states, as_vectors, converted_states

NEGLIGIBLE_WEIGHT = 1e-13


@dataclass(frozen=True)
class Mixtures:
    """Mixed states as weighted pure states: `weights` `(batch, parts)`, `states` `(batch, parts, 2**n)`."""

    weights: Any
    states: Any

    def __len__(self) -> int:
        return len(self.weights)


def as_mixtures(states: Any) -> Mixtures:
    """Checked and exactly normalised."""
    states = converted_states(states)
    if isinstance(states, Mixtures):
        weights, parts = as_finite(states.weights, "weights", 2), states.states
        if isinstance(parts, list | tuple):
            parts = list(map(converted_states, parts))
        parts = np.asarray(as_numbers(parts, "states"))
        if parts.ndim != 3 or parts.shape[:2] != weights.shape:
            raise ValueError(f"Weights of shape {weights.shape} do not fit states of shape {parts.shape}.")
        if (wrong := (weights < 0).any(1) | (abs(weights.sum(1) - 1) > TOLERANCE)).any():
            raise ValueError(f"The weights in row {wrong.argmax()} must be at least 0, and sum to 1.")
        parts = as_vectors(parts.reshape(weights.size, -1)).reshape(parts.shape)
    elif isinstance(states, DensityMatrices):
        as_states(states)
        weights, parts = _spectra(np.asarray(states.matrices, complex))
    else:
        parts = as_vectors(states)[:, None]
        weights = np.ones(parts.shape[:2])
    return Mixtures(
        weights / weights.sum(1, keepdims=True), parts / np.linalg.norm(parts, axis=2, keepdims=True)
    )


def _spectra(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weights, vectors = np.linalg.eigh(matrices)
    # Negative eigenvalues show how large the rounding errors are.
    weights = weights * (weights > np.maximum(NEGLIGIBLE_WEIGHT, -3 * weights[:, :1]))
    rank = (weights > 0).sum(1).max()
    return weights[:, -rank:], vectors.swapaxes(1, 2)[:, -rank:]
