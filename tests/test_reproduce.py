"""`reproduce` keeps the user's files, and its claims are simulated and can fail on both sides."""

import os
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest

from qperceptron import Perceptron, experiments
from qperceptron.experiments import Claim, Results
from qperceptron.io import pages


@pytest.fixture
def runs(monkeypatch):
    """The only experiment is `energy`, and it is instant. The list grows each time that it runs."""
    done = []

    def run():
        done.append("energy")
        return Results("Title", "Method", [], [], {}, {"one_pulse": pages.panels("Figure")[0]})

    monkeypatch.setattr(experiments, "EXPERIMENTS", ("energy",))
    monkeypatch.setattr(import_module("qperceptron.experiments.energy"), "run", run)
    return done


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("energy/results.json", '{"title": "mine"}'),
        ("energy/results.json", "not JSON"),
        ("energy/one_pulse.png", "my figure"),
        ("report.html", "<p>Mine</p>"),
    ],
)
def test_the_users_own_files_are_kept(name, content, runs, run, tmp_path):
    path = tmp_path / "out" / name
    path.parent.mkdir(parents=True)
    path.write_text(content)
    status, _, errors = run("reproduce --out out")
    assert status != 0
    assert "is not from `reproduce`" in " ".join(errors.split())
    assert path.read_text() == content
    assert [each for each in tmp_path.rglob("*") if each.is_file()] == [path]
    assert not runs


def test_a_training_report_is_kept(runs, run, tmp_path):
    pages.write_page(tmp_path / "report.html", "A trained model", [])
    assert run("reproduce --out .")[0] != 0
    assert "A trained model" in (tmp_path / "report.html").read_text()


def test_its_own_files_are_replaced_until_the_user_changes_a_figure(runs, run, tmp_path):
    assert [run("reproduce --out .")[0] for _ in range(2)] == [0, 0]
    figure = tmp_path / "energy" / "one_pulse.png"
    figure.write_text("from an earlier release")
    os.utime(figure, (0, 0))
    assert run("reproduce energy --out .")[0] == 0
    figure.write_text("redrawn by the user")
    assert run("reproduce energy --out .")[0] != 0
    assert figure.read_text() == "redrawn by the user"


def test_a_value_can_fail_on_both_sides():
    claims = [
        Claim.near("x", paper=1, ours=ours, target=1, tolerance=0.1, why="") for ours in (0.8, 1, 1.2, np.nan)
    ]
    assert [claim.met for claim in claims] == [False, True, False, False]
    assert claims[0].cells()[3] == "= 1 +/- 0.1"


def test_cross_talk_is_simulated():
    from qperceptron.experiments.rydberg import ring_infidelities

    # On a ring of four, neighbours shift each other by V / 8 and opposite atoms by V / 64.
    bits = np.indices([2] * 4).reshape(4, -1)
    expected = []
    for n in bits, bits - 0.5:
        energies = (n * np.roll(n, 1, 0)).sum(0) / 8 + (n * np.roll(n, 2, 0)).sum(0) / 128
        expected.append(1 - abs(np.exp(-1j * energies).mean()) ** 2)
    assert ring_infidelities(4, "Rb70") == pytest.approx(expected, rel=1e-5)


def test_the_effective_hamiltonian_is_held_to_the_engine(monkeypatch):
    from qperceptron.experiments.universality import _level_errors

    assert _level_errors(np.array([1, 0.5]), 50) == pytest.approx((5.06e-6, 0.0675), rel=1e-2)
    unitary = Perceptron.unitary
    monkeypatch.setattr(Perceptron, "unitary", lambda model: unitary(replace(model, taus=1.01 * model.taus)))
    assert _level_errors(np.array([1, 0.5]), 50)[0] > 0.1


@pytest.mark.parametrize("name", ["driven-inputs", "flip-flop"])
def test_equations_12_and_13_have_an_experiment(name):
    assert name in experiments.EXPERIMENTS
    claims, _ = import_module(f"qperceptron.experiments.{name.replace('-', '_')}").pulse_claims()
    assert len(claims) >= 3
    assert all(claim.met for claim in claims)


def test_a_single_metrology_search_is_not_the_best_of_several():
    from qperceptron.protocols.metrology import sensor_from_random_start

    sensors = [sensor_from_random_start(4, 2, 50, seed) for seed in range(4)]
    slopes = [abs(sensor.response([1e-6])[0]) / 1e-6 for sensor in sensors]
    assert np.mean(slopes) < max(slopes) - 0.01
    assert max(slopes) <= 2 + 1e-6
