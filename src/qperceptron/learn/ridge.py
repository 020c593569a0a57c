"""A reservoir's readout, in closed form."""

from collections.abc import Iterable

import numpy as np

_PENALTIES = np.geomspace(1e-9, 1e1, 41)  # over the largest eigenvalue


def solve(
    parts: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]], size: float, penalty: float | None
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Ridge regression from batches of values, targets and weights. Memory does not grow with the rows.

    Without a `penalty`, generalised cross-validation for `size` rows chooses one. Returns the coefficients,
    the bias, the penalty, and the mean squared error to expect on new rows.
    """
    moments, n_values = 0.0, 0
    for values, targets, weights in parts:
        columns, n_values = np.column_stack([np.ones(len(values)), values, targets]), values.shape[1]
        moments = moments + (columns.T * weights) @ columns
    moments = np.asarray(moments) / np.asarray(moments)[0, 0]
    means = moments[0, 1:]
    spread = size * (moments[1:, 1:] - np.outer(means, means))
    levels, vectors = np.linalg.eigh(spread[:n_values, :n_values])
    levels, overlaps = np.maximum(levels, 0), vectors.T @ spread[:n_values, n_values:]
    penalties = _PENALTIES * max(levels.max(), 1e-6) if penalty is None else np.array([max(penalty, 1e-12)])
    inverse = 1 / (levels[None] + penalties[:, None])
    residual = spread[n_values:, n_values:].trace() - (2 * inverse - levels * inverse**2) @ (overlaps**2).sum(
        1
    )
    freedom = np.maximum(1 - (1 + inverse @ levels) / size, 1e-3)
    errors = np.maximum(residual, 0) / size / freedom**2 / overlaps.shape[1]
    best = errors.argmin()
    coefficients = vectors @ (inverse[best][:, None] * overlaps)
    return (
        coefficients,
        means[n_values:] - means[:n_values] @ coefficients,
        float(penalties[best]),
        float(errors[best]),
    )
