"""Seeded random perceptrons on every engine, against dense exponentials; and faults that others report."""

from functools import partial

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose
from scipy.linalg import expm
from sklearn.model_selection import GridSearchCV

import atoms
import dense
from qperceptron import MatrixProductStates, Perceptron, ProductStates, QPClassifier, SymmetricStates, rydberg
from qperceptron.learn import train
from qperceptron.learn.shots import measure

ENGINES = "kernel", "xla", "expansion", "mps"


def random_arrays(rng, n, m, layers, n_times=2):
    """Fields range over three decades, and some are zero. Times take either sign."""

    def field(*shape):
        return rng.normal(size=shape) * rng.choice([0, 0.01, 1, 1, 3])

    return {
        "angles": rng.uniform(-4, 4, (layers, 2, n + m, 3)) * (rng.random((layers, 2, n + m, 3)) < 0.8),
        "couplings": field(layers, m, n),
        "detuning": field(layers, m),
        "drive": field(layers, m),
        "taus": rng.uniform(-1, 1.5, n_times),
    }


@pytest.mark.parametrize(("n", "m", "layers"), [(1, 1, 2), (2, 3, 1), (4, 1, 2)])
def test_all_engines_agree_with_dense_exponentials(n, m, layers):
    rng = np.random.default_rng([n, m, layers])
    words = [{n + k: "XYZ"[k - layers]} for k in range(m)]
    observables = [f"{letter}{qubit}" for word in words for qubit, letter in word.items()]
    for _ in range(25):
        arrays = random_arrays(rng, n, m, layers)
        qubits = np.stack([dense.random_states(rng, n, 1), np.eye(2)[rng.integers(2, size=n)]])
        model, states = Perceptron.from_arrays(**arrays), ProductStates(qubits)
        final = dense.run_perceptron(arrays, states.to_dense())
        exact = dense.means(final, [dense.pauli(n + m, word) for word in words])
        for engine in ENGINES:
            assert_allclose(model.expect(states, observables=observables, engine=engine), exact, atol=1e-9)


def test_qubit_0_is_the_most_significant_bit_on_every_engine():
    model = Perceptron.from_arrays(
        angles=np.zeros((1, 2, 3, 3)), couplings=[[[1, 0]]], detuning=[[1]], drive=[[np.pi / 2]], taus=[1]
    )
    states = ProductStates.from_bits([[0, 0], [0, 1], [1, 0], [1, 1]])
    for engine in ENGINES:
        ones = (1 - model.expect(states, engine=engine).ravel()) / 2
        assert_allclose(ones, [1, 1, 0.121, 0.121], atol=5e-4)


def test_the_symmetric_engine_agrees_on_random_models():
    rng = np.random.default_rng(0)
    dicke = np.array([[1, 0, 0, 0], [0, 0.5**0.5, 0.5**0.5, 0], [0, 0, 0, 1]])
    for _ in range(25):
        model = Perceptron.from_arrays(**random_arrays(rng, 2, 1, 2)).tie(angles="inputs", couplings="inputs")
        amplitudes = np.linalg.qr(rng.normal(size=(3, 2)).view(complex))[0].T
        exact = dense.means(
            dense.run_perceptron(model.arrays(), amplitudes @ dicke), [dense.pauli(3, {2: "Z"})]
        )
        assert_allclose(model.expect(SymmetricStates(amplitudes)), exact, atol=1e-10)


@pytest.mark.parametrize("start", ["product", "ghz"])
def test_equal_singular_values_give_the_dense_gradient(start):
    model = Perceptron.random(5, n_layers=3, angle_scale=0, seed=0)
    states = MatrixProductStates.ghz(5) if start == "ghz" else ProductStates.from_bits([[0] * 5])
    truncated = jax.grad(lambda model: model.expect_truncated(states, max_bond=8)[0].sum())(model)
    exact = jax.grad(lambda model: model.expect(states.to_dense()).sum())(model)
    assert_allclose(ravel_pytree(truncated)[0], ravel_pytree(exact)[0], atol=1e-9, equal_nan=False)


def test_one_megahertz_for_half_a_microsecond_flips_the_output():
    model = Perceptron.from_arrays(
        angles=np.zeros((1, 2, 2, 3)), couplings=[[[0]]], detuning=[[0]], drive=[[np.pi]], taus=[0.5]
    )
    assert_allclose(model.expect(np.eye(2)), -1, atol=1e-12)
    assert rydberg.to_rydberg(model).rabi[0, 1] == pytest.approx(2 * np.pi)


def test_new_times_and_a_ragged_last_batch_do_not_compile_again():
    traces = []

    def loss(model, states):
        traces.append(states.shape)
        return model.expect(states).mean()

    for tau in 0.3, 0.6, 0.9:
        train(
            Perceptron.random(2, taus=[tau]), loss, [np.eye(4)[np.arange(103) % 4]], batch_size=10, epochs=1
        )
    assert len(traces) == 1


def test_a_grid_search_compiles_once(caplog):
    bits = np.random.default_rng(0).integers(2, size=(90, 7))
    classifier = QPClassifier(epochs=2, taus=[1.0], random_state=0)
    GridSearchCV(classifier, {"learning_rate": [0.1]}, cv=3).fit(bits, bits[:, 0])
    grid = {"learning_rate": [0.01, 0.05], "weight_decay": [0.5, 3], "taus": [[0.5], [2.0]], "epochs": [1, 3]}
    with jax.log_compiles():
        GridSearchCV(classifier, grid, cv=3).fit(bits, bits[:, 0])
    assert "Compiling" not in caplog.text


def test_one_input_on_atoms_has_the_perceptrons_sign_and_factors():
    model = Perceptron.from_arrays(
        angles=np.zeros((1, 2, 2, 3)), couplings=[[[0.7]]], detuning=[[0.3]], drive=[[1.1]], taus=[1]
    )
    shifts, rabi, detuning = map(np.ravel, rydberg.to_rydberg(model))
    hamiltonian = atoms.fields(rabi, detuning) + shifts[0] * atoms.number(2, 0) @ atoms.number(2, 1)
    ones = abs(expm(-1j * hamiltonian)[[1, 3], [0, 2]]) ** 2
    assert_allclose(ones, (1 - model.expect(np.eye(2)).ravel()) / 2, atol=1e-12)


@pytest.mark.parametrize(
    "build",
    [
        lambda model: model.expect_truncated,
        lambda model: partial(measure, model, shots=1, key=0),
        lambda model: rydberg.FlipFlopPerceptron(model, steps=1).expect,
        lambda model: rydberg.RydbergPerceptron.from_perceptron(model).expect,
    ],
)
def test_every_model_checks_traced_states(build):
    run = build(Perceptron.random(1, taus=[0.01], seed=0))
    with pytest.raises(Exception, match="not normalised"):
        jax.block_until_ready(jax.jit(lambda states: run(states))(np.ones((1, 2))))


def test_each_step_draws_new_shots():
    def loss(model, key):
        return measure(model, np.tile([1, 0], (100, 1)), shots=1, key=key).mean()

    model = Perceptron.random(1, seed=0).freeze("angles", "couplings", "detuning", "drive", "taus")
    assert len(set(train(model, loss, epochs=8, stochastic=True, seed=0).losses)) > 3
