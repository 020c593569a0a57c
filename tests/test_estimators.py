"""Tables, regression, reservoirs, stacks, and scikit-learn's conventions."""

import pickle
import tracemalloc
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_moons
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import dense
from qperceptron import (
    DensityMatrices,
    Perceptron,
    QPClassifier,
    QPRegressor,
    QPReservoir,
    Reuploading,
    Stack,
    load,
    rydberg,
)
from qperceptron.learn.encodings import infer_encoding

X, Y = make_moons(300, noise=0.15, random_state=0)
X = X * [1000, 1e-3] + [5e4, 7]
QUICK = {"weight_decay": 1.0, "random_state": 0}
SAMPLES = Path(__file__).parent / "samples"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        QPReservoir(n_qubits=1, n_layers=1, taus=[1]),
        pytest.param(QPClassifier(), marks=pytest.mark.slow),
        pytest.param(QPRegressor(), marks=pytest.mark.slow),
        # The same checks without the compilation of gradients, which takes most of their time.
        QPClassifier(reservoir=True, n_qubits=2, taus=[1, 2]),
        QPRegressor(reservoir=True, n_qubits=3, taus=[1, 2]),
    ],
    ids=repr,
)
def test_scikit_learns_checks(estimator):
    check_estimator(estimator)


def test_defaults_learn_badly_scaled_columns_and_choose_their_weight_decay():
    classifier = QPClassifier(random_state=0).fit(X[:200], Y[:200])
    assert classifier.encoding_ == "features"
    assert classifier.score(X[200:], Y[200:]) > 0.95
    shuffled = QPClassifier(random_state=0).fit(X[:200], np.random.default_rng(0).permutation(Y[:200]))
    assert shuffled.weight_decay_ > 3 * classifier.weight_decay_


def test_uploaded_features_match_dense_exponentials():
    model = Reuploading.random(3, Perceptron.random(2, 1, 2, taus=[0.5, 1], seed=0), scale=1, seed=0)
    rows = np.random.default_rng(0).normal(size=(2, 3))
    for row, found in zip(rows, model.expect(rows), strict=True):
        arrays = jax.tree.map(np.array, model.model.arrays())
        arrays["angles"][:, 0] += np.tensordot(row, model.weights, 1) / 3**0.5
        assert_allclose(
            found,
            dense.means(dense.run_perceptron(arrays, np.eye(4)[:1]), [dense.pauli(3, {2: "Z"})])[0],
            atol=1e-12,
        )


def test_weights_equal_repeated_rows_in_any_order_and_tilt_predictions():
    counts = np.random.default_rng(0).integers(4, size=len(X))
    order = np.random.default_rng(1).permutation(counts.sum())
    settings = QUICK | {"epochs": 10}
    weighted = QPClassifier(**settings).fit(X, Y, sample_weight=counts)
    repeated = QPClassifier(**settings).fit(X.repeat(counts, 0)[order], Y.repeat(counts)[order])
    assert_array_equal(weighted.predict_proba(X), repeated.predict_proba(X))
    assert (
        QPClassifier(class_weight={0: 30}, **settings).fit(X, Y, counts).predict(X).mean()
        < weighted.predict(X).mean() - 0.05
    )


def test_a_warm_start_continues():
    classifier = QPClassifier(epochs=4, warm_start=True, **QUICK)
    first = classifier.fit(X, Y).loss_curve_
    assert classifier.fit(X, Y).loss_curve_[-1] < first[-1] < first[0]
    with pytest.raises(ValueError, match="keeps the classes"):
        classifier.fit(X, Y + 1)


def test_a_grid_search_over_data_frames_with_two_jobs_pickles():
    frame = pd.DataFrame(X, columns=["a", "b"])
    pipeline = make_pipeline(
        StandardScaler().set_output(transform="pandas"), QPClassifier(epochs=20, **QUICK)
    )
    search = GridSearchCV(pipeline, {"qpclassifier__n_layers": [1, 4]}, cv=2, n_jobs=2).fit(frame, Y)
    assert search.best_score_ > 0.85
    assert search.best_estimator_[-1].feature_names_in_.tolist() == ["a", "b"]
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(frame), search.predict_proba(frame))


def test_regression_on_several_targets_survives_saving(tmp_path):
    targets = np.c_[1e6 + np.sin(X[:, 0] / 700), X[:, 1] * (X[:, 0] - 5e4)]
    QPRegressor(**QUICK).fit(X[:200], targets[:200]).save(tmp_path / "model")
    assert load(tmp_path / "model").score(X[200:], targets[200:]) > 0.97


@pytest.mark.parametrize(
    ("encoding", "amplitudes"),
    [("angle", np.kron([0.5**0.5] * 2, [0, 1])), ("amplitude", np.array([2, 3]) / 13**0.5)],
)
def test_plain_encodings(encoding, amplitudes):
    reservoir = QPReservoir(encoding, measure="outputs", taus=[1]).fit([[1, -3], [3, 3]])
    assert_allclose(
        reservoir.transform([[2, 3]]), reservoir.model_.expect(amplitudes[None])[:, 0], atol=1e-12
    )


