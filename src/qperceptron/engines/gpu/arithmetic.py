"""What the three operations do to the 16 amplitudes that one thread holds, and their gradients.

Bit k of an amplitude's number is bit k of the window. A `Side` is the state's amplitudes or the costate's.
The gradient along the angle of exp(-i angle P) is Im <costate|P|state>.
"""

from collections.abc import Sequence
from typing import Any

from qperceptron.engines import gates
from qperceptron.engines.gpu.instructions import HELD
from qperceptron.engines.gpu.symbolic import Number

Amplitude = tuple[Number, Number]
Side = list[Amplitude]

_TINY_SQUARE = 1e-30  # keeps a pulse without field or drive away from 0 / 0


def times_phases(side: Side, phases: Sequence[Amplitude], inverse: bool) -> Side:
    products = []
    for (real, imaginary), (cos, sin) in zip(side, phases, strict=True):
        if inverse:
            sin = -sin
        products.append((cos * real - sin * imaginary, cos * imaginary + sin * real))
    return products


def turned(side: Side, bit: int, tangent: Number) -> Side:
    """A real rotation of one bit, without its factor of the cosine."""
    side = list(side)
    for zero, one in _partners(bit):
        (ar, ai), (br, bi) = side[zero], side[one]
        side[zero], side[one] = (ar - tangent * br, ai - tangent * bi), (br + tangent * ar, bi + tangent * ai)
    return side


def x_and_y_gradients(state: Side, costate: Side, bit: int) -> tuple[Number, Number]:
    x: Any = -0.0  # adding this is free, unlike adding +0.0
    y: Any = -0.0
    for zero, one in _partners(bit):
        (ar, ai), (br, bi), (cr, ci), (dr, di) = state[zero], state[one], costate[zero], costate[one]
        x = x + cr * bi - ci * br + dr * ai - di * ar
        y = y + dr * ar + di * ai - cr * br - ci * bi
    return x, y


def z_gradients(state: Side, costate: Side) -> list[Number]:
    """For each product of Z in the window. The compiler drops those that go unused."""
    return walsh([cr * ai - ci * ar for (ar, ai), (cr, ci) in zip(state, costate, strict=True)])


def pulsed(sides: list[Side], fields: list[Number], drive: Number) -> tuple[list[Side], list[Number], Number]:
    """exp(-i (field Z + drive X)) on bit 0, with a field for each of the eight pairs.

    Given a costate too, it undoes that instead, and also gives the gradients along the fields and the drive.
    """
    backward, drive_squared = len(sides) == 2, drive * drive + _TINY_SQUARE
    results, along_fields = [list(side) for side in sides], []
    along_drive: Any = -0.0
    for field, (zero, one) in zip(fields, _partners(0), strict=True):
        square = field * field + drive_squared
        reciprocal = square.inverse_root()
        cos, sin = cos_and_sin(square * reciprocal)
        sinc = sin * reciprocal
        scale = sinc if backward else -sinc
        z, x = scale * field, scale * drive
        for side, result in zip(sides, results, strict=True):
            (ar, ai), (br, bi) = side[zero], side[one]
            result[zero] = cos * ar - z * ai - x * bi, cos * ai + z * ar + x * br
            result[one] = cos * br + z * bi - x * ai, cos * bi - z * br + x * ar
        if backward:
            state, costate = results[0][zero] + results[0][one], sides[1][zero] + sides[1][one]
            along_cos, along_z, _, along_x = gates.multiply(costate, gates.inverse(state))
            along_axis = (field * along_z + drive * along_x) * reciprocal
            radial = (sinc - cos) * reciprocal * along_axis - sinc * along_cos
            along_fields.append(radial * field - sinc * along_z)
            along_drive = along_drive + radial * drive - sinc * along_x
    return results, along_fields, along_drive


def cos_and_sin(angle: Number) -> Amplitude:
    return gates.taylor_cos_and_sin(angle, lambda value: value.call("rint"), angle.is_double)


def walsh(values: list[Number]) -> list[Number]:
    """From the coefficients of all products of Z to their sum on each basis state, and the transpose too."""
    for _ in range(len(values).bit_length() - 1):
        pairs = list(zip(values[::2], values[1::2], strict=True))
        values = [a + b for a, b in pairs] + [a - b for a, b in pairs]
    return values


def signed(value: Number, bits: Number) -> Number:
    """Negated if an odd number of the bits are set."""
    return (bits.call("ctpop") & 1).choose(value, -value)


def _partners(bit: int) -> list[tuple[int, int]]:
    return [(k, k + 2**bit) for k in range(HELD) if not k & 2**bit]
