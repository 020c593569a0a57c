"""What each column of a table is for. `docs/data.md` lists the rules."""

import re
from collections.abc import Mapping

import numpy as np

from qperceptron.data import names
from qperceptron.data.columns import (
    BIT_STRING,
    CATEGORY,
    DOUBTFUL,
    FEATURE,
    FEW,
    IGNORED,
    WEIGHT,
    Column,
    Role,
)
from qperceptron.data.histograms import find_weights
from qperceptron.data.labels import MOST_CLASSES
from qperceptron.data.leaks import find_numberings, find_stand_ins
from qperceptron.data.names import LABEL_NAMES, identifies, is_called

_DATE = re.compile(r"\d+([-/.])\d\d?\1\d|\d{4}-\d\d$|\d\d?:\d\d|\d+[ -][A-Za-z]{3,9}[ -]\d\d|\w+ \d+, \d{4}")
_NUMBER_WITH_UNIT = re.compile(r"[($€£<>]?-?\d[\d.,\s]*\D{0,5}")


def find_label(columns: list[Column], earlier_name: str | None = None) -> Column | None:
    """The column with a name such as `label`, or else the last that could hold labels."""
    by_name = {(column.name or "").lower(): column for column in reversed(columns)}
    sure_names = (earlier_name or "label").lower(), *LABEL_NAMES[:2]
    name = next((name for name in (*sure_names, *LABEL_NAMES) if name in by_name), "label")
    if name in sure_names and name in by_name:
        return by_name[name]
    columns = [each for each in columns if _could_be_label(each)] or columns
    last, uncounted = columns[-1], [each for each in columns if not is_called(each, names.COUNT)]
    if len(uncounted) < len(columns) and (last not in uncounted or last.holds_bit_strings):
        bits = [each for each in uncounted if each.holds_bit_strings] or [k for k in uncounted if k.is_binary]
        if bits and len(uncounted) - len(bits) < 2:  # a histogram, whose counts are no labels
            return by_name.get(name) or next((each for each in uncounted if each not in bits), None)
    named = by_name.get(name, last)
    others = [each for each in columns[:-1] if not each.holds_bit_strings]
    if len(columns) == 3 and len(others) == 1 and not last.name and len(others[0].values) < len(last.values):
        named = others[0]  # the last may hold counts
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


def _could_be_label(column: Column) -> bool:
    return not (identifies(column) or column.is_empty or is_called(column, names.REMARKS))


def _is_discrete(column: Column) -> bool:
    return len(column.values) <= MOST_CLASSES and column.is_whole


def guess_roles(
    given: Mapping[Column, Role | None],
    labels: np.ndarray,
    files: np.ndarray,
    reads_bits: bool,
    is_named: bool,
) -> list[Role]:
    """A role for each column that was given none.

    `labels` and `files` rank the rows by those two. `is_named` says that NAME=FILE gave the labels.
    """
    roles = {column: role or _by_cells(column, reads_bits) for column, role in given.items()}

    def guessed(*among: str) -> list[Column]:
        return [column for column in given if not given[column] and roles[column].name in among]

    kept = [column for column in given if roles[column].name != IGNORED]
    numeric, has_strings = guessed(FEATURE), Role(BIT_STRING) in roles.values()
    if len(kept) > 1:
        allows_scans = not is_named and not has_strings and sum(each.is_binary for each in kept) < 2
        roles |= find_numberings(numeric, labels, allows_scans)
    if reads_bits and Role(WEIGHT) not in roles.values():
        keys = [each for each in given if roles[each].name != IGNORED or (len(kept) == 1 and each.words)]
        groups = labels * (files.max() + 1) + files
        roles |= find_weights(keys, [column for column in numeric if column in keys], groups)
    if len(kept) > 1:
        roles |= find_stand_ins(guessed(FEATURE, CATEGORY), labels, doubts_all=is_named or has_strings)
    if reads_bits and all(each.could_be_bits for each in given if roles[each].name == FEATURE):
        roles |= {each: Role(BIT_STRING) for each in guessed(FEATURE) if not each.is_binary}  # 10 and 11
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
    are_few_words = len(words) <= FEW < n_values or words.total() == len(words) <= min(3, n_rows / 2)
    with_units = sum(bool(_NUMBER_WITH_UNIT.fullmatch(cell)) for cell in words)
    if (n_values and are_few_words) or with_units > max(FEW, 0.9 * len(words)):
        word = next(iter(words))
        return Role(DOUBTFUL, f"{column.place(word)}: {word!r} is not a number, as others seem to be")
    if len(words) + n_values > max(FEW, np.count_nonzero(column.as_categories()) / 2):
        return Role(IGNORED, "text that seldom repeats")
    return Role(IGNORED, "always the same") if len(set(column.text)) == 1 else Role(CATEGORY)
