"""Cirq's objects. `LineQubit(k)` is qubit k."""

from collections.abc import Iterable, Iterator
from typing import Any

import cirq

from qperceptron.model.foreign import forms
from qperceptron.model.gate_lists import Circuit, Gate

KNOWN = {
    "states": "a `Circuit`",
    "operator": "a `PauliString` or a `PauliSum`",
    "circuit": "a `Circuit`, or operations",
}


def states(value: Any) -> Circuit | None:
    return circuit(value) if isinstance(value, cirq.AbstractCircuit) else None


def operator(value: Any) -> forms.PauliTerms | None:
    if not isinstance(value, cirq.PauliString | cirq.PauliSum):
        return None
    return forms.PauliTerms.of(
        (dict(zip(_qubits(string.keys()), map(str, string.values()), strict=True)), string.coefficient)
        for string in cirq.PauliSum.wrap(value)
    )


def circuit(value: Any) -> Circuit | None:
    if not isinstance(value, cirq.AbstractCircuit | cirq.Operation):
        return None
    if cirq.is_parameterized(value):
        raise ValueError(f"The parameter {min(cirq.parameter_names(value))} has no value. Resolve it first.")
    value = cirq.Circuit(value)
    return Circuit.unsized(list(_gates(value.all_operations(), set())), _qubits(value.all_qubits()))


def _qubits(qubits: Iterable[Any]) -> list[int]:
    for qubit in qubits:
        if not isinstance(qubit, cirq.LineQubit) or qubit.x < 0:
            raise ValueError(f"Qubits must be `LineQubit`s from 0, got {qubit!r}. Use `transform_qubits`.")
    return [qubit.x for qubit in qubits]


def _gates(operations: Iterable[Any], measured: set[int]) -> Iterator[Gate]:
    for gate in operations:
        qubits = _qubits(gate.qubits)
        if isinstance(gate.gate, cirq.MeasurementGate):
            measured.update(qubits)
            continue
        if not cirq.has_unitary(gate):
            raise forms.not_a_gate(str(gate))
        forms.check_unmeasured(qubits, measured)
        parts = cirq.decompose_once(gate, None) if len(qubits) > forms.MATRIX_QUBITS else None
        if parts is None:
            yield Gate(cirq.unitary(gate), tuple(qubits))
        else:
            yield from _gates(parts, measured)
