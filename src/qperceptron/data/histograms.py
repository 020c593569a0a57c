"""Histograms: which column counts the shots, and how many it stands for."""

import numpy as np

from qperceptron.data.columns import DOUBTFUL, IGNORED, WEIGHT, Column, Role
from qperceptron.data.names import COUNT, SHOTS, is_called

ASSUMED_SHOTS = 10_000
_MANY_LINES = 20  # fewer are multiples of the smallest by accident
_ROUNDING = 0.05  # of one shot


def find_weights(columns: list[Column], free: list[Column], groups: np.ndarray) -> dict[Column, Role]:
    """The roles of those `free` columns that may count shots.

    In a histogram, the other columns hold bits, which differ from line to line within each of the `groups`.
    """
    named = [column for column in free if is_called(column, COUNT)]
    has_strings = any(column.holds_bit_strings for column in columns if column not in free)
    # Long strings may each be seen just once.
    unnamed = [each for each in free if not each.is_binary or (has_strings and each.values.tolist() == [1])]
    candidates = named or unnamed[-1:]
    keys = [column for column in columns if column not in candidates]
    are_bits = all(column.could_be_bits for column in keys)
    are_letters = all(each.words and (named or each.name is None) for each in keys)  # such as rgr
    are_states = are_bits or are_letters or (named and has_strings)
    if not candidates or not are_states or not keys:
        return {}
    column = min(candidates, key=lambda each: not each.is_whole)
    numbers, is_last = column.numbers.real, column.position > keys[-1].position
    is_distinct = len(set(zip(groups, *(each.text for each in keys), strict=True))) == len(groups)
    if not named:
        are_shares = is_last and np.bincount(groups, numbers).max() < 1.01
        is_in_place = has_strings or (is_last and (are_bits if len(keys) > 1 else not column.name))
        if not (is_distinct and is_in_place and (numbers >= 0).all() and (column.is_whole or are_shares)):
            return {}
    elif not (has_strings or is_distinct or (are_bits and is_called(column, SHOTS))):
        return {}  # such as a patient's sex and weight
    # Row numbers rise, and a label stays the same in each file.
    rises = len(numbers) >= _MANY_LINES and (np.diff(numbers) > 0).mean() >= 0.9
    is_label = len(set(zip(groups, numbers, strict=True))) == len(set(groups)) and numbers.max() > 1
    is_sure = named or (has_strings and is_last and column.name is None and not is_label)
    if is_sure and are_bits and is_distinct and not rises:
        return dict.fromkeys(candidates, Role(IGNORED, "a second weight")) | {column: Role(WEIGHT)}
    return {each: Role(DOUBTFUL, f"column {each.title} may count or number the shots") for each in candidates}


def as_counts(weights: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Whole numbers of shots, and a note if they had to be assumed.

    Shares that are all multiples of the smallest were measured, and that one is a single shot. Taking it for
    several would put copies of each shot on both sides of a split.
    """
    if not weights.any():
        raise ValueError("every weight is zero.")
    if not (weights % 1).any():
        return weights, []
    groups = np.unique(labels, return_inverse=True)[1]
    counts, assumed = np.zeros(len(weights)), ASSUMED_SHOTS / np.bincount(groups, weights).max()
    for group in np.unique(groups[weights > 0]):
        shares = weights[groups == group]
        multiples = shares / shares[shares > 0].min()
        is_measured = np.count_nonzero(shares) >= _MANY_LINES and multiples.sum() < 100 * ASSUMED_SHOTS
        if is_measured and np.allclose(multiples, multiples.round(), rtol=_ROUNDING, atol=0):
            counts[groups == group] = multiples.round()
        else:  # rounding the running total keeps many small shares from vanishing
            counts[groups == group] = np.diff(np.cumsum(assumed * shares).round(), prepend=0)
    note = f"its weights are shares, taken as {counts.sum():,.0f} shots. Only counts give a true error bar."
    return counts, [note]
