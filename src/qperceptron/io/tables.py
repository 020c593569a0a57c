"""Text tables: which columns hold the values, and which the labels."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qperceptron.io import cells
from qperceptron.io.files import PathLike
from qperceptron.io.grid import LABEL_NAMES, Grid, split_table
from qperceptron.limits import check_fits

_MEMORY_PER_BYTE = 30
_IDENTIFIER = re.compile(r"#|no\.?|nr\.?|index|row|(.*[ _.-])?id", re.IGNORECASE)
_INDEX = re.compile(r"|Unnamed: 0(\.\d+)?")  # as pandas and R write it
SURE_LABELS = "label", "labels"
_LEAST_COUNTED, _LEAST_SUSPECT = 10, 3  # rows: to drop a column that counts them, and to ask about it
_MOST_CLASSES = 20


@dataclass(frozen=True)
class Layout:
    """How a file held its data. A model keeps its training data's, so that later files are read alike."""

    width: int | None = None  # values in a row
    columns: list[str] | None = None  # the header's names for them
    label_name: str | None = None
    label_index: int | None = None  # -1 if it is the last column
    class_names: list[str] | None = None  # what the labels 0, 1, ... stand for
    bit_strings: list[int] | None = None  # which of the columns hold them; None if each file shows it
    skipped: list[int] | None = None  # the places of columns that only identify rows
    decimal_mark: str | None = None


@dataclass(frozen=True)
class Table:
    values: np.ndarray
    labels: np.ndarray | None
    layout: Layout
    lines: tuple[int, ...]
    ignored: tuple[str, ...]  # the columns left out, unless the header gives them no name


def read_table(path: PathLike, label: str | None, like: Layout, labelled: bool, needs_labels: bool) -> Table:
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
        # Without labels, the rows of a model with one column have no separator but their decimal commas.
        is_column = (
            like.width == 1
            and like.decimal_mark == ","
            and not needs_labels
            and not re.search("[;\t |.]", text.partition("\n")[2])
        )
        grid = split_table(text, label or like.label_name, like.columns or (), ";" if is_column else None)
        return _read_columns(grid, label, like, labelled, needs_labels)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None


def _read_columns(
    grid: Grid,
    label: str | None,
    like: Layout,
    labelled: bool,
    needs_labels: bool,
) -> Table:
    header, columns, lines, separator = grid
    names = [repr(name) for name in header] if header else [str(k + 1) for k in range(len(columns))]
    for name, count in Counter(header).items():
        if count > 1:
            raise ValueError(f"{count} columns have the name {name!r}.")

    label_at = _named_label(header or [], columns, label, like.label_name) if labelled else None
    skipped = None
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
        skipped = [k for k in _identifiers(header, columns, like) if k != label_at]
        data = [k for k in range(len(columns)) if k not in skipped]
        if not labelled:  # the file's name stands for its labels, which would give it away
            data = [k for k in data if not header or header[k].lower() not in SURE_LABELS]
        elif label_at is None and _has_labels([columns[k][0] for k in data], like):
            if not needs_labels:
                _check_no_counter([columns[k] for k in data], like)
            label_at = data[-1] if like.label_index in (None, -1) else like.label_index % len(columns)
        used = [k for k in data if k != label_at]
    if not used:
        raise ValueError("the table has only one column, but needs both data and labels.")

    counts = [
        k
        for k, name in enumerate(header or ())
        if name.lower() in ("count", "counts") and not (label and k == label_at)
    ]
    among_bits = all(cells.is_bits(columns[k]) for k in used if k not in counts)
    if counts and among_bits and set(used) - set(counts):
        raise ValueError(
            f"it has a column {names[counts[0]]}, but each row must be one sample. Repeat the rows instead."
        )
    strings = like.bit_strings
    if strings is None:
        strings = [place for place, k in enumerate(used) if cells.is_bit_strings(columns[k], among_bits)]
    labels = None
    if label_at is not None and (needs_labels or not header):
        with nullcontext() if needs_labels else suppress(ValueError):
            labels = cells.labels(columns[label_at], names[label_at], lines)
    numeric = used if labels is None or labels.dtype.kind == "U" else [*used, label_at]
    decimal_mark = cells.find_mark(
        {names[k]: columns[k] for k in numeric if k is not None}, lines, separator, like.decimal_mark
    )
    values = np.hstack(
        [
            (cells.bit_strings if place in strings else cells.values)(columns[k], names[k], lines)
            for place, k in enumerate(used)
        ]
    )
    layout = Layout(
        width=values.shape[1],
        columns=header and [header[k] for k in used],
        label_name=header[label_at] if header and label_at is not None else None,
        label_index=-1 if label_at == len(columns) - 1 else label_at,
        bit_strings=strings,
        skipped=skipped,
        decimal_mark=decimal_mark,
    )
    taken = {label_at, *used, *(k for k, name in enumerate(header or ()) if not name)}
    return Table(values, labels, layout, lines, tuple(name for k, name in enumerate(names) if k not in taken))


