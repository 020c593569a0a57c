"""Random states for the experiments that compare a protocol with direct calculation."""

import numpy as np


def random_states(rng: np.random.Generator, count: int, n_qubits: int) -> np.ndarray:
    states = rng.normal(size=(count, 2**n_qubits, 2)) @ np.array([1, 1j])
    return states / np.linalg.norm(states, axis=1, keepdims=True)
