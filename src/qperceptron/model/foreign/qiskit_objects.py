"""Qiskit's objects. Its qubit 0 is the least significant bit, so its arrays are mirrored."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from qiskit import QuantumCircuit, quantum_info
from qiskit.circuit import AnnotatedOperation, Instruction, Operation
from qiskit.circuit.library import PauliEvolutionGate

from qperceptron.limits import check_fits
from qperceptron.model.foreign import forms
from qperceptron.model.gate_lists import Circuit, Gate, global_phase

KNOWN = {
    "states": "a `Statevector`, `DensityMatrix`, `StabilizerState` or `QuantumCircuit`",
    "operator": "a `SparsePauliOp`, `SparseObservable`, `Pauli` or `Operator`, or a list of them",
    "circuit": "a `QuantumCircuit`, a gate, or an `Operator`, `Pauli` or `Clifford`",
}
_IDLE = ("barrier", "delay")


def states(value: Any) -> np.ndarray | None:
    if isinstance(value, quantum_info.StabilizerState):
        value = value.clifford.to_circuit()
    if isinstance(value, QuantumCircuit):
        value = _prepared_state(value)
    if not isinstance(value, quantum_info.Statevector | quantum_info.DensityMatrix):
        return None
    forms.count_qubits(value.dims())
    return value.reverse_qargs().data


def operator(value: Any) -> forms.PauliTerms | None:
    if isinstance(value, quantum_info.Operator):
        return forms.PauliTerms.of_matrix(_matrix(value))
    if isinstance(value, quantum_info.SparseObservable):
        value = quantum_info.SparsePauliOp.from_sparse_observable(value)
    if not isinstance(value, quantum_info.SparsePauliOp | quantum_info.Pauli):
        return None
    labels = quantum_info.SparsePauliOp(value).to_list()
    terms = [(dict(enumerate(reversed(label))), coefficient) for label, coefficient in labels]
    return forms.PauliTerms.of(terms, value.num_qubits)


def circuit(value: Any) -> Circuit | None:
    if isinstance(value, quantum_info.SparsePauliOp):
        value = value.to_operator()
    if isinstance(value, quantum_info.Operator):
        forms.unitary_gate(_matrix(value), ())
        value = value.to_instruction()
    if isinstance(value, quantum_info.Pauli | quantum_info.Clifford):
        value = value.to_instruction()
    if isinstance(value, Operation):
        gate, value = value, QuantumCircuit(value.num_qubits, value.num_clbits)
        value.append(gate, value.qubits, value.clbits)
    if not isinstance(value, QuantumCircuit):
        return None
    return Circuit(value.num_qubits, list(_gates(value, range(value.num_qubits), set())))


def _matrix(value: Any) -> np.ndarray:
    forms.count_qubits(value.input_dims())
    if value.input_dims() != value.output_dims():
        raise ValueError(f"An operator must be square, got the shape {value.data.shape}.")
    return value.reverse_qargs().data


def _steps(source: Any, qubits: Sequence[int], measured: set[int]) -> Iterator[tuple[Any, list[int]]]:
    """Each operation with its qubits, less barriers, delays and final measurements."""
    if source.parameters:
        raise ValueError(f"The parameter {source.parameters[0]} has no value. Use `assign_parameters`.")
    for step in source.data:
        targets = [qubits[source.find_bit(qubit).index] for qubit in step.qubits]
        if step.name == "measure":
            measured.update(targets)
        elif step.name not in _IDLE:
            forms.check_unmeasured(targets, measured)
            yield step.operation, targets


def _gates(source: Any, qubits: Sequence[int], measured: set[int]) -> Iterator[Gate]:
    for gate, targets in _steps(source, qubits, measured):
        has_matrix = hasattr(gate, "__array__") or isinstance(
            gate, PauliEvolutionGate | AnnotatedOperation | quantum_info.Clifford
        )
        if has_matrix and (len(targets) <= forms.MATRIX_QUBITS or not _has_exact_definition(gate)):
            check_fits(64 << 2 * len(targets), f"A gate on {len(targets)} qubits", "Decompose it first.")
            yield Gate(quantum_info.Operator(gate).data, tuple(reversed(targets)))
        elif _has_exact_definition(gate):
            yield from _gates(gate.definition, targets, measured)
        else:
            raise forms.not_a_gate(gate.name)
    yield global_phase(float(source.global_phase))


def _has_exact_definition(gate: Any) -> bool:
    """That of a `PauliEvolutionGate` is a Trotter approximation."""
    return getattr(gate, "definition", None) is not None and not isinstance(gate, PauliEvolutionGate)


def _prepared_state(source: Any) -> Any:
    """Qiskit's own simulation, which sets `initialize`'s amplitudes directly."""
    check_fits(64 << source.num_qubits, f"The state of {source.num_qubits} qubits", "Use a smaller circuit.")
    bare = QuantumCircuit(source.num_qubits, global_phase=source.global_phase)
    _copy_gates(source, range(source.num_qubits), bare, set(), set())
    return quantum_info.Statevector(bare)


def _copy_gates(source: Any, qubits: Sequence[int], bare: Any, measured: set[int], used: set[int]) -> None:
    """A reset is allowed only on a fresh qubit. On any other, Qiskit would draw a random outcome."""
    for gate, targets in _steps(source, qubits, measured):
        if gate.name in ("initialize", "reset"):
            if used.intersection(targets):
                raise forms.not_a_gate(gate.name)
        elif type(gate) is Instruction or gate.num_clbits or hasattr(gate, "blocks"):
            if gate.definition is None:
                raise forms.not_a_gate(gate.name)
            bare.global_phase += gate.definition.global_phase
            _copy_gates(gate.definition, targets, bare, measured, used)
            continue
        bare.append(gate, targets)
        if gate.name != "reset":
            used.update(targets)
