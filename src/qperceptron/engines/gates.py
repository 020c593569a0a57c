"""One-qubit gates, each held as the state that it makes from |0>.

The gate [[a, -b*], [b, a*]] is the four numbers (Re a, Im a, Re b, Im b). A pair of amplitudes has the same
form, so `multiply` both composes gates and applies them. It uses only + - *, and so serves JAX arrays, the
kernel's vectors and Numba's scalars alike.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp

from qperceptron import devices

Parts = tuple[Any, Any, Any, Any]

IDENTITY = (1.0, 0.0, 0.0, 0.0)

_SERIES_TERMS = 8  # exact to double precision below an angle of 0.5


def multiply(left: Parts, right: Parts) -> Parts:
    """The gate `left` applied after the gate, or to the amplitudes, `right`."""
    ar, ai, br, bi = left
    xr, xi, yr, yi = right
    return (
        ar * xr - ai * xi - br * yr - bi * yi,
        ar * xi + ai * xr - br * yi + bi * yr,
        ar * yr + ai * yi + br * xr - bi * xi,
        ar * yi - ai * yr + br * xi + bi * xr,
    )


def inverse(gate: Parts) -> Parts:
    return gate[0], -gate[1], -gate[2], -gate[3]


def parts(gates: jax.Array) -> Parts:
    """Split an array of gates, shape `(..., 4)`, into its four numbers."""
    # Unlike slices, whose gradients are padded and added, this has one concatenation as its gradient.
    ar, ai, br, bi = jnp.unstack(gates, axis=-1)
    return ar, ai, br, bi


def compose(later: jax.Array, earlier: jax.Array) -> jax.Array:
    """Multiply two arrays of gates, shape `(..., 4)`."""
    later, earlier = jnp.broadcast_arrays(later, earlier)  # so that the gradient has one sum, not sixteen
    return jnp.stack(multiply(parts(later), parts(earlier)), -1)


def from_euler(angles: jax.Array) -> jax.Array:
    """Angles `(..., 3)` to the gates exp(-i c Z) exp(-i b X) exp(-i a Z), shape `(..., 4)`."""
    a, b, c = jnp.unstack(angles, axis=-1)
    turned = jnp.stack([b, c + a, c - a])
    (cos_b, cos_sum, cos_gap), (sin_b, sin_sum, sin_gap) = map(jnp.unstack, cos_and_sin(turned))
    return jnp.stack([cos_b * cos_sum, -cos_b * sin_sum, sin_b * sin_gap, -sin_b * cos_gap], -1)


def from_field(field: jax.Array) -> jax.Array:
    """Vectors (x, y, z), shape `(..., 3)`, to the gates exp(-i (xX + yY + zZ)), shape `(..., 4)`."""
    x, y, z = jnp.unstack(field, axis=-1)
    cos, sinc = cos_and_sinc(x * x + y * y + z * z)
    return jnp.stack([cos, -sinc * z, sinc * y, -sinc * x], -1)


def undone(gates: jax.Array) -> jax.Array:
    """The inverses of an array of gates."""
    return jnp.stack(inverse(parts(gates)), -1)


def to_matrices(gates: jax.Array) -> jax.Array:
    """Gates `(..., 4)` to complex matrices `(..., 2, 2)`."""
    ar, ai, br, bi = parts(gates)
    a, b = jax.lax.complex(ar, ai), jax.lax.complex(br, bi)
    return jnp.stack([jnp.stack([a, -b.conj()], -1), jnp.stack([b, a.conj()], -1)], -2)


def cos_and_sinc(squared: jax.Array) -> tuple[jax.Array, jax.Array]:
    """cos(x) and sin(x)/x as functions of x**2, with every derivative finite at 0."""
    small = squared < 0.25
    angle, near = jnp.sqrt(jnp.where(small, 1.0, squared)), jnp.where(small, squared, 0.0)

    def series(offset: int) -> jax.Array:
        factors = [(-1) ** k / math.factorial(2 * k + offset) for k in reversed(range(_SERIES_TERMS))]
        return reduce(lambda total, factor: total * near + factor, factors, jnp.zeros_like(near))

    return jnp.where(small, series(0), jnp.cos(angle)), jnp.where(small, series(1), jnp.sin(angle) / angle)


def taylor_cos_and_sin(angle: Any, rounded: Callable[[Any], Any], is_double: bool) -> tuple[Any, Any]:
    """Taylor series on [-pi/2, pi/2], to the last digit of the precision."""
    half_turns = rounded(angle * (1 / math.pi))
    rest = angle - half_turns * math.pi
    sign = 1.0 - 2.0 * abs(half_turns - 2.0 * rounded(half_turns * 0.5))
    square = rest * rest
    fourth = square * square
    terms = 12 if is_double else 8

    def series(offset: int) -> Any:
        # Two interleaved Horner sums halve the chain of dependent instructions.
        factors = [(-1) ** k / math.factorial(2 * k + offset) for k in range(terms)]
        even, odd = (reduce(lambda total, f: fourth * total + f, factors[k::2][::-1]) for k in (0, 1))
        return square * odd + even

    return sign * series(0), sign * rest * series(1)


@jax.custom_jvp
def cos_and_sin(angle: jax.Array) -> tuple[jax.Array, jax.Array]:
    """On a CPU, XLA's own cosine and sine take one double at a time, and are several times slower."""
    if angle.dtype != jnp.float64 or devices.on_card():
        return jnp.cos(angle), jnp.sin(angle)
    return taylor_cos_and_sin(angle, jnp.round, is_double=True)


@cos_and_sin.defjvp
def _cos_and_sin_slopes(primals: Any, tangents: Any) -> Any:
    cos, sin = cos_and_sin(primals[0])
    return (cos, sin), (-sin * tangents[0], cos * tangents[0])
