"""Overlaps, energies and purities against direct calculation."""

from itertools import combinations, product

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC

import dense
from qperceptron import DensityMatrices, datasets, protocols
from qperceptron.protocols.mixtures import as_mixtures


@pytest.mark.parametrize("n", [1, 2, 3, 5])
def test_overlaps_are_exact_with_jax_in_single_precision(n):
    a, b = dense.random_states(np.random.default_rng(n), 10, n).reshape(2, 5, -1)
    with jax.enable_x64(False):
        assert_allclose(protocols.overlap(a, b), abs(np.vecdot(a, b)) ** 2, atol=1e-12)
        assert protocols.overlap(a[0], b[0]) == pytest.approx(abs(np.vdot(a[0], b[0])) ** 2, abs=1e-12)
    assert protocols.swap_test(n).n_layers == 4 * n


def test_a_support_vector_machine_takes_the_gram_matrix():
    (train, y), (test, labels) = (
        datasets.phases(n_per_class=12, n_sites=4, error=0.2, seed=s) for s in (0, 1)
    )
    gram, across = protocols.gram_matrix(train), protocols.gram_matrix(test, train)
    assert_allclose(gram, (train.to_dense() @ train.to_dense().T) ** 2, atol=1e-12)
    assert_allclose(across, (test.to_dense() @ train.to_dense().T) ** 2, atol=1e-12)
    assert SVC(kernel="precomputed", C=10).fit(gram, y).score(across, labels) > 0.9


@pytest.mark.parametrize("n", [2, 4])
def test_energies_of_random_hamiltonians(n):
    rng = np.random.default_rng(n)
    words = [{q: p} for q in range(n) for p in "IXYZ"]
    words += [{i: p, j: q} for i, j in combinations(range(n), 2) for p, q in product("XYZ", repeat=2)]
    weights, states = rng.normal(size=len(words)), dense.random_states(rng, 3, n)
    terms = {
        " ".join(f"{p}{q}" for q, p in word.items()): weight
        for word, weight in zip(words, weights, strict=True)
    }
    expected = dense.means(states[:, None], [dense.pauli(n, word) for word in words])[:, 0] @ weights
    with jax.enable_x64(False):
        assert_allclose(protocols.energy(states, terms), expected, atol=1e-12)
    mixed = DensityMatrices((states.T @ states.conj())[None] / 3)
    assert_allclose(protocols.energy(mixed, terms), expected.mean(), atol=1e-12)


def test_the_dispersive_readout():
    energy = protocols.dispersive_energy(np.eye(4)[:1], [1, 0.5], 50, turns=10)
    assert_allclose(-2 * np.pi / 5 * energy, -0.028252, atol=1e-6)


def test_measuring_the_output_projects_the_inputs():
    state, probe = dense.random_states(np.random.default_rng(0), 1, 3), protocols.pauli_probe("Y0 X2", 3)
    pure = protocols.measure_outputs(probe, state)
    mixed = protocols.measure_outputs(probe, DensityMatrices((state.T @ state.conj())[None]))
    for outcome, sign in enumerate([1, -1]):
        projected = (state[0] + sign * dense.pauli(3, {0: "Y", 2: "X"}) @ state[0]) / 2
        chance, left = np.vdot(projected, projected).real, pure.states[0, 0, outcome]
        assert_allclose([pure.probabilities[0, 0, outcome], mixed.probabilities[0, 0, outcome]], chance)
        for matrix in np.outer(left, left.conj()), mixed.states[0, 0, outcome]:
            assert_allclose(matrix, np.outer(projected, projected.conj()) / chance, atol=1e-12)
        again = protocols.measure_outputs(probe, left[None])
        assert again.probabilities[0, 0, outcome] == pytest.approx(1)
        assert not again.states[0, 0, 1 - outcome].any()


@pytest.mark.parametrize("qubits", [[3], [4, 0], [0, 1, 2, 4], None])
def test_purities_of_mixtures(qubits):
    parts, weights = dense.random_states(np.random.default_rng(0), 3, 5), np.array([0.5, 0.3, 0.2])
    matrix = (parts.T * weights) @ parts.conj()
    kept = range(5) if qubits is None else qubits
    columns = [5 + q if q in kept else q for q in range(5)]
    reduced = np.einsum(matrix.reshape((2,) * 10), [*range(5), *columns])
    for states in protocols.Mixtures(weights[None], parts[None]), DensityMatrices(matrix[None]):
        assert_allclose(protocols.purity(states, qubits), (abs(reduced) ** 2).sum(), atol=1e-12)


def test_rounding_adds_no_parts_to_a_mixture():
    state = dense.random_states(np.random.default_rng(0), 1, 8)
    rounded = DensityMatrices((state.T @ state.conj())[None].astype(np.complex64))
    assert as_mixtures(rounded).weights.shape == (1, 1)


def test_no_mixture_of_product_states_is_called_entangled():
    rng = np.random.default_rng(0)
    classifier = protocols.InvariantClassifier().fit(*datasets.entanglement_families(4, 8, seed=rng))
    parts = datasets.randomly_rotated(np.eye(16)[[0] * 60], seed=rng).reshape(20, 3, 16)
    assert set(classifier.predict(protocols.Mixtures(rng.dirichlet(np.ones(3), 20), parts))) == {"separable"}
    ghz = (np.eye(16)[0] + np.eye(16)[15]) / np.sqrt(2)
    noisy = DensityMatrices((0.9 * np.outer(ghz, ghz) + 0.1 * np.eye(16) / 16)[None])
    assert classifier.predict(noisy).tolist() == ["inseparable"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: protocols.overlap([1, 0], [1, 0, 0, 0]), "differ in size: 1 and 2 qubits"),
        (lambda: protocols.overlap(np.eye(4), np.eye(4)[:3]), "4 and 3 states"),
        (lambda: protocols.overlap([1, 1], [1, 0]), "not normalised"),
        (lambda: protocols.overlap(np.eye(1, 2**20), np.eye(1, 2**20)), "of memory"),
        (lambda: protocols.energy(np.eye(4), {"Z0 Z2": 1}), "qubits are 0 to 1"),
        (lambda: protocols.dispersive_energy(np.eye(16)[:1], [1] * 4, 10), "linear in the energy only"),
        (lambda: protocols.PulseSequence(2).pulse({2: 1.0}), "from 0 to 1"),
        (lambda: protocols.PulseSequence(2).cz(0, 0), "different numbers"),
        (lambda: protocols.PulseSequence(2).gate(0, np.ones((2, 2))), "unitary"),
        (lambda: protocols.purity(np.eye(4), [2]), "from 0 to 1"),
        (lambda: protocols.purity(protocols.Mixtures([[0.5, 0.6]], np.eye(2)[None])), "sum to 1"),
    ],
)
def test_mismatches_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
