"""A reservoir's readout, in closed form."""

from collections.abc import Iterable
from typing import Any

import numpy as np

_PENALTIES = np.geomspace(1e-9, 1e1, 41)  # over the largest eigenvalue
_FOLDS = 5


def solve(
    parts: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]], size: float, penalty: float | None
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Ridge regression from batches of values, targets and weights. Memory does not grow with the rows.

    The weights are scaled to sum to `size`. Without a `penalty`, cross-validation chooses one. Returns the
    coefficients, the bias, the penalty, and the mean squared error to expect on new rows.
    """
    folds: Any = 0.0
    for values, targets, weights in parts:
        columns, n_values = np.column_stack([np.ones(len(values)), values, targets]), values.shape[1]
        shuffled = np.random.default_rng(0).permutation(len(values))
        groups = (shuffled[k::_FOLDS] for k in range(_FOLDS))
        folds = folds + np.array([(columns[rows].T * weights[rows]) @ columns[rows] for rows in groups])
    folds *= size / folds[:, 0, 0].sum()
    whole = _Path(folds.sum(0), n_values)
    penalties = _PENALTIES * max(whole.levels.max(), 1e-6) if penalty is None else [max(penalty, 1e-12)]
    errors = np.zeros(len(penalties))
    for held in (fold for fold in folds if 0 < fold[0, 0] < (1 - 1e-9) * size):
        path = _Path(folds.sum(0) - held, n_values)
        for k, each in enumerate(penalties):
            coefficients, bias = path.at(each)
            residual = np.vstack([bias, coefficients, -np.eye(len(bias))])
            errors[k] += (residual * (held @ residual)).sum() / size / len(bias)
    best = errors.argmin()
    return *whole.at(penalties[best]), float(penalties[best]), float(errors[best])


class _Path:
    """The solutions for all penalties, from the summed products of the columns (1, values, targets)."""

    def __init__(self, moments: np.ndarray, n_values: int) -> None:
        means = moments[0, 1:] / moments[0, 0]
        spread = moments[1:, 1:] - moments[0, 0] * np.outer(means, means)
        levels, self._vectors = np.linalg.eigh(spread[:n_values, :n_values])
        self.levels, self._overlaps = np.maximum(levels, 0), self._vectors.T @ spread[:n_values, n_values:]
        self._value_means, self._target_means = means[:n_values], means[n_values:]

    def at(self, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        coefficients = self._vectors @ (self._overlaps / (self.levels + penalty)[:, None])
        return coefficients, self._target_means - self._value_means @ coefficients