def test_a_reservoirs_readout_is_ridge_regression_on_its_features():
    settings = {"n_qubits": 2, "taus": [1, 2], "random_state": 0}
    features = QPReservoir(**settings).fit_transform(X)
    wanted = Ridge(1e-3).fit(features, Y).predict(features)
    assert_allclose(
        QPRegressor(reservoir=True, weight_decay=1e-3, **settings).fit(X, Y).predict(X), wanted, atol=1e-7
    )


@pytest.mark.parametrize("link", ["coherent", "measured"])
def test_stacks_match_one_dense_circuit(link):
    stages = [
        Perceptron.random(2, 2, 2, taus=[0.5, 1], angle_scale=1, seed=0),
        Perceptron.random(2, 1, taus=[2, 1], angle_scale=1, seed=1),
    ]
    states = dense.random_states(np.random.default_rng(0), 2, 2)
    middle = np.kron(dense.run_perceptron(stages[0].arrays(), states), [1, 0]).reshape(2, 2, 4, 8)
    outcomes = np.kron(np.eye(4), [1, 1]) if link == "measured" else np.ones((1, 8))
    final = np.einsum("tij,oj,btzj->btozi", dense.perceptron_unitaries(stages[1].arrays()), outcomes, middle)
    wanted = (abs(final) ** 2).sum((2, 3)) @ np.tile([1, -1], 4)
    for form in states, DensityMatrices(np.einsum("bi,bj->bij", states, states.conj())):
        assert_allclose(Stack(stages, link).expect(form)[..., 0], wanted, atol=1e-12)


@pytest.mark.parametrize(
    "model",
    [
        Stack([Perceptron.random(2, 2, seed=0), Perceptron.random(2, seed=1).freeze("drive")]),
        rydberg.RydbergPerceptron.from_perceptron(
            Perceptron.random(2, seed=0), noise=rydberg.Noise(jitter=0.05)
        ),
    ],
    ids=["stack", "atoms"],
)
def test_other_models_train_and_survive_saving(model, tmp_path):
    bits = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 10)
    classifier = QPClassifier(model=model, epochs=150, random_state=0).fit(bits, bits.sum(1) % 2)
    classifier.save(tmp_path / "model")
    assert classifier.score(bits, bits.sum(1) % 2) == 1
    assert jax.tree.structure(load(tmp_path / "model").model_) == jax.tree.structure(model)
    assert_array_equal(load(tmp_path / "model").predict_proba(bits), classifier.predict_proba(bits))


@pytest.mark.parametrize("name", ["features", "native", "shelving", "stack"])
def test_format_version_2_opens(name):
    """The samples are never rewritten: every release must read them."""
    with np.load(SAMPLES / "version2.npz") as expected:
        # Predictions with noise would depend on JAX's random numbers, so these models have none.
        assert_allclose(
            load(SAMPLES / f"version2-{name}.model").predict(expected[f"{name}/X"]),
            expected[f"{name}/y"],
            atol=1e-4,
        )


def test_memory_follows_the_batch_not_the_table():
    rows = np.random.default_rng(0).normal(size=(20_000, 200))
    classifier = QPClassifier(epochs=1, n_layers=1, batch_size=256, **QUICK).fit(
        rows[:300], rows[:300, 0] > 0
    )
    tracemalloc.start()
    classifier.fit(rows, rows[:, 0] > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 2


def test_encodings_are_told_apart():
    sparse = np.eye(3)[np.arange(60) % 3] * np.where(np.arange(60) % 4, 1, 2)[:, None]
    assert [infer_encoding(each) for each in (X, sparse, sparse > 0, [[0.6, 0.8], [1, 0]])] == [
        "features",
        "features",
        "bits",
        "states",
    ]


@pytest.mark.parametrize("weight", [1, 3, 1000])
def test_a_reservoir_with_more_features_than_rows_does_not_interpolate(weight):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 6))
    y = X[:, 0] + rng.normal(size=400)
    regressor = QPRegressor(reservoir=True, random_state=0).fit(X[:80], y[:80], np.full(80, weight))
    assert regressor.score(X[80:], y[80:]) > 0.2


def test_a_stack_takes_features_and_a_warm_start_keeps_its_model():
    X = np.random.default_rng(0).normal(size=(60, 5))
    stack = Stack([Perceptron.random(1, seed=0), Perceptron.random(1, seed=1)])
    classifier = QPClassifier(model=stack, weight_decay=0.1, epochs=100, warm_start=True, random_state=0)
    assert classifier.fit(X, X[:, 3] > 0).score(X, X[:, 3] > 0) > 0.9
    with pytest.raises(ValueError, match="`readout` cannot change"):
        classifier.set_params(readout="tanh").fit(X, X[:, 3] > 0)
