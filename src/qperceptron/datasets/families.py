"""Noisy states from four families of differing separability (section VI and appendix A)."""

from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.stats import unitary_group

from qperceptron.limits import check_fits
from qperceptron.model import DensityMatrices
from qperceptron.model.arrays import check_count
from qperceptron.model.states import as_vectors, count_inputs

FIDELITY_WINDOW = (0.93, 0.97)
_LARGEST_ERROR = 0.01


def family_branches(n_inputs: int = 8) -> dict[str, list[list[str]]]:
    """For each class, its states, each as the bit strings of an equal superposition.

    These are the paper's tables at 3, 4 and 8 inputs, and follow their pattern at other sizes. The paper's
    list at 8 inputs leaves out one bi-separable state, which is included here.
    """
    check_count(n_inputs, "n_inputs", least=3)
    zeros, ones = "0" * n_inputs, "1" * n_inputs
    singles = [zeros[:k] + "1" + zeros[k + 1 :] for k in range(n_inputs)]
    common = {"separable": [[zeros]], "bi-separable": [[single, ones] for single in singles]}
    if n_inputs == 3:
        return {**common, "GHZ": [[zeros, ones]], "W": [singles]}
    pairs = [[zeros, ones[:k] + "00" + ones[k + 2 :]] for k in range(n_inputs - 1)]
    return {**common, "tri-separable": pairs, "inseparable": [[zeros, ones], singles]}


def entanglement_families(
    n_inputs: int = 8, n_per_class: int = 36, *, seed: int | np.random.Generator | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Shuffled state vectors `(4 n_per_class, 2**n_inputs)` from `family_branches`, and their class names.

    A classifier that separates these recognises the particular families, not entanglement: their populations
    differ already.

    The noise is a Y rotation of each qubit, which leaves entanglement unchanged. Each keeps |0> with a
    probability drawn from [0.99, 1). Those angles are then scaled together, so that the fidelity with the
    clean state is a number drawn from 0.93 to 0.97.

    Examples:
        >>> states, labels = entanglement_families(3, 2, seed=0)
        >>> states.shape, sorted(set(labels.tolist()))
        ((8, 8), ['GHZ', 'W', 'bi-separable', 'separable'])
    """
    check_count(n_per_class, "n_per_class")
    families = family_branches(n_inputs)
    n_states = len(families) * n_per_class
    check_fits(
        16 * n_states << n_inputs, f"{n_states} states of {n_inputs} qubits", "Ask for fewer of either."
    )
    rng = np.random.default_rng(seed)
    states = [
        _noisy(members[k % len(members)], rng) for members in families.values() for k in range(n_per_class)
    ]
    order = rng.permutation(n_states)
    return np.array([states[k] for k in order]), np.repeat(list(families), n_per_class)[order]


def randomly_rotated(states: Any, *, seed: int | np.random.Generator | None = None) -> np.ndarray:
    """A Haar-random unitary on each qubit of each state, which changes no entanglement."""
    vectors, rng = as_vectors(states), np.random.default_rng(seed)
    for _ in range(count_inputs(vectors)):
        gates = unitary_group.rvs(2, len(vectors), random_state=rng).reshape(-1, 2, 2)
        vectors = np.einsum("sab,sbr->sra", gates, vectors.reshape(len(vectors), 2, -1))
    return vectors.reshape(len(vectors), -1)


def branch_mixtures(n_inputs: int = 8) -> DensityMatrices:
    """Separable states: each entangled one of `family_branches`, with its branches mixed."""
    entangled = [
        state for members in family_branches(n_inputs).values() for state in members if len(state) > 1
    ]
    check_fits(
        8 * len(entangled) << 2 * n_inputs, f"Density matrices of {n_inputs} qubits", "Use fewer qubits."
    )
    mixtures = np.zeros((len(entangled), 2**n_inputs, 2**n_inputs))
    for mixture, branches in zip(mixtures, entangled, strict=True):
        indices = [int(branch, 2) for branch in branches]
        mixture[indices, indices] = 1 / len(branches)
    return DensityMatrices(mixtures)


def _noisy(branches: list[str], rng: np.random.Generator) -> np.ndarray:
    n_qubits = len(branches[0])
    clean = np.zeros(2**n_qubits)
    clean[[int(branch, 2) for branch in branches]] = len(branches) ** -0.5
    angles = np.arcsin(np.sqrt(_LARGEST_ERROR * (1 - rng.random(n_qubits))))
    fidelity = rng.uniform(*FIDELITY_WINDOW)

    def rotated(scale: float) -> np.ndarray:
        state = clean
        for cos, sin in zip(np.cos(scale * angles), np.sin(scale * angles), strict=True):
            state = state.reshape(2, -1).T @ np.array([[cos, sin], [-sin, cos]])
        return state.ravel()

    def excess(scale: float) -> float:
        return float(clean @ rotated(scale)) ** 2 - fidelity

    # Rotations of two entangled qubits can nearly cancel, so search outwards for the first crossing.
    # Within half a radian on the most rotated qubit there may be none; then the angles are drawn again.
    step = 0.05 / angles.max()
    for k in range(1, 11):
        if excess(k * step) < 0:
            return rotated(brentq(excess, (k - 1) * step, k * step))
    return _noisy(branches, rng)
