import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score

import dense
from qperceptron import DensityMatrices, Perceptron, ProductStates, QPClassifier, TooLargeError, datasets
from qperceptron.learn import moments
from qperceptron.learn.encodings import infer_encoding

BITS = np.random.default_rng(0).integers(2, size=(90, 4))
XOR = BITS[:, 0] ^ BITS[:, 2]


def test_defaults_learn_a_parity_that_no_linear_model_can():
    classifier = QPClassifier(random_state=0).fit(BITS, XOR)
    assert classifier.encoding_ == "bits"
    assert classifier.score(BITS, XOR) == 1


@pytest.mark.parametrize("readout", ["softmax", "tanh", "softsign"])
def test_three_phases_with_text_labels(readout):
    names = ["Z4", "Z2", "Z3"]
    classifier = QPClassifier("states", readout=readout, random_state=0).fit(
        *datasets.phases(names, n_sites=6, seed=0)
    )
    states, labels = datasets.phases(names, 100, n_sites=6, seed=1)
    probabilities = classifier.predict_proba(states)
    assert classifier.classes_.tolist() == ["Z2", "Z3", "Z4"]
    assert classifier.score(states, labels) > 0.97
    assert_allclose(probabilities.sum(1), 1)
    assert_array_equal(classifier.classes_[probabilities.argmax(1)], classifier.predict(states))


def test_relative_phases_are_learned():
    rng = np.random.default_rng(0)
    signs = rng.choice([-1, 1], 160)
    states = 0.2 * dense.random_states(rng, 160, 3) + np.eye(8)[0] + signs[:, None] * np.eye(8)[7]
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    assert QPClassifier(random_state=0).fit(states[:80], signs[:80]).score(states[80:], signs[80:]) == 1


@pytest.mark.parametrize("seed", range(3))
def test_weight_decay_does_not_bury_a_faint_first_signal(seed):
    signs = np.resize([-1, 1], 60)
    states = (np.eye(256)[0] + signs[:, None] * np.eye(256)[-1]) / np.sqrt(2)
    assert QPClassifier(random_state=seed).fit(states, signs).score(states, signs) == 1


def test_scikit_learn_splits_product_states():
    assert (
        cross_val_score(
            QPClassifier(random_state=0), *datasets.phases(n_sites=4, error=0.1, seed=0), cv=2
        ).min()
        == 1
    )


def test_probabilities_are_the_class_frequencies_of_repeated_shots():
    X = np.repeat([[0, 0, 1], [1, 1, 0]], 1000, 0)
    y = np.concatenate([np.arange(1000) < 200, np.arange(1000) < 700])
    assert_allclose(
        QPClassifier(random_state=0).fit(X, y).predict_proba(X[[0, -1]])[:, 1], [0.2, 0.7], atol=0.02
    )


def test_every_form_of_the_same_states_trains_alike():
    states, labels = datasets.phases(n_per_class=8, n_sites=3, seed=0)
    vectors = states.to_dense()
    matrices = np.einsum("bi,bj->bij", vectors, vectors)
    forms = (
        states,
        states.amplitudes,
        vectors,
        vectors[..., None],
        vectors.tolist(),
        matrices,
        DensityMatrices(matrices),
    )
    first, *others = (QPClassifier(epochs=5, random_state=0).fit(X, labels).predict_proba(X) for X in forms)
    for other in others:
        assert_allclose(other, first, atol=1e-6)


def test_bit_strings_booleans_and_named_columns():
    frame = pd.DataFrame(BITS, columns=list("abcd"))
    classifier = QPClassifier(epochs=20, random_state=0).fit(frame, pd.Series(XOR))
    strings = ["".join(map(str, row)) for row in BITS]
    for X in (
        strings,
        pd.Series(strings),
        BITS.astype(bool),
        BITS.reshape(-1, 2, 2),
        BITS.astype(">f8"),
        frame[list("dcba")],
    ):
        assert_array_equal(classifier.predict_proba(X), classifier.predict_proba(BITS))
    with pytest.raises(ValueError, match="column 'c'"):
        classifier.predict(frame.rename(columns={"c": "e"}))


@pytest.mark.parametrize(
    "names", [(False, True), (0.05, 2.4), (-1, 1), (1, "a"), ((0, 1), (1, 1)), (b"a", b"b")]
)
def test_labels_of_any_type_come_back_unchanged(names):
    y = [names[bit] for bit in BITS[:, 0]]
    classifier = QPClassifier(epochs=60, random_state=0).fit(BITS, y)
    assert classifier.predict(BITS).tolist() == y
    assert classifier.score(BITS, y) == 1


def test_the_seed_decides_the_result():
    first, again, other = (
        QPClassifier(epochs=3, batch_size=8, random_state=seed).fit(BITS, XOR) for seed in (0, 0, 1)
    )
    assert_array_equal(first.predict_proba(BITS), again.predict_proba(BITS))
    assert (first.predict_proba(BITS) != other.predict_proba(BITS)).any()


