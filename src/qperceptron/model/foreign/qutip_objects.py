"""QuTiP's `Qobj`. The first factor of a tensor product is qubit 0, as it is here."""

from typing import Any

import numpy as np
from qutip import Qobj

from qperceptron.model.foreign import forms
from qperceptron.model.gate_lists import Circuit

KNOWN = {
    "states": "a `Qobj` that is a ket, a bra or a density matrix",
    "operator": "a `Qobj` that is a square operator",
    "circuit": "a `Qobj` that is a unitary operator",
}


def states(value: Any) -> np.ndarray | None:
    if isinstance(value, Qobj) and value.isbra:
        value = value.dag()
    if isinstance(value, Qobj) and value.isket:
        forms.count_qubits(value.dims[0])
        return value.full()[:, 0]
    return value.full() if _is_operator(value) else None


def operator(value: Any) -> forms.PauliTerms | None:
    return forms.PauliTerms.of_matrix(value.to("CSR").data_as("csr_matrix")) if _is_operator(value) else None


def circuit(value: Any) -> Circuit | None:
    return forms.matrix_circuit(value.full()) if _is_operator(value) else None


def _is_operator(value: Any) -> bool:
    if not isinstance(value, Qobj) or not value.isoper:
        return False
    return forms.count_qubits(value.dims[0]) == forms.count_qubits(value.dims[1])
