import json
import os
from pathlib import Path

import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qperceptron import Perceptron, QPClassifier, load

BITS = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 0], [1, 1, 0]])
SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture(scope="module")
def classifier():
    return QPClassifier(epochs=5, random_state=0).fit(BITS, ["a", "b", "b", "a"])


@pytest.fixture
def path(classifier, tmp_path):
    classifier.save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, header=None, **arrays):
    with np.load(path) as archive:
        content = {**archive, **arrays}
    content["header"] = json.dumps({**json.loads(str(content["header"])), **(header or {})})
    with path.open("wb") as file:
        np.savez(file, **{name: array for name, array in content.items() if array is not None})


def test_a_saved_model_opens_whole(classifier, path):
    loaded = load(path)
    assert [each.name for each in path.parent.iterdir()] == ["model"]
    assert loaded.get_params() == classifier.get_params()
    assert vars(loaded).keys() == vars(classifier).keys()
    assert_array_equal(loaded.predict_proba(BITS), classifier.predict_proba(BITS))
    assert_array_equal(loaded.loss_curve_, classifier.loss_curve_)


def test_format_version_1_opens():
    """The sample is never rewritten: every release must read it."""
    loaded = load(SAMPLES / "version1.model")
    expected = json.loads((SAMPLES / "version1.json").read_text())
    assert loaded.classes_.tolist() == expected["classes"]
    assert_allclose(loaded.predict_proba(expected["bits"]), expected["probabilities"], atol=1e-12)
    assert not loaded.model_.trainable().drive.any()


@pytest.mark.parametrize("names", [(1, "1"), ((0, "x"), (1, "y")), (True, False), (0.5, 2.0), ("é\n", "=1")])
def test_labels_ties_and_frozen_entries_survive(names, tmp_path):
    start = (
        Perceptron.random(3, n_layers=2, seed=0).tie(angles="inputs").freeze(couplings=[True, False, True])
    )
    settings = {"optimizer": optax.sgd(0.1), "epochs": np.int64(1), "random_state": np.random.default_rng(0)}
    original = QPClassifier(model=start, readout="softsign", **settings).fit(BITS, [*names, *names])
    original.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert repr(loaded.classes_.tolist()) == repr(original.classes_.tolist())
    assert loaded.model_.frozen == loaded.model.frozen == start.frozen
    assert_array_equal(loaded.predict_proba(BITS), original.predict_proba(BITS))
    with pytest.raises(ValueError, match="custom"):
        loaded.fit(BITS, [0, 1, 0, 1])


def test_damage_anywhere_gives_an_error_or_the_same_model(classifier, path):
    content, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for position in rng.integers(len(content), size=300):
        flipped = (
            content[:position] + bytes([content[position] ^ 1 << rng.integers(8)]) + content[position + 1 :]
        )
        for damaged in flipped, content[:position]:
            path.write_bytes(damaged)
            try:
                loaded = load(path)
            except ValueError:
                refused += 1
            else:
                assert_array_equal(loaded.predict_proba(BITS), classifier.predict_proba(BITS))
    assert refused > 400


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"header": {"version": 4}}, "version 4.*Upgrade"),
        ({"header": {"format": "other"}}, "not a qperceptron model"),
        ({"header": {"encoding": "waves"}}, "damaged.*waves"),
        ({"model/drive": None}, "damaged.*model/drive"),
        ({"model/drive": np.full((2, 1), np.nan)}, "damaged.*finite"),
        ({"model/couplings": np.zeros((2, 1, 2))}, "damaged.*couplings"),
        ({"classes": np.array(["a", "b", "c"])}, "damaged.*readout"),
        ({"classes": np.array([{}, {}])}, "pickles are never read"),
    ],
)
def test_inconsistent_files_are_named(path, change, message):
    rewrite(path, **change)
    with pytest.raises(ValueError, match=message):
        load(path)


def test_a_failed_write_leaves_the_earlier_file(classifier, path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    path.write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        classifier.save(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == b"earlier"


def test_format_version_3_opens(run):
    """The sample is never rewritten: every release must read it. Its rows have a gap and pass the range."""
    loaded = load(SAMPLES / "version3.model")
    assert (loaded.layout_.columns, loaded.layout_.categories) == (
        ["site", "dose"],
        [["north", "south"], None],
    )
    out = run("predict", SAMPLES / "version3.model", SAMPLES / "version3.csv")[1]
    expected = np.loadtxt(SAMPLES / "version3.csv", delimiter=",", skiprows=1, usecols=3)
    assert_allclose(np.loadtxt(out.splitlines(), delimiter=",", skiprows=1, usecols=2), expected, atol=1e-5)
    assert loaded.was_trained_on([[1, 0, 0.5], [1, 0, 0.6]]).tolist() == [True, False]
