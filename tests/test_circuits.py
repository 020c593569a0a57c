"""Compiled circuits against Qiskit, and the gates that they are made of."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit, qasm2, qasm3
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Operator
from scipy.linalg import expm

import dense
from qperceptron import protocols

HEADER = 'OPENQASM 3.0; include "stdgates.inc"; qubit[3] q;\n'


def distance(ours, expected):
    """The spectral norm of the difference, up to a global phase."""
    return np.linalg.norm(ours - expected * np.exp(1j * np.angle(np.vdot(expected, ours))), 2)


def error_against_qiskit(text, circuit):
    expected = np.kron(Operator(circuit).reverse_qargs().data, np.eye(2))
    return distance(protocols.compile_circuit(text).unitary()[0], expected)


def random_qiskit_circuit(n_qubits, seed):
    circuit = QuantumCircuit(n_qubits)
    for instruction in random_circuit(n_qubits, 100, max_operands=min(4, n_qubits), seed=seed).data[:100]:
        circuit.append(instruction)
    return circuit


@pytest.mark.parametrize("writer", [qasm2, qasm3], ids=["2", "3"])
@pytest.mark.parametrize("n_qubits", range(1, 7))
def test_random_circuits_match_qiskit(n_qubits, writer):
    circuit = random_qiskit_circuit(n_qubits, seed=n_qubits)
    assert error_against_qiskit(writer.dumps(circuit), circuit) < 1e-9


def test_every_gate_of_qelib1():
    rng, lines = np.random.default_rng(0), []
    for gate in qasm2.LEGACY_CUSTOM_INSTRUCTIONS:
        if gate.name != "delay":
            arguments = ",".join(map(str, rng.integers(1, 6, gate.num_params)))
            qubits = ",".join(f"q[{k}]" for k in rng.permutation(5)[: gate.num_qubits])
            lines.append(f"{gate.name}({arguments}) {qubits}; h q;")
    text = 'OPENQASM 2.0; include "qelib1.inc"; qreg q[5]; rx(-2^2/3+ln(2)*1/2) q[0];' + "".join(lines)
    assert (
        error_against_qiskit(text, qasm2.loads(text, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS))
        < 1e-9
    )


def test_modifiers_definitions_registers_and_final_measurements():
    text = (
        HEADER
        + """qubit r; bit[3] c;
        gate mix(t) a, b { gphase(t); ry(t / 2) a; cx a, b; U(t, 1, -pi) b; }
        h q; ctrl @ mix(0.3) r, q[2], q[0]; negctrl @ inv @ mix(1.1) q[1], r, q[0];
        pow(3) @ mix(2) q[0], q[1]; pow(0.5) @ x r; ctrl(2) @ rz(0.4) q[0], r, q[1]; cx r, q; barrier q;"""
    )
    for_qiskit = text.replace("U(t,", "gphase(t / 2); U(t,")  # its reader leaves out that phase of `U`
    assert error_against_qiskit(text + "c = measure q;", qasm3.loads(for_qiskit)) < 1e-9


@pytest.mark.parametrize(
    "text",
    [
        "OPENQASM 3; // $7\nfloat t = 0.5; rx(t) $0; delay[10ns] $1; cx $0, $1;",
        "OPENQASM 2.0; qreg input[2]; opaque o a; gate g(angle) ctrl, t { rx(+angle) ctrl; cx ctrl, t; } "
        "g(1/2) input[0], input[1];",
    ],
)
def test_what_other_tools_write(text):
    circuit = QuantumCircuit(2)
    circuit.rx(0.5, 0)
    circuit.cx(0, 1)
    assert error_against_qiskit(text, circuit) < 1e-12


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "warp q[0];", "Line 2.*unsupported gate `warp`"),
        (HEADER + "gate loop a { loop a; } loop q[0];", "unsupported gate `loop`"),
        (HEADER + "reset q[0];", "unsupported statement QuantumReset"),
        (HEADER + "bit c = measure q[0]; x q[0];", "after a measurement"),
        (HEADER + "cx q[0];", "takes 0 parameters and 2 qubits, got 0 and 1"),
        (HEADER + "cx q[0], q[0];", "twice"),
        (HEADER + "x q[3];", "no index 3"),
        (HEADER + "x p;", "not declared"),
        (HEADER + "qubit[2] p; cx p, q;", "differ in size"),
        (HEADER + "rx(1/2) q[0];", "write 1.0/2"),
        (HEADER + "rx(pi/0) q[0];", "division by zero"),
        (HEADER + "rx(theta) q[0];", "`theta` has no value"),
        (HEADER + "pow(1000000000) @ x q[0];", "more than 100000 gates"),
        (HEADER + "\nx q[0] x;", "not valid OpenQASM.*3"),
        (HEADER + "rx(4/2/4) q[0];", "write 2.0/4"),
        ("// nothing", "no qubits"),
    ],
)
def test_what_cannot_be_compiled_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        protocols.compile_circuit(text)


def test_the_exact_cz_is_one_bare_pulse():
    model = protocols.exact_cz()
    assert model.n_layers == 1
    assert_allclose(
        dense.run_perceptron(model.arrays(), np.eye(4))[:, 0, ::2], -np.diag([1, 1, 1, -1]), atol=1e-14
    )
    assert protocols.compile_circuit(HEADER + "h q; cx q[0], q[2]; cz q[1], q[0];").n_layers == 2


@pytest.mark.parametrize(("drive", "infidelity"), [(10, 1.1e-2), (50, 3.6e-4), (100, 1.4e-4)])
def test_the_perturbative_cz(drive, infidelity):
    block = protocols.perturbative_cz(drive).unitary()[0, ::2, ::2]
    assert 1 - abs(np.trace(block @ np.diag([1, 1, 1, -1])) / 4) ** 2 == pytest.approx(infidelity, rel=0.05)


@pytest.mark.parametrize(("half_ends", "error"), [(False, 0.105607), (True, 0.007103)])
def test_decoupling(half_ends, error):
    model = protocols.decoupled_pulse([1], 0, 1, inputs=[0], flips=8, half_ends=half_ends)
    assert distance(model.unitary()[0], expm(-1j * dense.pauli(2, {1: "X"}))) == pytest.approx(
        error, abs=1e-6
    )


def test_the_effective_hamiltonian_has_the_full_ones_levels():
    full = dense.pulse_hamiltonian(3, [0, 1], [2], np.array([[1, 0.5]]), [0.3], [50])
    effective = protocols.effective_hamiltonian([1, 0.5], 0.3, 50).to_matrix(3).toarray()
    assert_allclose(np.linalg.eigvalsh(effective), np.linalg.eigvalsh(full), atol=2e-5)
    assert np.linalg.norm(expm(-50j * effective) - expm(-50j * full), 2) < 0.08


def test_known_circuits_overlap_and_hadamard_test():
    a, b = (random_circuit(3, 4, seed=seed) for seed in (0, 1))
    first, second = (Operator(circuit).reverse_qargs().data for circuit in (a, b))
    assert protocols.circuit_overlap(qasm3.dumps(a), qasm2.dumps(b)) == pytest.approx(
        abs(np.vdot(first[:, 0], second[:, 0])) ** 2, abs=1e-12
    )

    text = (
        HEADER
        + "gphase(0.4); h q; ccx q[0], q[1], q[2]; rz(0.3) q[1]; sx q[0];"
        + "cu(1, 2, 3, 4) q[2], q[0]; swap q[0], q[1];"
    )
    unitary, states = (
        Operator(qasm3.loads(text)).reverse_qargs().data,
        dense.random_states(np.random.default_rng(0), 4, 3),
    )
    assert_allclose(
        protocols.hadamard_test(states, text),
        np.einsum("bi,ij,bj->b", states.conj(), unitary, states),
        atol=1e-12,
    )
    with pytest.raises(ValueError, match="differ in size"):
        protocols.circuit_overlap(text, "qubit q;")
