"""References built from dense matrices and `expm`. They share no code with the engines."""

from functools import reduce

import jax
import numpy as np
from scipy.linalg import expm

from qperceptron.engines.program import ConditionalRotation, Rotation

PAULIS = {"I": np.eye(2), "X": np.eye(2)[::-1], "Y": np.array([[0, -1j], [1j, 0]]), "Z": np.diag([1.0, -1])}


def pauli(n, letters):
    """The matrix of {qubit: letter} on n qubits."""
    return reduce(np.kron, [PAULIS[letters.get(qubit, "I")] for qubit in range(n)])


def random_states(rng, count, n):
    states = rng.normal(size=(count, 2**n)) + 1j * rng.normal(size=(count, 2**n))
    return states / np.linalg.norm(states, axis=1, keepdims=True)


def pulse_hamiltonian(n, controls, targets, couplings, detuning, drive):
    total = np.zeros((2**n, 2**n), complex)
    for m, target in enumerate(targets):
        total += drive[m] * pauli(n, {target: "X"}) - detuning[m] * pauli(n, {target: "Z"})
        for i, control in enumerate(controls):
            total += couplings[m, i] * pauli(n, {control: "Z", target: "Z"})
    return total


def operation_matrix(n, op):
    if isinstance(op, Rotation):
        columns = op.gates[:, ::2] + 1j * op.gates[:, 1::2]
        return reduce(np.kron, [np.array([[a, -b.conjugate()], [b, a.conjugate()]]) for a, b in columns])
    if isinstance(op, ConditionalRotation):
        return expm(
            -1j * op.time * pulse_hamiltonian(n, op.controls, op.targets, op.couplings, op.detuning, op.drive)
        )
    terms = zip(op.coefficients, op.terms, strict=True)
    return expm(-1j * op.time * sum(c * pauli(n, dict.fromkeys(term, "Z")) for c, term in terms))


def run_program(program, states):
    """Final amplitudes, shape (states, times, 2**n)."""
    program = jax.tree.map(np.asarray, program)

    def length(tree, axis):
        return max(array.shape[axis] for array in jax.tree.leaves(tree))

    def entry(op, index):
        return jax.tree.map(lambda a: a[tuple(np.mod(index, a.shape[:3]))], op)

    def run(row, time):
        state = np.kron(states[row], np.eye(2**program.n_outputs)[0])
        for block in program.blocks:
            for repeat in range(length(block, 0)):
                for op in block:
                    state = operation_matrix(program.n_qubits, entry(op, (repeat, row, time))) @ state
        return state

    return np.array([[run(row, time) for time in range(length(program, 2))] for row in range(len(states))])


def run_perceptron(arrays, states):
    """Final amplitudes, shape (states, times, 2**n)."""
    padded = np.kron(states, np.eye(2 ** arrays["couplings"].shape[1])[0])
    return np.einsum("tij,bj->bti", perceptron_unitaries(arrays), padded)


def perceptron_unitaries(arrays):
    """One matrix for each time, from the definitions in docs/conventions.md."""
    arrays = jax.tree.map(np.asarray, arrays)
    _, n_outputs, n_inputs = arrays["couplings"].shape
    n = n_inputs + n_outputs
    x, z = PAULIS["X"], PAULIS["Z"]

    def rotation(angles):
        return reduce(
            np.kron, [expm(-1j * c * z) @ expm(-1j * b * x) @ expm(-1j * a * z) for a, b, c in angles]
        )

    def run(tau):
        columns = np.eye(2**n)
        for layer, (first, second) in enumerate(arrays["angles"]):
            fields = (arrays[name][layer] for name in ("couplings", "detuning", "drive"))
            hamiltonian = pulse_hamiltonian(n, range(n_inputs), range(n_inputs, n), *fields)
            for qubit, rabi in enumerate(arrays["input_drive"][layer] if "input_drive" in arrays else ()):
                hamiltonian += rabi / 2 * pauli(n, {qubit: "X"})
            columns = rotation(second) @ (expm(-1j * tau * hamiltonian) @ (rotation(first) @ columns))
        return columns

    return np.stack([run(tau) for tau in arrays["taus"]])


def means(final, matrices):
    return np.stack([np.einsum("bti,ij,btj->bt", final.conj(), m, final).real for m in matrices], -1)


def slope(function, point, direction, step=1e-3):
    """The derivative along a direction, by a fourth-order central difference. Both are pytrees."""

    def value(distance):
        return function(jax.tree.map(lambda p, d: p + distance * d, point, direction))

    return (8 * (value(step) - value(-step)) - value(2 * step) + value(-2 * step)) / (12 * step)
