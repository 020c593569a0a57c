"""Paper 1's random perceptrons."""

import numpy as np

from qperceptron.limits import check_fits
from qperceptron.model import Perceptron
from qperceptron.model.arrays import check_count, check_positive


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
