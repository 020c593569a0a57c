"""A table's columns, and their cells as numbers, bits, categories or labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np

from qperceptron.io.cells import bits_of, number

LABEL, FEATURE, CATEGORY, BIT_STRING = "label", "feature", "category", "bit string"
WEIGHT, IGNORED, DOUBTFUL = "weight", "ignored", "doubtful"
ROLES = LABEL, FEATURE, CATEGORY, BIT_STRING, WEIGHT, IGNORED
FEW = 10  # rows or values. Fewer show no pattern
_GAPS = {"", "?", ".", "nan", "na", "n/a", "#n/a", "<na>", "nat", "null", "none"}
_SAMPLE = 2000  # cells
_DIGITS = 15  # that a number keeps
_GROUPED = r"[+-]?[1-9][0-9]{0,2}[%s][0-9]{3}$"  # such as 1,234
_LISTED_BITS = re.compile(r"[\[(][01]([,\s]+[01])+[\])]")


class Role(NamedTuple):
    name: str
    reason: str = ""


def _plain_bits(cell: str) -> str:
    """The bits alone, from |01>, [0, 1], 0b01, two registers "0 1", or '01, which makes Excel keep zeros."""
    if _LISTED_BITS.fullmatch(cell):
        return re.sub("[^01]", "", cell)
    return cell.strip("'|>⟩:").removeprefix("0b").replace(" ", "")


def is_gap(cell: str) -> bool:
    return cell.lower() in _GAPS and cell != "Na"  # sodium


def is_word(cell: str) -> bool:
    return not is_gap(cell) and number(cell) is None


