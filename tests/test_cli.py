import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from qperceptron import datasets, load
from qperceptron.io import pages

BITS = np.random.default_rng(0).integers(2, size=(100, 4))
PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


def in_new_process(*arguments):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, check=True
    ).stdout


def write_table(name, rows):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def test_the_readmes_first_command(run):
    assert run("example phases.npz")[0] == 0
    status, out, err = run("train phases.npz -o phases.model")
    assert status == 0
    assert "Encoding: states, inferred" in err
    assert "logistic regression" in out
    assert float(out.split("quantum perceptron")[1].split()[0]) > 0.97


def test_evaluate_in_a_new_process_repeats_the_figure_of_train(run):
    states, labels = datasets.phases(["Z2", "disordered"], 100, error=0.6, n_sites=4, seed=0)
    X = states.to_dense()
    np.savez("data.npz", X_train=X[:60], y_train=labels[:60], X_test=X[60:], y_test=labels[60:])
    trained = json.loads(run("train data.npz -o model --epochs 20 --json")[1])
    evaluated = json.loads(in_new_process("-m", "qperceptron", "evaluate", "model", "data.npz", "--json"))
    assert 0.5 < trained["accuracy"] == evaluated["accuracy"] < 1
    predicted = [row["prediction"] for row in csv.DictReader(run("predict model data.npz")[1].splitlines())]
    assert np.mean(predicted == labels[60:]) == trained["accuracy"]
    assert np.sum(evaluated["confusion"], 1).tolist() == [
        (labels[60:] == name).sum() for name in evaluated["classes"]
    ]


def test_tables_are_matched_by_column_name_and_labels_stay_text(run):
    names = ["=1+1", "[/bold], -x"]
    rows = [[names[row[0]], *row] for row in BITS]
    write_table("one.csv", [["kind", *"abcd"], *rows[:50]])
    write_table("two.csv", [[*"dcba", "kind"], *(row[::-1] for row in rows[50:])])
    assert "Trained on 100 rows" in run("train one.csv two.csv -o model --label kind --test-fraction 0")[2]
    write_table("new.csv", [list("dcba"), [1, 1, 1, 0], [0, 0, 0, 1]])
    assert [row[0] for row in csv.reader(run("predict model new.csv")[1].splitlines())][1:] == [
        "'=1+1",
        names[1],
    ]
    assert "[/bold]" in run("evaluate model two.csv")[1]
    assert json.loads(run("evaluate model one.csv --json")[1])["accuracy"] == 1


def test_later_files_are_read_like_the_training_data(run):
    def accuracy(name):
        return json.loads(run(f"evaluate model {name} --json")[1])["accuracy"]

    rows = [[0.05 + row[0], *row] for row in BITS]
    write_table("bare.csv", rows)
    assert "logistic" in run("train bare.csv -o model --label 1")[1]
    assert accuracy("bare.csv") == 1

    write_table("named.csv", [["time", *"abcd"], *rows])
    write_table("longer.csv", [["time", *"abcd", "run"], *([*row, 0.05] for row in rows)])
    run("train named.csv -o model --label time")
    assert accuracy("longer.csv") == accuracy("bare.csv") == 1
    assert "does not use: 'run'" in run("predict model longer.csv")[2]
    assert "'d', 'run', but named.csv has" in run("train named.csv longer.csv -o model --label time")[2]


def test_labels_keep_their_meaning_across_files(run):
    write_table("a.csv", [[*row, ["1.0", "2.0", "ref"][k % 3]] for k, row in enumerate(BITS)])
    write_table("b.csv", [[*row, k % 2 + 1] for k, row in enumerate(BITS)])
    run("train a.csv b.csv -o model --epochs 1")
    assert load("model").classes_.tolist() == ["1.0", "2.0", "ref"]
    assert run("evaluate model b.csv")[0] == 0

    np.savez("a.npz", X=BITS, y=BITS[:, 0], classes=["slow", "fast"])
    np.savez("b.npz", X=BITS, y=1 - BITS[:, 0], classes=["fast", "slow"])
    run("train a.npz -o model --epochs 1")
    assert "stand for ['fast', 'slow']" in run("evaluate model b.npz")[2]


