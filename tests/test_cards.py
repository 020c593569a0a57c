"""What changes on a machine with a card. Without one, each branch is forced on the CPU."""

import os
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dense
from qperceptron import Perceptron, ProductStates, TooLargeError, devices, learn, limits
from qperceptron.engines import callbacks, costs, kernel, xla
from qperceptron.learn import workers

HAS_CARD = jax.default_backend() != "cpu"


@pytest.fixture
def card(monkeypatch):
    """Pretend that there is a card, and list the engines that run with whether each is on it."""
    if not HAS_CARD:
        monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(costs, "n_threads", lambda: 2)
    runs = []
    for name, engine in ("kernel", kernel), ("xla", xla):

        def expect(*job, name=name, real=engine.expect):
            runs.append((name, devices.on_card()))
            return real(*job)

        monkeypatch.setattr(engine, "expect", expect)
    return runs


def bits(n_states, n_inputs):
    return ProductStates.from_bits(np.eye(n_states, n_inputs))


def test_small_jobs_keep_the_cpu_kernel_and_large_ones_claim_the_card(card):
    small, large = Perceptron.random(3, n_layers=7, seed=0), Perceptron.random(11, 1, 9, seed=0)
    assert small.explain(bits(5, 3)).startswith("The engine is kernel.")
    assert large.explain(bits(97, 11)).startswith("The engine is xla.")
    small.expect(bits(5, 3))
    values = [large.expect(bits(97, 11)) for _ in range(2)]
    assert card == [("kernel", False), ("xla", True)]  # the second call traces nothing
    assert_allclose(values[1], large.expect(bits(97, 11), engine="kernel"), atol=1e-10)
    assert card[-1] == ("kernel", False)


def test_a_small_job_within_the_users_own_jit_calls_the_cpu_kernel(card):
    model = Perceptron.random(3, n_layers=2, seed=0)
    ours = jax.jit(jax.grad(lambda model: model.expect(bits(6, 3)).sum()))(model)
    assert card == [("kernel", True)]
    expected = jax.grad(lambda model: model.expect(bits(6, 3), engine="xla").sum())(model)
    assert_allclose(ours.couplings, expected.couplings, atol=1e-12)


def test_training_goes_where_its_steps_are_cheapest(card):
    def loss(model, states, key):
        return model.expect(states).mean() + jax.random.normal(key)

    small, large = (Perceptron.random(n_inputs, 1, 9, seed=0) for n_inputs in (2, 11))
    for model in small, large:
        result = learn.train(model, loss, [bits(96, model.n_inputs)], epochs=2, stochastic=True, seed=0)
        assert result.steps == 2
    assert card == [("kernel", False), ("xla", True)]


def test_a_small_train_command_starts_no_card(tmp_path):
    code = """
import numpy as np
from jax.extend.backend import register_backend_factory
from qperceptron.cli import main

register_backend_factory("card", lambda: print("The card started."), priority=500, fail_quietly=True)
np.savez("shots.npz", X=np.tri(4, dtype=int).repeat(9, 0), y=np.arange(36) // 18)
main()
"""
    words = sys.executable, "-c", code, "train", "shots.npz", "-o", "model", "--epochs", "1"
    environment = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"}
    printed = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    assert "accuracy" in printed.stdout
    assert "The card started." not in printed.stdout


def test_a_device_that_the_user_chose_holds(card):
    model, cpu = Perceptron.random(11, 1, 9, seed=0), jax.devices("cpu")[0]
    with jax.default_device(cpu):
        model.expect(bits(98, 11))
    jax.device_put(model, cpu).expect(bits(99, 11))
    assert card == [("kernel", False)] * 2


def test_a_job_that_the_card_cannot_hold_stays_on_the_cpu(card, monkeypatch):
    model, states = Perceptron.random(11, 1, 9), bits(500, 11)
    assert model.explain(states).startswith("The engine is xla.")
    monkeypatch.setattr(devices, "card_memory", lambda: 1 << 28)
    assert model.explain(states).startswith("The engine is kernel.")


@pytest.mark.parametrize("engine", ["kernel", "mps"])
def test_host_engines_keep_doubles_when_called_from_a_card(engine, monkeypatch):
    model = replace(Perceptron.random(3, n_layers=2, angle_scale=1, seed=0), tolerance=1e-11)
    states = dense.random_states(np.random.default_rng(0), 4, 3).reshape(2, 2, 8)

    def step(engine):
        def total(model):
            return jax.vmap(lambda rows: model.expect(rows, engine=engine))(states).sum()

        return jax.jit(jax.value_and_grad(total))

    monkeypatch.setattr(callbacks, "_in_place", callbacks._copied)
    jax.config.update("jax_enable_x64", False)  # as in a fit, where only the calling thread has doubles
    try:
        with jax.enable_x64(True):
            assert "pure_callback" in str(step(engine).trace(model).jaxpr)
            ours, expected = (jax.tree.map(np.asarray, step(each)(model)) for each in (engine, "xla"))
    finally:
        jax.config.update("jax_enable_x64", True)
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-10), ours, expected)


def test_the_xla_gradient_stays_within_its_estimate_at_any_depth():
    def planned_states(n_layers):
        step = jax.jit(jax.grad(lambda model, states: model.expect(states, engine="xla").sum()))
        compiled = step.lower(Perceptron.random(17, n_layers=n_layers), bits(1, 17)).compile()
        return compiled.memory_analysis().temp_size_in_bytes / (16 << 18)

    shallow, deep = planned_states(2), planned_states(64)
    assert deep < shallow + 1
    if not HAS_CARD:  # there, the matrix products' workspace outweighs so small a state
        assert deep < xla.working_states(17, 1, 1) + xla.gradient_states(17, 1, 1)


def test_the_memory_check_counts_the_gradient_only_if_one_is_taken(monkeypatch):
    model, states = Perceptron.random(21, n_layers=2), bits(1, 21)
    monkeypatch.setattr(limits, "free_memory", lambda: 8 * 16 << 22)
    monkeypatch.setattr(devices, "card_memory", lambda: 8 * 16 << 22)

    def total(model):
        return model.expect(states, engine="xla").sum()

    assert jax.eval_shape(total, model).shape == ()
    with pytest.raises(TooLargeError, match="The gradient of evolving 1 states of 21 inputs"):
        jax.eval_shape(jax.grad(total), model)


class _Reporter:
    """Stands in for an estimator, and reports its worker's setting as its error."""

    def fit(self, X, y):
        raise ValueError(os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"])


def test_a_sweeps_workers_take_the_cards_memory_as_needed(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    assert workers.fit_and_score("run", _Reporter(), (None,) * 4) == ("run", {"error": "false"})
