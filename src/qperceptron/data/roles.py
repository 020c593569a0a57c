"""What each column of a table is for. `docs/data.md` lists the rules."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qperceptron.data.columns import Column
from qperceptron.data.grid import LABEL_NAMES
from qperceptron.data.labels import MOST_CLASSES

ROLES = LABEL, FEATURE, CATEGORY, BIT_STRING, WEIGHT, IGNORED = (
    "label",
    "feature",
    "category",
    "bit string",
    "weight",
    "ignored",
)
DOUBTFUL = "doubtful"
_IDENTIFIER = re.compile(
    r"(.* )?(id|uuid|uid)|(shot|run|trial|rep|repetition|sample|row|record|serial|batch|job|task|seed|"
    r"subject|patient|experiment) ?(id|no|nr|num|number|index|idx|names|#)?"
)
_NUMBERING = re.compile("#|no|nr|index|idx")
_TIME = re.compile(r"(.* )?(date|datetime|timestamp|time stamp)")
_WEIGHT = re.compile(
    r"(n|num|number of|total)? ?(counts?|shots|occurrences|hits)|n|p|probs?|freqs?|weights?|"
    r"(probabilit|frequenc)(y|ies)|fraction|percent(age)?"
)
_DATE = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d|\d{4}-\d\d$|\d\d?:\d\d|\d\d?[ -][A-Za-z]{3,9}[ -]\d\d|\w+ \d\d?, \d{4}"
)
_NUMBER_WITH_UNIT = re.compile(r"[($€£<>]?-?\d[\d.,\s]*\D{0,5}")
_FEW = 10  # rows or values. Fewer show no pattern
_EPOCH_SECONDS = 1e9


class Role(NamedTuple):
    name: str
    reason: str = ""


def _is_called(column: Column, pattern: re.Pattern[str]) -> bool:
    """Names are compared as words in lower case: SampleID is "sample id"."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\s_.:-]+", " ", column.name or "").strip().lower()
    return column.name is not None and bool(pattern.fullmatch(words))


def holds_bit_strings(column: Column) -> bool:
    """Whether leading zeros show it, or digits that are never above 1, as in 101 and 1.01011E+11."""
    if not len(column.values) or not column.is_whole or column.values[0].real < 0:
        return False
    cells = {cell.removeprefix("'") for cell in column.text}
    strings = {cell for cell in cells if cell and not cell.strip("01")}
    if any(len(cell) > 1 and cell[0] == "0" for cell in strings):
        # A few others are slips, which `as_bits` names. Months, 01 to 12, are numbers.
        return strings == cells or (2 * len(strings) >= len(cells) and max(map(len, strings)) > 2)
    digits = [f"{value.real:.14e}".partition("e")[0] for value in column.values[:1000]]
    return not any(each.strip("01.") for each in digits) and sum(each.count("1") > 1 for each in digits) > 1


def find_label(columns: list[Column], first_choice: str | None = None) -> Column | None:
    """The column with a name such as `label`, or else the last that could hold labels."""
    by_name = {(column.name or "").lower(): column for column in reversed(columns)}
    name = next((name for name in ((first_choice or "label").lower(), *LABEL_NAMES) if name in by_name), None)
    if name is not None and (name not in LABEL_NAMES[2:] or name == first_choice):
        return by_name[name]
    columns = [column for column in columns if any(column.text[:1000]) and not identifies(column)] or columns
    last = columns[-1]
    has_counts = any(_is_called(column, _WEIGHT) for column in columns)
    if _is_called(last, _WEIGHT) or (has_counts and holds_bit_strings(last)):  # maybe a histogram
        is_bits = (
            holds_bit_strings if any(map(holds_bit_strings, columns)) else lambda column: column.is_binary
        )
        others = [each for each in columns if not is_bits(each) and not _is_called(each, _WEIGHT)]
        if len(others) < min(2, len(columns) - 1) and any(
            is_bits(each) for each in columns if not _is_called(each, _WEIGHT)
        ):
            return by_name[name] if name else next(iter(others), None)
    named = by_name.get(name or "label", last)
    if named is last or named.words or all(each.is_binary for each in columns if each is not named):
        return named
    is_coordinate = name == "y" and by_name.get("x", named).position < named.position
    if (is_coordinate and last.words) or ((is_coordinate or name == "class") and not _is_discrete(named)):
        return last
    if (named is columns[0] or name == "target") and not last.words and not _is_discrete(last):
        return named
    raise ValueError(
        f"the labels could be in the column {named.title} or in the last, {last.title}. Say which, "
        "with --label."
    )


def _is_discrete(column: Column) -> bool:
    return len(column.values) <= MOST_CLASSES and column.is_whole


def identifies(column: Column) -> bool:
    """By its name. pandas and R leave their row numbers unnamed."""
    if column.name == "" or (column.name or "").startswith("Unnamed: 0"):
        return column.is_whole
    is_data = column.is_binary or not column.is_whole
    is_varied = 2 * len(column.values) > len(column.cells)
    is_named = _is_called(column, _IDENTIFIER) or (_is_called(column, _NUMBERING) and is_varied)
    return is_named and not is_data and not holds_bit_strings(column)


