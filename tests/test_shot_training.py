"""Training as hardware would, and runs that are broken off."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose, assert_array_equal

import dense
from qperceptron import Perceptron, QPClassifier, datasets, load
from qperceptron.learn import checkpoints, shots, train, training

BITS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 10)
XOR = BITS.sum(1) % 2


def test_measured_gradients_match_exact_ones_within_five_standard_errors():
    model = Perceptron.random(2, 2, 2, taus=[0.37, 1.2], angle_scale=1, seed=0).tie(angles="inputs")
    rng = np.random.default_rng(0)
    states, offsets, weights = (
        dense.random_states(rng, 2, 2),
        rng.normal(size=(2, 2, 4, 3)),
        rng.normal(size=(2, 2, 2)),
    )
    exact = jax.grad(lambda both: (weights * both[0].expect(states, offsets=both[1])).sum())((model, offsets))

    @jax.jit
    @jax.grad
    def measured(both, key):
        return (weights * shots.measure(both[0], states, shots=100, key=key, offsets=both[1])).sum()

    samples = np.array(
        [ravel_pytree(measured((model, offsets), jax.random.key(seed)))[0] for seed in range(300)]
    )
    errors, wanted = samples.std(0, ddof=1) / 300**0.5, ravel_pytree(exact)[0]
    assert (abs(samples.mean(0) - wanted) < 5 * errors).all()
    assert np.median(abs(wanted) / errors) > 10


def test_frozen_parameters_cost_no_shots():
    model = Perceptron.random(3, 1, 2).freeze("taus")
    assert shots.count_circuits(model) == 1 + 2 * (2 * 2 * 4 * 3 + 2 * 5)
    assert shots.count_circuits(model.freeze("angles", "drive", couplings=[True, False, True])) == 1 + 2 * 4


@pytest.mark.parametrize(
    ("gradient", "epochs", "circuits"), [("shift", 80, 1 + 2 * (18 + 4)), ("spsa", 1200, 2)]
)
def test_training_with_shots_learns_and_counts_them(gradient, epochs, circuits):
    classifier = QPClassifier(
        n_layers=1, taus=[1], shots=100, gradient=gradient, epochs=epochs, learning_rate=0.1, random_state=0
    )
    classifier.fit(BITS, XOR)
    assert_array_equal(classifier.predict_from(classifier.expectations(BITS, shots=100)), XOR)
    assert classifier.shots_used_ == epochs * 4 * circuits * 100


def test_single_precision_sampling_of_a_deep_circuit():
    with jax.enable_x64(False):
        model, states = Perceptron.random(2, n_layers=50, seed=0), np.eye(4, dtype=np.complex64)
        values = shots.measure(model, states, shots=1000, key=0)
        assert values.dtype == np.float32
        assert_allclose(values, model.expect(states), atol=5 / 1000**0.5)


def noisy_loss(model, states, targets, key):
    return ((model.expect(states)[:, 0, 0] + jax.random.normal(key, targets.shape) - targets) ** 2).mean()


def noisy_run(epochs, **options):
    data = np.eye(4), np.array([1.0, -1, -1, 1])
    return train(
        Perceptron.random(2, seed=0),
        noisy_loss,
        data,
        epochs=epochs,
        batch_size=2,
        stochastic=True,
        validation=data,
        **options,
    )


def test_five_epochs_and_five_more_in_another_process_equal_ten(tmp_path):
    code = f"import conftest, sys, {__name__} as tests; tests.noisy_run(5, seed=1, checkpoint=sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, tmp_path / "run"], cwd=Path(__file__).parent, check=True)
    resumed, straight = noisy_run(10, seed=1, checkpoint=tmp_path / "run"), noisy_run(10, seed=1)
    jax.tree.map(assert_array_equal, vars(resumed), vars(straight))
    assert (straight.losses != noisy_run(10, seed=2).losses).all()
    for change, message in (
        ({"seed": 2}, "differs in seed"),
        ({"seed": 1, "learning_rate": 1}, "differs in learning_rate"),
    ):
        with pytest.raises(ValueError, match=message):
            noisy_run(10, checkpoint=tmp_path / "run", **change)
    (tmp_path / "data").write_text("precious")
    with pytest.raises(ValueError, match="not a qperceptron checkpoint"):
        noisy_run(1, checkpoint=tmp_path / "data")


def test_checkpoint_version_1_opens(tmp_path):
    """The sample is never rewritten: every release must resume from it."""
    (tmp_path / "run").write_bytes((Path(__file__).parent / "samples" / "version1.checkpoint").read_bytes())
    result = train(
        Perceptron.random(2, seed=0),
        lambda model: model.expect(np.eye(4)).mean(),
        epochs=6,
        seed=0,
        checkpoint=tmp_path / "run",
    )
    straight = train(
        Perceptron.random(2, seed=0), lambda model: model.expect(np.eye(4)).mean(), epochs=6, seed=0
    )
    assert_allclose(result.losses, straight.losses, atol=1e-12)


def test_an_interrupted_search_for_the_weight_decay_resumes(tmp_path, monkeypatch):
    X = np.random.default_rng(0).normal(size=(100, 2))
    settings = {"epochs": 5, "random_state": 0, "n_layers": 1}
    straight, step, count = (
        QPClassifier(**settings).fit(X, X[:, 0] > 0),
        training._Run.step,
        iter(range(10**6)),
    )

    def failing(*arguments):
        if next(count) % 25 == 24:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(training._Run, "step", failing)
    resumed, breaks = QPClassifier(checkpoint=tmp_path / "run", **settings), 0
    while not hasattr(resumed, "model_"):
        try:
            resumed.fit(X, X[:, 0] > 0)
        except KeyboardInterrupt:
            breaks += 1
    assert breaks >= 3
    assert_array_equal(resumed.predict_proba(X), straight.predict_proba(X))


def test_a_killed_command_resumes_to_the_unbroken_result(run):
    np.savez("data.npz", X=BITS, y=XOR)
    command = "train data.npz --layers 1 --epochs 3000 --shots 20 --gradient exact --json"
    code = "from qperceptron import cli, learn; learn.training.SECONDS_BETWEEN_CHECKPOINTS = 0; cli.main()"
    with subprocess.Popen(
        [sys.executable, "-c", code, *f"{command} -o killed --checkpoint run".split()]
    ) as process:
        while not Path("run").exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    assert 0 < checkpoints.FORMAT.read("run")[1]["0/step"] < 3000
    assert json.loads(run(f"{command} -o resumed --checkpoint run")[1]) == json.loads(
        run(f"{command} -o straight")[1]
    )
    jax.tree.map(assert_array_equal, load("resumed").model_, load("straight").model_)


@pytest.mark.slow
def test_a_hundred_shots_tell_z2_from_z3():
    classifier = QPClassifier(shots=100, random_state=0).fit(*datasets.phases(["Z2", "Z3"], seed=0))
    states, labels = datasets.phases(["Z2", "Z3"], 500, seed=1)
    assert (classifier.predict_from(classifier.expectations(states, shots=100)) == labels).mean() >= 0.97


def test_a_checkpoint_of_another_loss_or_optimiser_is_refused(tmp_path):
    def energy(model):
        return model.expect(np.eye(4)[:1]).mean()

    model, options = Perceptron.random(2, seed=0), {"epochs": 3, "checkpoint": tmp_path / "run"}
    first = train(model, energy, optimizer=optax.sgd(0.1), **options)
    for start, loss, rate in (
        (model, lambda model: -energy(model), 0.1),
        (model, energy, 0.2),
        (model.freeze("drive"), energy, 0.1),
    ):
        with pytest.raises(ValueError, match="the loss, the optimiser or what is frozen"):
            train(start, loss, optimizer=optax.sgd(rate), **options)
    resumed = train(Perceptron.random(2, seed=1), energy, optimizer=optax.sgd(0.1), **options)
    assert_array_equal(resumed.model.angles, first.model.angles)
