"""Estimates of states, made physical."""

import numpy as np

from qperceptron.model import DensityMatrices, MatrixProductStates, ProductStates, States
from qperceptron.model.states import weights


def projected(states: States) -> States:
    """The nearest valid states. Rows that hold NaN or only zeros stay invalid.

    A matrix is made Hermitian and of unit trace, and its eigenvalues are projected onto the probability
    simplex, which gives the nearest density matrix in the Frobenius norm. Vectors are normalised.
    """
    if isinstance(states, MatrixProductStates):
        return states
    if not isinstance(states, DensityMatrices):
        with np.errstate(invalid="ignore", divide="ignore"):
            return normalised(states)
    matrices = np.asarray(states.matrices)
    hermitian = (matrices + matrices.conj().swapaxes(1, 2)) / 2
    traces = hermitian.trace(axis1=1, axis2=2).real
    if not (np.isfinite(matrices).all() and (traces > 0).all()):
        return states
    levels, vectors = np.linalg.eigh(hermitian / traces[:, None, None])
    # All levels fall by one amount, which makes those that stay positive sum to 1.
    excess = (levels[:, ::-1].cumsum(1) - 1) / np.arange(1, levels.shape[1] + 1)[None]
    levels = np.maximum(levels - excess.max(1, keepdims=True), 0)
    return DensityMatrices((vectors * levels[:, None]) @ vectors.conj().swapaxes(1, 2))


def normalised(states: States) -> States:
    """With each norm or trace exactly 1."""
    if isinstance(states, DensityMatrices):
        return DensityMatrices(np.asarray(states.matrices) / np.asarray(weights(states))[:, None, None])
    norms = np.sqrt(np.asarray(weights(states)))[..., None]
    if isinstance(states, ProductStates):
        return ProductStates(np.asarray(states.amplitudes) / norms)
    return np.asarray(states) / norms
