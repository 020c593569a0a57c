"""From a table's text to its header and its columns."""

import cmath
import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from operator import itemgetter

import numpy as np

from qperceptron.data.columns import FEW, Column, is_word
from qperceptron.data.container import Layout
from qperceptron.data.names import LABEL_NAMES
from qperceptron.io.cells import number

_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?]|##+)")
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 300

Cells = Sequence[str]
Row = tuple[int, Cells]  # with its line number


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    separator: str | None = None  # None unless it was text
    notes: tuple[str, ...] = ()


def split_text(text: str, like: Layout) -> tuple[list[Row], str]:
    """The cells of each line that has any, and the separator."""
    lines = re.split("\r\n?|\n", text)
    separator = _find_separator(lines)
    if like.width == 1 and like.decimal_mark == separator == "," and "." not in "".join(lines[1:]):
        separator = ";"  # one column has no separator but its decimal commas
    source = ((line.strip() if separator == " " else line) + "\n" for line in lines)
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    line = 1
    for row in reader:
        if separator == " " and row[:1] == ["#"]:
            row[:2] = [" ".join(row[:2])]
        if any(cells := tuple(map(str.strip, row))):  # the garbage collector skips tuples of text
            rows.append((line, cells))
        line = reader.line_num + 1
    return rows, separator


def _find_separator(lines: list[str]) -> str:
    """The one that splits most lines. Commas also stand in numbers, bars in kets, and spaces in text."""
    filled = (line for line in lines if line.strip() and not line.startswith("# "))
    sample = [re.sub('"[^"]*"', "q", line[:_SAMPLE_CHARACTERS]) for line in islice(filled, _SAMPLE_LINES)]

    def merit(separator: str) -> tuple[int, bool, float]:
        rows = [line.strip(" ").split(separator) for line in sample if separator in line.strip(" ")]
        cells = [cell.strip() for row in rows for cell in row if cell.strip()]
        numeric = sum(number(cell) is not None and cell[-1] != "," for cell in cells) / max(len(cells), 1)
        is_sure = separator in "\t;"
        return len(rows), is_sure, 1 if is_sure else numeric

    best = max("\t;,|", key=merit)
    (count, _, numeric), (spaced, _, numeric_if_spaced) = merit(best), merit(" ")
    are_spaces = 2 * spaced > len(sample) and (
        2 * count <= spaced or (count <= spaced and numeric_if_spaced > numeric)
    )
    return " " if are_spaces else best if count else ","


def as_table(rows: list[Row], separator: str, like: Layout, has_header: bool | None) -> Table:
    """Comments and empty columns go. So do titles and repeats of the header, with a note."""
    comments = {line: [row[0][1:].strip(), *row[1:]] for line, row in rows if _is_comment(row)}
    if not (rows := [(line, row) for line, row in rows if line not in comments]):
        raise ValueError("the file is empty.")
    filled = Counter(_filled(row) for _, row in rows[-_SAMPLE_LINES:][::-1]).most_common(1)[0][0]
    first = next(k for k, (_, row) in enumerate(rows) if not _is_title(row, filled) or k == len(rows) - 1)
    line, header = rows[first]
    below = [row for _, row in rows[first + 1 : first + _SAMPLE_LINES] if row != header]
    if _is_header(rows[first], below, like) if has_header is None else has_header:
        data = [row for row in rows[first + 1 :] if row[1] != header or not any(map(is_word, header))]
        kept = {line, *map(itemgetter(0), data)}
    else:  # a sparse first row is data with gaps, if it has all its cells
        data = [row for row in rows[:first] if len(row[1]) >= len(header)] + rows[first:]
        kept = set(map(itemgetter(0), data))
        # NumPy writes its header as a comment.
        above = [row for at, row in comments.items() if at < line]
        names = [row for row in above if sum(map(is_word, row)) == len(row) == len(header)]
        header = names[-1] if names and has_header is None else ()
    if not data:
        raise ValueError("there are no rows below the header.")
    skipped = ", ".join(str(line) for line, _ in rows if line not in kept)
    notes = (f"left out as a title or a repeat of the header: line {skipped}.",) if skipped else ()
    return Table(_columns(header, data), separator, notes)


