"""quimb's objects. Site 0 is qubit 0."""

from typing import Any

import numpy as np
from quimb import qarray, tensor

from qperceptron.limits import check_fits
from qperceptron.model.foreign import forms
from qperceptron.model.gate_lists import Circuit, Gate

KNOWN = {
    "states": "a `MatrixProductState`, a `Circuit`, a ket or a density matrix",
    "operator": "a `MatrixProductOperator` or a square `qarray`",
    "circuit": "a `Circuit`, a `MatrixProductOperator` or a square `qarray`",
}


def states(value: Any) -> np.ndarray | forms.Chain | None:
    if isinstance(value, tensor.MatrixProductState):
        return _chain(value)
    if _is_circuit(value):
        check_fits(64 << value.N, f"The state of {value.N} qubits", "Pass a `MatrixProductState`.")
        value = value.to_dense()
    if isinstance(value, qarray) and value.shape[1] == 1:
        return np.asarray(value)[:, 0]
    return _matrix(value)


def operator(value: Any) -> forms.PauliTerms | None:
    matrix = _matrix(value)
    return None if matrix is None else forms.PauliTerms.of_matrix(matrix)


def circuit(value: Any) -> Circuit | None:
    if _is_circuit(value):
        return Circuit(value.N, list(map(_gate, value.gates)))
    matrix = _matrix(value)
    return None if matrix is None else forms.matrix_circuit(matrix)


def _is_circuit(value: Any) -> bool:
    return isinstance(value, tensor.Circuit | tensor.CircuitMPS | tensor.CircuitDense)


def _gate(gate: Any) -> Gate:
    matrix = np.reshape(gate.array, (2 ** len(gate.qubits), -1))
    return forms.unitary_gate(matrix, gate.qubits)._replace(controls=tuple(gate.controls or ()))


def _matrix(value: Any) -> np.ndarray | None:
    if isinstance(value, tensor.MatrixProductOperator):
        forms.count_qubits([value.phys_dim(site) for site in range(value.L)])
        check_fits(64 << 2 * value.L, f"An operator on {value.L} qubits", "Pass its Pauli strings.")
        value = value.to_qarray()
    return np.asarray(value) if isinstance(value, qarray) and value.shape[1] > 1 else None


def _chain(state: Any) -> forms.Chain:
    length, sites = state.L, []
    if state.cyclic or any(state.phys_dim(site) != 2 for site in range(length)):
        raise ValueError("A `MatrixProductState` must be an open chain of qubits.")
    for site in range(length):
        left, right = (
            [*state[site].bonds(state[k])] if 0 <= k < length else [] for k in (site - 1, site + 1)
        )
        array = np.asarray(state[site].transpose(*left, state.site_ind(site), *right).data)
        sites.append(array.reshape(array.shape[0] if left else 1, 2, -1) * 10 ** (state.exponent / length))
    return forms.Chain(sites)
