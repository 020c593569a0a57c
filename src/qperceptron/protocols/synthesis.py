"""Any circuit's gates as the controlled one-qubit gates and phases that a `PulseSequence` plays."""

from collections.abc import Iterator, Sequence

import numpy as np

from qperceptron.model.circuits import gray_code
from qperceptron.model.gate_lists import Gate, controlled, inverse
from qperceptron.protocols.sequence import PulseSequence

MAX_TARGETS = 5  # a general gate on k qubits has 4**k / 2 parts, each with k - 1 controls
_NEGLIGIBLE = 1e-14


def play(sequence: PulseSequence, gates: Sequence[Gate], controls: tuple[int, ...] = ()) -> None:
    """Add `gates` to `sequence`, acting where all `controls` are |1>."""
    for gate in gates:
        for matrix, targets, own in _elementary(_with_controls_found(gate)):
            if targets:
                sequence.controlled(matrix, targets[0], controls + own)
            else:
                sequence.phase_on_ones(controls + own, float(np.angle(matrix[0, 0])))


def _with_controls_found(gate: Gate) -> Gate:
    """A target becomes a control if the gate does nothing while it is |0>."""
    matrix, targets, controls = gate
    for qubit in gate.targets if len(targets) > 1 else ():
        is_one = (np.arange(len(matrix)) >> len(targets) - 1 - targets.index(qubit) & 1).astype(bool)
        if abs(matrix - np.eye(len(matrix)))[~is_one].max() < _NEGLIGIBLE:
            matrix, controls = matrix[np.ix_(is_one, is_one)], (*controls, qubit)
            targets = tuple(other for other in targets if other != qubit)
    return Gate(matrix, targets, controls)


def _elementary(gate: Gate) -> list[Gate]:
    """Gates with at most one target.

    Givens rotations reduce the matrix to a diagonal. In Gray-code order, each joins two basis states that
    differ in one qubit, so it is a gate on that qubit with the others as controls.
    """
    count = len(gate.targets)
    if count <= 1:
        return [gate]
    if count > MAX_TARGETS:
        raise ValueError(
            f"Unsupported gate: it is one matrix on {count} qubits, and the limit is {MAX_TARGETS}. "
            "Decompose it first."
        )
    matrix, rotations = gate.matrix.astype(complex), []
    order, changes = gray_code(len(matrix))
    for done, column in enumerate(order):
        for position in range(len(order) - 1, done, -1):
            pair = order[position - 1 : position + 1]
            kept, removed = matrix[pair, column]
            if abs(removed) < _NEGLIGIBLE:
                continue
            givens = np.array([[kept.conj(), removed.conj()], [-removed, kept]]) / np.hypot(
                abs(kept), abs(removed)
            )
            matrix[pair] = givens @ matrix[pair]
            bits = dict(zip(gate.targets, map(int, f"{pair[0]:0{count}b}"), strict=True))
            target = gate.targets[-1 - changes[position - 1]]
            turn = Gate(givens[::-1, ::-1] if bits.pop(target) else givens, (target,), gate.controls)
            rotations += controlled([turn], list(bits), list(bits.values()))
    return [*_phases(np.angle(matrix.diagonal()), gate), *inverse(rotations)]


def _phases(angles: np.ndarray, gate: Gate) -> Iterator[Gate]:
    """A diagonal on the gate's targets, as one phase for each subset of them that is all ones."""
    angles = angles.reshape((2,) * len(gate.targets))
    for axis in range(angles.ndim):
        angles = np.diff(angles, axis=axis, prepend=0)
    for bits, angle in np.ndenumerate(angles):
        ones = (qubit for qubit, bit in zip(gate.targets, bits, strict=True) if bit)
        yield Gate(np.exp([[1j * angle]]), (), (*gate.controls, *ones))
