"""Columns that give the labels away, real ones that resemble them, and what a user is told in time."""

import re
import time
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qperceptron import QPClassifier, QPReservoir
from qperceptron.data import read_data
from qperceptron.learn import forecast, train, training

RNG = np.random.default_rng(0)
ROW = np.arange(200)
SIDE = ROW // 100
NOISE = RNG.normal(size=200).round(4)
STRINGS = [f"{k:05b}" for k in RNG.integers(32, size=200)]
QUICK = {"reservoir": True, "taus": [0.5, 1], "random_state": 0}


@pytest.fixture
def read(tmp_path):
    def read(columns, header=True):
        pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False, header=header)
        return read_data(tmp_path / "a.csv")

    return read


@pytest.mark.parametrize(
    "columns",
    [
        {"u": NOISE, "q": np.sort(RNG.uniform(size=200))},
        {"bits": STRINGS, "q": 0.1 * ROW},
        {"bits": STRINGS, "q": 10 + SIDE},
        {"u": NOISE, "q": [f"plate {k // 20}" for k in ROW]},
        {"u": NOISE, "q": 1000 + 3 * np.r_[RNG.permutation(100), 100 + RNG.permutation(100)]},
    ],
    ids=["a clock", "an even clock beside shots", "a setting", "batches", "shuffled numbers"],
)
def test_a_leak_with_a_neutral_name_is_put_to_the_user(read, columns):
    with pytest.raises(ValueError, match="--role 'q'=ignored"):
        read(columns | {"label": SIDE})


@pytest.mark.parametrize("name", ["target", "label_id", "ClassName", "run"])
def test_a_named_copy_of_the_labels_is_left_out(read, name):
    assert read({"u": NOISE, name: SIDE, "label": SIDE}).layout.columns == ["u"]


