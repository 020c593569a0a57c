import json
import re
import sys

import pytest

from qperceptron import cli, experiments
from qperceptron.cli import main

PAPER_FIGURES = {
    "activation": {"figure1", "figure2", "figure8"},
    "tangent-kernel": {"figure4", "figure4e"},
    "scrambling": {"figure9", "figure10"},
    "witness": {"figure5"},
    "metrology": {"figure7"},
    "phases": {"figure3", "figure4", "figure5"},
    "entanglement": {"figure6"},
    "rydberg": {"crosstalk", "phase_diagram"},
    "driven-inputs": {"infidelity"},
    "flip-flop": {"coupling"},
    "scaling": {"scaling"},
}


QUICK = {"overlap", "energy", "universality"}
# The one target that is missed, as docs/papers.md reports, and the least that it may score.
MISSED, FLOOR = "Z2 against Z4 at 45% error", 0.96


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in experiments.EXPERIMENTS],
)
def test_every_target_is_met(name, tmp_path):
    experiments.reproduce(name, tmp_path)
    claims = json.loads((tmp_path / name / "results.json").read_text())["claims"]
    assert claims
    assert all(claim.keys() >= {"name", "paper", "ours", "target", "met"} for claim in claims)
    missed = [claim for claim in claims if not claim["met"]]
    assert [claim for claim in missed if not claim["name"].startswith(MISSED) or claim["ours"] < FLOOR] == []
    figures = {path.stem for path in (tmp_path / name).glob("*.png")}
    assert figures == set(experiments.FIGURES[name]) >= PAPER_FIGURES.get(name, set())


def test_a_claim_can_fail():
    for claim in experiments.Claim.at_least, experiments.Claim.at_most:
        assert not claim("x", paper=1, ours=float("nan"), target=1, why="").met
    assert not experiments.Claim.at_least("x", paper=1, ours=0.9, target=1, why="").met
    assert not experiments.Claim.at_most("x", paper=1, ours=1.1, target=1, why="").met


def test_with_no_name_the_command_writes_a_self_contained_report(tmp_path, monkeypatch):
    monkeypatch.setattr(experiments, "EXPERIMENTS", ("energy",))
    monkeypatch.setattr(sys, "argv", ["qperceptron", "reproduce", "--out", str(tmp_path)])
    with pytest.raises(SystemExit, match="0"):
        main()
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "3 of 3 targets are met" in page
    assert "&lt;Z&gt; starts at 1" in page
    assert re.findall(r'(?:src|href)="(#|[a-z]*)', page) == ["#", "data"]


def test_help_names_every_experiment():
    assert cli._EXPERIMENTS.rstrip(".").split(", ") == list(experiments.EXPERIMENTS)
