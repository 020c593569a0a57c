"""Paper 1, section V.1: inner products."""

import numpy as np
from sklearn.svm import SVC

from qperceptron import datasets, protocols
from qperceptron.experiments.references import random_states
from qperceptron.experiments.results import Claim, Results
from qperceptron.io.pages import panels


def run() -> Results:
    rng = np.random.default_rng(0)
    pairs = [(random_states(rng, 32, n), random_states(rng, 32, n)) for n in (1, 2, 3, 4, 5)]
    exact = [abs(np.vecdot(a, b)) ** 2 for a, b in pairs]
    measured = [protocols.overlap(a, b) for a, b in pairs]
    printed = _printed_protocol(*pairs[0])
    known, hadamard = np.max([_circuit_errors(rng) for _ in range(10)], 0)

    (train, labels), test = (datasets.phases(["Z2", "Z3"], count, n_sites=4, seed=rng) for count in (36, 100))
    svc = SVC(kernel="precomputed", C=10).fit(protocols.gram_matrix(train), labels)
    accuracy = svc.score(protocols.gram_matrix(test[0], train), test[1])

    figure, (axes,) = panels("Overlaps of random one-qubit states")
    axes.plot(exact[0], measured[0], "o", label="Swap test in 4 pulses")
    axes.plot(exact[0], printed, "x", label="The printed protocol, at Ω = π / 2")
    axes.set(xlabel="|<a|b>|²", ylabel="Read from the output")
    axes.legend()
    return Results(
        title="Inner products (paper 1, section V.1)",
        method="Largest errors against direct calculation, on 32 random complex pairs at each of 1 to 5 "
        "qubits, and on 10 pairs of random circuits.",
        claims=[
            Claim.at_most(
                "Overlap of unknown states: error",
                paper=f"its protocol is off by {abs(printed - exact[0]).max():.2f}",
                ours=abs(np.subtract(measured, exact)).max(),
                target=1e-10,
                why="The printed pulse compares only populations. We rotate to the Bell basis first.",
            ),
            Claim.at_most(
                "Overlap of known circuits: error",
                paper="not given",
                ours=known,
                target=1e-10,
                why="One pulse tests for all zeros, after one circuit undoes the other.",
            ),
            Claim.at_most(
                "Hadamard test: error", paper="no numbers", ours=hadamard, target=1e-10, why="They agree."
            ),
        ],
        notes=[
            "An SVC on the measured Gram matrix tells Z2 from Z3 on 4 sites with a test accuracy of "
            f"{accuracy:.1%}."
        ],
        measurements={"svc_accuracy": accuracy},
        figures={"overlaps": figure},
    )


def _printed_protocol(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    sequence = protocols.PulseSequence(2)
    sequence.pulse({0: 100, 1: -100}, drive=np.pi / 2)
    both = (a[:, :, None] * b.conj()[:, None]).reshape(len(a), -1)
    return (1 - np.ravel(sequence.to_perceptron().expect(both))) / 2


def _circuit_errors(rng: np.random.Generator) -> tuple[float, float]:
    """Each circuit is ry(a) on qubit 0, a CNOT, and rz(b) on qubit 1."""
    texts, matrices = [], []
    for a, b in rng.uniform(-np.pi, np.pi, (2, 2)):
        texts.append(f"qubit[2] q; ry({a}) q[0]; cx q[0], q[1]; rz({b}) q[1];")
        first = np.kron([[np.cos(a / 2), -np.sin(a / 2)], [np.sin(a / 2), np.cos(a / 2)]], np.eye(2))
        matrices.append(np.exp(-0.5j * b * np.array([[1], [-1], [1], [-1]])) * first[[0, 1, 3, 2]])
    state = random_states(rng, 1, 2)[0]
    return (
        abs(protocols.circuit_overlap(*texts) - abs(np.vdot(matrices[0][:, 0], matrices[1][:, 0])) ** 2),
        abs(protocols.hadamard_test(state, texts[0]) - np.vdot(state, matrices[0] @ state)),
    )
