"""The search for an operator's lowest product state."""

from typing import Any

import numpy as np

from qperceptron.model import ProductStates
from qperceptron.model.observables import converted_matrix

_MAX_SWEEPS = 300
_CONVERGED = 1e-12


def lowest_product_states(
    operator: Any, starts: int = 32, *, seed: int | np.random.Generator | None = None
) -> tuple[ProductStates, np.ndarray]:
    """Local minima of <psi|operator|psi> over product states, and their values, lowest first.

    From each random start, one qubit at a time takes its best state. That finds low states, but does not
    prove that there is none lower. Each value is exact for its state, also if the search stops early.
    `operator` is a dense or sparse Hermitian matrix.
    """
    operator = converted_matrix(operator)
    n_qubits = operator.shape[0].bit_length() - 1
    qubits = np.random.default_rng(seed).normal(size=(starts, n_qubits, 2, 2)) @ np.array([1, 1j])
    qubits /= np.linalg.norm(qubits, axis=2, keepdims=True)
    values = np.full(starts, np.inf)
    for _ in range(_MAX_SWEEPS):
        before = values
        for site in range(n_qubits):
            pairs = qubits.repeat(2, 0)
            pairs[:, site] = np.tile(np.eye(2), (starts, 1))
            basis = np.asarray(ProductStates(pairs).to_dense())
            images = (operator @ basis.T).T.reshape(starts, 2, -1)
            levels, vectors = np.linalg.eigh(basis.conj().reshape(images.shape) @ images.transpose(0, 2, 1))
            values, qubits[:, site] = levels[:, 0], vectors[:, :, 0]
        if (before - values).max() <= _CONVERGED * abs(values).max():
            break
    order = values.argsort()
    return ProductStates(qubits[order]), values[order]
