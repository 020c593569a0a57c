"""What the commands print. Results go to standard output, and notes to standard error."""

import csv
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from qperceptron.io.cells import printable
from qperceptron.learn.scores import wilson_interval


def note(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Cells are plain text, so brackets in a label are not taken for markup."""
    table = Table(
        *(Column(Text(printable(name)), overflow="fold") for name in header),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
    )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console().print(table)


def print_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)


def describe_assumptions(shots: int | None) -> str:
    if shots is None:
        return "The perceptron reads exact expectation values, as from unlimited shots."
    return f"The perceptron reads {shots:,} shots for each row and time."


def with_error(accuracy: float, rows: int) -> str:
    """An accuracy with its 95% Wilson interval."""
    low, high = wilson_interval(accuracy, rows)
    return f"{accuracy:.4f} ({low:.3f} to {high:.3f})"