@pytest.mark.parametrize(
    "columns",
    [
        {"u": NOISE, "dose": np.linspace(0, 10, 200), "label": SIDE},
        {"u": NOISE, "x": np.sort(NOISE), "label": np.sort(NOISE) ** 3},
        {"u": NOISE, "month": 1 + ROW % 50, "label": SIDE},
        {"u": NOISE, "year": 1900 + ROW // 2, "label": RNG.random(200) < 0.04},
        {"u": NOISE, "colour": np.array(["red", "blue"])[SIDE], "label": SIDE},
        {"sex": ROW % 2, "weight": 70 + NOISE, "label": SIDE},
    ],
    ids=["a scan", "a sorted function", "a cycle", "a rare class", "a telling category", "no histogram"],
)
def test_real_features_are_not_asked_about(read, columns):
    assert read(columns).layout.columns == list(columns)[:2]


def test_row_numbers_may_start_again_in_each_file(tmp_path):
    for name in "ab":
        pd.Series(STRINGS).to_csv(tmp_path / name, header=False)
    assert read_data({name: tmp_path / name for name in "ab"}).X.shape == (400, 5)


@pytest.mark.parametrize("order", ["label bits count", "bits label count"])
@pytest.mark.parametrize("labels", [[*"aabb"], [0, 0, 1, 1]])
def test_counts_in_the_last_column_are_not_taken_for_labels(read, order, labels):
    columns = {"label": labels, "bits": ["001", "010"] * 2, "count": [900, 60, 70, 800]}
    with pytest.raises(ValueError, match="--label"):
        read({name: columns[name] for name in order.split()}, header=False)


def test_counts_beside_letters_are_no_feature(tmp_path):
    (tmp_path / "a").write_text("rgr,900\ngrg,60\n")
    with pytest.raises(ValueError, match="may count"):
        read_data({"a": tmp_path / "a"})


@pytest.mark.parametrize("write", [list, tuple, np.array, lambda bits: "0b" + "".join(map(str, bits))])
def test_bits_as_python_prints_them(read, write):
    bits = RNG.integers(2, size=(30, 4)).tolist()
    assert read({"bits": [str(write(row)) for row in bits], "label": ROW[:30] % 2}).X.tolist() == bits


def test_null_is_a_label_among_words(read):
    assert read({"u": NOISE[:2], "label": ["null", "signal"]}).y.tolist() == ["null", "signal"]


def test_categories_show_which_column_a_bare_row_lacks(read, tmp_path):
    like = read({"id": ROW, "kind": RNG.choice(["p", "q"], 200), "u": NOISE, "label": SIDE}).layout
    for text in "7,q,1.5\n", "q,1.5,0\n":
        (tmp_path / "new").write_text(text)
        assert read_data(tmp_path / "new", like=like, needs_labels=False).X.tolist() == [[0, 1, 1.5]]


def test_the_only_array_beside_the_labels_holds_the_rows(tmp_path):
    np.savez(tmp_path / "a.npz", shots=[[0, 1], [1, 1]], labels=["a", "b"])
    assert read_data(tmp_path / "a.npz").X.tolist() == [[0, 1], [1, 1]]


def test_small_groups_of_shots_are_told_from_a_lattice():
    chances = np.where(SIDE[:, None], [0.8, 0.2] * 3, [0.2, 0.8] * 3)
    groups = RNG.random((200, 5, 6)) < chances[:, None]
    with pytest.raises(ValueError, match="groups of shots"):
        QPClassifier().fit(groups, SIDE)
    checkerboards = groups[:, :2, :3] ^ np.array([[[False], [True]]])
    assert QPReservoir().fit(checkerboards, SIDE).n_features_in_ == 6


@pytest.mark.parametrize("settings", [QUICK, {"validation_fraction": 0.2, "epochs": 3, "random_state": 0}])
def test_weighted_shots_are_held_out_one_by_one(settings):
    bits, y, counts = np.array([[0, 1], [1, 0]] * 2), np.array([*"aabb"]), [300, 20, 20, 300]
    weighted = QPClassifier("bits", **settings).fit(bits, y, sample_weight=counts)
    single = QPClassifier("bits", **settings).fit(bits.repeat(counts, 0), y.repeat(counts))
    assert_allclose(weighted.predict_proba(bits), single.predict_proba(bits))
    assert weighted.predict_proba(bits)[0, 0] > 0.8


def test_a_frames_array_stands_for_the_frame():
    frame = pd.DataFrame({"id": ROW, "u": NOISE, "kind": RNG.choice(["p", "q"], 200)})
    y = (frame["kind"] == "p") & (NOISE > 0)
    for columns in frame, frame[["id", "u"]]:
        with pytest.warns(UserWarning, match="left out"):
            named, bare = (QPClassifier(**QUICK).fit(each, y) for each in (columns, frame.to_numpy()))
        assert_array_equal(named.predict_proba(columns.to_numpy()), named.predict_proba(columns))
    assert bare.score(frame.to_numpy(), y) > 0.9


def test_dates_that_are_made_features_count_days(tmp_path):
    (tmp_path / "a").write_text("day,label\n1970-01-03,a\n1971-01-01 12:00,b\n,a\n")
    assert_array_equal(read_data(tmp_path / "a", roles={"day": "feature"}).X[:, 0], [2, 365.5, np.nan])


def test_durations_are_seconds():
    frame = pd.DataFrame({"wait": pd.to_timedelta(abs(NOISE), "s")})
    assert QPReservoir().fit(frame).encoder_.ranges.highest[0] == pytest.approx(abs(NOISE).max())


def test_a_model_without_ranges_warns_of_far_rows():
    model = QPClassifier(**QUICK).fit(np.linspace(0, 10, 200)[:, None], SIDE)
    model.encoder_ = replace(model.encoder_, ranges=None)  # as in model files 1 and 2
    model.predict([[0], [10]])
    with pytest.warns(UserWarning, match="2 of 3 rows probably lie outside"):
        model.predict([[1], [19], [100]])


def test_a_long_training_logs_its_time_at_the_start(monkeypatch, caplog):
    durations = iter([0.3, 0.1])

    def slow_step(self, moving, *_):
        if (seconds := next(durations, None)) is None:
            raise KeyboardInterrupt
        time.sleep(seconds)
        return moving, 1.0

    monkeypatch.setattr(training._Run, "step", slow_step)
    monkeypatch.setattr(forecast, "SLOW_START_SECONDS", 0.1)
    monkeypatch.setattr(forecast, "_SAMPLE_SECONDS", 0.05)
    with pytest.raises(KeyboardInterrupt):
        train(jnp.array(1.0), lambda x: x**2, epochs=60_000, later_steps=300_000, progress=True)
    assert "the estimated time is over 10.0 hours" in caplog.messages[0]
    assert 10 <= float(re.search(r"time left: about (\S+) hours", caplog.messages[1])[1]) < 100
