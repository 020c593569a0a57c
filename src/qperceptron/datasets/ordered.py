"""Noisy product states of a Rydberg chain's ordered phases (section V)."""

import re
from collections.abc import Sequence

import numpy as np

from qperceptron.model import ProductStates
from qperceptron.model.arrays import check_count


def phase_patterns(phase: str, n_sites: int = 8) -> np.ndarray:
    """Every shift of the pattern of "Z2", "Z3" and so on, shape `(period, n_sites)`.

    Examples:
        >>> phase_patterns("Z2", 4).tolist()
        [[1, 0, 1, 0], [0, 1, 0, 1]]
    """
    if not re.fullmatch("Z[1-9][0-9]*", phase):
        raise ValueError(f'A phase is "Z2", "Z3" and so on, or "disordered"; got {phase!r}.')
    period = int(phase[1:])
    if period > n_sites:
        raise ValueError(f"{phase} needs at least {period} sites, got {n_sites}.")
    return (np.arange(n_sites) % period == np.arange(period)[:, None]).astype(np.uint8)


def phases(
    names: Sequence[str] = ("Z2", "Z3"),
    n_per_class: int = 36,
    *,
    error: float = 0.3,
    n_sites: int = 8,
    seed: int | np.random.Generator | None = None,
) -> tuple[ProductStates, np.ndarray]:
    """Shuffled states of the named phases, and their names as labels.

    In an ordered phase, each site keeps its pattern's bit with a probability drawn from [1 - error, 1), and
    the shifts of the pattern take turns. In "disordered", each site's probability of |1> is uniform.
    Amplitudes are the square roots of these probabilities.

    Examples:
        >>> states, labels = phases(["Z2", "disordered"], 5, seed=0)
        >>> states.amplitudes.shape, sorted(set(labels.tolist()))
        ((10, 8, 2), ['Z2', 'disordered'])
    """
    check_count(n_per_class, "n_per_class")
    check_count(n_sites, "n_sites")
    if not 0 <= error <= 1:
        raise ValueError(f"`error` is a probability between 0 and 1, got {error}.")
    names = [names] if isinstance(names, str) else names
    rng = np.random.default_rng(seed)

    def excitations(name: str) -> np.ndarray:
        draws = rng.random((n_per_class, n_sites))
        if name == "disordered":
            return draws
        return abs(np.resize(phase_patterns(name, n_sites), draws.shape) - error * draws)

    order = rng.permutation(len(names) * n_per_class)
    ones = np.concatenate([excitations(name) for name in names])[order]
    return ProductStates(np.sqrt(np.stack([1 - ones, ones], -1))), np.repeat(names, n_per_class)[order]
