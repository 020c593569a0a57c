"""What the text in a table's cells means: numbers, bit strings or labels."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

_TRUTHS = {"true": 1.0, "false": 0.0}
_BITS = re.compile("[01]+")
_PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]*)([.,][0-9]+)?(e[+-]?[0-9]+)?", re.IGNORECASE)
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null"}


def number(cell: str) -> complex | None:
    """A real or complex number as Python, NumPy, MATLAB or a spreadsheet writes it; None for other text."""
    text = cell.lower().replace(",", ".").replace("\N{MINUS SIGN}", "-").removeprefix("'")
    text = re.sub(r" *([+-]) *", r"\1", text)
    if text in _TRUTHS:
        return _TRUTHS[text]
    # Brackets belong to complex numbers: a spreadsheet's (0.5) is negative.
    if text in ("i", "j") or "_" in text or ("(" in text and not text.endswith(("i)", "j)"))):
        return None
    try:
        return complex(re.sub(r"i(\)?)$", r"j\1", text))
    except ValueError:
        return None


def bits_of(strings: np.ndarray) -> np.ndarray:
    """Bit strings of one length as rows of zeros and ones."""
    length = len(strings[0])
    wrong = (np.strings.str_len(strings) != length) | (np.strings.strip(strings, "01") != "")
    if wrong.any() or not length:
        row = wrong.argmax()
        raise ValueError(
            f"Each bit string must be {length} zeros and ones, but row {row} is {str(strings[row])!r}."
        )
    return np.frombuffer("".join(strings).encode(), np.uint8).reshape(-1, length) - ord("0")


def values(cells: Sequence[str], column: str, lines: Sequence[int]) -> np.ndarray:
    """A column as numbers `(rows, 1)`, or as bits `(rows, length)` if it holds bit strings."""
    distinct = {
        cell: cell.removeprefix("'") for cell in cells
    }  # an apostrophe makes a spreadsheet keep zeros
    longest = max(map(len, distinct.values()))
    if longest > 1 and all(map(_BITS.fullmatch, distinct.values())):
        for cell, line in zip(cells, lines, strict=True):
            if len(distinct[cell]) < longest:
                raise ValueError(
                    f"line {line}, column {column}: the bit string {cell} is shorter than others, which have "
                    f"{longest} bits. If a spreadsheet dropped leading zeros, save the column as text."
                )
        return bits_of(np.array([distinct[cell] for cell in cells]))
    numbers = {cell: number(cell) for cell in distinct}
    for cell, value in numbers.items():
        if value is None or not np.isfinite(value):
            problem = f"{cell!r} is not a finite number" if cell else "the cell is empty"
            if not any(each is not None for each in numbers.values()) and cell:
                problem += ". If this column holds the labels, name it as the label column; else remove it"
            raise ValueError(f"line {lines[cells.index(cell)]}, column {column}: {problem}.")
    array = np.array([numbers[cell] for cell in cells], complex)[:, None]
    return array if array.imag.any() else array.real


def labels(cells: Sequence[str], column: str, lines: Sequence[int]) -> np.ndarray:
    """Numbers if every label is plainly one, else text: "01" stays text."""
    distinct = dict.fromkeys(cells)
    for cell in distinct:
        if "\n" in cell:
            raise ValueError(
                f"line {lines[cells.index(cell)]}, column {column}: the label runs over several lines, "
                "as when a quote is not closed."
            )
        if cell.lower() in _MISSING:
            raise ValueError(f"line {lines[cells.index(cell)]}, column {column}: the label is missing.")
    if all(cell.lower() in _TRUTHS for cell in distinct):
        return np.array([cell.lower() == "true" for cell in cells])
    spellings: dict[str, str] = {}
    for cell in distinct:
        if len(cell) > 1 and (first := spellings.setdefault(cell.casefold(), cell)) != cell:
            raise ValueError(
                f"line {lines[cells.index(cell)]}, column {column}: the labels {first!r} and {cell!r} differ "
                "only in case. Spell them alike, or rename one."
            )
    if all(map(_PLAIN_NUMBER.fullmatch, distinct)):
        numbers = np.array([float(cell.replace(",", ".")) for cell in cells])
        if (abs(numbers) < 2**53).all():
            return numbers.astype(int) if (numbers % 1 == 0).all() else numbers
    return np.array(cells)


def label_key(label: Any) -> Any:
    """What makes labels the same across files. A table holds only text, so 1, 1.0 and "1" are one label."""
    text = str(label)
    if text.lower() in _TRUTHS or not _PLAIN_NUMBER.fullmatch(text):
        return _TRUTHS.get(text.lower(), text)
    return Decimal(text.replace(",", "."))
