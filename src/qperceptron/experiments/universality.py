"""Paper 1, section III and appendix B: any circuit from pulses."""

import numpy as np
from scipy.linalg import expm

from qperceptron import protocols
from qperceptron.experiments.results import Claim, Results
from qperceptron.io.pages import panels
from qperceptron.model import PauliSum
from qperceptron.model.states import z_signs

# For reference, each gate is exp(-i angle G), with a Pauli sum G on its qubits a, b and c.
_GENERATORS = {
    "rx({t}) {a}": {"X{a}": 0.5},
    "ry({t}) {a}": {"Y{a}": 0.5},
    "p({t}) {a}": {"Z{a}": 0.5},
    "crx({t}) {a}, {b}": {"X{b}": 0.25, "Z{a} X{b}": -0.25},
    "rzz({t}) {a}, {b}": {"Z{a} Z{b}": 0.5},
    "cx {a}, {b}": {"Z{a}": -0.25, "X{b}": -0.25, "Z{a} X{b}": 0.25},
    "swap {a}, {b}": {"X{a} X{b}": 0.25, "Y{a} Y{b}": 0.25, "Z{a} Z{b}": 0.25},
    "ctrl(2) @ ry({t}) {a}, {b}, {c}": {
        "Y{c}": 0.125,
        "Z{a} Y{c}": -0.125,
        "Z{b} Y{c}": -0.125,
        "Z{a} Z{b} Y{c}": 0.125,
    },
}
_DRIVES = (5, 10, 20, 50, 100, 200, 500)
_FLIPS = (2, 4, 8, 16, 32, 64)


def run() -> Results:
    rng, cz = np.random.default_rng(0), np.diag([1, 1, 1, -1])
    circuit_errors = [_random_circuit_error(n_qubits, rng) for n_qubits in (3, 4, 5, 6)]
    blocks = [np.asarray(protocols.perturbative_cz(drive).unitary())[0, ::2, ::2] for drive in _DRIVES]
    infidelities = [1 - abs(np.trace(block @ cz) / 4) ** 2 for block in blocks]
    free = expm(-1j * PauliSum("X1").to_matrix(2).toarray())
    decoupling = {
        name: [
            _distance(
                protocols.decoupled_pulse([1], 0, 1, inputs=[0], flips=flips, half_ends=half).unitary()[0],
                free,
            )
            for flips in _FLIPS
        ]
        for name, half in (("Equal intervals", False), ("Half-length ends", True))
    }
    corrected, printed = _level_errors(np.array([1, 0.5]), 50)

    figure, (left, right) = panels("The paper's approximate constructions", 2)
    left.loglog(_DRIVES, infidelities, "o-")
    left.set(title="Perturbative CZ", xlabel="Ω", ylabel="Infidelity")
    for name, errors in decoupling.items():
        right.loglog(_FLIPS, errors, "o-", label=name)
    right.set(title="Decoupling an input, at J = Ω = τ = 1", xlabel="π pulses", ylabel="Operator error")
    right.set_xticks(_FLIPS, labels=map(str, _FLIPS))
    right.set_xticks([], minor=True)
    right.legend()
    return Results(
        title="Universality (paper 1, section III)",
        method="Errors are spectral norms up to a global phase, against dense matrix exponentials.",
        claims=[
            Claim.at_most(
                "Random circuits of 100 gates on 3 to 6 qubits: error",
                paper="universal",
                ours=max(circuit_errors),
                target=1e-9,
                why="We compile with an exact CZ.",
            ),
            Claim.at_most(
                "CZ between inputs in one pulse: error",
                paper="approximate",
                ours=_distance(protocols.exact_cz().unitary()[0], np.kron(cz, np.eye(2))),
                target=1e-12,
                why="With the right fields, the output makes whole turns for every input.",
            ),
            Claim.at_most(
                "Effective Hamiltonian at J = (1, 0.5), drive 50: largest error of a level",
                paper=f"its formula is off by {printed:.3f}",
                ours=corrected,
                target=1e-5,
                why="The printed formula has a wrong sign, and lacks a factor 1/2.",
            ),
        ],
        notes=[
            f"The perturbative CZ has an infidelity of {infidelities[_DRIVES.index(50)]:.1e} at a drive of "
            "50. It takes a time Ω, not 1/Ω.",
            "Decoupling is not exact under a drive: 8 pulses leave an error of "
            f"{decoupling['Equal intervals'][2]:.3f}.",
        ],
        measurements={
            "circuit_errors": circuit_errors,
            "drives": _DRIVES,
            "cz_infidelities": infidelities,
            "flips": _FLIPS,
            "decoupling_errors": decoupling,
        },
        figures={"constructions": figure},
    )


def _level_errors(couplings: np.ndarray, drive: float) -> tuple[float, float]:
    """The corrected and the printed formula, against the levels that a short simulated pulse shows."""
    sequence, tau = protocols.PulseSequence(len(couplings)), 1 / drive
    sequence.pulse(dict(enumerate(couplings)), drive=drive, tau=tau)
    # Each basis state of the inputs has the levels +-E, and the diagonal's real part is cos(E tau).
    levels = np.arccos(np.asarray(sequence.to_perceptron().unitary())[0].diagonal()[::2].real) / tau
    effective = protocols.effective_hamiltonian(couplings, 0, drive).to_matrix(len(couplings) + 1)
    printed = -drive + (z_signs(len(couplings)) @ couplings) ** 2 / drive
    return abs(effective.diagonal(1)[::2] - levels).max(), abs(abs(printed) - levels).max()


def _random_circuit_error(n_qubits: int, rng: np.random.Generator) -> float:
    lines, expected = [f"OPENQASM 3; qubit[{n_qubits}] q;"], np.eye(2**n_qubits)
    for template in rng.choice(list(_GENERATORS), 100):
        qubits = dict(zip("abc", rng.permutation(n_qubits), strict=False))
        angle = rng.uniform(-np.pi, np.pi) if "{t}" in template else np.pi
        lines.append(
            template.format(t=angle, **{name: f"q[{qubit}]" for name, qubit in qubits.items()}) + ";"
        )
        generator = PauliSum({word.format(**qubits): value for word, value in _GENERATORS[template].items()})
        expected = expm(-1j * angle * generator.to_matrix(n_qubits).toarray()) @ expected
    return _distance(protocols.compile_circuit("\n".join(lines)).unitary()[0], np.kron(expected, np.eye(2)))


def _distance(ours: object, expected: np.ndarray) -> float:
    matrix = np.asarray(ours)
    return float(np.linalg.norm(matrix - expected * np.exp(1j * np.angle(np.vdot(expected, matrix))), 2))
