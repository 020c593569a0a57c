"""The product expansion and the matrix-product engine, against the state vector and closed forms."""

from dataclasses import replace

import jax
import numpy as np
import pytest
import quimb.tensor as qtn
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose

import dense
from qperceptron import MatrixProductStates, Perceptron, ProductStates, QPClassifier, TooLargeError, datasets


def products(count, n, seed=0):
    return ProductStates(dense.random_states(np.random.default_rng(seed), count * n, 1).reshape(count, n, 2))


def random_model(n, m, layers, scale=1.0, seed=0):
    return Perceptron.random(n, m, layers, taus=[0.4, 1], angle_scale=1, coupling_scale=scale, seed=seed)


def compare(model, states, engine, observables=None):
    def weighted(both, engine):
        values = both[0].expect(both[1], observables=observables, engine=engine)
        return (values * np.cos(np.arange(values.size)).reshape(values.shape)).sum()

    run = jax.jit(jax.value_and_grad(weighted), static_argnums=1)
    assert_allclose(*(ravel_pytree(run((model, states), each))[0] for each in (engine, "kernel")), atol=1e-8)


@pytest.mark.parametrize(
    ("m", "layers", "observables"), [(3, 1, ["X5", "Y6", "Z7"]), (1, 2, ["X5", "Y5", "Z5"])]
)
def test_the_expansion_matches_the_state_vector_with_gradients(m, layers, observables):
    compare(random_model(5, m, layers), products(2, 5), "expansion", observables)


def test_the_expansion_adds_terms_for_strong_fields_and_is_exact_at_zero():
    bits = ProductStates.from_bits([[0] * 6, [0, 1] * 3])
    for couplings, detuning, drive in (8, 3, 2), (0.1, 0, 50), (0, 0, 0), (0.3, -40, -1):
        arrays = random_model(6, 1, 1).arrays() | {
            "couplings": np.full((1, 1, 6), couplings),
            "detuning": [[detuning]],
            "drive": [[drive]],
        }
        model = Perceptron.from_arrays(**arrays)
        assert_allclose(model.expect(bits, engine="expansion"), model.expect(bits), atol=1e-9)


@pytest.mark.parametrize(
    ("model", "states", "observables"),
    [
        (random_model(7, 2, 3), products(1, 7), None),
        (random_model(5, 1, 1), MatrixProductStates.ghz(5), None),
        (random_model(6, 2, 2), dense.random_states(np.random.default_rng(0), 2, 6), ["X0 Z6", "Y7"]),
    ],
    ids=["products", "ghz", "vectors"],
)
def test_matrix_products_match_the_state_vector_with_gradients(model, states, observables):
    compare(model, states, "mps", observables)


def test_truncation_is_reported_and_bounds_the_error():
    model, states = random_model(13, 1, 4, scale=0.5), products(1, 13)
    exact, errors = model.expect(states, engine="kernel"), []
    for bond in 8, 24, None:
        values, lost = model.expect_truncated(states, max_bond=bond)
        assert (abs(values - exact)[..., 0] <= 2 * lost**0.5 + 1e-12).all()
        errors.append(abs(values - exact).max())
    assert errors[0] > 1e-5
    assert errors[2] < 1e-9


def test_states_from_quimb():
    state = qtn.MPS_rand_state(5, 3, dtype=complex, seed=0)
    state.equalize_norms_(1.0)
    assert_allclose(MatrixProductStates.from_quimb(state).to_dense(), state.to_dense().T, atol=1e-12)
    model = random_model(5, 1, 1)
    assert_allclose(model.expect([state]), model.expect(np.asarray(state.to_dense()).T), atol=1e-12)
    with pytest.raises(ValueError, match="not normalised"):
        model.expect(2 * state)


def test_hundreds_of_inputs_follow_the_closed_form():
    n, rng = 300, np.random.default_rng(0)
    couplings, bits = rng.normal(size=n) / n**0.5, rng.integers(2, size=(4, n))
    model = Perceptron.from_arrays(
        angles=np.zeros((1, 2, n + 1, 3)), couplings=[[couplings]], detuning=[[0.3]], drive=[[1.5]], taus=[1]
    )

    def exact(bits):
        rate = np.hypot((1 - 2 * bits) @ couplings - 0.3, 1.5)
        return 1 - 2 * (1.5 * np.sin(rate) / rate) ** 2

    assert_allclose(model.expect(ProductStates.from_bits(bits))[:, 0, 0], exact(bits), atol=1e-9)
    assert_allclose(
        model.expect(MatrixProductStates.ghz(n)).item(), exact(np.outer([0, 1], np.ones(n))).mean(), atol=1e-9
    )


