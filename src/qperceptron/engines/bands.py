"""A pulse as a short sum of product operators.

As a function of the field h = sum_i J_i Z_i - detuning, an output's 2x2 block is band-limited: an integral of
C(k) exp(-i k h) over |k| <= tau, with Bessel functions for C, plus a term at each end. Each exp(-i k h) is a
product of one-qubit phases, so Gauss-Legendre quadrature gives the sum. `docs/engines.md` has the formulas.
"""

from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import j0, j1, roots_legendre

from qperceptron.engines import gates
from qperceptron.engines.program import ConditionalRotation, PauliString, Program, Rotation

TILE = 8  # counts of terms are multiples of this
MAX_TILES = 64
MAX_DRIVE_AREA = 80.0  # |drive| tau, up to which the inner rule and the table of Bessel functions hold
PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])

_INNER_NODES = 64
_DEGREE = 11
# By bytes in a number: the terms' rounding over (drive times tau)**2, and the least tolerance that is held.
_ROUNDING, _LEAST_TOLERANCE = {4: 6e-8, 8: 1e-14}, {4: 1e-4, 8: 1e-12}


class Layers(NamedTuple):
    """A perceptron's program, taken apart."""

    rotations: jax.Array  # before each pulse: (states or 1, layers, qubits, 2, 2)
    last: jax.Array  # (states or 1, qubits, 2, 2)
    couplings: jax.Array  # (layers, outputs, inputs)
    detuning: jax.Array
    drive: jax.Array
    taus: jax.Array

    @classmethod
    def of(cls, program: Program) -> "Layers":
        match program.blocks:
            case ((Rotation() as before, ConditionalRotation() as pulse), (Rotation() as last,)):
                rotations = gates.to_matrices(before.gates[:, :, 0].swapaxes(0, 1))
                fields = pulse.couplings[:, 0, 0], pulse.detuning[:, 0, 0], pulse.drive[:, 0, 0]
                return cls(rotations, gates.to_matrices(last.gates[0, :, 0]), *fields, pulse.time[0, 0])
        raise ValueError("This engine runs only layers of rotations and exact pulses: no input drive.")


def output_axis(string: PauliString, n_inputs: int) -> tuple[int, int] | None:
    """For X, Y or Z on one output alone: that output, and 0, 1 or 2."""
    qubits = string.flips | string.signs
    if len(qubits) != 1 or min(qubits) < n_inputs:
        return None
    return min(qubits) - n_inputs, (1 if string.signs else 0) if string.flips else 2


def tiles_needed(area: Any, digits: float) -> Any:
    """About how many tiles give that many digits. `area` is tau times the generalised field."""
    return (area / 2 + 3.9 * (digits / 10) ** (2 / 3) * area ** (1 / 3) + 0.28 * digits + 2) // TILE + 1


def is_drive_too_strong(layers: Layers, tolerance: float) -> jax.Array:
    """Whether the terms, which grow with the drive and then cancel, miss the tolerance at any count."""
    area, size = abs(layers.drive).max() * abs(layers.taus).max(), layers.taus.dtype.itemsize
    return (area > MAX_DRIVE_AREA) | (_ROUNDING[size] * area**2 > max(tolerance, _LEAST_TOLERANCE[size]))


@cache
def _rules() -> np.ndarray:
    """For each count of tiles, nodes and weights. The two ends come first, without weight."""
    table = np.zeros((MAX_TILES + 1, 2, MAX_TILES * TILE))
    table[:, 0, :2] = 1, -1
    for tiles in range(1, MAX_TILES + 1):
        table[tiles, :, 2 : tiles * TILE] = roots_legendre(tiles * TILE - 2)
    return table


def rule(tiles: jax.Array, first: Any, count: int, dtype: Any) -> tuple[jax.Array, jax.Array]:
    """`count` nodes in [-1, 1] and their weights, from index `first` on. Past the rule's end, both are 0."""
    nodes, weights = jax.lax.dynamic_slice_in_dim(jnp.asarray(_rules(), dtype)[tiles], first, count, 1)
    return nodes, weights


