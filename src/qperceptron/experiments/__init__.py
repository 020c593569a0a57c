"""The papers' experiments. Each writes its figures and results.json to a folder of its own."""

from collections.abc import Callable, Sequence
from pathlib import Path

from qperceptron.experiments import entanglement, phases
from qperceptron.experiments.results import Claim, Results

EXPERIMENTS: dict[str, Callable[[], Results]] = {"phases": phases.run, "entanglement": entanglement.run}

__all__ = ["EXPERIMENTS", "Claim", "Results", "check_names", "reproduce"]


def check_names(names: Sequence[str]) -> None:
    for name in names:
        if name not in EXPERIMENTS:
            raise ValueError(
                f"There is no experiment {name!r}. The experiments are {', '.join(EXPERIMENTS)}."
            )


def reproduce(name: str, out: Path) -> Results:
    """Run one experiment, and write its results to `out / name`."""
    check_names([name])
    (out / name).mkdir(parents=True, exist_ok=True)
    results = EXPERIMENTS[name]()
    results.write(out / name)
    return results
