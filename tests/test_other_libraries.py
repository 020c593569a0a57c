"""Other libraries' states, operators and circuits keep their qubit numbers at every entry point."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import qiskit.quantum_info as qi
import quimb
import quimb.tensor
import qutip
from braket import circuits as braket
from braket.quantum_information import PauliString
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import CXGate, PauliEvolutionGate, PermutationGate
from qiskit.circuit.random import random_circuit
from scipy.linalg import expm
from scipy.stats import unitary_group

import dense
from qperceptron import (
    DensityMatrices,
    PauliSum,
    Perceptron,
    ProductStates,
    QPClassifier,
    Stack,
    analysis,
    protocols,
    rydberg,
)
from qperceptron.learn import train
from qperceptron.model.states import as_states
from qperceptron.protocols.qasm import read_circuit
from qperceptron.rydberg import Schedule
from test_circuits import distance

# Every library builds RY(0.7) on qubit 0, a CNOT from 0 to 2, and RX(0.4) on qubit 1.
CNOT = (
    np.eye(8) + dense.pauli(3, {0: "Z"}) + dense.pauli(3, {2: "X"}) - dense.pauli(3, {0: "Z", 2: "X"})
) / 2
UNITARY = expm(-0.2j * dense.pauli(3, {1: "X"})) @ CNOT @ expm(-0.35j * dense.pauli(3, {0: "Y"}))
KET = UNITARY[:, 0]
RHO = np.outer(KET, KET.conj())
HAMILTONIAN = 2 * dense.pauli(3, {0: "Z"}) - 0.5 * dense.pauli(3, {1: "Y", 2: "Z"})
MODEL = Perceptron.random(3, angle_scale=1, seed=0)


def qiskit_objects():
    circuit = QuantumCircuit(3)
    circuit.ry(0.7, 0)
    circuit.cx(0, 2)
    circuit.rx(0.4, 1)
    measured, initialised = circuit.measure_all(inplace=False), QuantumCircuit(3)
    initialised.initialize(qi.Statevector(circuit))
    terms = qi.SparsePauliOp(["IIZ", "ZYI"], [2, -0.5])
    return (
        [qi.Statevector(circuit), qi.DensityMatrix(circuit), measured, initialised],
        [terms, terms.to_operator(), qi.SparseObservable(terms)],
        [measured, qi.Operator(circuit), circuit.to_gate()],
    )


def qutip_objects():
    ket, one, dims = qutip.Qobj(KET, [[2] * 3, [1] * 3]), qutip.qeye(2), [[2] * 3] * 2
    operator = (
        2 * qutip.tensor(qutip.sigmaz(), one, one) - qutip.tensor(one, qutip.sigmay(), qutip.sigmaz()) / 2
    )
    return [ket, ket.dag(), ket.proj(), qutip.Qobj(KET)], [operator], [qutip.Qobj(UNITARY, dims)]


def braket_objects():
    circuit, o = braket.Circuit().ry(0, 0.7).x(2, control=0).rx(1, 0.8, power=0.5), braket.observables
    operators = [
        2 * o.Z(0) - 0.5 * o.Z(2) @ o.Y(1),
        2 * o.Z() - 0.5 * o.I() @ o.Y() @ o.Z(),
        o.Hermitian(HAMILTONIAN),
    ]
    return [circuit], operators, [circuit.copy().measure([0, 1])]


def quimb_objects():
    circuit = quimb.tensor.Circuit(3)
    circuit.ry(0.7, 0)
    circuit.apply_gate("X", qubits=[2], controls=[0])
    circuit.rx(0.4, 1)
    chain = quimb.tensor.MatrixProductState.from_dense(KET)
    operator = quimb.qarray(HAMILTONIAN)
    operators = [operator, quimb.tensor.MatrixProductOperator.from_dense(operator)]
    return [circuit, chain, quimb.qarray(KET[:, None]), quimb.qarray(RHO)], operators, [circuit]


def pennylane_objects():
    qml = pytest.importorskip("pennylane")

    @qml.qnode(qml.device("default.qubit", wires=[2, 0, 1]))
    def node():
        qml.RY(0.7, 0), qml.CNOT([0, 2]), qml.RX(0.4, 1)
        return qml.state()

    tape, terms = qml.workflow.construct_tape(node)(), 2 * qml.Z(0) - 0.5 * qml.Z(2) @ qml.Y(1)
    mirrored = qml.Hermitian(qml.matrix(terms, wire_order=[2, 1, 0]), [2, 1, 0])
    return (
        [node, tape, qml.StatePrep(KET, [0, 1, 2])],
        [terms, terms.pauli_rep, mirrored, qml.expval(terms), qml.Hamiltonian(*terms.terms())],
        [node, tape.operations],
    )


def cirq_objects():
    cirq = pytest.importorskip("cirq")
    a, b, c = cirq.LineQubit.range(3)
    circuit = cirq.Circuit(cirq.ry(0.7)(a), cirq.CNOT(a, c), cirq.rx(0.4)(b), cirq.measure(a, b))
    return [circuit], [2 * cirq.Z(a) - 0.5 * cirq.Z(c) * cirq.Y(b)], [circuit.freeze()]


LIBRARIES = qiskit_objects, qutip_objects, braket_objects, quimb_objects, pennylane_objects, cirq_objects


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_library_keeps_its_qubit_numbers(library):
    states, operators, circuits = library()
    expected = np.asarray(MODEL.expect(KET[None]))
    for state in states:
        assert_allclose(MODEL.expect(state), expected, atol=1e-12)
    assert_allclose(MODEL.expect(states), expected.repeat(len(states), 0), atol=1e-12)
    for operator in operators:
        assert_allclose(PauliSum(operator).to_matrix(3).toarray(), HAMILTONIAN, atol=1e-12)
    assert_allclose(protocols.energy(states[0], operators[0]), np.trace(HAMILTONIAN @ RHO).real)
    for circuit in circuits:
        assert protocols.circuit_overlap(circuit, circuits[0]) == pytest.approx(1)
    assert protocols.hadamard_test(states[0], circuits[0]) == pytest.approx(np.trace(UNITARY @ RHO))


def test_qiskits_objects_at_every_entry_point():
    (ket, rho, *_), (terms, *_), (circuit, *others) = qiskit_objects()
    for ours, theirs in (KET[None], ket), (DensityMatrices(RHO[None]), [rho]):
        for function in (
            MODEL.evolve,
            MODEL.probabilities,
            Stack([MODEL]).expect,
            lambda states: protocols.measure_outputs(MODEL, states).states,
            lambda states: protocols.purity(states, [0, 1]),
        ):
            assert_allclose(function(theirs), function(ours), atol=1e-12)
    assert_allclose(DensityMatrices([ket, ket]).matrices, [RHO, RHO], atol=1e-12)
    assert_allclose(as_states(pd.Series([circuit, circuit], dtype=object)), [KET, KET], atol=1e-12)
    assert protocols.overlap(ket, KET) == pytest.approx(1)
    assert_allclose(protocols.gram_matrix([ket], np.eye(8)), [abs(KET) ** 2], atol=1e-12)
    assert_allclose(protocols.purity(protocols.Mixtures([[0.5, 0.5]], [[ket, ket]]), [1]), 1)
    schedule = Schedule.from_arrays(positions=[[0, 0], [7, 0], [20, 0]], times=[0, 0.2], rabi=2.0)
    assert_allclose(schedule.evolve(ket), schedule.evolve(KET[None]), atol=1e-12)

    ours = MODEL.expect(KET[None], observables=["Z0", {"Z0": 2, "Y1 Z2": -0.5}])
    assert_allclose(MODEL.expect(ket, observables=[qi.Pauli("IIZ"), terms]), ours, atol=1e-12)
    assert_allclose(analysis.otoc(MODEL, qi.Pauli("IX"), qi.Pauli("ZII")), analysis.otoc(MODEL, "X0", "Z2"))
    lowest = protocols.lowest_product_states(qi.SparsePauliOp(["IZ", "ZI"], [1, -1]), 1)[0]
    assert_allclose(abs(lowest.to_dense()), [[0, 0, 1, 0]], atol=1e-9)
    assert protocols.separable_bound(terms) == pytest.approx(-2.5, abs=1e-3)
    for each in circuit, *others:
        assert distance(protocols.compile_circuit(each).unitary()[0, ::2, ::2], UNITARY) < 1e-12
    assert protocols.compile_circuit(CXGate()).n_layers == 1


def test_qiskits_x_on_qubit_0_gives_minus_one():
    circuit = QuantumCircuit(2)
    circuit.x(0)
    for state in qi.Statevector(circuit), [qi.Statevector(circuit)], qi.StabilizerState(circuit):
        assert_allclose(protocols.energy(state, {"Z0": 1}), [-1])
    assert protocols.hadamard_test(qi.Statevector(circuit), "qubit[2] q; z q[0];") == pytest.approx(-1)
    assert protocols.hadamard_test(circuit, qi.Pauli("-iIZ")) == pytest.approx(1j)


def test_an_estimator_trained_on_qiskits_states_takes_ours():
    theirs = [qi.Statevector.from_label(label) for label in ["01", "10"] * 4]
    classifier = QPClassifier(epochs=30, random_state=0).fit(theirs, ["first", "second"] * 4)
    assert classifier.predict(np.eye(4)[[2, 1]]).tolist() == ["first", "second"]
    assert classifier.predict(theirs[1]).tolist() == ["second"]


def test_general_gates_compile_with_their_phase():
    circuit = random_circuit(5, 3, max_operands=4, seed=1)
    circuit.global_phase = 0.3
    circuit.unitary(unitary_group.rvs(8, random_state=0), [3, 0, 4])
    circuit.mcx([0, 1, 4, 3], 2, ctrl_state=5)
    state = qi.random_statevector(32, seed=0)
    expected = state.expectation_value(qi.Operator(circuit))
    assert protocols.hadamard_test(state, circuit) == pytest.approx(expected, abs=1e-10)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_wide_gates_without_an_exact_definition_keep_their_matrix():
    terms = qi.SparsePauliOp(["XXIII", "ZIIIZ"])
    evolution = read_circuit(PauliEvolutionGate(terms, 1.0))
    assert_allclose(evolution.state(), expm(-1j * PauliSum(terms).to_matrix(5).toarray())[:, 0], atol=1e-12)
    moved = read_circuit([qi.Pauli("X"), PermutationGate([1, 2, 0, 4, 3])])
    assert_allclose(moved.state(), np.eye(32)[0b00100])


def test_circuits_without_a_size_leave_idle_qubits_in_place():
    first, last = braket.Circuit().x(0), braket.Circuit().x(2)
    assert_allclose(as_states([first, last]), np.eye(8)[[4, 1]])
    assert_allclose(as_states(first, 3), np.eye(8)[[4]])
    assert protocols.hadamard_test(np.ones(8) / 8**0.5, first) == pytest.approx(1)
    assert PauliSum(PauliString("-IZ")).to_matrix(2).diagonal().tolist() == [-1, 1, -1, 1]


def test_a_long_sparse_hamiltonian_stays_sparse():
    operator = qutip.tensor(qutip.sigmax(), *[qutip.qeye(2)] * 14, qutip.sigmay())
    assert PauliSum(operator).words == ("X0 Y15",)


def spoilt(change):
    circuit = QuantumCircuit(3, 1)
    circuit.h(0)
    change(circuit)
    return circuit


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MODEL.expect(qi.Pauli("XXX")), "Cannot read Qiskit's `Pauli` as a state"),
        (lambda: MODEL.expect(qi.Operator(np.eye(8))), "Cannot read Qiskit's `Operator` as a state"),
        (lambda: MODEL.expect([qi.Statevector(KET), KET]), "cannot also hold a ndarray"),
        (lambda: MODEL.expect([qi.Statevector(KET), qi.Statevector([1, 0])]), "row 1 has 1 qubits"),
        (lambda: MODEL.expect(qutip.basis([2, 4], [0, 0])), "Only qubits"),
        (lambda: MODEL.expect(spoilt(lambda c: c.reset(0))), "holds `reset`"),
        (lambda: MODEL.expect(spoilt(lambda c: c.rx(Parameter("t"), 0))), "t has no value"),
        (lambda: MODEL.expect(spoilt(lambda c: (c.measure(0, 0), c.x(0)))), "after its measurement"),
        (lambda: MODEL.expect(braket.Circuit().h(0).bit_flip(0, 0.1)), "holds `BitFlip`"),
        (lambda: ProductStates([[qi.Statevector(KET)]]), "takes numbers, got Qiskit's `Statevector`"),
        (lambda: PauliSum(qutip.sigmap()), "must be Hermitian"),
        (lambda: PauliSum(qi.Statevector(KET)), "as an observable"),
        (lambda: protocols.pauli_probe(qi.Pauli("-Z"), 1), "no coefficient"),
        (lambda: protocols.compile_circuit(qutip.sigmap()), "must be unitary"),
        (lambda: protocols.compile_circuit(spoilt(lambda c: c.initialize("1", [1]))), "holds `reset`"),
    ],
)
def test_what_cannot_be_converted_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_no_library_is_imported_without_its_objects():
    program = (
        "import sys; from qperceptron.model.states import as_states; as_states([[1, 0]]); "
        "print({'qiskit', 'qutip', 'pennylane', 'braket', 'quimb', 'cirq'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_overlaps_of_mixed_states_are_traces():
    mixed = [qi.random_density_matrix(4, seed=seed) for seed in range(2)]
    pure = qi.random_statevector(4, seed=0)
    traces = [[np.trace(a.data @ b.data).real for b in mixed] for a in mixed]
    assert_allclose(protocols.gram_matrix(mixed), traces, atol=1e-12)
    assert_allclose(protocols.overlap(pure, mixed), [qi.state_fidelity(pure, each) for each in mixed])


def test_a_dataframes_column_of_states_is_not_a_category():
    states = [qi.random_statevector(4, seed=seed) for seed in range(4)]
    classifier = QPClassifier(n_layers=1, epochs=1, random_state=0)
    frame = pd.DataFrame({"state": states})
    assert classifier.fit(frame, [0, 1, 0, 1]).encoding_ == "states"
    assert_allclose(classifier.expectations(frame), classifier.expectations(states))
    with pytest.raises(ValueError, match="only the states' column"):
        classifier.fit(frame.assign(time=[0.5, 0.1, 0.7, 0.2]), [0, 1, 0, 1])


def test_train_takes_a_list_of_another_librarys_states():
    def loss(model, states):
        return model.expect(states, observables="Z0").mean()

    model, flipped = Perceptron.random(2, seed=0), [qi.Statevector.from_label("01")]
    result = train(model, loss, (flipped,), validation=(flipped,), epochs=1)
    assert result.losses[0] == pytest.approx(float(loss(model, np.eye(4)[2:3])))


def test_one_state_of_another_library_is_exported():
    ket = qutip_objects()[0][0]
    assert (
        rydberg.export(MODEL, ket, "qasm").programs() == rydberg.export(MODEL, KET[None], "qasm").programs()
    )