def guess_roles(
    columns: list[Column], given: Sequence[Role | None], groups: np.ndarray, reads_bits: bool = True
) -> list[Role]:
    """A role for each column but the labels'. `groups` ranks the rows by their label and file."""
    roles = {
        column: role or _own_role(column, reads_bits) for column, role in zip(columns, given, strict=True)
    }
    free = [
        each for each, role in zip(columns, given, strict=True) if not role and roles[each].name == FEATURE
    ]
    if sum(role.name != IGNORED for role in roles.values()) > 1:
        roles |= {column: _by_order(column, groups) for column in free}
    if not reads_bits:
        return list(roles.values())
    strings = [column for column in columns if roles[column].name == BIT_STRING]
    free = [column for column in free if roles[column].name != IGNORED]
    fixed = [each for each, role in zip(columns, given, strict=True) if role and role.name == FEATURE]
    if WEIGHT not in (role.name for role in roles.values()):
        roles |= find_weights(strings, fixed, free, groups)
    # With nothing but bits beside them, 10 and 11 are bits too.
    free = [column for column in free if roles[column].name == FEATURE]
    if not fixed and all(len(each.values) < 5 and _is_zeros_and_ones(each) for each in free):
        roles |= {column: Role(BIT_STRING) for column in free if not column.is_binary}
    return list(roles.values())


def _is_zeros_and_ones(column: Column) -> bool:
    is_text = not isinstance(column.cells, np.ndarray)
    return column.is_binary or (is_text and not "".join(column.text).strip("01'"))


def counts_rows(column: Column) -> bool:
    return column.numbers[0] in (0, 1) and bool((np.diff(column.numbers) == 1).all())


def _own_role(column: Column, reads_bits: bool) -> Role:
    words, n_values, n_rows = column.words, len(column.values), len(column.cells)
    if not words and np.isnan(column.numbers).all():
        return Role(IGNORED, "empty")
    if reads_bits and not _is_called(column, _WEIGHT) and holds_bit_strings(column):
        return Role(BIT_STRING)
    if identifies(column):
        return Role(IGNORED, "an identifier")
    if _is_called(column, _TIME) or 2 * sum(words[cell] for cell in words if _DATE.match(cell)) > n_rows:
        return Role(IGNORED, "dates or times")
    if not words:
        return Role(FEATURE)
    are_few_words = len(words) <= _FEW < n_values or words.total() == len(words) <= min(3, n_rows / 2)
    with_units = sum(bool(_NUMBER_WITH_UNIT.fullmatch(cell)) for cell in words)
    if (n_values and are_few_words) or with_units > max(_FEW, 0.9 * len(words)):
        word = next(iter(words))
        return Role(DOUBTFUL, f"{column.place(word)}: {word!r} is not a number, as others seem to be")
    if len(words) + n_values > max(_FEW, np.count_nonzero(column.as_categories()) / 2):
        return Role(IGNORED, "text that seldom repeats")
    return Role(IGNORED, "always the same") if len(set(column.text)) == 1 else Role(CATEGORY)


def _by_order(column: Column, groups: np.ndarray) -> Role:
    """Where the rows are sorted by their labels, a column that numbers or times them gives those away."""
    numbers, values = column.numbers.real, column.values.real
    if len(values) < max(_FEW, len(numbers) / 4):
        return Role(FEATURE)
    if column.position == 1 and counts_rows(column):
        return Role(IGNORED, "it counts the rows")
    is_time = values[0] > _EPOCH_SECONDS or "time" in (column.name or "").lower()
    if column.is_whole and len(numbers) - 2 <= len(values) >= 0.98 * np.ptp(values):  # maybe shuffled
        groups = groups[np.argsort(numbers, kind="stable")]
    elif not ((column.is_whole or is_time) and _is_sorted(numbers)):
        return Role(FEATURE)
    if np.ptp(groups) and _is_sorted(groups):
        return Role(
            DOUBTFUL, f"column {column.title} seems to number or time the rows, and follows the labels"
        )
    return Role(FEATURE)


def _is_sorted(numbers: np.ndarray) -> bool:
    """Up or down, but for a few steps."""
    steps = np.diff(numbers)
    return bool(max((steps >= 0).mean(), (steps <= 0).mean()) >= 0.9)


def find_weights(
    strings: list[Column], features: list[Column], free: list[Column], groups: np.ndarray
) -> dict[Column, Role]:
    """A histogram has bits, which differ from line to line, and a `free` column that counts them."""
    candidates = [column for column in free if _is_called(column, _WEIGHT)]
    is_named = bool(candidates)
    if not is_named and free and (len(free) == 1 or not free[-1].is_binary):
        candidates = [] if free[-1].values.tolist() in ([0], [0, 1]) else free[-1:]
    others = [column for column in [*features, *free] if column not in candidates]
    bits = strings + [column for column in others if _is_zeros_and_ones(column)]
    has_more = len(bits) < len(strings) + len(others)
    if not candidates or not bits or (has_more and not (strings and is_named)):
        return {}
    column = min(candidates, key=lambda each: not each.is_whole)
    is_distinct = len(set(zip(groups, *(each.text for each in bits), strict=True))) == len(groups)
    if not is_named:
        are_counts = column.is_whole or np.bincount(groups, column.numbers.real).max() < 1.01
        is_last = column.position > bits[-1].position and (strings or len(bits) > 1)
        if not (are_counts and is_last and is_distinct and (column.numbers.real >= 0).all()):
            return {}
    if is_distinct and not has_more and (is_named or (strings and column.name is None)):
        return dict.fromkeys(candidates, Role(IGNORED, "a second weight")) | {column: Role(WEIGHT)}
    return {each: Role(DOUBTFUL, f"column {each.title} may count shots") for each in candidates}


def gives_name_away(column: Column, names: np.ndarray) -> bool:
    """Whether a column holds a setting or a label: a few values, none of which occurs under two NAMEs."""
    if len(column.values) > len(names) / _FEW or len(set(names)) < 2:
        return False
    pairs = set(zip(column.text, names, strict=True))
    return len(pairs) == len(set(column.text)) <= len(names) / _FEW
