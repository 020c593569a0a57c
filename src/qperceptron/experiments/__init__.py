"""The papers' experiments. Each writes its figures and results.json to a folder of its own."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import jax

from qperceptron.experiments.report import check_report, write_report
from qperceptron.experiments.results import CLAIM_HEADER, Claim, Results, check_folder

# In the papers' order. Each has a module of its name, with a function `run`.
EXPERIMENTS = (
    "activation",
    "universality",
    "tangent-kernel",
    "scrambling",
    "overlap",
    "energy",
    "witness",
    "metrology",
    "phases",
    "entanglement",
    "invariant-entanglement",
    "approximation",
    "rydberg",
    "driven-inputs",
    "flip-flop",
    "scaling",
)

__all__ = [
    "CLAIM_HEADER",
    "EXPERIMENTS",
    "Claim",
    "Results",
    "check_folder",
    "check_names",
    "check_report",
    "reproduce",
    "write_report",
]


def check_names(names: Sequence[str]) -> None:
    for name in names:
        if name not in EXPERIMENTS:
            raise ValueError(
                f"There is no experiment {name!r}. The experiments are {', '.join(EXPERIMENTS)}."
            )


def reproduce(name: str, out: Path) -> Results:
    """Run one experiment in double precision, and write its results to `out / name`."""
    check_names([name])
    check_folder(out / name)
    with jax.enable_x64(True):
        results = import_module(f"{__name__}.{name.replace('-', '_')}").run()
    results.write(out / name)
    return results
