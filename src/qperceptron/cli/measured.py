"""What `predict` and `evaluate` do with `--measured`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qperceptron.cli.output import note
from qperceptron.io.cells import as_cell
from qperceptron.learn.estimator import QPEstimator
from qperceptron.learn.readback import Readback


@dataclass(frozen=True)
class Results:
    """Result files, the folder of the export that they belong to, and the tool that wrote any counts."""

    paths: list[str]
    programs: Path
    tool: str | None

    def read_back(self, estimator: QPEstimator, X: Any = None) -> Readback:
        """Match the results to the exported rows, or to the rows of `X`, and name what is missing."""
        measured = estimator.read_back(self.paths, self.programs, X=X, tool=self.tool)
        note(f"Results for {len(measured.rows)} of {measured.n_rows} rows, {describe_shots(measured)}.")
        for sentence in *measured.notes, *measured.gaps:
            note(sentence)
        return measured


def describe_shots(measured: Readback) -> str:
    least, most = measured.shots.min(), measured.shots.max()
    return f"with {least if least == most else f'{least} to {most}'} shots for each"


def with_gaps(
    header: list[str], lines: Iterable[list[Any]], measured: Readback
) -> tuple[list[str], list[list[Any]]]:
    """The table of predictions with a line for every exported row. A row without a result has empty cells."""
    table = [[*[""] * len(header), row + 1, 0, ""] for row in range(measured.n_rows)]
    for row, line, shots, sources in zip(measured.rows, lines, measured.shots, measured.sources, strict=True):
        table[row] = [*line, row + 1, shots, as_cell("; ".join(sources))]
    return [*header, "row", "shots", "source"], table
