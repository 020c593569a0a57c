"""From a table's text to its header and its columns of cells."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise
from operator import itemgetter
from typing import NamedTuple

from qperceptron.io.cells import has_fractions, is_missing, number

LABEL_NAMES = ("label", "labels", "class", "target", "y")

# In a tie the earlier wins: commas also stand in numbers, bars in kets, and spaces in text.
_SEPARATORS = "\t;,| "
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?]|##+)")
_BLANKS = "?", "None"
_SAMPLE_LINES = 200
_FEW_ROWS = 10

Cells = Sequence[str]
Row = tuple[int, Cells]  # with its line number


class Grid(NamedTuple):
    header: list[str] | None
    columns: list[Cells]
    lines: tuple[int, ...]  # of each row
    separator: str


def split_table(
    text: str, label: str | None, columns: Sequence[str] = (), separator: str | None = None
) -> Grid:
    """Titles, comments and empty columns go.

    `label` and `columns` are names that the header is expected to hold.
    """
    rows, separator = _split_cells(text, separator or _SEPARATORS)
    header_at, start = _find_header(rows, label, columns)
    data = [(line, row) for line, row in rows[start:] if not _is_comment(row)]
    if not data:
        raise ValueError("no row holds numbers or bit strings.")
    lengths = [_length(row) for _, row in data]
    width = _commonest(lengths)

    header = None
    if header_at is not None:
        line, header = rows[header_at][0], _uncommented(rows[header_at][1])
        if _length(header) < width:
            raise ValueError(
                f"the header in line {line} names {_length(header)} columns, but rows have {width}."
            )
        width = _length(header)
    for (line, row), length in zip(data, lengths, strict=True):
        if len(row) < width or length > width:
            raise ValueError(f"line {line} has {length} cells, but the table has {width} columns.")

    cells = [tuple(map(itemgetter(k), map(itemgetter(1), data))) for k in range(width)]
    kept = [k for k in range(width) if (header and header[k]) or any(cells[k])]
    if not header:  # an empty column may then be a missing value
        kept = list(range(kept[0] * (len(data) > 1), width))
    names = [header[k] for k in kept] if header else None
    return Grid(names, [cells[k] for k in kept], tuple(line for line, _ in data), separator)


def _split_cells(text: str, separators: str) -> tuple[list[Row], str]:
    lines = text.split("\n")

    def parse(separator: str, limit: int | None) -> list[Row]:
        source = ((line.strip() if separator == " " else line) + "\n" for line in lines)
        reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
        rows: list[Row] = []
        line = 1
        for row in islice(reader, limit):
            if separator == " " and row[:1] == ["#"]:
                row[:2] = [" ".join(row[:2])]
            if any(cells := tuple(map(str.strip, row))):  # the garbage collector skips tuples of text
                rows.append((line, cells))
            line = reader.line_num + 1
        return rows

    def merit(separator: str) -> tuple[int, bool, float]:
        rows = [row for _, row in parse(separator, _SAMPLE_LINES) if len(row) > 1 and _has_numbers(row)]
        parsed = [number(cell) is not None and cell[-1] != "," for row in rows for cell in row if cell]
        is_sure = separator in "\t;"
        return len(rows), is_sure, 1 if is_sure or not rows else sum(parsed) / len(parsed)

    separator = max(separators, key=merit)
    if not (rows := parse(separator, None)):
        raise ValueError("the file is empty.")
    return rows, separator


def _find_header(rows: list[Row], label: str | None, columns: Sequence[str]) -> tuple[int | None, int]:
    """Where the header is, and where the data starts."""
    for k, (_, row) in enumerate(rows[:_SAMPLE_LINES] if columns else ()):
        # Columns that are called 0 and 1 look like a row of bits.
        if set(columns) <= set(_uncommented(row)) and not set(_uncommented(row)) <= {"0", "1"}:
            return k, k + 1
    sizes = [_filled(row) for _, row in rows[-_SAMPLE_LINES:] if _has_numbers(row)]
    if not sizes:
        return None, len(rows)
    full, found, commented = _commonest(sizes), None, None
    for k, (line, row) in enumerate(rows):
        if _is_comment(row):  # NumPy writes its header as one
            names = _uncommented(row)
            commented = k if _filled(names) == full and not _has_numbers(names) else commented
        elif all(is_missing(cell) or cell in _BLANKS for cell in row) and found is None:
            break  # data with gaps, which must not pass for a title or a header
        elif 2 * _filled(row) <= full or (_has_numbers(row) and _length(row) < full):
            if _has_numbers(row) and (found is not None or not _is_title(rows, k, full)):
                break
        elif not _is_names(rows, k, label):
            break
        elif found is None or _filled(rows[found][1]) < full or _names_label(row, label):
            found = k
        else:
            raise ValueError(
                f"lines {rows[found][0]} and {line} could both be the header. If one holds units or a title, "
                "remove it, or start it with `# `."
            )
    else:
        k = len(rows)
    found = commented if found is None else found
    return found, k if found is None else found + 1


def _is_title(rows: list[Row], k: int, full: int) -> bool:
    """Whether a short row with a number is like "Run, 17", and not data with empty cells."""
    row = rows[k][1]
    n_numbers = sum(number(cell) is not None for cell in row)
    return (
        bool(row[0])
        and number(row[0]) is None
        and n_numbers == 1
        and _length(row) < full
        and not _recurs(rows, k)
    )


def _texts(row: Cells) -> dict[int, str]:
    return {column: cell for column, cell in enumerate(row) if cell and number(cell) is None}


def _recurs(rows: list[Row], k: int) -> bool:
    """Text that recurs in its column is a label, so its row is data, however mistyped."""
    texts = _texts(rows[k][1])
    if k > _SAMPLE_LINES:
        return False
    return any(
        other[column : column + 1] == (cell,) and _has_numbers(other)
        for _, other in islice(rows, k + 1, None)
        for column, cell in texts.items()
    )


def _names_label(row: Cells, label: str | None) -> bool:
    return any(cell.lower() in LABEL_NAMES or cell == label for cell in _texts(row).values())


def _is_names(rows: list[Row], k: int, label: str | None) -> bool:
    line, row = rows[k]
    texts, recurs = _texts(row), _recurs(rows, k)
    if _SPREADSHEET_ERROR.fullmatch(row[0]):
        return False
    numbers = [value for value in map(number, row) if value is not None]
    if recurs or not numbers:
        return not recurs
    steps = {a.real < b.real for a, b in pairwise(numbers)}
    if has_fractions(row) and (len(numbers) < 3 or len(steps) > 1):
        return False  # fractions name columns only in a scale, such as of wavelengths
    if _names_label(row, label):
        return True
    sample = [other for _, other in rows[k + 1 : k + _SAMPLE_LINES] if len(other) == len(row)]
    values = [
        value
        for other in sample
        for column, cell in enumerate(other)
        if column not in texts and (value := number(cell)) is not None
    ]
    # Columns may be named 0, 1, 2 and so on, which shows where the rows below hold no such counts.
    if any(numbers == list(range(first, first + len(numbers))) for first in (0, 1)):
        counts_below = (
            values and all(value.real % 1 == 0 for value in values) and not set(values) <= {-1, 0, 1}
        )
        if (
            (texts or numbers[0] == 0)
            and len(numbers) + bool(texts) > 3
            and not (counts_below and len(numbers) < _FEW_ROWS and not _are_labels(sample))
        ):
            return True
        is_doubtful = len(numbers) > 2 or (len(numbers) == 2 and bool(texts) and len(rows) > _FEW_ROWS)
    else:  # such as wavelengths, and then a word that no row below has
        has_classes = any(2 * len({other[column] for other in sample}) <= len(sample) for column in texts)
        is_doubtful = has_classes and len(sample) >= _FEW_ROWS
    if is_doubtful:
        raise ValueError(
            f"line {line} could be data or column numbers. Give the columns names, "
            "or call the label column `label`."
        )
    return False


def _are_labels(rows: list[Cells]) -> bool:
    """Whether the rows are bits, and then a label."""
    return all(number(cell) in (0, 1) for row in rows for cell in row[:-1])


def _has_numbers(row: Cells) -> bool:
    return not _is_comment(row) and any(number(cell) is not None for cell in row)


def _is_comment(row: Cells) -> bool:
    """A spreadsheet's error, a column called "#" and a label such as "#1" do not start one."""
    if not row[0].startswith("#") or _SPREADSHEET_ERROR.fullmatch(row[0]):
        return False
    if row[0] == "#":
        return _filled(row) == 1
    return row[0].startswith("# ") or all(number(cell) is None for cell in row[1:])


def _uncommented(row: Cells) -> Cells:
    return [row[0].removeprefix("#").strip(), *row[1:]] if _is_comment(row) else row


def _commonest(values: list[int]) -> int:
    return Counter(values).most_common(1)[0][0]


def _filled(row: Cells) -> int:
    return sum(map(bool, row))


def _length(row: Cells) -> int:
    """The number of cells, up to the last that is filled."""
    return len(row) if row[-1] else max((k for k, cell in enumerate(row, 1) if cell), default=0)
