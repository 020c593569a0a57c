import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dense
from qperceptron import Perceptron, analysis

BELL = {"X0 X1": 1, "Z0 Z1": 1}


def member(ensemble, k):
    return jax.tree.map(lambda array: array[k], ensemble)


def test_the_kernel_matrix_predicts_a_small_step():
    model = Perceptron.random(2, 2, 2, angle_scale=1, seed=0).freeze("drive")
    states = dense.random_states(np.random.default_rng(0), 3, 2)
    kernel = analysis.tangent_kernel(lambda model, states: model.expect(states), model, states)
    gradient = jax.grad(lambda model: (model.expect(states) ** 2).sum() / 2)(model)
    change = dense.slope(lambda model: np.ravel(model.expect(states)), model, gradient, 1e-4)
    assert_allclose(change, kernel @ model.expect(states).ravel(), atol=1e-8)
    assert_allclose(analysis.tangent_kernel(lambda model: model.expect(states), model), kernel, atol=1e-12)


def test_scalar_kernels_and_descent_agree():
    ensemble = analysis.random_ensemble(3, 4, 3, seed=0)
    kernels = analysis.ensemble_kernels(ensemble, BELL)
    one = analysis.tangent_kernel(
        lambda model: model.expect(np.eye(8)[:1], observables=BELL).sum(), member(ensemble, 1)
    )
    assert_allclose(one, kernels[1], strict=True)
    residuals, during = analysis.descend(ensemble, BELL, 0.5, rate=1e-7, steps=2)
    assert_allclose(during[0], kernels)
    assert_allclose((1 - residuals[1] / residuals[0]) / 1e-7, kernels, rtol=1e-4)


def test_the_prediction_and_the_gradient_variance_of_deep_models():
    assert analysis.predicted_tangent_kernel(3, 1, {**BELL, "I": 5}) == pytest.approx(6.325, abs=0.01)
    assert analysis.gradient_variance(analysis.random_ensemble(3, 32, 2000, seed=0), BELL) == pytest.approx(
        0.236217, rel=0.08
    )


def test_unitary_and_correlator_match_dense_matrices():
    model = Perceptron.random(2, 2, 2, taus=[0.5, 1], angle_scale=1, seed=0)
    arrays = jax.tree.map(np.asarray, model.arrays())
    unitaries = dense.perceptron_unitaries(arrays)
    assert_allclose(model.unitary(), unitaries, atol=1e-12)
    v, w = dense.pauli(4, {0: "Y"}), dense.pauli(4, {1: "Z", 3: "X"})
    first = dense.perceptron_unitaries(
        {name: array if name == "taus" else array[:1] for name, array in arrays.items()}
    )
    products = [[v @ u.conj().T @ w @ u for u in each] for each in (first, unitaries)]
    expected = [[np.trace(p @ p).real / 16 for p in each] for each in products]
    assert_allclose(analysis.otoc(model, "Y0", "Z1 X3").T, expected, atol=1e-12)