def _columns(header: Cells, data: list[Row]) -> list[Column]:
    lines, rows = [line for line, _ in data], [row for _, row in data]
    width = Counter(map(_length, rows)).most_common(1)[0][0]
    starts = Column("", 1, [row[0] for row in rows])
    if header and len(header) + 1 == width and len(set(starts.text)) == len(rows) and starts.is_whole:
        header = ["", *header]  # R's row names
    if not header:
        width = min(Counter(map(len, rows)).most_common(1)[0][0], max(map(_length, rows)))
    elif _length(header) < width:
        raise ValueError(f"the header names {_length(header)} columns, but rows have {width}.")
    width = _length(header) if header else width
    for line, row in data:
        if len(row) < width or _length(row) > width:
            raise ValueError(f"line {line} has {_length(row)} cells, but the table has {width} columns.")
    columns = [
        Column(header[k] if header else None, k + 1, tuple(map(itemgetter(k), rows)), lines)
        for k in range(width)
    ]
    return [column for column in columns if column.name != "" or any(column.cells)]


def _is_header(first: Row, below: list[Cells], like: Layout) -> bool:
    """Names stand out from their columns. A word that recurs below is data."""
    line, row = first
    known = {name for names in like.categories or () for name in names or ()}
    columns = [set(cells[1:]) for cells in zip_longest(row, *below, fillvalue="")]
    words = [(cell, column) for cell, column in zip(row, columns, strict=False) if is_word(cell)]
    new = [(cell, column) for cell, column in words if cell not in column and cell not in known]
    numbers = [value.real for cell in row if (value := number(cell)) is not None and cmath.isfinite(value)]
    n_above_numbers = sum(not any(map(is_word, column)) for _, column in new) if below else 0
    n_above_classes = sum(2 * len(column) <= len(below) >= FEW for _, column in new)
    if not numbers:
        return bool(new) and (
            len(new) == len(words) or max(n_above_numbers, n_above_classes) > len(words) - len(new)
        )
    if len(new) < len(words) or len(set(numbers)) < len(numbers):
        return False
    are_whole = not any(value % 1 for value in numbers)
    is_scale = numbers in (sorted(numbers), sorted(numbers)[::-1]) and (are_whole or len(numbers) > 2)
    if any(cell.lower() in LABEL_NAMES or cell == like.label_name for cell, _ in new):
        return are_whole or is_scale
    # pandas calls columns 0, 1, 2, and leaves its index unnamed.
    start = int(bool(words) and numbers[0] == 1)
    counts_up = numbers == list(range(start, start + len(numbers)))
    if n_above_numbers > len(numbers) or (counts_up and not row[0] and below and "" not in columns[0]):
        return True
    are_known = bool(like.columns) and set(like.columns or ()) <= set(row)
    if are_known or (counts_up and len(numbers) > 2):
        if len(numbers) >= FEW or (are_whole and _stand_out(row, columns)):
            return True
        if are_known and list(row[: len(like.columns or ())]) != like.columns:
            return False
    elif not (n_above_classes and is_scale):  # such as wavelengths, and then a word that no row below has
        return False
    raise ValueError(f"line {line} could be data or column numbers. Say which: --header or --no-header.")


def _stand_out(row: Cells, columns: list[set[str]]) -> bool:
    """Whole numbers do above fractions, and 2 does above bits. The last column may hold labels."""
    end = max(2, len(row) - 1)
    below = Column(None, 0, [cell for column in columns[:end] for cell in column]).values.real
    is_large = Column(None, 0, row[:end]).values.real.max(initial=0) > 1
    return bool(len(below)) and bool(np.mean(below % 1 > 0) > 0.5 or (is_large and set(below) <= {-1, 0, 1}))


def _is_title(row: Cells, usually_filled: int) -> bool:
    """Whether a row is like "Shots of Monday" or "Run, 17"."""
    is_pair = _length(row) == 2 < usually_filled and not is_word(row[1])
    return is_word(row[0]) and (is_pair or 2 * _filled(row) <= usually_filled)


def _is_comment(row: Cells) -> bool:
    """A spreadsheet's error, a column called "#" and a label such as "#1" do not start one."""
    if not row[0].startswith("#") or _SPREADSHEET_ERROR.fullmatch(row[0]):
        return False
    if row[0] == "#":
        return _filled(row) == 1
    return row[0].startswith("# ") or all(number(cell) is None for cell in row[1:])


def _filled(row: Cells) -> int:
    return sum(map(bool, row))


def _length(row: Cells) -> int:
    """The number of cells, up to the last that is filled."""
    return len(row) if row[-1] else max((k for k, cell in enumerate(row, 1) if cell), default=0)
