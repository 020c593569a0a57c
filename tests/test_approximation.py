import numpy as np
import pytest
from numpy.testing import assert_allclose

import dense
from qperceptron.protocols import Approximator, Reservoir, Spectrum

POINTS = np.linspace(-1, 2, 64)[:, None]


def bump(X):
    return X[:, 0] + np.exp(-4 * X[:, 0] ** 2)


def test_the_reference_circuit():
    approximator = Approximator(np.array([[1.0], [-2]]), np.array([0.3, 0.5]), np.array([0.4, 1.1]), 1.0)
    final = dense.run_perceptron(approximator.perceptron([0.25]).arrays(), np.eye(2)[:1])
    assert_allclose(
        (abs(final.reshape(2, 4)) ** 2).sum(0), [0.80825061, 0.15488053, 0.03541367, 0.00145520], atol=1e-8
    )
    assert_allclose(approximator.predict([[0.25]]), 0.6194116026, atol=1e-10)


@pytest.mark.parametrize("n", [1, 5, 16])
def test_the_layers_compute_the_sum_of_cosines(n):
    rng = np.random.default_rng(n)
    a, b, gamma, X = rng.normal(size=(n, 3)), rng.normal(size=n), rng.normal(size=n), rng.normal(size=(6, 3))
    assert_allclose(
        Approximator(a, b, gamma, 1.7).predict(X), 1.7 * np.cos(X @ a.T + b) @ np.cos(gamma) / n, atol=1e-12
    )
    assert_allclose(Reservoir(a, b, gamma).features(X), np.cos(X @ a.T + b), atol=1e-12)


@pytest.mark.parametrize(
    ("spectrum", "function"),
    [
        (Spectrum.on_grid(bump, [(-1, 2)]), bump),
        (Spectrum.gaussian([0.3]), lambda X: np.exp(-np.pi * (X[:, 0] - 0.3) ** 2)),
    ],
)
def test_the_construction_is_unbiased_and_under_the_bound(spectrum, function):
    draws = [Approximator.construct(spectrum, 16, scale=2 * spectrum.l1, seed=seed) for seed in range(200)]
    errors = np.array([each.predict(POINTS) for each in draws]) - function(POINTS)
    assert np.sqrt(np.mean(errors**2)) < spectrum.error_bound(16)
    assert abs(errors.mean(0)).max() < 4 * spectrum.error_bound(16 * 200)


@pytest.mark.parametrize("kind", [Approximator, Reservoir])
def test_fitting_generalises(kind):
    between = (POINTS[1:] + POINTS[:-1]) / 2
    fitted = kind.fit(POINTS, 10 * bump(POINTS), 32, seed=0)
    assert np.sqrt(np.mean((fitted.predict(between) - 10 * bump(between)) ** 2)) < 0.5


@pytest.mark.parametrize("kind", [Approximator, Reservoir])
@pytest.mark.parametrize(
    ("dimensions", "function"),
    [
        (1, lambda X: 300 + np.sin(X[:, 0] / 15)),
        (1, lambda X: np.sin(0.377 * X[:, 0])),
        (4, lambda X: X[:, 0] + X[:, 1]),
    ],
)
def test_the_defaults_follow_the_datas_units(kind, dimensions, function):
    X, new = np.random.default_rng(0).uniform(0, 100, (2, 200, dimensions))
    assert np.std(kind.fit(X, function(X), seed=0).predict(new) - function(new)) < 0.15 * np.std(
        function(new)
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Spectrum.on_grid(lambda X: 1 / X[:, 0], [(-1, 1)]), "unbounded"),
        (lambda: Spectrum.on_grid(lambda X: np.tan(X[:, 0]), [(-1, 2)]), r"unbounded.*1\.57"),
        (lambda: Approximator.construct(Spectrum.gaussian([0]), 4, scale=0.5), "at least l1"),
        (lambda: Approximator.construct(Spectrum.gaussian([0]), 4).predict([[1, 2]]), "takes 1 dimensions"),
        (lambda: Reservoir.fit(POINTS, [1, 2]), "sizes differ"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
