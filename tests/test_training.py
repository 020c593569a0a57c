import equinox as eqx
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qperceptron import Perceptron
from qperceptron.learn import Readout, train


def distance(point, targets):
    return jnp.mean((point - targets) ** 2)


def mean_z(model):
    return model.expect(np.eye(4)).mean()


def test_plain_gradient_descent_follows_its_closed_form():
    result = train(jnp.array(1.0), lambda x: x**2, optimizer="sgd", learning_rate=0.1, epochs=5)
    assert_allclose(result.model, 0.8**5)
    assert_allclose(result.losses, 0.64 ** np.arange(5))


def test_adagrad_divides_by_the_root_of_the_summed_squares():
    result = train(jnp.array(0.0), lambda x: 3 * x, optimizer="adagrad", learning_rate=0.5, epochs=3)
    assert_allclose(result.model, -0.5 * (1 + 2**-0.5 + 3**-0.5), rtol=1e-6)


@pytest.mark.parametrize(
    "optimizer", ["adam", optax.rmsprop(0.02), optax.lbfgs()], ids=["adam", "rmsprop", "lbfgs"]
)
def test_optimisers_reach_the_lowest_eigenvalue(optimizer):
    result = train(Perceptron.random(2, seed=0), mean_z, optimizer=optimizer, epochs=150)
    assert mean_z(result.model) < -0.98


def test_frozen_entries_survive_an_optimiser_with_weight_decay():
    start = Perceptron.random(2, seed=0).freeze("drive", couplings=[True, False])
    model = train(
        {"m": start}, lambda tree: mean_z(tree["m"]), optimizer=optax.adamw(0.1, weight_decay=1), epochs=5
    ).model["m"]
    assert_array_equal(model.drive, start.drive)
    assert (model.couplings == start.couplings).ravel().tolist() == [True, False]


def test_an_epoch_visits_every_row_with_one_compilation():
    @eqx.debug.assert_max_traces(max_traces=1)
    def loss(visits, rows):
        return -visits[rows].sum()

    def visits(seed, rate):
        data = (np.arange(103),)
        return train(
            jnp.zeros(103),
            loss,
            data,
            optimizer="sgd",
            learning_rate=rate,
            epochs=1,
            batch_size=10,
            seed=seed,
        ).model

    assert visits(0, 1).min() == 1
    assert visits(0, 1).sum() == 110
    assert_array_equal(visits(0, 2), 2 * visits(0, 1))
    assert (visits(0, 1) != visits(1, 1)).any()


def test_early_stopping_returns_the_best_model_on_validation():
    # Training heads for 2, and passes the validation data's 1 on its way.
    result = train(
        jnp.array(0.0),
        distance,
        (np.full(4, 2.0),),
        validation=(np.array([0.0, 0, 0, 1, 4]),),
        optimizer="sgd",
        learning_rate=0.05,
        batch_size=4,
        patience=3,
    )
    assert (result.best_epoch, len(result.losses)) == (7, 10)
    assert_allclose(result.model, 2 - 2 * 0.9**7)
    assert_allclose(result.validation_losses[6], distance(result.model, np.array([0.0, 0, 0, 1, 4])))


def test_the_progress_bar_shows_the_loss(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    train(jnp.array(1.0), lambda x: x**2, epochs=3, progress=True)
    printed = capsys.readouterr()
    assert "3/3" in printed.err
    assert "loss 0." in printed.err
    assert not printed.out


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer": "newton"}, "`optimizer` must be one of"),
        ({"learning_rate": -1}, "positive"),
        ({"batch_size": 0}, "batch_size"),
        ({"patience": 2}, "needs `validation`"),
        ({"data": (np.ones(3), np.ones(4))}, r"same number of rows.*\[3, 4\]"),
        ({"data": np.ones(3)}, "tuple"),
        ({"optimizer": "sgd", "learning_rate": 1e200}, "loss became"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        train(jnp.array(1.0), distance, **{"data": (np.zeros(3),), **settings})


@pytest.mark.parametrize(("kind", "squash"), [("tanh", np.tanh), ("softsign", lambda s: s / (1 + abs(s)))])
def test_the_papers_readouts_use_the_square_loss(kind, squash):
    values = np.random.default_rng(0).normal(size=(6, 3, 2)) * 10
    readout, labels = Readout.random(kind, 3, 2, 2, seed=0), np.array([0, 1, 1, 0, 1, 0])
    outputs = squash(np.einsum("btm,tm->b", values, readout.weights[..., 0]))
    assert_allclose(readout.loss(values, np.eye(2)[labels]), np.mean((outputs - (2 * labels - 1)) ** 2))
    odds = np.exp(readout.logits(values))
    assert_allclose(odds[:, 1] / odds.sum(1), (1 + outputs) / 2)


def test_softmax_uses_cross_entropy():
    values, labels = np.random.default_rng(0).normal(size=(4, 3, 2)), np.array([0, 2, 1, 2])
    readout = Readout.random("softmax", 3, 2, 3, seed=0)
    odds = np.exp(readout.logits(values))
    assert_allclose(
        readout.loss(values, np.eye(3)[labels]), -np.log(odds[range(4), labels] / odds.sum(1)).mean()
    )
