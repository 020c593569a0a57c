"""What each column of a table is for. `docs/data.md` lists the rules."""

import re
from collections.abc import Mapping

import numpy as np

from qperceptron.data import names
from qperceptron.data.columns import BIT_STRING, CATEGORY, DOUBTFUL, FEATURE, IGNORED, WEIGHT, Column, Role
from qperceptron.data.histograms import find_weights
from qperceptron.data.labels import MOST_CLASSES
from qperceptron.data.names import LABEL_NAMES, identifies, is_called

_DATE = re.compile(r"\d+([-/.])\d\d?\1\d|\d{4}-\d\d$|\d\d?:\d\d|\d+[ -][A-Za-z]{3,9}[ -]\d\d|\w+ \d+, \d{4}")
_NUMBER_WITH_UNIT = re.compile(r"[($€£<>]?-?\d[\d.,\s]*\D{0,5}")
_FEW = 10  # rows or values. Fewer show no pattern
_EPOCH_SECONDS = 1e9


def find_label(columns: list[Column], earlier_name: str | None = None) -> Column | None:
    """The column with a name such as `label`, or else the last that could hold labels."""
    by_name = {(column.name or "").lower(): column for column in reversed(columns)}
    sure_names = (earlier_name or "label").lower(), *LABEL_NAMES[:2]
    name = next((name for name in (*sure_names, *LABEL_NAMES) if name in by_name), "label")
    if name in sure_names and name in by_name:
        return by_name[name]
    columns = [each for each in columns if not identifies(each) and not each.is_empty] or columns
    last, uncounted = columns[-1], [each for each in columns if not is_called(each, names.COUNT)]
    if len(uncounted) < len(columns) and (last not in uncounted or last.holds_bit_strings):
        bits = [each for each in uncounted if each.holds_bit_strings] or [k for k in uncounted if k.is_binary]
        if bits and len(uncounted) - len(bits) < 2:  # a histogram, whose counts are no labels
            return by_name.get(name) or next((each for each in uncounted if each not in bits), None)
    named = by_name.get(name, last)
    if (
        len(columns) == 3
        and columns[0].holds_bit_strings
        and columns[1].words
        and named is last
        and not last.name
    ):
        named = columns[1]  # the last may hold counts
    elif named is last or named.words or all(each.is_binary for each in columns if each is not named):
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


def guess_roles(given: Mapping[Column, Role | None], groups: np.ndarray, reads_bits: bool) -> list[Role]:
    """A role for each column that was given none. `groups` ranks the rows by their label and file."""
    roles = {column: role or _by_cells(column, reads_bits) for column, role in given.items()}
    free = [column for column in given if not given[column] and roles[column].name == FEATURE]
    if sum(role.name != IGNORED for role in roles.values()) > 1:
        roles |= {column: _by_order(column, groups) for column in free}
    if reads_bits and Role(WEIGHT) not in roles.values():
        kept = [column for column in given if roles[column].name != IGNORED]
        kept = kept if len(kept) > 1 else [column for column in given if column in kept or column.words]
        roles |= find_weights(kept, [column for column in free if roles[column].name != IGNORED], groups)
    features = [column for column in given if roles[column].name == FEATURE]
    if reads_bits and all(column.could_be_bits for column in features):  # then 10 and 11 are bits too
        roles |= {each: Role(BIT_STRING) for each in features if not each.is_binary and not given[each]}
    return list(roles.values())


def _by_cells(column: Column, reads_bits: bool) -> Role:
    words, n_values, n_rows = column.words, len(column.values), len(column.cells)
    if column.is_empty:
        return Role(IGNORED, "empty")
    if reads_bits and not is_called(column, names.COUNT) and column.holds_bit_strings:
        return Role(BIT_STRING)
    if identifies(column):
        return Role(IGNORED, "an identifier")
    if is_called(column, names.DATE) or 2 * sum(words[cell] for cell in words if _DATE.match(cell)) > n_rows:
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
    if len(values) < _FEW:
        return Role(FEATURE)
    if column.position == 1 and column.counts_rows:
        return Role(IGNORED, "it counts the rows")
    is_time = values[0] > _EPOCH_SECONDS or is_called(column, names.TIME)
    steps = np.diff(numbers)
    if column.is_whole and len(numbers) - 2 <= len(values) >= 0.98 * np.ptp(values):  # maybe shuffled
        groups = groups[np.argsort(numbers, kind="stable")]
    elif not ((column.is_whole or is_time) and _go_one_way(steps[steps != 0])):
        return Role(FEATURE)
    if np.ptp(groups) and _go_one_way(np.diff(groups)):
        return Role(DOUBTFUL, f"column {column.title} seems to number or time the rows, label by label")
    return Role(FEATURE)


def _go_one_way(steps: np.ndarray) -> bool:
    return bool(max((steps >= 0).mean(), (steps <= 0).mean()) >= 0.9)


def give_names_away(columns: list[Column], file_names: np.ndarray) -> list[Column]:
    """The columns that hold a setting or a label: a few values, none of which occurs under two NAMEs."""
    most = len(file_names) / _FEW if len(set(file_names)) > 1 else -1
    found = [
        column
        for column in columns
        if len(column.values) <= most
        and len(set(zip(column.text, file_names, strict=True))) == len(set(column.text)) <= most
    ]
    # In perfect patterns, the sites' bits tell the files apart too.
    are_sites = len(columns) > 1 and all(column.is_binary for column in columns)
    return [each for each in found if not are_sites or (len(found) == 1 and not is_called(each, names.SITE))]
