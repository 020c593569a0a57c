"""Each input's gate as phases around a real turn, and the way back from slopes to the gate's gradient.

    [[a, -b*], [b, a*]] = diag(alpha, beta) [[c, -s], [s, c]] diag(1, alpha* beta*),   a = c alpha, b = s beta

Phases on inputs commute with everything but the next rotation. So those after one turn wait, and are
applied with those before the next.
"""

import math
from typing import Any

from qperceptron.engines.kernel.conditional import add_gate_slope
from qperceptron.engines.kernel.job import Job
from qperceptron.engines.kernel.pointers import at, is_double
from qperceptron.engines.kernel.simd import compiled

_NEGLIGIBLE = 1e-100


@compiled
def gate_offset(job: Job, gates: int, bit: int) -> int:
    return gates + 4 * (job.n_inputs - 1 - bit)


@compiled
def factor(job: Job, gates: int, bit: int) -> tuple[float, float, complex, complex]:
    """c, s, alpha and beta of the gate on one bit."""
    gate = at(job.parameters, gate_offset(job, gates, bit))
    # A zero has no phase; the nudge picks one.
    ar, ai, br, bi = gate[0] + _NEGLIGIBLE, gate[1] + 0.0, gate[2] + _NEGLIGIBLE, gate[3] + 0.0
    c, s = math.sqrt(ar * ar + ai * ai), math.sqrt(br * br + bi * bi)
    return c, s, complex(ar / c, ai / c), complex(br / s, bi / s)


@compiled
def find_turns(job: Job, gates: int, direction: float, tangents: Any, cosines: Any) -> bool:
    """Fill in each bit's tangent and cosine. Return whether the angles were halved, to be applied twice.

    Turns leave out their cosines, so gates that nearly flip their qubits would overflow without halving.
    """
    product = 1.0
    for bit in range(job.n_inputs):
        c, s, _, _ = factor(job, gates, bit)
        tangents[bit], cosines[bit] = direction * s / c, c
        product *= c
    halved = product < (1e-90 if is_double(tangents) else 1e-12)
    if halved:
        for bit in range(job.n_inputs):
            c, s, _, _ = factor(job, gates, bit)
            tangents[bit], cosines[bit] = direction * s / (1 + c), math.sqrt((1 + c) / 2)
    for bit in range(job.n_inputs, job.input_bits):
        tangents[bit], cosines[bit] = 0.0, 1.0
    return halved


@compiled
def needs_x_slope(job: Job, c: float, s: float) -> bool:
    """Whether the slope along X must be measured.

    Z before a turn is (c^2 - s^2) Z + 2 c s X after it. So the two Z slopes give the X slope for free,
    unless c s is so small that the division would cost digits.
    """
    return c * s < (1e-3 if is_double(job.state) else 3e-2)


@compiled
def add_slopes(job: Job, gates: int, bit: int, x: float, y: float, z_before: float, z_after: float) -> None:
    """Add slopes, taken beside the gate's turn, to its gradient. They may arrive in any number of calls."""
    c, s, alpha, beta = factor(job, gates, bit)
    if not needs_x_slope(job, c, s):
        x = (z_before - (c * c - s * s) * z_after) / (2 * c * s)
    add_gate_slope(job, gate_offset(job, gates, bit), -z_after, complex(y, -x) * beta * alpha.conjugate())
