"""From a table's text to its header and its rows of cells."""

import csv
from collections import Counter
from itertools import islice, pairwise

from qperceptron.io.cells import number

LABEL_NAMES = ("label", "labels", "class", "target", "y")

_SEPARATORS = (
    "\t;,| "  # in a tie the earlier wins: commas also stand in numbers, bars in kets, spaces in text
)
_SAMPLE_LINES = 200
_FEW_ROWS = 10

Row = tuple[int, list[str]]  # the line number and the cells


def split_table(text: str, label: str | None) -> tuple[list[str] | None, list[Row], str]:
    """The header, if any, rows of one length, and their separator. Titles, comments and empty columns go."""
    rows, separator = _split_cells(text)
    header_at, start = _find_header(rows, label)
    data = [(line, row) for line, row in rows[start:] if not _is_comment(row)]
    if not data:
        raise ValueError("no row holds numbers or bit strings.")
    width = _commonest([_length(row) for _, row in data])

    header = None
    if header_at is not None:
        line, header = rows[header_at][0], _uncommented(rows[header_at][1])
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
    return (
        header and [header[k] for k in kept],
        [(line, [row[k] for k in kept]) for line, row in data],
        separator,
    )


def _split_cells(text: str) -> tuple[list[Row], str]:
    lines = text.split("\n")

    def parse(separator: str, limit: int | None) -> list[Row]:
        source = ((line.strip() if separator == " " else line) + "\n" for line in lines)
        reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
        rows: list[Row] = []
        line = 1
        for row in islice(reader, limit):
            rows.append((line, [cell.strip() for cell in row]))
            line = reader.line_num + 1
        return [row for row in rows if any(row[1])]

    def rows_of_numbers(separator: str) -> int:
        return sum(len(row) > 1 and _has_numbers(row) for _, row in parse(separator, _SAMPLE_LINES))

    separator = max(_SEPARATORS, key=rows_of_numbers)
    if not (rows := parse(separator, None)):
        raise ValueError("the file is empty.")
    return rows, separator


def _find_header(rows: list[Row], label: str | None) -> tuple[int | None, int]:
    """Where the header is, and where the data starts. The header is the last row of names above the data."""
    sizes = [_filled(row) for _, row in rows[-_SAMPLE_LINES:] if _has_numbers(row)]
    if not sizes:
        return None, len(rows)
    full, found = _commonest(sizes), None
    for k, (_, row) in enumerate(rows):
        if _is_comment(row):
            found = k if _filled(_uncommented(row)) == full else found  # NumPy writes its header as a comment
        elif 2 * _filled(row) <= full or (_has_numbers(row) and _length(row) < full):
            # A short row is a title, such as "Run, 17", unless it starts with a number or follows the header.
            if number(row[0]) is not None or (found is not None and _has_numbers(row)):
                break
        elif _is_names(rows, k, label):
            found = k
        else:
            break
    else:
        k = len(rows)
    return found, k if found is None else found + 1


def _is_names(rows: list[Row], k: int, label: str | None) -> bool:
    line, row = rows[k]
    texts = {column: cell for column, cell in enumerate(row) if cell and number(cell) is None}
    below = (other for _, other in islice(rows, k + 1, None))
    recurs = any(
        other[column : column + 1] == [cell] and _has_numbers(other)
        for other in below
        for column, cell in texts.items()
    )
    numbers = [value for value in map(number, row) if value is not None]
    if recurs or not numbers:
        return not recurs  # text that recurs in its column is a label, so this row is data, however mistyped
    if any(cell.lower() in LABEL_NAMES or cell == label for cell in texts.values()):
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
        if len(numbers) + bool(texts) > 3 and not (
            counts_below and len(numbers) < _FEW_ROWS and not _are_labels(sample)
        ):
            return True
        is_doubtful = len(numbers) > 2 or (len(numbers) == 2 and bool(texts) and len(rows) > _FEW_ROWS)
    else:  # such as wavelengths, and then a word that no row below has
        rises = len(numbers) > 2 and all(a.real < b.real for a, b in pairwise(numbers))
        is_doubtful = bool(texts) and rises and len(sample) >= _FEW_ROWS
    if is_doubtful:
        raise ValueError(
            f"line {line} could be data or column numbers. Give the columns names, "
            "or call the label column `label`."
        )
    return False


def _are_labels(rows: list[list[str]]) -> bool:
    """Whether the rows are bits, and then a label."""
    return all(number(cell) in (0, 1) for row in rows for cell in row[:-1])


def _has_numbers(row: list[str]) -> bool:
    return not _is_comment(row) and any(number(cell) is not None for cell in row)


def _is_comment(row: list[str]) -> bool:
    """A label such as "#1", followed by digits, does not start a comment."""
    return (
        row[0] == "#"
        or row[0].startswith("# ")
        or (row[0].startswith("#") and not any(map(str.isdigit, row[1:])))
    )


def _uncommented(row: list[str]) -> list[str]:
    return row[1:] if row[0] == "#" else [row[0].removeprefix("#").strip(), *row[1:]]


def _commonest(values: list[int]) -> int:
    return Counter(values).most_common(1)[0][0]


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _length(row: list[str]) -> int:
    """The number of cells, up to the last that is filled."""
    return max((k for k, cell in enumerate(row, 1) if cell), default=0)
