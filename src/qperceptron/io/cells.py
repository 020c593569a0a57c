"""What the text in a table's cells means: numbers, bit strings or labels."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

_TRUTHS = {"true": 1.0, "false": 0.0}
_BITS = re.compile("[01]+")
_PLAIN_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)([.,][0-9]*)?|[.,][0-9]+)(e[+-]?[0-9]+)?", re.IGNORECASE)
_GROUPED = r"^[+-]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$"
_DECIMAL = r"^(?![+-]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$)[+-]?[0-9]*[{mark}][0-9]+"
_SAMPLE = 2000
_MOST_NUMBERED_CLASSES = 10  # beside one with a name, such as "other"
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null"}


def number(cell: str) -> complex | None:
    """A real or complex number as Python, NumPy, MATLAB or a spreadsheet writes it; None for other text."""
    text = cell.lower().replace(",", ".").replace("\N{MINUS SIGN}", "-").removeprefix("'")
    text = re.sub(r"(?<! ) *([+-]) *|([+-]) +", r"\1\2", text)
    if text in _TRUTHS:
        return _TRUTHS[text]
    # Brackets belong to complex numbers: a spreadsheet's (0.5) is negative.
    if text in ("i", "j") or "_" in text or ("(" in text and not text.endswith(("i)", "j)"))):
        return None
    try:
        return complex(re.sub(r"i(\)?)$", r"j\1", text))
    except ValueError:
        return None


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING and cell != "Na"  # sodium


def has_fractions(cells: Iterable[str]) -> bool:
    return any((number(cell) or 0).real % 1 for cell in cells)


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


def is_bit_strings(cells: Sequence[str], among_bits: bool) -> bool:
    """Whether a column holds bit strings. Beside other numbers, 10 and 11 are ten and eleven."""
    sample = [cell.removeprefix("'") for cell in cells[:_SAMPLE]]
    strings = [cell for cell in sample if _BITS.fullmatch(cell)]
    if any(len(cell) > 1 and cell[0] == "0" for cell in strings):
        # A few others are slips, which `bit_strings` names. Months, 01 to 12, are numbers.
        return len(strings) == len(sample) or (2 * len(strings) >= len(sample) and max(map(len, strings)) > 2)
    return among_bits and len(strings) == len(sample) and max(map(len, strings)) > 1


def is_bits(cells: Sequence[str]) -> bool:
    return all(
        _BITS.fullmatch(cell.removeprefix("'")) or number(cell) in (0, 1, None)
        for cell in set(cells[:_SAMPLE])
    )


def bit_strings(cells: Sequence[str], column: str, lines: Sequence[int]) -> np.ndarray:
    """A column as bits, shape `(rows, length)`."""
    strings = [cell.removeprefix("'") for cell in cells]  # an apostrophe makes a spreadsheet keep zeros
    longest = max(map(len, strings))
    for string, line in zip(strings, lines, strict=True):
        if not _BITS.fullmatch(string):
            problem = f"{string!r} is not a bit string, as others are" if string else "the cell is empty"
            raise ValueError(f"line {line}, column {column}: {problem}.")
        if len(string) < longest:
            raise ValueError(
                f"line {line}, column {column}: the bit string {string} is shorter than others, which have "
                f"{longest} bits. If a spreadsheet dropped leading zeros, save the column as text."
            )
    return bits_of(np.array(strings))


def values(cells: Sequence[str], column: str, lines: Sequence[int]) -> np.ndarray:
    """A column as numbers, shape `(rows, 1)`."""
    with suppress(ValueError):  # plain numbers need none of the slow care below
        if "_" not in "".join(cells) and np.isfinite(array := np.array(cells, float)).all():
            return array[:, None]
    numbers = {cell: number(cell) for cell in dict.fromkeys(cells)}
    for cell, value in numbers.items():
        if value is None or not np.isfinite(value):
            problem = f"{cell!r} is not a finite number" if cell else "the cell is empty"
            if not any(each is not None for each in numbers.values()) and cell:
                problem += ". If this column holds the labels, name it as the label column; else remove it"
            raise ValueError(f"line {lines[cells.index(cell)]}, column {column}: {problem}.")
    array = np.array([numbers[cell] for cell in cells], complex)[:, None]
    return array if array.imag.any() else array.real


def find_mark(
    columns: dict[str, Sequence[str]], lines: Sequence[int], separator: str, earlier: str | None
) -> str | None:
    """The decimal mark, if one shows. Refuse a comma or a point that may separate thousands, as in 1,234."""
    decimal, mixed = {}, set()
    doubtful: dict[str, tuple[str, str]] = {}
    for column, cells in columns.items():
        joined = "\n".join(cells)
        for mark in (mark for mark in ",." if mark in joined):
            if found := re.search(_DECIMAL.format(mark=mark), joined, re.MULTILINE):
                decimal[mark] = found[0]
            if found := re.search(_GROUPED.format(mark=mark), joined, re.MULTILINE):
                line = lines[joined.count("\n", 0, found.start())]
                doubtful.setdefault(mark, (found[0], f"line {line}, column {column}"))
                if separator != "," and re.search(r"^[+-]?[1-9][0-9]{1,2}$", joined, re.MULTILINE):
                    mixed.add(mark)
    for mark, (cell, place) in doubtful.items():
        other = ".,"[mark == "."]
        is_usual = mark == ".,"[separator == ";"] and mark not in mixed
        is_usual = mark == earlier if earlier else is_usual
        if other in decimal or other in doubtful or not (mark in decimal or is_usual):
            raise ValueError(
                f"{place}: {cell} could be a fraction or a number with a thousands separator. "
                "Save the file without those separators, and with one decimal mark throughout."
            )
    return next(iter(decimal | doubtful), None)


def labels(cells: Sequence[str], column: str, lines: Sequence[int]) -> np.ndarray:
    """Numbers if every label is plainly one, else text: "01" stays text."""
    distinct = dict.fromkeys(cells)
    for cell in distinct:
        if "\n" in cell:
            raise ValueError(
                f"line {lines[cells.index(cell)]}, column {column}: the label runs over several lines, "
                "as when a quote is not closed."
            )
        if is_missing(cell):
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
    others = [cell for cell in distinct if number(cell) is None]
    n_numbers = len(distinct) - len(others)
    if others and n_numbers > max(_MOST_NUMBERED_CLASSES, len(others), sum(map(cells.count, others[:3]))):
        place = f"line {lines[cells.index(others[0])]}, column {column}"
        raise ValueError(f"{place}: {others[0]!r} is not a number, as most others are.")
    plain = {cell: cell.replace("\N{MINUS SIGN}", "-") for cell in distinct}
    if all(map(_PLAIN_NUMBER.fullmatch, plain.values())):
        numbers = np.array([float(plain[cell].replace(",", ".")) for cell in cells])
        if (abs(numbers) < 2**53).all():
            return numbers.astype(int) if (numbers % 1 == 0).all() else numbers
    return np.array(cells)


def label_key(label: Any) -> Any:
    """What makes labels the same across files. A table holds only text, so 1, 1.0 and "1" are one label."""
    text = str(label)
    if text.lower() in _TRUTHS or not _PLAIN_NUMBER.fullmatch(text):
        return _TRUTHS.get(text.lower(), text)
    return Decimal(text.replace(",", "."))


def as_cell(label: Any) -> str:
    """A label as CSV text. An apostrophe keeps a spreadsheet from running it as a formula."""
    text = str(label)
    is_formula = len(text) > 1 and text.lstrip().startswith(("=", "+", "-", "@")) and number(text) is None
    return f"'{text}" if is_formula else text