def test_options_reach_the_classifier(run):
    np.savez("data.npz", X=BITS, y=BITS[:, 0])
    run("train data.npz -o model --layers 1 --outputs 2 --tau 0.5 --tau 1 --epochs 3 --readout tanh --seed 4")
    classifier = load("model")
    assert (classifier.model_.couplings.shape, classifier.model_.taus.tolist()) == ((1, 2, 4), [0.5, 1])
    assert (len(classifier.loss_curve_), classifier.readout_.kind, classifier.random_state) == (3, "tanh", 4)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train absent.csv -o model", "absent.csv: No such file"),
        ("train one_class.npz -o model", "one class"),
        ("train nan.npz -o model", "nan.npz: The state in row 2 holds NaN"),
        ("train long.csv -o model", "long.csv: The state in line 3 is not normalised"),
        ("train wide.npz -o model --layers 12", "No engine can run"),
        ("train good.npz -o model --layers 1000000000", "of memory"),
        ("train good.npz wide.npz -o model", "wide.npz: Rows have shape"),
        ("train good.npz -o good.npz", "not a model file"),
        ("train good.npz -o absent/model", "does not exist"),
        ("train good.npz -o .", "folder"),
        ("train good.npz -o model --encoding waves", "`encoding` must be"),
        ("predict good.npz good.npz", "not a qperceptron model file"),
        ("predict cut good.npz", "damaged"),
        ("predict model wide.npz", "takes 4 bits in a row, but the data has 60"),
        ("evaluate model unlabelled.npz", "no labels"),
        ("evaluate model one_class.npz", "label 'x' in row 0 is not among"),
        ("example good.npz", "new file"),
        ("reproduce phases everything", "no experiment 'everything'"),
    ],
)
def test_bad_input_gets_one_line_and_harms_no_file(run, tmp_path, command, message):
    labels = BITS[:, 0]
    np.savez("good.npz", X=BITS, y=labels)
    np.savez("unlabelled.npz", X=BITS)
    np.savez("one_class.npz", X=BITS, y=["x"] * 100)
    np.savez("wide.npz", X=np.tile(BITS, 15), y=labels)
    np.savez("nan.npz", X=[[1j, 0], [0, 1], [np.nan, 0]], y=[0, 1, 0])
    write_table("long.csv", [["a", "b", "label"], [0.6, 0.8, 0], [0.6, 0.9, 1]])
    run("train good.npz -o model --epochs 1")
    Path("cut").write_bytes(Path("model").read_bytes()[:-100])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, out, err = run(command)
    assert (status, out) == (1, "")
    assert err.splitlines()[-1].startswith("Error: ")
    assert message in err.splitlines()[-1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_importing_is_light_and_changes_no_jax_setting():
    in_new_process(
        "-c",
        "import sys, qperceptron.cli; assert 'jax' not in sys.modules\n"
        "import jax; before = dict(jax.config.values)\n"
        "from qperceptron import *; assert before == jax.config.values",
    )


@pytest.mark.slow
@pytest.mark.skipif(not PUBLIC_DATA.exists(), reason="needs the public Aquila shots")
@pytest.mark.parametrize(
    ("task", "target"),
    [("aquila_z2_sweep/task_sudden_vs_slow.npz", 0.86), ("aquila_3x3/task_far_vs_close.npz", 0.96)],
)
def test_defaults_on_hardware_shots(run, task, target):
    results = [
        json.loads(run(f"train -o model --json --seed {seed}", PUBLIC_DATA / task)[1]) for seed in range(5)
    ]
    assert np.mean([result["accuracy"] for result in results]) >= target


def test_regression_from_a_table(run):
    x = np.random.default_rng(0).uniform(-1, 1, (150, 2)).round(2)
    write_table("data.csv", [["a", "b", "price"], *np.c_[x, 50 * x[:, 0] - 20 * x[:, 1] ** 2].tolist()])
    assert json.loads(run("train data.csv -o model --weight-decay 1 --json")[1])["r2"] > 0.97
    assert json.loads(run("evaluate model data.csv --json")[1])["r2"] > 0.97
    write_table("new.csv", [["b", "a"], [0, 0.5]])
    header, value = run("predict model new.csv")[1].split()
    assert (header, float(value)) == ("prediction", pytest.approx(25, abs=3))


def test_the_report_shows_whether_entanglement_matters_and_labels_stay_text(run):
    names = np.array(["<script>", r"$\broken{$"])
    np.savez("data.npz", X=BITS, y=names[BITS[:, 0] ^ BITS[:, 1]])
    result = json.loads(run("train data.npz -o model --report page.html --json")[1])
    assert result["accuracy"] == result["baselines"]["RBF SVM on the bits"] == 1
    assert result["baselines"]["the same without entanglement"] < 0.8
    page = Path("page.html").read_text(encoding="utf-8")
    Path("notes.html").write_text("<p>Mine</p>")
    assert "is not a report" in run("train data.npz -o model --report notes.html")[2]
    assert pages.is_ours("page.html")
    assert (page.count("data:image/png"), "<script>" in page) == (4, False)
