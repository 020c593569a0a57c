"""OpenQASM as the specification, Qiskit and Braket each write it."""

import numpy as np
import pytest
from braket.circuits import Circuit, gates
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit, qasm2, qasm3
from qiskit.circuit.library import U2Gate, U3Gate
from qiskit.quantum_info import Operator
from scipy.linalg import block_diag
from scipy.stats import unitary_group

import dense
from qperceptron import protocols
from qperceptron.protocols.qasm import read_circuit
from qperceptron.protocols.qasm_gates import BRAKET_NAMES
from test_circuits import HEADER, distance


def compiled(text):
    return np.asarray(protocols.compile_circuit(text).unitary())[0, ::2, ::2]


def specified_u(theta, phi, lam):
    """The matrix in the specification's section on built-in gates."""
    plus, minus = 1 + np.exp(1j * theta), 1 - np.exp(1j * theta)
    rows = (
        [plus, -1j * np.exp(1j * lam) * minus],
        [1j * np.exp(1j * phi) * minus, np.exp(1j * (phi + lam)) * plus],
    )
    return np.array(rows) / 2


def test_the_specifications_x_under_ctrl_is_a_cnot():
    text = "OPENQASM 3; gate x a { U(pi,0,pi) a; gphase(-pi/2); } qubit[2] q; ctrl @ x q[0], q[1];"
    assert distance(compiled(text), np.eye(4)[[0, 1, 3, 2]]) < 1e-12


@pytest.mark.parametrize(
    ("call", "matrix"),
    [
        ("U(1, 2, 3)", specified_u(1, 2, 3)),
        ("u3(1, 2, 3)", specified_u(1, 2, 3) * np.exp(-3j)),
        ("u2(2, 3)", specified_u(np.pi / 2, 2, 3) * np.exp(-0.5j * (5 + np.pi / 2))),
    ],
)
def test_controlled_gates_have_the_specifications_phase(call, matrix):
    text = f'OPENQASM 3; include "stdgates.inc"; qubit[2] q; ctrl @ {call} q[0], q[1];'
    assert distance(compiled(text), block_diag(np.eye(2), matrix)) < 1e-12
    assert protocols.hadamard_test([1, 0], f"qubit q; {call} q;") == pytest.approx(matrix[0, 0])


@pytest.mark.parametrize("writer", [qasm2, qasm3], ids=["2", "3"])
def test_qiskits_exports_keep_qiskits_phase(writer):
    circuit = QuantumCircuit(1)
    circuit.u(1, 2, 3, 0)
    circuit.append(U3Gate(0.3, 0.2, 0.1), [0])
    circuit.append(U2Gate(0.5, 0.7), [0])
    assert protocols.hadamard_test([1, 0], writer.dumps(circuit)) == pytest.approx(
        Operator(circuit).data[0, 0]
    )


@pytest.mark.parametrize(
    "text",
    [
        "qubit q; gate g a { x a; } gate g a { z a; } g q;",
        'OPENQASM 2.0; include "qelib1.inc"; qreg q[1]; gate h a { x a; } h q;',
        HEADER + "gate x a { z a; }",
        'gate x a { U(1, 0, 0) a; } include "stdgates.inc"; qubit q;',
        "qubit q; gate U(a, b, c) r { x r; }",
        "qubit q; const float t = 1; const float t = 2; rx(t) q;",
        "qubit q; float t = 1; float t; rx(t) q;",
        "qubit q; bit q;",
        "qubit q; gate g(t, t) a { rx(t) a; }",
        "qubit q; gate g a, a { x a; }",
    ],
)
def test_redefinitions_are_refused(text):
    with pytest.raises(ValueError, match="is defined twice"):
        protocols.compile_circuit(text)


def test_every_gate_of_braket_with_its_phase():
    rng, names = np.random.default_rng(0), set()
    for kind in vars(gates).values():
        if isinstance(kind, type) and hasattr(kind, "_qasm_name") and kind.__module__ == gates.__name__:
            if kind in (gates.Unitary, gates.PulseGate):
                continue
            count = kind.__init__.__code__.co_argcount - 1
            gate, start = (
                kind(*rng.uniform(-3, 3, count)),
                Circuit().rx(range(3), 0.4).cnot(0, 2).ry(1, 1.0).t(2),
            )
            text = start.to_ir("OPENQASM").source.split("b[0] =")[0]
            qubits = [2, 0, 1][: gate.qubit_count]
            text += gate.to_ir(qubits, "OPENQASM")
            state = np.moveaxis(start.to_unitary()[:, 0].reshape(2, 2, 2), qubits, range(len(qubits)))
            state = (gate.to_matrix() @ state.reshape(2 ** len(qubits), -1)).reshape(2, 2, 2)
            expected = np.moveaxis(state, range(len(qubits)), qubits).ravel()
            assert_allclose(read_circuit(text).state(), expected, atol=1e-12, err_msg=kind.__name__)
            names.add(gate._qasm_name)
    assert names >= BRAKET_NAMES


def test_brakets_own_text_compiles():
    circuit = Circuit().h(0).cnot(0, 2).u(1, 1, 2, 3, control=2, control_state=0).x(0, power=0.5)
    circuit.unitary([2, 0], unitary_group.rvs(4, random_state=0)).probability()
    assert distance(compiled(circuit.to_ir("OPENQASM").source), circuit.to_unitary()) < 1e-12

    verbatim = Circuit().add_verbatim_box(Circuit().x(0).cz(0, 1)).to_ir("OPENQASM").source
    assert distance(compiled(verbatim), np.diag([1, 1, 1, -1]) @ dense.pauli(2, {0: "X"})) < 1e-12
    with pytest.raises(ValueError, match="unsupported pragma `braket noise`"):
        protocols.compile_circuit(Circuit().h(0).bit_flip(0, 0.1).to_ir("OPENQASM").source)


def test_brakets_export_of_only_common_gates_keeps_brakets_phase():
    text = Circuit().h(0).u(1, 1, 2, 3, control=0).to_ir("OPENQASM").source
    wanted = block_diag(np.eye(2), gates.U(1, 2, 3).to_matrix()) @ np.kron(gates.H().to_matrix(), np.eye(2))
    assert distance(compiled(text), wanted) < 1e-12


def test_a_standard_gate_is_not_redefined_after_its_use():
    with pytest.raises(ValueError, match="`x` is defined after its use"):
        read_circuit("qubit q; x q; gate x a { z a; } x q;")
