"""What an experiment returns, and how it is written."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from qperceptron.io import atomic_write
from qperceptron.io.pages import png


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

    @classmethod
    def at_least(cls, name: str, *, paper: float | str, ours: Any, target: float, why: str) -> "Claim":
        return cls(name, paper, float(ours), target, bool(ours >= target), ">=", why)

    @classmethod
    def at_most(cls, name: str, *, paper: float | str, ours: Any, target: float, why: str) -> "Claim":
        return cls(name, paper, float(ours), target, bool(ours <= target), "<=", why)

    def cells(self) -> tuple[str, ...]:
        """The columns of `CLAIM_HEADER`."""
        return (
            self.name,
            str(self.paper),
            f"{self.ours:.4g}",
            f"{self.relation} {self.target:g}",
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