def test_a_starting_model_keeps_its_ties_and_frozen_entries():
    start = Perceptron.random(4, n_layers=2, seed=0).tie(angles="inputs", couplings="layers").freeze("drive")
    model = QPClassifier(model=start, epochs=5, random_state=0).fit(BITS, XOR).model_
    assert (model.angles.shape, model.couplings.shape) == ((2, 2, 2, 3), (1, 1, 4))
    assert_array_equal(model.drive, start.drive)
    assert (model.couplings != start.couplings).all()


def test_validation_stops_training_on_noise():
    noise = np.random.default_rng(1).integers(2, size=len(BITS))
    classifier = QPClassifier(validation_fraction=0.3, patience=5, weight_decay=0, random_state=0).fit(
        BITS, noise
    )
    assert len(classifier.validation_curve_) == classifier.validation_curve_.argmin() + 6


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize(("precision", "dtype"), [("double", np.float64), ("single", np.float32)])
def test_precision_ignores_and_keeps_the_jax_setting(x64, precision, dtype):
    with jax.enable_x64(x64):
        classifier = QPClassifier(precision=precision, epochs=2).fit(BITS, XOR)
        assert classifier.describe().endswith(f"{precision} precision")
        assert classifier.model_.angles.dtype == classifier.expectations(BITS).dtype == dtype
        assert jax.config.jax_enable_x64 == x64


def test_prediction_in_batches_equals_one_call():
    states = dense.random_states(np.random.default_rng(0), 2500, 2)
    classifier = QPClassifier(epochs=1).fit(states[:20], np.arange(20) % 2)
    assert_allclose(classifier.expectations(states), classifier.model_.expect(states), atol=1e-12)


def test_grid_search_clone_and_pickle():
    search = GridSearchCV(QPClassifier(epochs=10, random_state=0), {"n_layers": [1, 2]}, cv=2, n_jobs=2)
    best = search.fit(BITS, XOR).best_estimator_
    assert_array_equal(pickle.loads(pickle.dumps(best)).predict_proba(BITS), best.predict_proba(BITS))
    with pytest.raises(NotFittedError):
        clone(best).predict(BITS)


@pytest.mark.parametrize(
    ("X", "y", "settings", "message"),
    [
        (BITS, 0 * XOR, {}, "one class"),
        (BITS, XOR[:-1], {}, "each of the 90 rows"),
        (BITS, np.where(np.arange(90) == 7, np.nan, XOR), {}, "row 7 is missing"),
        (BITS, np.arange(90) / 7, {}, "90 different labels"),
        (np.where(np.arange(90)[:, None] == 5, np.nan, BITS), XOR, {}, "row 5 has nan"),
        (2 * BITS - 1, XOR, {"encoding": "bits"}, "must be 0 or 1"),
        (BITS, XOR, {"encoding": "states"}, "not normalised"),
        (BITS[0], XOR, {}, "Reshape your data"),
        (np.eye(4), [0, 1, 0, 1], {}, "shots or basis states"),
        (["01", "1"], [0, 1], {}, "row 1 is '1'"),
        (BITS, XOR, {"encoding": "angles"}, "`encoding` must be"),
        (BITS, XOR, {"readout": "relu"}, "`readout` must be"),
        (BITS, XOR, {"precision": "half"}, "`precision` must be"),
        (BITS, XOR, {"n_layers": 0}, "n_layers"),
        (BITS, XOR, {"validation_fraction": 1}, "below 1"),
        (BITS, XOR, {"model": Perceptron.random(3)}, "takes 3 bits"),
        (BITS, XOR, {"model": Perceptron.random(4), "n_layers": 2}, "leave"),
    ],
)
def test_bad_input_is_named(X, y, settings, message):
    with pytest.raises(ValueError, match=message):
        QPClassifier(**settings).fit(X, y)


def test_too_many_sites_are_refused():
    with pytest.raises(TooLargeError, match="60 inputs"):
        QPClassifier(n_layers=12).fit(np.tile(BITS, 15), XOR)


def test_real_amplitudes_are_states():
    assert infer_encoding([[0.6, 0.8], [1, 0]]) == "states"


def test_the_baselines_features_are_the_states_moments():
    qubits = ProductStates(dense.random_states(np.random.default_rng(0), 6, 1).reshape(2, 3, 2))
    vectors = qubits.to_dense()
    words = [{q: letter} for letter in "XYZ" for q in range(3)] + [
        {0: "Z", 1: "Z"},
        {0: "Z", 2: "Z"},
        {1: "Z", 2: "Z"},
    ]
    expected = dense.means(vectors[:, None], [dense.pauli(3, word) for word in words])[:, 0]
    for states in qubits, vectors, DensityMatrices(np.einsum("bi,bj->bij", vectors, vectors.conj())):
        assert_allclose(
            np.hstack([moments.bloch_vectors(states), moments.zz_pairs(states)]), expected, atol=1e-9
        )
