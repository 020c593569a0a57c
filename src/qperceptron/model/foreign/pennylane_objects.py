"""PennyLane's objects. Wire k is qubit k, whatever the order in which a device lists its wires."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pennylane as qml

from qperceptron.model.foreign import forms
from qperceptron.model.gate_lists import Circuit, Gate, global_phase

KNOWN = {
    "states": "a tape, a `QNode` without arguments, a `StatePrep` or a `BasisState`",
    "operator": "a Hermitian operator, a `PauliWord` or a `PauliSentence`",
    "circuit": "a tape, a `QNode` without arguments, or operations",
}


def states(value: Any) -> Circuit | None:
    is_gate = isinstance(value, qml.operation.Operator) and not isinstance(value, qml.operation.StatePrepBase)
    return None if is_gate else circuit(value)


def operator(value: Any) -> forms.PauliTerms | None:
    if isinstance(value, qml.measurements.ExpectationMP):
        value = value.obs
    if isinstance(value, qml.pauli.PauliWord | qml.pauli.PauliSentence):
        value = value.operation()
    if not isinstance(value, qml.operation.Operator):
        return None
    qubits = _qubits(value.wires)
    if value.pauli_rep is not None:
        terms: list[forms.Term] = [(dict(word), coefficient) for word, coefficient in value.pauli_rep.items()]
    elif value.has_sparse_matrix:
        terms = forms.pauli_terms(value.sparse_matrix(), qubits)
    else:
        terms = forms.pauli_terms(np.asarray(qml.matrix(value)), qubits)
    return forms.PauliTerms.of(terms, max(qubits, default=0) + 1)


def circuit(value: Any) -> Circuit | None:
    declared = ()
    if isinstance(value, qml.QNode):
        declared = value.device.wires or ()
        try:
            value = qml.workflow.construct_tape(value, level="user")()
        except TypeError as error:
            raise ValueError(
                f"A `QNode` must run without arguments, but {error}. "
                "Pass `qml.workflow.construct_tape(qnode)(arguments)`."
            ) from None
    elif isinstance(value, qml.operation.Operator):
        value = qml.tape.QuantumScript([value])
    if not isinstance(value, qml.tape.QuantumScript):
        return None
    return Circuit.unsized(list(_gates(value.operations)), _qubits([*value.wires, *declared]))


def _qubits(wires: Iterable[Any]) -> list[int]:
    for wire in wires:
        if not isinstance(wire, Integral) or wire < 0:
            raise ValueError(f"Wires must be numbered from 0, got {wire!r}. Use `qml.map_wires`.")
    return list(map(int, wires))


def _gates(operations: Iterable[Any]) -> Iterator[Gate]:
    for gate in operations:
        if isinstance(gate, qml.Barrier | qml.Snapshot | qml.Identity):
            continue
        if gate.batch_size is not None:
            raise ValueError(f"`{gate.name}` has a batch of parameters. Pass a list of tapes instead.")
        if isinstance(gate, qml.GlobalPhase):
            yield global_phase(-float(gate.data[0]))
        elif isinstance(gate, qml.ops.Conditional):
            raise forms.not_a_gate(gate.name)
        elif gate.has_matrix and (len(gate.wires) <= forms.MATRIX_QUBITS or not gate.has_decomposition):
            yield forms.unitary_gate(gate.matrix(), _qubits(gate.wires))
        elif gate.has_decomposition:
            with qml.QueuingManager.stop_recording():
                parts = gate.decomposition()
            yield from _gates(parts)
        else:
            raise forms.not_a_gate(gate.name)
