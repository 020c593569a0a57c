"""Rows that could be read in two ways, or that lie outside what a model knows."""

import csv
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import dense
from qperceptron import DensityMatrices, QPClassifier, QPReservoir, datasets, load
from qperceptron.learn.tomography import projected

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("width", [2, 4, 8])
def test_unit_rows_whose_sign_matters_are_not_taken_for_states(width):
    rows = RNG.normal(size=(200, width))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    with pytest.raises(ValueError, match=r'overall sign.*"features"'):
        QPClassifier().fit(rows, rows[:, 0] > 0)


def test_real_ground_states_are_states_whatever_their_signs():
    fields = np.linspace(0.2, 2, 120)
    coupling = sum(dense.pauli(3, {k: "Z", k + 1: "Z"}) for k in range(2)).real
    field = sum(dense.pauli(3, {k: "X"}) for k in range(3)).real
    states = np.linalg.eigh(-coupling[None] - fields[:, None, None] * field[None])[1][..., 0]
    for signs in 1, RNG.choice([-1, 1], (120, 1)), np.sign(fields - 1)[:, None]:
        assert QPReservoir().fit(signs * states, fields > 1).encoding_ == "states"


@pytest.mark.parametrize("encoding", ["auto", "bits"])
def test_groups_of_shots_are_not_taken_for_a_lattice(encoding):
    with pytest.raises(ValueError, match=r"groups of shots.*reshape\(-1, 6\)"):
        QPClassifier(encoding).fit(RNG.integers(2, size=(40, 100, 6)), np.arange(40) % 2)
    assert QPReservoir(encoding).fit(RNG.integers(2, size=(40, 2, 3))).n_features_in_ == 6


def test_the_projection_is_the_nearest_density_matrix():
    raw = np.diag([0.7, 0.35, 0.05, -0.1]) + 0.02 * RNG.normal(size=(4, 4)) * (1 - np.eye(4))

    def state(factor):
        return (square := factor.reshape(4, 4) @ factor.reshape(4, 4).T) / square.trace()

    best = minimize(lambda factor: ((state(factor) - raw) ** 2).sum(), np.eye(4).ravel(), tol=1e-12)
    assert_allclose(projected(DensityMatrices(raw[None])).matrices[0], state(best.x), atol=1e-4)


def test_raw_tomography_names_one_option_which_the_model_keeps(run):
    states, labels = datasets.phases(["Z2", "disordered"], 20, n_sites=2, error=0.1, seed=0)
    vectors = np.asarray(states.to_dense())
    noise = 0.04 * RNG.normal(size=(40, 4, 4)) * (1 - np.eye(4))[None]
    raw = (np.einsum("bi,bj->bij", vectors, vectors.conj()) + noise + noise.swapaxes(1, 2)).round(3)
    assert np.linalg.eigvalsh(raw).min() < -0.1
    np.savez("a.npz", X=raw, y=labels)
    assert "--project-states" in run("train a.npz -o model")[2]
    status, out, _ = run("train a.npz -o model --reservoir --project-states")
    assert (status, "Pauli strings" in out) == (0, True)
    assert load("model").score(raw, labels) > 0.9


def test_a_feature_past_its_training_range_acts_as_at_the_edge(run):
    doses = RNG.uniform(0, 10, 100)
    Path("a.csv").write_text("dose,label\n" + "".join(f"{d},{'high' if d > 5 else 'low'}\n" for d in doses))
    run("train a.csv -o model --test-fraction 0 --weight-decay 0.8 --epochs 100")
    Path("new.csv").write_text(f"dose\n18\n100\n{doses.max()}\n-40\n")
    _, out, errors = run("predict model new.csv")
    rows = list(csv.reader(out.splitlines()))[1:]
    assert rows[0] == rows[1] == rows[2]
    assert [row[0] for row in rows] == ["high", "high", "high", "low"]
    assert "3 of 4 rows lie outside the training range" in errors
    with pytest.warns(UserWarning, match="1 of 2 rows lie outside"):
        assert_array_equal(load("model").predict([[18], [1]]), ["high", "low"])
