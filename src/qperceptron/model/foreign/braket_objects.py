"""Amazon Braket's objects. Qubits keep their numbers, also where a circuit leaves some of them idle."""

from itertools import islice
from typing import Any

from braket import circuits, quantum_information
from braket.circuits.measure import Measure
from scipy.linalg import fractional_matrix_power

from qperceptron.model.foreign import forms
from qperceptron.model.gate_lists import Circuit, Gate, controlled

KNOWN = {
    "states": "a `Circuit`",
    "operator": "an `Observable`, a `PauliString` or a `PauliSum`",
    "circuit": "a `Circuit`",
}


def circuit(value: Any) -> Circuit | None:
    if not isinstance(value, circuits.Circuit):
        return None
    if value.parameters:
        raise ValueError(f"The parameter {min(map(str, value.parameters))} has no value. Bind it first.")
    gates: list[Gate] = []
    measured: set[int] = set()
    for step in value.instructions:
        targets, controls = tuple(map(int, step.target)), tuple(map(int, step.control))
        if isinstance(step.operator, Measure):
            measured.update(targets)
        elif isinstance(step.operator, circuits.Gate):
            forms.check_unmeasured(targets + controls, measured)
            matrix = fractional_matrix_power(step.operator.to_matrix(), step.power)
            gates += controlled([Gate(matrix, targets)], controls, step.control_state.as_tuple)
        elif not isinstance(step.operator, circuits.CompilerDirective):
            raise forms.not_a_gate(step.operator.name)
    return Circuit.unsized(gates, map(int, value.qubits))


states = circuit


def operator(value: Any) -> forms.PauliTerms | None:
    if isinstance(value, quantum_information.PauliString):
        value = value.phase * value.to_unsigned_observable(include_trivial=True)
    elif hasattr(value, "to_sum"):  # a `PauliSum`, which older releases lack
        value = value.to_sum()
    if not isinstance(value, circuits.Observable):
        return None
    return forms.PauliTerms.of(
        term for summand in getattr(value, "summands", [value]) for term in _product_terms(summand)
    )


def _product_terms(product: Any) -> list[forms.Term]:
    """An observable with no targets starts at qubit 0."""
    qubits = map(int, product.targets or range(product.qubit_count))
    if not isinstance(product, circuits.Observable.TensorProduct):
        return forms.pauli_terms(product.to_matrix(), list(qubits))
    terms: list[forms.Term] = [({}, product.coefficient)]
    for factor in product.factors:
        parts = forms.pauli_terms(factor.to_matrix(), list(islice(qubits, factor.qubit_count)))
        terms = [({**left, **right}, a * b) for left, a in terms for right, b in parts]
    return terms
