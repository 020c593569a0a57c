"""What each column is taken for, from files and DataFrames."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qperceptron import QPClassifier, QPRegressor, load
from qperceptron.io import read_data
from qperceptron.learn import baseline_accuracies

RNG = np.random.default_rng(0)
N = 200
STRINGS = ["".join(map(str, row)) for row in RNG.integers(2, size=(2 * N, 5))]
NOISE = RNG.normal(size=(2 * N, 2)).round(4)
ROW = np.arange(2 * N)
SIDE = np.repeat(["a", "b"], N)
QUICK = "--reservoir --qubits 2 --tau 1 --json -o model"
LEAKS = {
    "shot": ROW,
    "SampleID": 1001 + ROW,
    "id": np.r_[0, ROW[:-1]],
    "sample_no": 7 * ROW + 3,
    "Unnamed: 0": ROW,
    "ticket": 5000 + 3 * ROW,
    "stamp": 1.7e9 + 0.25 * ROW,
    "elapsed time": 0.37 * ROW,
    "when": pd.date_range("2024-01-01", periods=2 * N, freq="D").astype(str),
    "file": [f"img_{k}.png" for k in ROW],
    "run": ROW // 50,
}
LEAKS_OF_NAMES = {
    "target": ROW // N,
    "class": SIDE,
    "phase": SIDE,
    "detuning": 0.5 + ROW // N,
    "flag": ROW // N,
}


def predictions(run, arguments):
    status, out, errors = run(f"predict model {arguments}")
    assert status == 0, errors
    return [row["prediction"] for row in csv.DictReader(out.splitlines())]


@pytest.mark.parametrize("noise", [{"bitstring": STRINGS}, {"u": NOISE[:, 0], "v": NOISE[:, 1]}], ids=len)
@pytest.mark.parametrize("name", [*LEAKS, *LEAKS_OF_NAMES])
def test_a_leaking_column_is_left_out_or_put_to_the_user(tmp_path, monkeypatch, name, noise):
    """What is left is pure noise, in every form that the table can take."""
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({name: (LEAKS | LEAKS_OF_NAMES)[name], **noise})
    frame[:N].to_csv("a.csv", index=False)
    frame[N:].to_csv("b.csv", index=False)
    frame.assign(label=SIDE).to_csv("sorted.csv", index=False)
    for files in [["a=a.csv", "b=b.csv"], ["sorted.csv"]][: 1 + (name in LEAKS)]:
        try:
            outcome = read_data(*files).layout.columns
        except ValueError as error:
            outcome = str(error)
        assert outcome == list(noise) or f"--role {name!r}=ignored" in outcome


def test_noise_with_running_shot_numbers_scores_at_chance(run):
    frame = pd.DataFrame({"shot": ROW, "bitstring": STRINGS})
    frame[:N].to_csv("a.csv", index=False)
    frame[N:].to_csv("b.csv", index=False)
    _, out, errors = run("train a=a.csv b=b.csv --reservoir --json -o model")
    assert json.loads(out)["accuracy"] < 0.67  # three standard errors above a half
    assert "ignored: 'shot' (an identifier)\n  bit string: 'bitstring'" in errors


def test_shuffled_and_unnamed_numberings_are_noticed(tmp_path):
    frame = pd.DataFrame({"u": NOISE[:, 0], "k": 500 + ROW, "label": SIDE})
    for header, table in (True, frame.sample(frac=1, random_state=0)), (False, frame):
        table.to_csv(tmp_path / "a.csv", index=False, header=header)
        with pytest.raises(ValueError, match="seems to number or time the rows"):
            read_data(tmp_path / "a.csv")
    frame.assign(label=RNG.permutation(SIDE)).to_csv(tmp_path / "a.csv", index=False)
    assert read_data(tmp_path / "a.csv").layout.columns == ["u", "k"]  # it says nothing of these labels


def test_all_doubtful_columns_are_named_at_once_and_the_model_remembers_the_answers(run):
    frame = pd.DataFrame({"day": ROW, "ticket": 900 + ROW, "u": NOISE[:, 0], "v": NOISE[:, 1].astype(object)})
    frame.loc[5, "v"] = "broken"
    frame.assign(label=SIDE).to_csv("a.csv", index=False)
    errors = run(f"train a.csv {QUICK}")[2]
    assert "column 'ticket' seems to number" in errors
    assert "line 7, column 'v': 'broken' is not a number" in errors
    out = run(f"train a.csv {QUICK} --role day=feature --role ticket=ignored --role 4=ignored")[1]
    assert json.loads(out)["accuracy"] > 0.9
    assert load("model").layout_.columns == ["day", "u"]
    frame.iloc[[0, -1]].to_csv("named.csv", index=False)
    frame.iloc[[0, -1]].to_csv("bare.csv", index=False, header=False)
    assert predictions(run, "named.csv") == predictions(run, "bare.csv") == ["a", "b"]


def test_a_named_label_column_is_no_feature_beside_named_files(tmp_path):
    for name in "ab":
        pd.DataFrame({"u": NOISE[:5, 0], "kind": ord(name)}).to_csv(tmp_path / name, index=False)
    data = read_data({"a": tmp_path / "a", "b": tmp_path / "b"}, label="kind")
    assert (data.layout.columns, data.y.tolist()) == (["u"], [*"aaaaabbbbb"])


def test_a_last_column_of_remarks_is_not_the_label(tmp_path):
    lines = "001,900,a", "010,60,a", "001,100,b", "100,890,b"
    (tmp_path / "a.csv").write_text(
        "bits,count,phase,Remarks\n" + "".join(f"{each},checked\n" for each in lines)
    )
    data = read_data(tmp_path / "a.csv")
    assert (list(data.y), list(data.weights)) == (["a", "a", "b", "b"], [900, 60, 100, 890])


def test_a_data_row_is_never_taken_for_the_models_header(run):
    rows = RNG.integers(6, size=(60, 3))
    pd.DataFrame(rows).assign(label=rows[:, 0] > 2).to_csv("a.csv", index=False)
    assert run(f"train a.csv {QUICK}")[0] == 0
    new = np.array([[5, 0, 0], [0, 5, 5], [1, 2, 0], [5, 1, 0], [0, 0, 4]])
    for order in [0, 1, 2, 3, 4], [2, 0, 1, 3, 4]:
        np.savetxt("new.csv", new[order], "%d", ",")
        assert predictions(run, "new.csv") == list(map(str, load("model").predict(new[order])))
    Path("new.csv").write_text("0,1,2\n5,0,0\n")
    assert "--header or --no-header" in run("predict model new.csv")[2]
    assert [len(predictions(run, f"new.csv --{flag}")) for flag in ("header", "no-header")] == [1, 2]


@pytest.mark.parametrize(
    ("header", "total"),
    [
        ("", 1),
        *((f"bits,{name}\n", 1) for name in ("shots", "count", "frequency")),
        ("bits,probability\n", 1e3),
    ],
)
def test_histograms_are_bits_with_weights_and_are_split_by_shot(run, header, total):
    for name, counts in ("a", (900, 60, 40)), ("b", (100, 10, 890)):
        lines = (
            f"{bits},{count / total:g}\n" for bits, count in zip(("001", "010", "100"), counts, strict=True)
        )
        Path(name).write_text(header + "".join(lines))
    result = json.loads(run("train a=a b=b --reservoir --json -o model")[1])
    assert (result["encoding"], result["rows"]) == ("bits", 400 if total == 1 else 4000)
    best = (900 + 60 + 890) / 2000
    assert result["accuracy"] == pytest.approx(best, abs=0.04)
    assert json.loads(run("evaluate model a=a b=b --json")[1])["accuracy"] == pytest.approx(best)
    assert predictions(run, "a") == ["a", "a", "b"]


@pytest.mark.parametrize(
    "text",
    [
        "900,001\n60,010\n",
        "0,0,1,900\n0,1,0,60\n",
        "state,count\nrgr,900\ngrg,60\n",
        ",0\n001,900\n010,60\n",
        "".join(f"{k:06b},{1001 + k}\n" for k in range(40)),
    ],
    ids=["counts first", "a column for each bit", "letters", "a pandas Series", "shot numbers"],
)
def test_what_may_count_shots_is_no_feature_unasked(tmp_path, text):
    (tmp_path / "a").write_text(text)
    with pytest.raises(ValueError, match="may count or number the shots"):
        read_data({"a": tmp_path / "a"})


def test_measured_shares_are_not_split_into_copies_of_each_shot(tmp_path):
    counts = RNG.integers(1, 4, size=32)
    pd.DataFrame({"bits": [f"{k:05b}" for k in range(32)], "p": (counts / counts.sum()).round(5)}).to_csv(
        tmp_path / "a", index=False
    )
    assert_array_equal(read_data({"a": tmp_path / "a"}).weights, counts)


def test_a_histogram_trains_as_its_shots_do_and_is_scored_by_shot():
    frame = pd.DataFrame({"bitstring": ["001", "010"] * 2, "count": [90, 6, 10, 80]})
    y = np.array([*"aabb"])
    shots = np.repeat(frame["bitstring"].to_numpy(str), frame["count"]), y.repeat(frame["count"])
    weighted, single = (
        QPClassifier(reservoir=True, random_state=0).fit(*each) for each in ((frame, y), shots)
    )
    assert_allclose(weighted.predict_proba(frame), single.predict_proba(frame["bitstring"]))
    assert weighted.score(frame, y) == single.score(frame, y) == pytest.approx(170 / 186)


@pytest.mark.parametrize(
    "cells",
    [
        ["1.01011E+11", "1.10011E+11", "1E+11"],
        ["1.01011E+11", "10011010101", "1101"],
        ["101011.0", "110011.0", "1.0"],
        ["101", "1101", "11"],
    ],
)
@pytest.mark.parametrize("beside", ["", "0.5,"])
def test_bit_strings_that_were_saved_as_numbers_are_refused(tmp_path, cells, beside):
    (tmp_path / "a").write_text("".join(f"{beside}{cell},{'ab'[k % 2]}\n" for k, cell in enumerate(cells)))
    with pytest.raises(ValueError, match=r"damaged.*spreadsheet"):
        read_data(tmp_path / "a")


def test_labels_that_differ_in_a_last_zero_stay_apart_in_every_file(run):
    for name, label, shift in ("a", "1.1", 0), ("b", "1.10", 9):
        Path(name).write_text("u,label\n" + "".join(f"{value + shift},{label}\n" for value in NOISE[:20, 0]))
    run(f"train a b {QUICK}")
    assert load("model").classes_.tolist() == ["1.1", "1.10"]
    assert json.loads(run("evaluate model b --json")[1])["confusion"] == [[0, 0], [0, 20]]


def passengers():
    """Survival follows the deck, which is text, and the age, which has gaps."""
    rng = np.random.default_rng(1)
    deck, age = rng.choice(["A", "B", "C"], 300), rng.uniform(1, 70, 300).round(1)
    frame = pd.DataFrame(
        {
            "PassengerId": np.arange(1, 301),
            "name": [f"Person, No. {k}" for k in range(300)],
            "deck": deck,
            "age": np.where(np.arange(300) % 15, age, np.nan),
            "boarded": pd.Timestamp("1912-04-01") + pd.to_timedelta(rng.integers(9, size=300), "D"),
        }
    )
    return frame, (deck == "B") | ((deck == "A") & (age < 35))


def test_text_dates_and_gaps_train_and_are_stored(run):
    frame, y = passengers()
    frame.assign(label=y).to_csv("a.csv", index=False)
    _, out, errors = run("train a.csv --reservoir --json -o model")
    assert json.loads(out)["accuracy"] > 0.85
    for report in "category: 'deck' (3 values)", "'boarded' (dates or times)", "empty cell(s) are filled":
        assert report in errors
    mean = load("model").encoder_.ranges.mean[-1]
    assert mean == pytest.approx(frame["age"].mean(), abs=2)
    assert mean != pytest.approx(frame["age"].mean())  # the held-out rows have no say
    Path("new.csv").write_text(f"age,deck\n,B\n{float(mean)!r},B\n5,C\n5,Z\n")
    _, out, errors = run("predict model new.csv")
    lines = out.splitlines()[1:]
    assert (lines[0], lines[0][:4], lines[2][:5]) == (lines[1], "True", "False")
    assert "1 row(s) have a new or rare category in column 'deck'" in errors


def test_data_frames_follow_the_same_rules(tmp_path):
    frame, y = passengers()
    frame.assign(label=y).to_csv(tmp_path / "a.csv", index=False)
    frame = frame.astype({"deck": "category", "age": "Float64"})
    with pytest.warns(UserWarning, match="'PassengerId' .an identifier|20 empty cell"):
        models = [
            QPClassifier(reservoir=True, random_state=0).fit(*data)
            for data in ((frame, y), (read_data(tmp_path / "a.csv"),))
        ]
    models[0].save(tmp_path / "model")
    full = frame.dropna()
    assert_allclose(
        load(tmp_path / "model").predict_proba(full[full.columns[::-1]]), models[1].predict_proba(full)
    )
    assert baseline_accuracies(frame, y, frame, y, "features")["RBF SVM on the columns"] > 0.9


def test_roles_are_a_setting_of_the_estimators(tmp_path):
    frame = pd.DataFrame({"day": ROW, "u": NOISE[:, 0]})
    QPRegressor(roles={"day": "feature"}, reservoir=True).fit(frame, ROW / 7).save(tmp_path / "model")
    assert load(tmp_path / "model").score(frame, ROW / 7) > 0.99
    with pytest.raises(ValueError, match="not a DataFrame"):
        QPRegressor(roles={"day": "feature"}).fit(NOISE, ROW)


def test_a_table_that_was_read_without_the_models_layout_is_refused(tmp_path):
    (tmp_path / "a").write_text("u,v,label\n0.5,1.5,a\n2.5,0.5,b\n")
    (tmp_path / "b").write_text("v,u,label\n0.5,2.5,b\n")
    model = QPClassifier(reservoir=True, n_qubits=2, taus=[1]).fit(read_data(tmp_path / "a"))
    with pytest.raises(ValueError, match=r"like=model\.layout_"):
        model.predict(read_data(tmp_path / "b"))
    assert read_data(tmp_path / "b", like=model.layout_).X.tolist() == [[2.5, 0.5]]
