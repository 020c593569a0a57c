"""What an experiment returns, and how it is written."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from qperceptron.io import atomic_write


@dataclass(frozen=True)
class Claim:
    """What the paper says, beside our figure and the target that it is held to."""

    name: str
    paper: float | str
    ours: float
    target: float
    met: bool

    @classmethod
    def at_least(cls, name: str, *, paper: float | str, ours: Any, target: float) -> "Claim":
        return cls(name, paper, float(ours), target, bool(ours >= target))


@dataclass(frozen=True)
class Results:
    method: str
    claims: list[Claim]
    notes: list[str]
    measurements: dict[str, Any]
    figures: dict[str, Figure]

    def write(self, folder: Path) -> None:
        for name, figure in self.figures.items():
            with atomic_write(folder / f"{name}.png") as file:
                figure.savefig(file, format="png", dpi=150)
        content = {
            "method": self.method,
            "claims": [asdict(claim) for claim in self.claims],
            "notes": self.notes,
            "measurements": self.measurements,
            "figures": [f"{name}.png" for name in self.figures],
        }
        with atomic_write(folder / "results.json") as file:
            file.write(json.dumps(content, indent=2).encode() + b"\n")
