"""Any circuit as perceptron layers, and the gates that paper 1 builds them from (section III)."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from qperceptron.model import PauliSum, Perceptron
from qperceptron.model.arrays import as_finite, check_count, check_positive, in_double
from qperceptron.protocols.qasm import read_circuit
from qperceptron.protocols.sequence import HADAMARD, PulseSequence, X, Z, rotation
from qperceptron.protocols.synthesis import play


def compile_circuit(qasm: str) -> Perceptron:
    """A circuit as a perceptron with one output and one time.

    `qasm` is OpenQASM 2 or 3 text, or a circuit of Qiskit, PennyLane, Braket, Cirq or quimb.
    The circuit's qubits are the inputs, with its qubit 0 as the most significant bit. The result is exact up
    to a global phase, and leaves the output as it was. A CZ or CNOT takes one pulse, a one-qubit gate none.

    Examples:
        >>> model = compile_circuit("OPENQASM 3; qubit[2] q; h q[0]; cx q[0], q[1];")
        >>> [round(float(p), 5) for p in abs(model.evolve([[1, 0, 0, 0]])[0, 0, ::2]) ** 2]
        [0.5, 0.0, 0.0, 0.5]
    """
    circuit = read_circuit(qasm)
    sequence = PulseSequence(circuit.n_qubits)
    play(sequence, circuit.gates)
    return sequence.to_perceptron()


def exact_cz() -> Perceptron:
    """CZ on two inputs in one pulse, for any state of the output, with no rotations."""
    sequence = PulseSequence(2)
    sequence.cz(0, 1)
    return sequence.to_perceptron()


def perturbative_cz(drive: float) -> Perceptron:
    """The paper's CZ on two inputs, through the effective Hamiltonian. It improves as `drive` grows.

    The couplings are +-sqrt(pi) / 2, and the pulse lasts for a time equal to `drive`.
    """
    check_positive(drive, "drive")
    sequence, coupling = PulseSequence(2), np.sqrt(np.pi) / 2
    sequence.gate(sequence.output, HADAMARD)
    sequence.pulse({0: coupling, 1: -coupling}, drive=-drive, tau=drive)
    sequence.gate(sequence.output, HADAMARD)
    for qubit in 0, 1:
        sequence.gate(qubit, rotation(Z, -np.pi / 2))
    return sequence.to_perceptron()


def decoupled_pulse(
    couplings: Any,
    detuning: float,
    drive: float,
    *,
    inputs: Sequence[int],
    flips: int = 8,
    tau: float = 1.0,
    half_ends: bool = True,
) -> Perceptron:
    """One pulse, during which an even number of pi rotations average away the couplings of `inputs`.

    That is exact only without a drive. Otherwise the error falls as 1 / flips**2 if the first and last
    intervals are half as long as the others, and as 1 / flips if all are equal.
    """
    couplings = as_finite(couplings, "couplings", 1)
    check_count(flips, "flips", least=2)
    if flips % 2:
        raise ValueError(f"`flips` must be even, so that the inputs end as they began; got {flips}.")
    if not set(inputs) <= set(range(len(couplings))):
        raise ValueError(f"`inputs` must be among 0 to {len(couplings) - 1}, got {list(inputs)}.")
    sequence = PulseSequence(len(couplings))
    lengths = [0.5, *[1.0] * (flips - 1), 0.5] if half_ends else [1.0] * flips
    for count, length in enumerate(lengths):
        sequence.pulse(dict(enumerate(couplings)), detuning, drive, tau * length / flips)
        for qubit in set(inputs) if count < flips else ():
            sequence.gate(qubit, X)
    return sequence.to_perceptron()


@in_double
def effective_hamiltonian(couplings: Any, detuning: float, drive: float) -> PauliSum:
    """(drive + h**2 / (2 drive)) X on the output, with h = sum_i couplings_i Z_i - detuning.

    It holds where |h| is far below |drive|, for times far below 8 drive**3 / h**4.
    """
    couplings = as_finite(couplings, "couplings", 1)
    check_positive(abs(drive), "abs(drive)")
    output = f"X{len(couplings)}"
    terms = {output: drive + (detuning**2 + couplings @ couplings) / (2 * drive)}
    terms |= {f"Z{i} {output}": -detuning * coupling / drive for i, coupling in enumerate(couplings)}
    pairs = combinations(range(len(couplings)), 2)
    return PauliSum(terms | {f"Z{i} Z{j} {output}": couplings[i] * couplings[j] / drive for i, j in pairs})
