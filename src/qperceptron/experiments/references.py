"""What the experiments compare a simulation with: random states, and dense matrix exponentials."""

from typing import Any

import numpy as np
from scipy.linalg import expm

from qperceptron.model import PauliSum, Perceptron


def random_states(rng: np.random.Generator, count: int, n_qubits: int) -> np.ndarray:
    states = rng.normal(size=(count, 2**n_qubits, 2)) @ np.array([1, 1j])
    return states / np.linalg.norm(states, axis=1, keepdims=True)


def bare_pulse(
    couplings: Any, detuning: Any, drive: Any, taus: Any = (1.0,), input_drive: Any = None
) -> Perceptron:
    """One layer with no rotations. `couplings` has shape `(outputs, inputs)`."""
    return Perceptron.from_arrays(
        angles=np.zeros((1, 2, sum(np.shape(couplings)), 3)),
        couplings=[couplings],
        detuning=[detuning],
        drive=[drive],
        taus=taus,
        input_drive=None if input_drive is None else [input_drive],
    )


def dense_evolution(terms: dict[str, float], n_qubits: int) -> np.ndarray:
    """exp(-i H) for a sum of Pauli strings, without any engine."""
    return expm(-1j * PauliSum(terms).to_matrix(n_qubits).toarray())
