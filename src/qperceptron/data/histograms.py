"""A histogram's weights as numbers of shots."""

import numpy as np

ASSUMED_SHOTS = 10_000
_MANY_LINES = 20  # fewer are multiples of the smallest by accident
_ROUNDING = 0.05  # of one shot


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
