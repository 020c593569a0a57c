"""Inner products, read from the output qubit (paper 1, section V.1)."""

import math
from functools import cache
from typing import Any

import equinox as eqx
import numpy as np

from qperceptron.limits import check_fits
from qperceptron.model import Perceptron, ProductStates, foreign
from qperceptron.model.arrays import as_numbers, check_count, check_positive, in_double, map_in_batches
from qperceptron.model.gate_lists import inverse
from qperceptron.model.states import as_states, converted_states, count_inputs
from qperceptron.protocols.mixtures import Mixtures, as_mixtures
from qperceptron.protocols.qasm import read_circuit
from qperceptron.protocols.sequence import HADAMARD, PulseSequence, Y, rotation
from qperceptron.protocols.synthesis import play

_BATCH_AMPLITUDES = 1 << 20


@cache
def swap_test(n_qubits: int) -> Perceptron:
    """4 n pulses on two registers of n inputs, after which the output's <Z> is Tr(rho sigma)."""
    check_count(n_qubits, "n_qubits")
    sequence = PulseSequence(2 * n_qubits)
    for a, b in enumerate(range(n_qubits, 2 * n_qubits)):
        # In the Bell basis the singlet, where a swap gives -1, is 11. Flip the output there.
        sequence.cnot(a, b)
        sequence.gate(a, HADAMARD)
        for angle, control in (1, b), (1, a), (-1, b):
            sequence.gate(sequence.output, rotation(Y, angle * np.pi / 4))
            sequence.cnot(control, sequence.output)
        sequence.gate(sequence.output, rotation(Y, -np.pi / 4))
    return sequence.to_perceptron()


def overlap(a: Any, b: Any) -> Any:
    """|<a|b>|^2 of two unknown states, exactly, from a perceptron on both.

    Two vectors give a number. Batches give an array, row by row; a single state pairs with every row.
    Mixed states give Tr(rho sigma).

    Examples:
        >>> round(overlap([1, 0], [0.6, 0.8j]), 12)
        0.36
    """
    (a, a_single), (b, b_single) = _as_batch(a), _as_batch(b)
    a, b = as_mixtures(a), as_mixtures(b)
    if len(a) != len(b) and 1 not in (len(a), len(b)):
        raise ValueError(
            f"The batches differ in size: {len(a)} and {len(b)} states. For all pairs, use `gram_matrix`."
        )
    values = _pair_overlaps(a, b, *np.broadcast_arrays(np.arange(len(a)), np.arange(len(b))))
    return float(values[0]) if a_single and b_single else values


def gram_matrix(a: Any, b: Any = None) -> np.ndarray:
    """The overlap of every state of `a` with every state of `b`, for `SVC(kernel="precomputed")`.

    Without `b`, each pair within `a` is measured once. The diagonal holds the purities.
    """
    a = as_mixtures(a)
    other = a if b is None else as_mixtures(b)
    check_fits(32 * len(a) * len(other), f"A Gram matrix of {len(a)} by {len(other)}", "Use fewer states.")
    if b is not None:
        return _pair_overlaps(a, other, *np.indices((len(a), len(other))).reshape(2, -1)).reshape(len(a), -1)
    are_pure = a.weights.shape[1] == 1
    gram, (rows, columns) = np.eye(len(a)), np.triu_indices(len(a), 1 if are_pure else 0)
    gram[rows, columns] = gram[columns, rows] = _pair_overlaps(a, a, rows, columns)
    return gram


@in_double
def circuit_overlap(a: str, b: str, *, coupling: float = 500 * np.pi) -> float:
    """|<a|b>|^2 of the states that two circuits prepare, on one register. See `compile_circuit`.

    It runs `a`, undoes `b`, and then one pulse flips the output if all inputs are |0>. The other basis states
    leak at most (pi / (4 coupling))**2. Multiples of pi / 2 leak far less: by default under 1e-13.
    """
    check_positive(coupling, "coupling")
    first, second = read_circuit(a), read_circuit(b)
    first, second = first.widened(second.n_qubits), second.widened(first.n_qubits)
    n = first.n_qubits
    if second.n_qubits != n:
        raise ValueError(f"The circuits differ in size: {n} and {second.n_qubits} qubits.")
    sequence = PulseSequence(n)
    play(sequence, first.gates + inverse(second.gates))
    sequence.pulse(dict.fromkeys(range(n), coupling), n * coupling, np.pi / 2)
    return (1 - sequence.to_perceptron().expect(ProductStates.from_bits(np.zeros((1, n)))).item()) / 2


@in_double
def hadamard_test(states: Any, qasm: str) -> Any:
    """<psi|U|psi> for a circuit U that the output qubit controls. One state gives one number.

    `qasm` is anything that `compile_circuit` takes. Its global phase counts.
    """
    circuit = read_circuit(qasm)
    states, single = _as_batch(states, circuit.n_qubits)
    states = as_states(states)
    circuit = circuit.widened(count_inputs(states))
    sequence = PulseSequence(circuit.n_qubits)
    sequence.gate(sequence.output, HADAMARD)
    play(sequence, circuit.gates, controls=(sequence.output,))
    parts = sequence.to_perceptron().expect(
        states, observables=[f"X{sequence.output}", f"Y{sequence.output}"]
    )
    values = np.asarray(parts)[:, 0] @ np.array([1, 1j])
    return complex(values[0]) if single else values


def _as_batch(states: Any, n_qubits: int | None = None) -> tuple[Any, bool]:
    """The states, and whether there was only one. A circuit without a size gets at least `n_qubits`."""
    if (batch := converted_states(states, n_qubits)) is not states:
        return batch, foreign.is_foreign(states)
    single = not isinstance(states, eqx.Module | Mixtures) and as_numbers(states, "states").ndim == 1
    return np.asarray(states)[None] if single else states, single


@in_double
def _pair_overlaps(a: Mixtures, b: Mixtures, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The swap test on every pure part of `a[rows]` with every one of `b[columns]`, summed by weight."""
    n, other = count_inputs(a.states[0]), count_inputs(b.states[0])
    if other != n:
        raise ValueError(f"The states differ in size: {n} and {other} qubits.")
    check_fits(160 << 2 * n, f"Two registers of {n} qubits", "Use smaller states, or `circuit_overlap`.")
    shape = len(rows), a.weights.shape[1], b.weights.shape[1]
    count = math.prod(shape)
    check_fits(32 * count, f"{count} swap tests", "Use fewer states.")

    def measure(tests: np.ndarray) -> Any:
        pairs, i, j = np.unravel_index(tests, shape)
        first, second = (rows[pairs], i), (columns[pairs], j)
        both = a.states[first][:, :, None] * b.states[second][:, None]
        values = swap_test(n).expect(both.reshape(len(tests), -1))[:, 0, 0]
        return a.weights[first] * b.weights[second] * values

    if not count:
        return np.zeros(0)
    return map_in_batches(measure, count, _BATCH_AMPLITUDES >> 2 * n).reshape(shape).sum((1, 2))
