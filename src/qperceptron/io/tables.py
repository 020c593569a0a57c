"""Text tables as people save them: find the separator, the header, the values and the labels."""

import csv
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from qperceptron.io import cells
from qperceptron.io.files import PathLike
from qperceptron.limits import check_fits

_SEPARATORS = "\t;|, "  # in a tie the earlier wins, since commas also stand in numbers and spaces in text
_LABEL_NAMES = ("label", "labels", "class", "target", "y")
_SAMPLE_LINES = 200
_MEMORY_PER_BYTE = 30

Row = tuple[int, list[str]]  # the line number and the cells


@dataclass(frozen=True)
class Table:
    values: np.ndarray
    labels: np.ndarray | None
    columns: tuple[str, ...] | None
    lines: tuple[int, ...]
    label_column: str | None


def read_table(
    path: PathLike,
    *,
    label: str | None = None,
    columns: tuple[str, ...] | None = None,
    width: int | None = None,
) -> Table:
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
        header, rows = _split_header(_split_cells(text), label)
        return _read_columns(header, rows, label, columns, width)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None


def _split_cells(text: str) -> list[Row]:
    lines = text.split("\n")

    def parse(separator: str, limit: int | None) -> list[Row]:
        source = (line.strip() if separator == " " else line for line in lines)
        reader = csv.reader((line + "\n" for line in source), delimiter=separator, skipinitialspace=True)
        rows: list[Row] = []
        line = 1
        for row in islice(reader, limit):
            rows.append((line, [cell.strip() for cell in row]))
            line = reader.line_num + 1
        return [row for row in rows if any(row[1])]

    def rows_of_numbers(separator: str) -> int:
        sample = [row for _, row in parse(separator, _SAMPLE_LINES) if len(row) > 1]
        return sum(any(cells.number(cell) is not None for cell in row) for row in sample)

    rows = parse(max(_SEPARATORS, key=rows_of_numbers), None)
    if not rows:
        raise ValueError("the file is empty.")
    return rows


def _split_header(rows: list[Row], label: str | None) -> tuple[list[str] | None, list[Row]]:
    """The header, if any, and the rows of data, all of one length. Titles, comments and empty columns go."""
    start = next((k for k, (_, row) in enumerate(rows) if _is_data(row, label)), None)
    if start is None:
        raise ValueError("no row holds numbers or bit strings.")
    header_at = _find_header(rows, label)
    start = start if header_at is None else header_at + 1
    data = [(line, row) for line, row in rows[start:] if not _is_comment(row)]
    width = Counter(_length(row) for _, row in data).most_common(1)[0][0]

    if header_at is None and data[0][1] == ["0", "1", "2"]:
        raise ValueError(f"line {data[0][0]} could be data or column numbers. Give the columns names.")

    header = None
    if header_at is not None:
        line, header = rows[header_at]
        header = header[1:] if header[0] == "#" else [header[0].removeprefix("#").strip(), *header[1:]]
        if _length(header) < width:
            raise ValueError(
                f"the header in line {line} names {_length(header)} columns, but rows have {width}."
            )
        width = _length(header)
    for line, row in data:
        if len(row) < width or _length(row) > width:
            raise ValueError(f"line {line} has {_length(row)} cells, but the table has {width} columns.")

    kept = [k for k in range(width) if (header and header[k]) or any(row[k] for _, row in data)]
    if header and not header[kept[0]]:
        kept = kept[1:]  # the row numbers that pandas and R write
    return header and [header[k] for k in kept], [(line, [row[k] for k in kept]) for line, row in data]


def _find_header(rows: list[Row], label: str | None) -> int | None:
    """The last row of names above the data. A title is shorter than half of the data's rows."""
    full = Counter(_filled(row) for _, row in rows[-_SAMPLE_LINES:] if _is_data(row, label)).most_common(1)[
        0
    ][0]
    found = None
    for k, (_, row) in enumerate(rows):
        if _is_data(row, label):
            # A title such as "Run, 17" holds a number, but is short, and starts with text.
            if found is not None or _filled(row) >= full or cells.number(row[0]) is not None:
                break
        elif 2 * _filled(row) > full and not (_is_comment(row) and _filled(row) - (row[0] == "#") != full):
            found = k
    return found


def _is_data(row: list[str], label: str | None) -> bool:
    numbers = [value for value in map(cells.number, row) if value is not None]
    if not numbers or _is_comment(row):
        return False
    # Columns may be named 0, 1, 2 and so on. No row of bits or amplitudes counts up to 2.
    counts_up = any(numbers == list(range(first, first + len(numbers))) for first in (0, 1))
    names_label = any(
        cell.lower() in _LABEL_NAMES[:-1] or cell == label for cell in row if not cell.isdigit()
    )
    return not (counts_up and (len(numbers) > 3 or names_label))


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith("#") and (
        row[0] == "#" or row[0][1] == " " or not any(map(str.isdigit, row[1:]))
    )


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _length(row: list[str]) -> int:
    """The number of cells, up to the last that is filled."""
    return max((k for k, cell in enumerate(row, 1) if cell), default=0)


def _read_columns(
    header: list[str] | None,
    rows: list[Row],
    label: str | None,
    wanted: tuple[str, ...] | None,
    width: int | None,
) -> Table:
    lines = tuple(line for line, _ in rows)
    columns = list(zip(*(row for _, row in rows), strict=True))
    names = [repr(name) for name in header] if header else [str(k + 1) for k in range(len(columns))]
    for name, count in Counter(header).items():
        if count > 1:
            raise ValueError(f"{count} columns have the name {name!r}.")

    label_at = _named_label(header, len(columns), label)
    others = [k for k in range(len(columns)) if k != label_at]
    if header and wanted:
        if missing := [name for name in wanted if name not in header]:
            raise ValueError(
                f"the model needs a column {missing[0]!r}, but the header has {', '.join(names)}."
            )
        used = [header.index(name) for name in wanted]
        if label_at is None or label_at in used:
            label_at = max(set(range(len(columns))) - set(used), default=None)
    elif label_at is None and _has_labels(columns, width):
        *used, label_at = others
    else:
        used = others
    if not used:
        raise ValueError("the table has only one column, but needs both data and labels.")

    values = np.hstack([cells.values(columns[k], names[k], lines) for k in used])
    used_names = tuple(header[k] for k in used) if header else None
    if label_at is None:
        return Table(values, None, used_names, lines, None)
    labels = cells.labels(columns[label_at], names[label_at], lines)
    return Table(values, labels, used_names, lines, names[label_at])


def _named_label(header: list[str] | None, n_columns: int, label: str | None) -> int | None:
    names = header or []
    if label is None:
        lowered = [name.lower() for name in names]
        return next((lowered.index(name) for name in _LABEL_NAMES if name in lowered), None)
    if label in names:
        return names.index(label)
    if label.isdecimal() and 1 <= int(label) <= n_columns:
        return int(label) - 1
    known = f"Its columns are {', '.join(map(repr, names))}" if names else "It has no header"
    raise ValueError(f"there is no column {label!r}. {known}, and the numbers run from 1 to {n_columns}.")


def _has_labels(columns: list[tuple[str, ...]], width: int | None) -> bool:
    """Whether the last column holds labels: it does unless the model needs it as a value."""
    if width is None or cells.number(columns[-1][0]) is None:
        return True
    first_row = [column[0].removeprefix("'") for column in columns]
    return sum(len(cell) if set(cell) <= set("01") else 1 for cell in first_row[:-1]) >= width
