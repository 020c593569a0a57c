"""Columns that give the labels away without being measurements. Labels come as ranks, one for each row."""

import numpy as np

from qperceptron.data import names
from qperceptron.data.columns import DOUBTFUL, FEW, IGNORED, Column, Role
from qperceptron.data.labels import MOST_CLASSES
from qperceptron.data.names import is_called

_EPOCH_SECONDS = 1e9


def find_numberings(columns: list[Column], labels: np.ndarray, allows_scans: bool) -> dict[Column, Role]:
    """The roles of those columns that number or time the rows.

    With `allows_scans`, sorted fractions are a scanned quantity, such as a dose, if their steps are even or
    the labels are quantities too.
    """
    roles = {}
    for column in (each for each in columns if len(each.values) >= FEW):
        if column.position == 1 and column.counts_rows:
            roles[column] = Role(IGNORED, "it counts the rows")
        elif _could_number_rows(column, labels, allows_scans) and _sorts(column, labels):
            reason = f"column {column.title} seems to number or time the rows, label by label"
            roles[column] = Role(DOUBTFUL, reason)
    return roles


def _could_number_rows(column: Column, labels: np.ndarray, allows_scans: bool) -> bool:
    values, steps = column.values.real, np.diff(column.numbers.real)
    gaps = np.diff(values)
    is_even = np.isclose(gaps, np.median(gaps), rtol=0.25, atol=0).mean() >= 0.95
    if column.is_whole and is_even and len(values) >= len(steps) - 1:
        return True  # in any order
    is_time = is_called(column, names.TIME) or values[0] > _EPOCH_SECONDS
    is_measured = not (column.is_whole or is_time or is_called(column, names.IDENTIFIER))
    if allows_scans and is_measured and (is_even or labels.max() > MOST_CLASSES):
        return False
    return _go_one_way(steps[steps != 0])


def _sorts(column: Column, labels: np.ndarray) -> bool:
    """Whether sorting the rows by the column puts their labels in order, or in a few long stretches."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    steps = np.diff(labels[shuffled[np.argsort(column.numbers.real[shuffled])]])
    return _go_one_way(steps) and 3 * abs(steps).sum() < abs(np.diff(labels[shuffled])).sum()


def _go_one_way(steps: np.ndarray) -> bool:
    return bool(max((steps >= 0).mean(), (steps <= 0).mean()) >= 0.9)


def find_stand_ins(columns: list[Column], labels: np.ndarray, doubts_all: bool) -> dict[Column, Role]:
    """The roles of the columns with a few values, none of which occurs under two labels.

    A real feature can be like that. So unless `doubts_all`, it takes a name such as `label_id`, or text that
    marks several stretches of rows for each label, as the names of batches do.
    """
    most = len(labels) / FEW if np.ptp(labels) else -1
    found = [
        column
        for column in columns
        if len(column.values) <= most
        and len(set(zip(column.text, labels, strict=True))) == len(set(column.text)) <= most
    ]
    # In perfect patterns, the sites' bits tell the labels apart too.
    are_sites = len(columns) > 1 and all(column.is_binary for column in columns)
    roles = {}
    for column in found:
        is_site = are_sites and (len(found) > 1 or is_called(column, names.SITE))
        n_stretches = 1 + np.count_nonzero(np.array(column.text[1:]) != np.array(column.text[:-1]))
        is_copy = is_called(column, names.LABEL_LIKE) and len(set(column.text)) == len(set(labels))
        if is_copy or is_called(column, names.IDENTIFIER):
            roles[column] = Role(IGNORED, "it gives the labels away")
        elif (doubts_all and not is_site) or n_stretches == len(column.words) >= 3 * len(set(labels)):
            roles[column] = Role(DOUBTFUL, f"column {column.title} alone tells the labels apart")
    return roles
