"""Ground states of a chain of Rydberg atoms."""

from typing import Any

import numpy as np
from scipy.linalg import eigh

from qperceptron.limits import check_fits
from qperceptron.model.arrays import as_finite, check_count
from qperceptron.model.states import z_signs


def chain_ground_states(points: Any, n_sites: int = 7) -> np.ndarray:
    """The exact ground state at each point, shape `(points, 2**n_sites)`, with every pair's interaction.

    A point is the detuning over the Rabi frequency, and the blockade radius over the spacing.

    Examples:
        >>> format(abs(chain_ground_states([[4, 1.3]])).argmax(), "07b")
        '1010101'
    """
    check_count(n_sites, "n_sites")
    points = as_finite(points, "points", 2)
    if points.shape[1] != 2:
        raise ValueError(f"`points` must have shape (points, 2), got {points.shape}.")
    check_fits(40 << 2 * n_sites, f"Diagonalising {n_sites} sites", "Use fewer sites.")
    bits, index, sites = z_signs(n_sites) < 0, np.arange(2**n_sites), np.arange(n_sites)
    pairs = np.triu(np.maximum(sites[None] - sites[:, None], 1) ** -6.0, 1)
    drive, shifts = (np.bitwise_count(index[:, None] ^ index) == 1) / 2, ((bits @ pairs) * bits).sum(1)
    hamiltonians = (
        drive + np.diag(radius**6 * shifts - detuning * bits.sum(1)) for detuning, radius in points
    )
    states = np.array([eigh(each, subset_by_index=(0, 0))[1][:, 0] for each in hamiltonians])
    # The signs are known, since flipping them by parity makes every entry off the diagonal negative.
    return abs(states) * (-1.0) ** bits.sum(1)