@cache
def _bessel_pieces() -> np.ndarray:
    """Polynomials for J0(x) and J1(x) / x on each interval of width 1."""
    nodes = np.cos(np.pi * (np.arange(_DEGREE + 1) + 0.5) / (_DEGREE + 1))
    x = np.arange(2 * MAX_DRIVE_AREA + 1)[None] + (nodes[:, None] + 1) / 2
    return np.stack([np.linalg.solve(np.vander(nodes), values) for values in (j0(x), j1(x) / x)], -1)


def _bessel(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """J0(x) and J1(x) / x. JAX's own Bessel functions fail near 0."""
    pieces, size = jnp.asarray(_bessel_pieces(), x.dtype), abs(x)
    index = jnp.minimum(size.astype(int), pieces.shape[1] - 1)
    place, total = (2 * (size - index) - 1)[..., None], jnp.zeros((*x.shape, 2), x.dtype)
    for coefficients in pieces[:, index]:
        total = total * place + coefficients
    return total[..., 0], total[..., 1]


def pulse_terms(
    nodes: jax.Array, weights: jax.Array, detuning: Any, drive: Any, tau: Any
) -> tuple[jax.Array, jax.Array]:
    """Frequencies k and matrices C, with exp(-i tau H) = sum C exp(-i k sum_i J_i Z_i)."""
    area = drive * tau
    flip, stay = _bessel(area * jnp.sqrt(1 - nodes**2))
    flip, stay = -0.5j * area * weights * flip, -(area**2) / 2 * weights * stay
    zero, one = stay * (1 + nodes) + (nodes == 1), stay * (1 - nodes) + (nodes == -1)
    matrices = jnp.stack([jnp.stack([zero, flip], -1), jnp.stack([flip, one], -1)], -2)
    return tau * nodes, matrices * jnp.exp(1j * tau * nodes * detuning)[:, None, None]


def folded_terms(
    nodes: jax.Array, weights: jax.Array, detuning: Any, drive: Any, tau: Any
) -> tuple[jax.Array, jax.Array]:
    """Frequencies k and matrices R, which fold a pulse into the measurement after it.

    With U the pulse, U^+ (v . sigma) U is the Hermitian part of sum (R v) . sigma exp(-i k sum_i J_i Z_i).
    """
    s, weights, area = (1 + nodes) / 2, weights / 2, 2 * drive * tau
    inner_nodes, inner_weights = (array.astype(nodes.dtype) for array in roots_legendre(_INNER_NODES))
    later = s[:, None] + (1 - s[:, None]) * np.append((1 + inner_nodes) / 2, 1).astype(nodes.dtype)[None]
    zeroth, first = _bessel(area * jnp.sqrt((later - s[:, None]) * (later + s[:, None])))
    zeroth_sum, first_sum = ((1 - s) / 2 * (values[:, :-1] @ inner_weights) for values in (zeroth, first))
    # With w the precession's rate and T = 2 tau, the parts of cos(wT), sin(wT) / w and (1 - cos(wT)) / w^2.
    cos = (nodes == 1) - area**2 * weights * first[:, -1]
    h_sin = 1j * ((nodes == 1) - area**2 * weights * s * first[:, -1])
    drive_sin = area * weights * zeroth[:, -1]
    drive_drive = area**2 * weights * zeroth_sum
    h_drive = 1j * area * weights * (1 - area**2 * s * first_sum)
    rows = (
        (cos + drive_drive, h_sin, h_drive),
        (-h_sin, cos, drive_sin),
        (h_drive, -drive_sin, (nodes == -1) - drive_drive),
    )
    matrices = jnp.stack([jnp.stack(row, -1) for row in rows], -2)
    return 2 * tau * s, matrices * jnp.exp(2j * tau * s * detuning)[:, None, None]


def measured_axes(last: jax.Array) -> jax.Array:
    """For gates G `(..., 2, 2)`, the vectors v with G^+ sigma_p G = v . sigma, shape `(..., p, 3)`."""
    paulis = PAULIS.astype(last.dtype)
    return (
        jnp.einsum("...ba,pbc,...cd,qda->...pq", last.conj(), paulis, last, paulis, precision="highest").real
        / 2
    )
