"""Paper 1's random perceptrons."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from qperceptron.limits import check_fits
from qperceptron.model import Perceptron
from qperceptron.model.arrays import check_count, check_positive, map_in_batches


def random_ensemble(
    n_inputs: int,
    n_layers: int,
    count: int,
    *,
    tau: float = 1.0,
    x_width: float = 2 * np.pi,
    z_width: float = 2 * np.pi,
    seed: int | np.random.Generator | None = None,
) -> Perceptron:
    """`count` one-output perceptrons, stacked along a first axis for `jax.vmap`. Their time is frozen.

    Couplings are uniform in [-pi, pi], detunings and drives in [0, 2 pi], and angles in [0, width].
    """
    for name, size in ("n_inputs", n_inputs), ("n_layers", n_layers), ("count", count):
        check_count(size, name)
    for name, value in ("tau", tau), ("x_width", x_width), ("z_width", z_width):
        check_positive(value, name, or_zero=True)
    check_fits(500 * count * n_layers * (n_inputs + 1), f"{count} perceptrons", "Use a smaller `count`.")
    rng = np.random.default_rng(seed)
    arrays: list = [
        rng.uniform(0, [z_width, x_width, z_width], (count, n_layers, 2, n_inputs + 1, 3)),
        rng.uniform(-np.pi, np.pi, (count, n_layers, 1, n_inputs)),
        *rng.uniform(0, 2 * np.pi, (2, count, n_layers, 1)),
        np.full((count, 1), float(tau)),
    ]
    return Perceptron(*arrays, n_inputs=int(n_inputs), n_outputs=1, n_layers=int(n_layers)).freeze("taus")  # type: ignore[misc]


def map_members(function: Callable[[Perceptron], Any], ensemble: Perceptron, limit: int) -> np.ndarray:
    """Join `function(members)` over batches of at most `limit` members."""
    check_ensemble(ensemble)
    return map_in_batches(
        lambda rows: function(jax.tree.map(lambda array: array[rows], ensemble)), len(ensemble.taus), limit
    )


def check_ensemble(ensemble: Perceptron) -> None:
    if ensemble.taus.ndim != 2:
        raise ValueError("This takes stacked perceptrons, as from `random_ensemble`, not a single one.")
