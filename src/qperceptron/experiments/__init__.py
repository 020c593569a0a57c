"""The papers' experiments. Each writes its figures and results.json to a folder of its own."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import jax

from qperceptron.experiments.report import check_report, write_report
from qperceptron.experiments.results import CLAIM_HEADER, Claim, Results, check_folder

# Each experiment's figures, in the papers' order. It has a module of its name, with a function `run`.
FIGURES = {
    "activation": ["figure1", "figure2", "figure8"],
    "universality": ["constructions"],
    "tangent-kernel": ["figure4", "figure4e"],
    "scrambling": ["figure9", "figure10"],
    "overlap": ["overlaps"],
    "energy": ["one_pulse"],
    "witness": ["figure5"],
    "metrology": ["figure7"],
    "phases": ["figure3", "figure4", "figure5"],
    "entanglement": ["figure6"],
    "invariant-entanglement": ["purities"],
    "approximation": ["error"],
    "rydberg": ["crosstalk", "phase_diagram"],
    "driven-inputs": ["infidelity"],
    "flip-flop": ["coupling"],
    "scaling": ["scaling"],
}
EXPERIMENTS = tuple(FIGURES)

__all__ = [
    "CLAIM_HEADER",
    "EXPERIMENTS",
    "FIGURES",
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
    check_folder(out / name, FIGURES[name])
    with jax.enable_x64(True):
        results = import_module(f"{__name__}.{name.replace('-', '_')}").run()
    results.write(out / name)
    return results
