"""What an experiment returns, and how it is written."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from qperceptron.io import atomic_write
from qperceptron.io.files import check_writable, read_json
from qperceptron.io.pages import is_our_png, png

_KEYS = {"title", "method", "claims", "notes", "measurements", "figures"}


@dataclass(frozen=True)
class Claim:
    """What the paper says, beside our figure, the target that it is held to, and why the two differ."""

    name: str
    paper: float | str
    ours: float
    target: float
    met: bool
    relation: str
    why: str
    tolerance: float | None = None  # either side of the target, for the relation "="

    @classmethod
    def at_least(cls, name: str, *, paper: float | str, ours: Any, target: float, why: str) -> "Claim":
        return cls(name, paper, float(ours), target, bool(ours >= target), ">=", why)

    @classmethod
    def at_most(cls, name: str, *, paper: float | str, ours: Any, target: float, why: str) -> "Claim":
        return cls(name, paper, float(ours), target, bool(ours <= target), "<=", why)

    @classmethod
    def near(
        cls, name: str, *, paper: float | str, ours: Any, target: float, tolerance: float, why: str
    ) -> "Claim":
        """For a value that is as wrong when too high as when too low."""
        return cls(
            name, paper, float(ours), target, bool(abs(ours - target) <= tolerance), "=", why, tolerance
        )

    def cells(self) -> tuple[str, ...]:
        """The columns of `CLAIM_HEADER`."""
        margin = "" if self.tolerance is None else f" +/- {self.tolerance:.2g}"
        return (
            self.name,
            str(self.paper),
            f"{self.ours:.4g}",
            f"{self.relation} {self.target:g}{margin}",
            "yes" if self.met else "NO",
        )


CLAIM_HEADER = "Claim", "Paper", "Ours", "Target", "Met"


@dataclass(frozen=True)
class Results:
    title: str
    method: str
    claims: list[Claim]
    notes: list[str]
    measurements: dict[str, Any]
    figures: dict[str, Figure]

    def write(self, folder: Path) -> None:
        """Write the figures and results.json, or nothing if that would replace a file that is not ours."""
        check_folder(folder, self.figures)
        for name, figure in self.figures.items():
            with atomic_write(folder / f"{name}.png") as file:
                file.write(png(figure))
        content = {
            "title": self.title,
            "method": self.method,
            "claims": [asdict(claim) for claim in self.claims],
            "notes": self.notes,
            "measurements": self.measurements,
            "figures": [f"{name}.png" for name in self.figures],
        }
        with atomic_write(folder / "results.json") as file:
            file.write(json.dumps(content, indent=2, default=lambda array: array.tolist()).encode() + b"\n")


def check_folder(folder: Path, figures: Iterable[str]) -> None:
    """Make an experiment's folder, and fail now if its results.json or a figure could not be written."""
    folder.mkdir(parents=True, exist_ok=True)
    check_replaceable(folder / "results.json", _holds_results)
    for name in figures:
        check_replaceable(folder / f"{name}.png", _is_our_figure)


def check_replaceable(path: Path, is_ours: Callable[[Path], bool]) -> None:
    check_writable(path)
    if path.exists() and path.stat().st_size and not is_ours(path):
        raise ValueError(
            f"{path} exists and is not from `reproduce`. Choose another folder, or delete it first."
        )


def _is_our_figure(path: Path) -> bool:
    """A figure without our mark is still ours if results.json lists it and was written after it."""
    results = path.with_name("results.json")
    if is_our_png(path):
        return True
    if not results.exists() or not _holds_results(results):
        return False
    return path.name in read_json(results)["figures"] and path.stat().st_mtime < results.stat().st_mtime


def _holds_results(path: Path) -> bool:
    try:
        content = read_json(path)
    except ValueError:
        return False
    return isinstance(content, dict) and content.keys() == _KEYS
