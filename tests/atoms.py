"""Dense references for atoms, from the formulas in docs/rydberg.md. They share no code with the product."""

from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp

from dense import pauli

C6 = 5420158.53
PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


def number(n, atom):
    return (pauli(n, {}) - pauli(n, {atom: "Z"})) / 2


def van_der_waals(positions, c6=C6):
    n = len(positions)
    c6 = np.broadcast_to(c6, (n, n))
    pairs = ((i, j, np.linalg.norm(positions[i] - positions[j])) for i, j in combinations(range(n), 2))
    return sum((c6[i, j] / r**6 * number(n, i) @ number(n, j) for i, j, r in pairs), np.zeros((2**n, 2**n)))


def fields(rabi, detuning, phase=0.0):
    n = len(rabi)
    phase = np.broadcast_to(phase, n)
    return sum(
        rabi[q] / 2 * (np.cos(phase[q]) * pauli(n, {q: "X"}) + np.sin(phase[q]) * pauli(n, {q: "Y"}))
        - detuning[q] * number(n, q)
        for q in range(n)
    )


def integrate(static, times, rabi, detuning, phase):
    """From all atoms in |0>. Waveforms have shape (times, atoms), and are linear except for the phase."""
    state = np.eye(len(static), dtype=complex)[0]
    for k, (start, end) in enumerate(pairwise(times)):
        if end > start:
            first, last = (static + fields(rabi[j], detuning[j], phase[k]) for j in (k, k + 1))
            slope = (last - first) / (end - start)
            state = solve_ivp(
                lambda t, psi, first=first, slope=slope: -1j * (first + t * slope) @ psi,
                (0, end - start),
                state,
                "DOP853",
                rtol=1e-11,
                atol=1e-12,
            ).y[:, -1]
    return state
