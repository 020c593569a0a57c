"""What `train` and `evaluate` report, and settings that must act or be refused."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import optax
import pytest
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score

from qperceptron import QPClassifier, load
from qperceptron.cli import sweep_table
from qperceptron.io.cells import as_cell

RNG = np.random.default_rng(0)
BITS = RNG.integers(2, size=(100, 3))
X = RNG.normal(size=(100, 2))
QUICK = "--reservoir --qubits 2 --tau 1 -o model"


def test_a_perfect_score_on_few_rows_has_a_wilson_interval_and_names_its_shots(run):
    np.savez("a.npz", X=np.c_[BITS[:, 1:], np.arange(100) % 2], y=np.arange(100) % 2)
    low = binomtest(20, 20).proportion_ci(method="wilson").low
    out = run("train a.npz -o model --reservoir")[1]
    assert f"1.0000 ({low:.3f} to 1.000)" in out
    assert "exact expectation values" in out
    assert json.loads(run("train a.npz -o model --reservoir --json")[1])["interval"] == pytest.approx(
        [low, 1]
    )


def test_the_score_is_printed_even_if_the_baselines_fail(run, monkeypatch):
    monkeypatch.setattr("qperceptron.learn.trials.compare", lambda *_, **__: 1 / 0)
    np.savez("a.npz", X=X, y=X[:, 0] > 0)
    status, out, errors = run(f"train a.npz {QUICK} --json")
    assert (status, json.loads(out)["baselines"]) == (0, {})
    assert json.loads(out)["accuracy"] > 0.8
    assert "Skipped the baselines: division by zero" in errors


def test_evaluate_counts_the_training_rows_and_scores_the_others(run):
    y = RNG.permutation(100) % 2
    np.savez("a.npz", X=X, y=y)
    held_out = json.loads(run(f"train a.npz {QUICK} --json")[1])["accuracy"]
    np.savetxt("a.csv", np.c_[X, y][::-1], delimiter=",")
    _, out, errors = run("evaluate model a.csv --json")
    assert json.loads(out)["rows_trained_on"] == 80
    assert "80 of 100 rows equal rows that the model was trained on" in errors
    assert f"On the others it is {held_out:.4f}" in errors
    np.savez("new.npz", X=X + 0.01, y=y)
    assert "trained on" not in run("evaluate model new.npz")[2]


def test_cross_validation_scores_unseen_rows_and_saves_a_model_of_all(run):
    wide, y = RNG.normal(size=(60, 8)), np.arange(60) % 2
    np.savez("a.npz", X=wide, y=y)
    result = json.loads(run("train a.npz -o model --reservoir --weight-decay 1e-9 --cv 3 --json")[1])
    assert (result["rows"], result["baselines"]["majority class"]) == (60, 0.5)
    assert result["accuracy"] < 0.7
    assert load("model").score(wide, y) == 1  # it can learn noise by heart


def test_refitting_keeps_the_held_out_score(run):
    np.savez("a.npz", X=X, y=X[:, 0] > 0)
    plain = run(f"train a.npz {QUICK} --json")[1]
    assert load("model").was_trained_on(X).sum() < 81
    assert run(f"train a.npz {QUICK} --json --refit")[1] == plain
    assert load("model").was_trained_on(X).all()


def test_class_weights_raise_the_balanced_accuracy(run):
    y = (np.arange(1000) % 10 == 0).astype(int)
    rows = RNG.normal(size=(1000, 1)) + 1.5 * y[:, None]
    np.savez("a.npz", X_train=rows[:500], y_train=y[:500], X_test=rows[500:], y_test=y[500:])
    scores = []
    for option in "", "--class-weight balanced", "--class-weight 1=9":
        scores.append(json.loads(run(f"train a.npz {QUICK} --json {option}")[1])["balanced_accuracy"])
        assert scores[-1] == pytest.approx(
            balanced_accuracy_score(y[500:], load("model").predict(rows[500:]))
        )
    assert min(scores[1:]) > scores[0] + 0.08


@pytest.mark.parametrize(
    ("label", "cell"),
    [
        *((text, text) for text in ("+ve", "-ve", "+/-", "-5 dB", "-1.5", "+", "a=b")),
        *((text, f"'{text}") for text in ("=1+1", "+A1", "-2+3", "@SUM(A1)", "+cmd|' /C calc'!A0", " =B2")),
        ("\x1b[31mred\x07", r"\x1b[31mred\x07"),
        ("\t=1", r"\t=1"),
    ],
)
def test_only_what_a_spreadsheet_or_terminal_would_run_is_changed(label, cell):
    assert as_cell(label) == cell


def test_terminal_codes_in_labels_reach_no_output(run):
    np.savez("a.npz", X=X, y=np.where(X[:, 0] > 0, "+ve", "\x1b[2Jx"))
    printed = [
        text
        for command in (f"train a.npz {QUICK}", "predict model a.npz", "evaluate model a.npz")
        for text in run(command)[1:]
    ]
    assert "\x1b[2J" not in "".join(printed)
    assert "\n+ve," in printed[2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_qubits": 2}, "`n_qubits` would have no effect"),
        ({"engine": "xla", "shots": 10}, "`engine` would have no effect"),
        ({"patience": 3}, "`patience` would have no effect"),
        ({"optimizer": "nonsense", "reservoir": True}, "`optimizer` must be one of"),
        ({"epochs": 5, "reservoir": True}, "`epochs` would have no effect"),
        ({"optimizer": optax.sgd(0.1), "learning_rate": 0.5}, "`learning_rate` would have no effect"),
        ({"entangled": False, "device": "aquila"}, "cannot take this `entangled`"),
        ({"entangled": "false"}, "`entangled` must be true or false"),
    ],
)
def test_idle_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        QPClassifier(**settings).fit(BITS, BITS[:, 0])


@pytest.mark.parametrize(
    "options", ["--patience 20", "--tool qiskit", "--cv 3 --test-fraction 0.1", "--refit --test-fraction 0"]
)
def test_idle_options_are_refused(run, options):
    np.savez("a.npz", X=BITS, y=BITS[:, 0])
    status, _, errors = run(f"train a.npz -o model {options}")
    assert (status, options.split()[0] in errors, Path("model").exists()) == (1, True, False)


def test_spsa_keeps_its_documented_rate_under_any_optimiser():
    settings = {"gradient": "spsa", "optimizer": "sgd", "epochs": 3, "n_layers": 1, "random_state": 0}
    default, given = (
        QPClassifier(**settings, learning_rate=rate).fit(BITS, BITS[:, 0]) for rate in (None, 0.03)
    )
    assert default.loss_curve_.tolist() == given.loss_curve_.tolist()


@pytest.mark.parametrize(
    "lines",
    ['[settings]\nentangled = "false"', '[grid]\nreservoir = ["no"]', 'header = "false"', "seeds = [true]"],
)
def test_a_sweep_refuses_values_of_the_wrong_type(run, lines):
    np.savez("a.npz", X=BITS, y=BITS[:, 0])
    Path("plan.toml").write_text(f'data = "a.npz"\n{lines}')
    status, _, errors = run("sweep plan.toml --jobs 1")
    assert (status, "must be" in errors, Path("plan.results.csv").exists()) == (1, True, False)


def test_two_sweeps_on_one_table_keep_all_rows(tmp_path):
    def write(prefix):
        names = [f"{prefix}{k}" for k in range(25)]
        writer = sweep_table.Writer(tmp_path / "table.csv", names)
        for name in names:
            writer.add({"run": name, "seed": "0"})

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, "ab"))
    assert len(sweep_table.read_table(tmp_path / "table.csv")) == 50
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]