def _identifiers(header: list[str] | None, columns: list[Any], like: Layout) -> list[int]:
    """An identifier says nothing of a new row, and in a sorted file it gives the label away."""
    if like.width is not None and not header:
        n_values = like.width if not like.bit_strings else len(like.columns or columns)
        has_text = cells.number(columns[-1][0]) is None
        if not like.skipped or len(columns) <= n_values + has_text:
            return []
        if len(columns) != n_values + len(like.skipped) + 1:
            raise ValueError(
                "the training data had a column of row numbers, so these columns are ambiguous. Add a header."
            )
        return like.skipped
    found = [
        k for k, name in enumerate(header or ()) if k < len(columns) - 1 and _identifies(name, columns[k], k)
    ]
    counts = len(columns) > 2 and like.width is None and _counts_rows(columns[0])
    return sorted({*found, *[0] * counts})


def _identifies(name: str, column: Sequence[str], place: int) -> bool:
    if _INDEX.fullmatch(name):
        return bool(name or not place) and not cells.has_fractions(column)
    is_unique = bool(_IDENTIFIER.fullmatch(name)) and len(set(column)) == len(column)
    return is_unique and not cells.is_bits(column) and not cells.has_fractions(column)


def _check_no_counter(columns: list[Any], like: Layout) -> None:
    """A column more than a model takes is read as labels, but it may be a first one of row numbers."""
    if (
        like.width is not None
        and like.label_index != 0
        and cells.number(columns[-1][0]) is not None
        and _counts_rows(columns[0], _LEAST_SUSPECT)
    ):
        raise ValueError(
            "it has more columns than the model takes, and the first seems to count the rows. Remove that "
            "one; or if it is data, name the labels' column with --label."
        )


def _counts_rows(column: Sequence[str], least: int = _LEAST_COUNTED) -> bool:
    first = int(column[0] == "1")
    return len(column) >= least and all(cell == str(k) for k, cell in enumerate(column, first))


def _named_label(header: list[str], columns: list[Any], label: str | None, usual: str | None) -> int | None:
    if label is None:
        return (
            header.index(usual) if usual is not None and usual in header else _by_convention(header, columns)
        )
    if label in header:
        return header.index(label)
    if label.isdecimal() and 1 <= int(label) <= len(columns):
        return int(label) - 1
    known = f"Its columns are {', '.join(map(repr, header))}" if header else "It has no header"
    raise ValueError(f"there is no column {label!r}. {known}, and the numbers run from 1 to {len(columns)}.")


def _by_convention(header: list[str], columns: list[Any]) -> int | None:
    """A column with a name such as `label`, unless the last one has the better claim."""
    lowered = [name.lower() for name in header]
    named = next((lowered.index(name) for name in LABEL_NAMES if name in lowered), None)
    if named is None or lowered[named] in SURE_LABELS or named == len(header) - 1:
        return named

    def is_text(k: int) -> bool:
        return cells.number(columns[k][0]) is None

    def is_discrete(k: int) -> bool:
        distinct = set(columns[k])
        return len(distinct) <= _MOST_CLASSES and not cells.has_fractions(distinct)

    if is_text(named) or is_text(-1):
        return named if is_text(named) else None
    if all(cells.is_bits(column) for k, column in enumerate(columns) if k != named):
        return named
    if lowered[named] == "y" and "x" in lowered[:named] and not is_discrete(named):
        return None  # a coordinate
    if (named == 0 or lowered[named] == "target") and not is_discrete(-1):
        return named
    raise ValueError(
        f"the labels could be in the column {header[named]!r} or in the last, {header[-1]!r}. Say which, "
        "with --label."
    )


def _has_labels(row: list[str], like: Layout) -> bool:
    """A row has a label unless it is all numbers, and no more of them than the model takes."""
    if like.width is None or any(cells.number(cell) is None for cell in row):
        return True
    row = [cell.removeprefix("'") for cell in row]
    strings = (
        like.bit_strings
        if like.bit_strings is not None
        else [k for k, cell in enumerate(row) if set(cell) <= set("01")]
    )
    return len(row) > 1 and sum(len(cell) if k in strings else 1 for k, cell in enumerate(row)) > like.width
