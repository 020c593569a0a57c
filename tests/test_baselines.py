"""The classical models that stand beside a perceptron's score."""

import json
from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_circles
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import dense
from qperceptron import DensityMatrices, MatrixProductStates, ProductStates, limits
from qperceptron.learn import baseline_accuracies, baselines, moments

STRINGS = "logistic regression on all Pauli strings on 3 neighbouring sites"


def random_chains(rng, count, length, bond):
    tensors = rng.normal(size=(count, length, bond, 2, bond, 2)) @ [1, 1j]
    tensors[:, 0] /= np.linalg.norm(MatrixProductStates(tensors).to_dense(), axis=1)[:, None, None, None]
    return MatrixProductStates(tensors)


@pytest.mark.parametrize("form", ["vectors", "matrices", "products", "chains"])
@pytest.mark.parametrize("n", [2, 5])
def test_features_are_the_means_of_dense_pauli_strings(form, n):
    rng = np.random.default_rng(0)
    states = random_chains(rng, 2, n, 3)
    if form == "products":
        states = ProductStates(dense.random_states(rng, 2 * n, 1).reshape(2, n, 2))
    vectors = states.to_dense()
    matrices = DensityMatrices(np.einsum("bi,bj->bij", vectors, vectors.conj()))
    states = {"vectors": vectors, "matrices": matrices}.get(form, states)

    def means(words):
        return dense.means(vectors[:, None], [dense.pauli(n, word) for word in words])[:, 0]

    words = [{q: p for q, p in enumerate(word) if p != "I"} for word in product("IXYZ", repeat=n)]
    near = [word for word in words if word and max(word) - min(word) < 3]
    assert moments.count_strings(n) == len(near)
    assert_allclose(np.sort(moments.neighbouring_strings(states)), np.sort(means(near)), atol=1e-12)
    assert_allclose(
        moments.bloch_vectors(states), means([{q: p} for p in "XYZ" for q in range(n)]), atol=1e-12
    )
    pairs = [{i: "Z", j: "Z"} for i, j in combinations(range(n), 2)]
    assert_allclose(moments.zz_pairs(states), means(pairs), atol=1e-12)


def test_train_shows_an_svm_and_the_majority_class_by_default(run):
    X, y = make_circles((120, 80), noise=0.2, factor=0.4, random_state=0)
    np.savez("circles.npz", X_train=X[:100], y_train=y[:100], X_test=X[100:], y_test=y[100:])
    scores = json.loads(run("train circles.npz -o model --reservoir --json")[1])["baselines"]
    svm = make_pipeline(StandardScaler(), SVC()).fit(X[:100], y[:100])
    assert scores["RBF SVM on the columns"] == svm.score(X[100:], y[100:]) > 0.8
    assert scores["majority class"] == np.mean(y[100:] == 0)


def test_neighbouring_strings_find_the_phases_of_a_cluster_chain():
    """H = sum (Z - j1 XX - j2 XZX) on a ring. Its phases follow from the free fermions' winding number."""
    terms = [
        sum(dense.pauli(6, {(k + j) % 6: p for j, p in enumerate(word)}) for k in range(6)).real
        for word in ("Z", "XX", "XZX")
    ]
    points = np.random.default_rng(0).uniform(-4, 4, (200, 2))
    X = np.array([np.linalg.eigh(terms[0] - a * terms[1] - b * terms[2])[1][:, 0] for a, b in points])
    y = np.array([[0, 1 + (a < 0), 3][np.sum(abs(np.roots([b, a, 1])) < 1)] for a, b in points])
    scores = baseline_accuracies(X[:60], y[:60], X[60:], y[60:], "states")
    assert scores[STRINGS] > 0.88
    assert scores["logistic regression on those and every <ZZ>"] < 0.75


def test_long_chains_are_never_made_dense():
    signs = np.tile([1, -1], 4)
    tensors = np.repeat(MatrixProductStates.ghz(40).tensors, 8, 0)
    tensors[signs < 0, 20] = tensors[signs < 0, 20][:, :, ::-1]
    states = MatrixProductStates(tensors)
    scores = baseline_accuracies(states, signs, states, signs, "states")
    assert scores[STRINGS] == scores["logistic regression on those and every <ZZ>"] == 1


def test_a_baseline_that_does_not_fit_in_memory_loses_no_other(monkeypatch):
    bits = np.random.default_rng(0).integers(2, size=(3000, 48))
    monkeypatch.setattr(limits, "free_memory", lambda: 100_000_000)
    with pytest.warns(UserWarning, match="Skipped the .* would need") as caught:
        scores = baseline_accuracies(bits, bits[:, 0], bits[:50], bits[:50, 0], "bits")
    assert len(caught) == 2
    assert list(scores) == ["majority class", "logistic regression on the bits"]


def test_weights_count_as_repeated_rows():
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(60, 2)), rng.integers(4, size=60)
    y = X[:, 0] + rng.normal(size=60) > 0.8
    many = np.repeat(X, counts, 0), np.repeat(y, counts)
    for class_weight in None, "balanced":
        weighted = baseline_accuracies(
            X, y, X, y, "features", sample_weight=counts, test_weight=counts, class_weight=class_weight
        )
        assert weighted == pytest.approx(
            baseline_accuracies(*many, *many, "features", class_weight=class_weight)
        )


def test_a_baseline_that_saw_only_a_sample_says_so(monkeypatch):
    monkeypatch.setattr(baselines, "_MAX_SVM_ROWS", 1000)
    X = np.random.default_rng(0).normal(size=(1200, 2))
    comparison = baselines.compare(X, X**2, X[:99], X[:99] ** 2, "features", regression=True)
    assert comparison.notes() == ["The RBF SVM on the columns was trained on a sample of 1,000 rows."]
    assert comparison.scores["RBF SVM on the columns"] > 0.8 > 0.1 > comparison.scores["training mean"]
