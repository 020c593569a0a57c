"""Accuracies, and how far they can be trusted."""

import math

import numpy as np

_Z_95 = 1.959964  # standard deviations that hold 95% of a normal distribution


def wilson_interval(accuracy: float, n_rows: int) -> tuple[float, float]:
    """The 95% Wilson score interval of an accuracy that was measured on `n_rows` rows.

    Examples:
        >>> [round(end, 3) for end in wilson_interval(1.0, 20)]
        [0.839, 1.0]
    """
    pull = _Z_95**2 / n_rows
    centre = (accuracy + pull / 2) / (1 + pull)
    half_width = math.sqrt(pull * accuracy * (1 - accuracy) + pull**2 / 4) / (1 + pull)
    return max(0.0, centre - half_width), min(1.0, centre + half_width)


def balanced_accuracy(confusion: np.ndarray) -> float:
    """The mean accuracy of the classes that occur, from counts by true class (down) and predicted class."""
    totals = confusion.sum(1)
    return float(np.mean(confusion.diagonal()[totals > 0] / totals[totals > 0]))
