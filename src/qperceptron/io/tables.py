"""Text tables: which columns hold the values, and which the labels."""

import csv
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qperceptron.io import cells
from qperceptron.io.files import PathLike
from qperceptron.io.grid import LABEL_NAMES, Row, split_table
from qperceptron.limits import check_fits

_MEMORY_PER_BYTE = 30


@dataclass(frozen=True)
class Layout:
    """How a file held its data. A model keeps its training data's, so that later files are read alike."""

    width: int | None = None  # values in a row
    columns: list[str] | None = None  # the header's names for them
    label_name: str | None = None
    label_index: int | None = None  # -1 if it is the last column
    class_names: list[str] | None = None  # what the labels 0, 1, ... stand for


@dataclass(frozen=True)
class Table:
    values: np.ndarray
    labels: np.ndarray | None
    layout: Layout
    lines: tuple[int, ...]
    ignored: tuple[str, ...]


def read_table(path: PathLike, label: str | None, like: Layout) -> Table:
    """Read a table. The arguments are those of `read_data`."""
    check_fits(
        _MEMORY_PER_BYTE * Path(path).stat().st_size, f"Reading {path}", "Save it as .npz, or split it."
    )
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(
            f'{path} is not UTF-8 text. Save it as "CSV UTF-8", or use a file that ends in .npz.'
        ) from None
    try:
        return _read_columns(*split_table(text, label or like.label_name), label, like)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None


def _read_columns(header: list[str] | None, rows: list[Row], label: str | None, like: Layout) -> Table:
    lines = tuple(line for line, _ in rows)
    columns = list(zip(*(row for _, row in rows), strict=True))
    names = [repr(name) for name in header] if header else [str(k + 1) for k in range(len(columns))]
    for name, count in Counter(header).items():
        if count > 1:
            raise ValueError(f"{count} columns have the name {name!r}.")
        if name.lower() in ("count", "counts") and name != label:
            raise ValueError(
                f"it has a column {name!r}, but each row must be one sample. Repeat the rows instead."
            )

    label_at = _named_label(header or [], len(columns), label, like.label_name)
    if header and like.columns:
        if missing := [name for name in like.columns if name not in header]:
            raise ValueError(
                f"the model needs a column {missing[0]!r}, but the header has {', '.join(names)}."
            )
        used = [header.index(name) for name in like.columns]
        spare = [k for k in range(len(columns)) if k not in used]
        if label_at not in spare:
            label_at = spare[0] if len(spare) == 1 and like.label_name is None else None
    else:
        if label_at is None and _has_labels(rows[0][1], like.width):
            label_at = (-1 if like.label_index is None else like.label_index) % len(columns)
        used = [k for k in range(len(columns)) if k != label_at]
    if not used:
        raise ValueError("the table has only one column, but needs both data and labels.")

    values = np.hstack([cells.values(columns[k], names[k], lines) for k in used])
    layout = Layout(
        width=values.shape[1],
        columns=header and [header[k] for k in used],
        label_name=header[label_at] if header and label_at is not None else None,
        label_index=-1 if label_at == len(columns) - 1 else label_at,
    )
    labels = None if label_at is None else cells.labels(columns[label_at], names[label_at], lines)
    taken = {label_at, *used}
    return Table(values, labels, layout, lines, tuple(name for k, name in enumerate(names) if k not in taken))


def _named_label(header: list[str], n_columns: int, label: str | None, usual: str | None) -> int | None:
    if label is None:
        lowered = [name.lower() for name in header]
        by_convention = next((lowered.index(name) for name in LABEL_NAMES if name in lowered), None)
        return header.index(usual) if usual is not None and usual in header else by_convention
    if label in header:
        return header.index(label)
    if label.isdecimal() and 1 <= int(label) <= n_columns:
        return int(label) - 1
    known = f"Its columns are {', '.join(map(repr, header))}" if header else "It has no header"
    raise ValueError(f"there is no column {label!r}. {known}, and the numbers run from 1 to {n_columns}.")


def _has_labels(row: list[str], width: int | None) -> bool:
    """A row has a label unless it is all numbers, and no more of them than the model takes."""
    if width is None or any(cells.number(cell) is None for cell in row):
        return True
    return (
        len(row) > 1
        and sum(len(bits) if set(bits := cell.removeprefix("'")) <= set("01") else 1 for cell in row) > width
    )