@pytest.mark.parametrize(
    ("sizes", "engine"),
    [
        ((11, 1, 1), "kernel"),
        ((12, 1, 2), "kernel"),
        ((256, 4, 1), "expansion"),
        ((256, 1, 2), "expansion"),
        ((64, 1, 3), "mps"),
    ],
)
def test_the_choice_of_engine_is_explained(sizes, engine):
    text = random_model(*sizes, scale=sizes[0] ** -0.5).explain(products(8, sizes[0]))
    assert text.startswith(f"The engine is {engine}.")
    assert len(text.splitlines()) == 4


def test_what_no_engine_can_do_is_refused():
    with pytest.raises(TooLargeError, match=r"No engine.*one layer"):
        random_model(100, 2, 10, scale=0.2).expect(products(1, 100))
    with pytest.raises(ValueError, match="one layer, or two with one output"):
        random_model(5, 2, 2).expect(products(1, 5), engine="expansion")
    with pytest.raises(RuntimeError, match="cannot reach the tolerance"):
        jax.jit(lambda model: model.expect(products(1, 5), engine="expansion"))(
            random_model(5, 1, 1, scale=1e4)
        ).block_until_ready()


def test_the_classifier_takes_a_hundred_sites():
    states, labels = datasets.phases(["Z2", "Z3"], 100, n_sites=100, seed=0)
    bits = np.random.default_rng(0).random((200, 100)) < states.amplitudes[..., 1] ** 2
    assert (
        QPClassifier(n_outputs=2, epochs=25, random_state=0)
        .fit(bits[:128], labels[:128])
        .score(bits[128:], labels[128:])
        > 0.95
    )


def test_no_branch_of_a_long_entangled_state_is_lost():
    n = 1200
    zeros, pairs = np.zeros((2, n, 3, 2, 3))
    zeros[:, 0, 0, 0] = 1
    for bit in 0, 1:
        pairs[::2, 1, bit, 1 + bit], pairs[1::2, 1 + bit, bit, 1] = 0.5**0.5, 1
    pairs[0], pairs[-1] = np.roll(pairs[0], -1, 0), np.roll(pairs[-1], -1, 2)
    both = zeros + pairs
    both[0] /= 2**0.5
    model = replace(Perceptron.random(n, n_layers=2, seed=0), couplings=np.full((2, 1, n), 1 / n))
    values = model.expect(MatrixProductStates(np.stack([zeros, pairs, both]))).ravel()
    assert_allclose(values[2], values[:2].mean(), atol=1e-9)


def test_a_gradient_of_the_expansion_is_right_or_refused():
    model, bits = Perceptron.random(4, n_layers=2, angle_scale=1, seed=0), ProductStates.from_bits([[0] * 4])
    couplings = np.full((2, 1, 4), 0.1)
    couplings[0, 0, 0] = 25
    model = replace(
        model, angles=model.angles.at[0, 0, :4].set(0), couplings=couplings, detuning=np.array([[25], [0.3]])
    )
    slopes = jax.jit(
        jax.grad(lambda model, engine: model.expect(bits, engine=engine).sum()), static_argnums=1
    )
    assert_allclose(slopes(model, "expansion").angles, slopes(model, "kernel").angles, atol=1e-8)
    with pytest.raises((RuntimeError, ValueError), match="cannot reach the tolerance"):
        jax.block_until_ready(slopes(replace(model, taus=100 * model.taus), "expansion"))


def test_rounded_qubits_do_not_compound_and_failures_are_one_line():
    model = Perceptron.random(1000, coupling_scale=0.03, seed=0)
    rounded, exact = (ProductStates(np.full((1, 1000, 2), value)) for value in (0.70714, 0.5**0.5))
    assert_allclose(model.expect(rounded), model.expect(exact), atol=1e-10)
    with pytest.raises(ValueError, match=r"^The product expansion cannot reach.*fit\.$"):
        replace(model, couplings=np.ones((1, 1, 1000))).expect(ProductStates(np.tile([1.0, 0], (1, 1000, 1))))


def test_the_unentangled_control_of_a_wide_chain_matches_the_state_vector():
    states, labels = products(20, 14), np.arange(20) % 2
    control = QPClassifier(entangled=False, n_layers=1, n_outputs=1, epochs=2).fit(states, labels)
    exact = control.model_.expect(states, observables=[f"Z{q}" for q in range(15)])
    assert_allclose(control.expectations(states), exact, atol=1e-12)


def test_a_truncated_gradient_converges_with_the_value():
    model, states = (
        Perceptron.random(15, n_layers=4, angle_scale=1, coupling_scale=0.4, seed=0),
        products(1, 15),
    )
    exact = jax.grad(lambda model: model.expect(states, engine="kernel").sum())(model)
    truncated = jax.grad(lambda model: model.expect_truncated(states, max_bond=48)[0].sum())(model)
    assert_allclose(ravel_pytree(truncated)[0], ravel_pytree(exact)[0], atol=1e-4)
