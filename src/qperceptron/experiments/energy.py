"""Paper 1, section V.2: energies from the output qubit."""

from itertools import combinations, product

import numpy as np

from qperceptron import protocols
from qperceptron.experiments.references import random_states
from qperceptron.experiments.results import Claim, Results
from qperceptron.io.pages import panels
from qperceptron.model import PauliSum

_COUPLINGS, _DRIVE = (1.0, 0.5), 50.0


def run() -> Results:
    rng = np.random.default_rng(0)
    errors = [_random_energy_error(n_qubits, rng) for n_qubits in (2, 3, 4, 5, 6)]
    probe = protocols.pauli_probe("X0 Y2", 3)
    left = protocols.measure_outputs(probe, random_states(rng, 8, 3)).states[:, 0, 1]
    repeated = protocols.measure_outputs(probe, left).probabilities[:, 0, 1]

    turns, exact = np.array([1, 10, 25, 50, 75, 100]), sum(_COUPLINGS) ** 2 / (2 * _DRIVE)
    read = [protocols.dispersive_energy(np.eye(4)[:1], _COUPLINGS, _DRIVE, turns=count)[0] for count in turns]
    figure, (axes,) = panels("The one-pulse readout, at J = (1, 0.5) and Ω = 50")
    axes.plot(turns * np.pi / _DRIVE, read, "o-", label="-<Y> / 2τ")
    axes.axhline(exact, color="black", linestyle=":", label="h² / 2Ω")
    axes.set(xlabel="τ, at multiples of π / Ω", ylabel="Energy")
    axes.legend()
    return Results(
        title="Energy measurement (paper 1, section V.2)",
        method="Random Hamiltonians with every one- and two-body term on 2 to 6 qubits, and 16 random "
        "states each.",
        claims=[
            Claim.at_most(
                "Energy from the output alone: error",
                paper="approximate",
                ours=max(errors),
                target=1e-10,
                why="One pulse for each term copies its eigenvalue exactly.",
            ),
            Claim.at_most(
                "One-pulse readout at tau = pi / 5: relative error",
                paper="<Z> is linear in the energy",
                ours=abs(read[1] / exact - 1),
                target=0.01,
                why="<Z> starts at 1. The linear signal is <Y>.",
            ),
            Claim.at_most(
                "A repeated readout: chance of another outcome",
                paper="non-demolition",
                ours=abs(1 - repeated).max(),
                target=1e-10,
                why="They agree.",
            ),
        ],
        notes=[],
        measurements={"energy_errors": errors, "turns": turns, "one_pulse_energies": read},
        figures={"one_pulse": figure},
    )


def _random_energy_error(n_qubits: int, rng: np.random.Generator) -> float:
    words = [f"{p}{i}" for i in range(n_qubits) for p in "XYZ"]
    words += [
        f"{p}{i} {q}{j}" for i, j in combinations(range(n_qubits), 2) for p, q in product("XYZ", repeat=2)
    ]
    hamiltonian, states = PauliSum({word: rng.normal() for word in words}), random_states(rng, 16, n_qubits)
    expected = np.vecdot(states, (hamiltonian.to_matrix(n_qubits) @ states.T).T).real
    return abs(protocols.energy(states, hamiltonian) - expected).max()
