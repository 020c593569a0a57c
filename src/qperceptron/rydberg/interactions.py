"""How strongly pairs of atoms interact, and those interactions as products of Pauli operators."""

import math
from itertools import combinations
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.model.splitting import Terms

MAGIC_ANGLE = math.acos(3**-0.5)  # to the field: atoms on such a line do not exchange excitations
C6_RB70 = 5420158.53  # rad/us um^6, rubidium's 70S, as in Pulser
C6_RB60 = 865723.02  # its 60S
C3_RB60 = 19071.45  # rad/us um^3, rubidium's 60S and 60P, as in Pulser

_GHZ = 2e3 * math.pi
# C6 between two inputs, an input and an output, and two outputs. `docs/rydberg.md` gives the sources.
SPECIES = {
    "Rb70": (C6_RB70,) * 3,
    "Rb81-Cs81": (4814 * _GHZ, 5779 * _GHZ, 3688 * _GHZ),
    "paper": (4814 * _GHZ, 21.9 * 4814 * _GHZ, 0.77 * 4814 * _GHZ),
}
Species = str | float | tuple[float, float, float]


def c6_matrix(species: Species, n_inputs: int, n_outputs: int) -> np.ndarray:
    """Each pair's C6, for a name in `SPECIES`, one C6 for all pairs, or three like those there."""
    values = np.ravel(SPECIES.get(species, species) if isinstance(species, str) else species)
    if values.dtype.kind not in "if" or len(values) not in (1, 3) or not np.isfinite(values).all():
        raise ValueError(
            f"`species` must be one of {list(SPECIES)}, a C6, or three of them, got {species!r}."
        )
    is_output = (np.arange(n_inputs + n_outputs) >= n_inputs).astype(int)
    return np.resize(values.astype(float), 3)[is_output[:, None] + is_output[None]]


def _separations(positions: Any) -> tuple[jax.Array, jax.Array]:
    """The vectors between atoms, and their inverse squared lengths: 0 from an atom to itself."""
    vectors = positions[:, None] - positions[None]
    same = np.eye(len(positions), dtype=bool)
    return vectors, jnp.where(same, 0, 1 / jnp.where(same, 1, (vectors**2).sum(-1)))


def van_der_waals(positions: Any, c6: Any) -> jax.Array:
    """V = C6 / R^6 for each pair, shape `(atoms, atoms)`."""
    return c6 * _separations(positions)[1] ** 3


def flip_flop(positions: Any, c3: Any, axis: Any) -> jax.Array:
    """J = C3 (1 - 3 cos^2 theta) / (2 R^3) for each pair: the coefficient of XX + YY.

    Theta is the pair's angle to the field's `axis`, a vector of three numbers.
    """
    vectors, inverse = _separations(positions)
    axis = jnp.asarray(axis, inverse.dtype)
    cosines = (vectors @ axis[: vectors.shape[-1]]) ** 2 * inverse / (axis @ axis)
    return c3 / 2 * (1 - 3 * cosines) * inverse**1.5


def pauli_terms(n_atoms: int) -> Terms:
    """The constant, each atom, and each pair."""
    return tuple(term for size in range(3) for term in combinations(range(n_atoms), size))


def pauli_energies(shifts: jax.Array, exchange: jax.Array | None = None) -> jax.Array:
    """The coefficients of `pauli_terms`, shape `(1 or 3, terms)`, as `splitting.split` takes them.

    `shifts` act on pairs that are both in |1>. With an `exchange`, they act on pairs that are both in |0>.
    """
    pairs = np.triu_indices(len(shifts), 1)
    singles = shifts.sum(1) * (-1 if exchange is None else 1)
    z = jnp.concatenate([shifts.sum()[None] / 2, singles, shifts[pairs]]) / 4
    if exchange is None:
        return z[None]
    x = jnp.pad(exchange[pairs], (1 + len(shifts), 0))
    return jnp.stack([z, x, x])