@dataclass(frozen=True, eq=False)
class Column:
    name: str | None  # None without a header
    position: int  # from 1
    cells: Sequence[str] | np.ndarray  # text, or an array of numbers
    lines: Sequence[int] | None = None

    @property
    def title(self) -> str:
        return repr(self.name) if self.name else str(self.position)

    @cached_property
    def text(self) -> Sequence[str]:
        return self.cells.astype(str).tolist() if isinstance(self.cells, np.ndarray) else self.cells

    @cached_property
    def numbers(self) -> np.ndarray:
        """Real or complex; NaN for gaps and words."""
        array = self.cells
        if not isinstance(array, np.ndarray):
            with suppress(ValueError):  # plain numbers need none of the slow care below
                if "_" not in "".join(array):
                    return np.array(array, float)
            known = {cell: np.nan if (value := number(cell)) is None else value for cell in set(array)}
            array = np.array([known[cell] for cell in array], complex)
        return array if array.imag.any() else array.real.astype(float)

    @cached_property
    def words(self) -> Counter[str]:
        """The cells that are neither numbers nor gaps, and how often each occurs."""
        counts = Counter(self.text[row] for row in np.flatnonzero(np.isnan(self.numbers)).tolist())
        return Counter({cell: count for cell, count in counts.items() if not is_gap(cell)})

    @cached_property
    def values(self) -> np.ndarray:
        """The different numbers."""
        return np.unique(self.numbers[np.isfinite(self.numbers)])

    @property
    def is_whole(self) -> bool:
        return bool((self.values == self.values.real.round()).all())

    @property
    def is_binary(self) -> bool:
        return not self.words and len(self.values) <= 2 and set(self.values) <= {0, 1}

    @property
    def is_empty(self) -> bool:
        return not self.words and bool(np.isnan(self.numbers).all())

    @property
    def first_bits(self) -> str:
        return _plain_bits(str(self.cells[0]))

    @property
    def counts_rows(self) -> bool:
        """From 0 or 1. It may start again in each of several files that were joined."""
        is_same_file = np.diff(self.lines or range(len(self.cells))) > 0
        return self.numbers[0] in (0, 1) and bool((np.diff(self.numbers)[is_same_file] == 1).all())

    @property
    def could_be_bits(self) -> bool:
        is_text = not isinstance(self.cells, np.ndarray)
        return self.is_binary or (is_text and not any(_plain_bits(cell).strip("01") for cell in self.text))

    @cached_property
    def holds_bit_strings(self) -> bool:
        """Whether leading zeros or length show it, or digits that stay below 2, as in 1.01011E+11."""
        if not self.is_whole:
            return False
        cells = set(map(_plain_bits, self.text[:_SAMPLE]))
        strings = {cell for cell in cells if len(cell) > 1 and not cell.strip("01")}
        if any(cell[0] == "0" or len(cell) > _DIGITS for cell in strings):
            # A few others are slips, which `as_bits` names. Months, 01 to 12, are numbers.
            return cells - strings <= {"0", "1"} or (
                2 * len(strings) >= len(cells) and max(map(len, strings)) > 2
            )
        digits = [f"{value.real:.{_DIGITS - 1}e}".partition("e")[0] for value in self.values[:_SAMPLE]]
        return not "".join(digits).strip("01.") and sum(each.count("1") > 1 for each in digits) > 1

    def select(self, rows: np.ndarray) -> "Column":
        cells = self.cells[rows] if isinstance(self.cells, np.ndarray) else [self.cells[k] for k in rows]
        return replace(self, cells=cells, lines=self.lines and [self.lines[k] for k in rows])

    def place(self, cell: str) -> str:
        row = self.text.index(cell)
        return f"{f'line {self.lines[row]}' if self.lines else f'row {row}'}, column {self.title}"

    def refuse(self, cell: str, problem: str) -> NoReturn:
        raise ValueError(f"{self.place(cell)}: {problem}.")

    def as_features(self) -> np.ndarray:
        """Numbers, with NaN for gaps. A date such as 2024-01-31 becomes days since 1970."""
        numbers = self.numbers
        if self.words and not len(self.values):
            with suppress(ValueError):
                dates = np.array(["" if is_gap(cell) else cell for cell in self.text], "datetime64[ms]")
                return (dates - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
        for cell in [*self.words, *(self.text[row] for row in np.flatnonzero(np.isinf(numbers)).tolist())]:
            self.refuse(cell, f"{cell!r} is not a finite number")
        return numbers

    def as_weights(self) -> np.ndarray:
        weights = self.as_features()
        for row in np.flatnonzero(~(weights.real >= 0) | (weights.imag != 0)).tolist():
            self.refuse(self.text[row], "a weight must be a number that is not negative")
        return weights

    def as_bits(self) -> np.ndarray:
        """Shape `(rows, length)`."""
        strings = {cell: _plain_bits(cell) for cell in self.text}
        longest = max(map(len, strings.values()))
        for cell, string in strings.items():
            if not string or (string.strip("01") and not re.fullmatch(r"1[01.,]*(e\+?\d+)?", string.lower())):
                self.refuse(cell, f"{cell!r} is not a bit string, as others are")
            if string.strip("01") or len(string) < longest:
                self.refuse(
                    cell,
                    f"the bit string {string} is damaged, or shorter than others. A spreadsheet or a program "
                    "that reads bit strings as numbers drops their leading zeros and rounds long ones: keep "
                    f"the column as text. If these are numbers, pass --role {self.title}=feature",
                )
        return bits_of(np.array([strings[cell] for cell in self.text]))

    def as_categories(self) -> list[str]:
        """Each cell's category. All gaps are one, and so are 1 and 1.0."""
        names = {cell: "" if is_gap(cell) else re.sub(r"(?<=\d)\.0$", "", cell) for cell in set(self.text)}
        return [names[cell] for cell in self.text]

    def lacks_label(self) -> np.ndarray:
        """For each row. Among labels that are words, NA and None are words too."""
        names = ("NA", "None", "none", "null", "Null", "?", ".") if not len(self.values) or self.words else ()
        missing = {cell for cell in set(self.text) if is_gap(cell) and cell not in names}
        return np.array([cell in missing for cell in self.text])

    def as_labels(self) -> np.ndarray:
        """Text. Likely slips are refused."""
        spellings: dict[str, str] = {}
        for cell in self.words:
            if "\n" in cell:
                self.refuse(cell, "the label runs over several lines, as when a quote is not closed")
            plain = unicodedata.normalize("NFKC", cell).rstrip(".")
            if (first := spellings.setdefault(plain.casefold() if len(plain) > 1 else plain, cell)) != cell:
                self.refuse(
                    cell, f"the labels {first!r} and {cell!r} differ only in case or form. Rename one"
                )
        if self.words and len(self.values) > max(FEW, self.words.total()):
            self.refuse(word := next(iter(self.words)), f"{word!r} is not a number, as most others are")
        return np.array(self.text)


def find_decimal_mark(columns: list[Column], separator: str, earlier: str | None) -> str | None:
    """The decimal mark, if one shows. Refuse a comma or a point that may separate thousands, as in 1,234."""
    decimal, beside_small = set(), set()
    doubtful: dict[str, tuple[Column, str]] = {}
    for column in columns:
        joined = "\n".join(column.text)
        for mark in (mark for mark in ",." if mark in joined):
            if re.search(rf"^(?!{_GROUPED % mark})[+-]?[0-9]*[{mark}][0-9]+", joined, re.MULTILINE):
                decimal.add(mark)
            if found := re.search("^" + _GROUPED % mark, joined, re.MULTILINE):
                doubtful.setdefault(mark, (column, found[0]))
                if separator != "," and re.search(r"^[+-]?[1-9][0-9]{1,2}$", joined, re.MULTILINE):
                    beside_small.add(mark)
    marks, usual = decimal | set(doubtful), "," if separator == ";" else "."
    for mark, (column, cell) in doubtful.items():
        is_usual = mark == earlier if earlier else mark == usual and mark not in beside_small
        if len(marks) > 1 or not (mark in decimal or is_usual):
            column.refuse(
                cell,
                f"{cell} could be a fraction or a number with a thousands separator. "
                "Save the file without those separators, and with one decimal mark throughout",
            )
    return max(marks, default=None)
