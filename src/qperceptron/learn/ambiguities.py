"""Rows whose shape and values could mean two things. The user is asked."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy.special import chdtrc

from qperceptron.data.labels import MOST_CLASSES

_SIGN_ROWS = 600
_SIGNIFICANT = 2.5  # standard deviations
_UNLIKELY = 1e-3  # a p-value
_SMALL_SIDE, _SQUARE_SIDE = 8, 16  # of a lattice. A longer axis may as well count shots


def check_signs_are_free(rows: np.ndarray, y: Any) -> None:
    """Refuse real rows of unit length whose overall sign, which a state does not have, predicts the label.

    Each row's nearest neighbour is found with and without regard to the sign. A state's sign is arbitrary,
    so there the first is no better a guide to the label than the second.
    """
    labels = np.fromiter(y, object) if isinstance(y, list | tuple) else np.asarray(y)
    if labels.shape[:1] != (len(rows),) or rows.min() >= 0:
        return
    with suppress(TypeError, ValueError):
        labels = np.array(labels.tolist(), float)
    chosen = np.random.default_rng(0).permutation(len(rows))[:_SIGN_ROWS]
    rows, labels = rows[chosen].astype(float), labels[chosen].reshape(len(chosen), -1)
    overlaps = rows @ rows.T
    np.fill_diagonal(overlaps, 0)
    neighbours = labels[overlaps.argmax(1)], labels[abs(overlaps).argmax(1)]
    if labels.dtype.kind == "f":
        signed, unsigned = (abs(each - labels).sum(1) for each in neighbours)
    else:
        signed, unsigned = ((each != labels).sum(1) for each in neighbours)
    better, worse = np.sum(signed < unsigned), np.sum(signed > unsigned)
    if better - worse > _SIGNIFICANT * np.sqrt(better + worse):
        raise ValueError(
            "The rows have unit length, like states, but their overall sign tells their labels apart, and a "
            'state has no sign. Set the encoding to "features", or to "states" if the sign means nothing.'
        )


def check_is_lattice(bits: np.ndarray, y: Any = None) -> None:
    """Refuse bits of shape `(rows, a, b)` unless a by b is plainly a lattice."""
    _, height, width = bits.shape
    is_long = max(height, width) > _SMALL_SIDE and not height == width <= _SQUARE_SIDE
    if min(height, width) > 1 and (is_long or (height != width and _repeat_one_pattern(bits, y))):
        raise ValueError(
            f"Bits of shape {bits.shape} could be groups of shots, or shots of a {height} by {width} "
            f"lattice. For groups of {height} shots, give X.reshape(-1, {width}) and np.repeat(y, {height}). "
            "For a lattice, give X.reshape(len(X), -1)."
        )


def _repeat_one_pattern(bits: np.ndarray, y: Any) -> bool:
    """Whether each class's mean differs only along the last axis, as in groups of shots."""
    labels = np.array(list(map(str, y)) if np.iterable(y) else [])
    if len(labels) != len(bits) or len(set(labels)) > MOST_CLASSES:
        return False
    classes = [bits[labels == label].astype(float) for label in set(labels)]
    return _chance_of_spread(classes, axis=2) < _UNLIKELY < _chance_of_spread(classes, axis=1)


def _chance_of_spread(classes: list[np.ndarray], axis: int) -> float:
    """The p-value of Cochran's Q test that the places along an axis are alike."""
    statistic, degrees = 0.0, 0
    for bits in classes:
        deviations, size = bits - bits.mean(axis, keepdims=True), bits.shape[axis]
        between, within = (deviations.sum(0) ** 2).sum(axis - 1), (deviations**2).sum((0, axis))
        statistic += (size - 1) * (between[within > 0] / within[within > 0]).sum()
        degrees += (size - 1) * np.count_nonzero(within)
    return float(chdtrc(degrees, statistic)) if degrees else 1.0
