"""Tables over one chunk of basis states: sums of Z products, their transpose, and sines and cosines.

A sum of Z products is the Walsh-Hadamard transform of its coefficients, and that is a turn with tangent 1
on every bit. Tables are made when needed and dropped, so memory does not grow with depth.
"""

from typing import Any

from qperceptron.engines.gates import taylor_cos_and_sin
from qperceptron.engines.kernel.job import Job
from qperceptron.engines.kernel.pointers import clear, lane_bits, local, parity_sign
from qperceptron.engines.kernel.simd import Vector, compiled
from qperceptron.engines.kernel.turns import turn_bits


@compiled
def transform(job: Job, table: Any, tangent: float) -> None:
    """Turn every bit of a real table: by 1 from coefficients to values, by -1 for the transpose."""
    tangents = local(table, 3)
    bits = lane_bits(table)
    while job.chunk_cells << lane_bits(table) > 1 << bits:
        bits += 1
    for bit in range(bits):
        tangents[bit] = tangent
    turn_bits(table, job.chunk_cells, 1, 0, bits, tangents)


@compiled
def tabulate(job: Job, op: Any, first_cell: int, constant: float, table: Any) -> None:
    """The instruction's sum of Z products, plus a constant, on the chunk that starts at `first_cell`."""
    size = job.chunk_cells << lane_bits(table)
    last = (first_cell << lane_bits(table)) + size - 1
    clear(table, size)
    table[0] = constant
    for term in range(op.n_terms):
        mask = job.masks[op.first_term + term]
        table[mask & (size - 1)] += parity_sign(mask & last) * job.parameters[op.coefficients + term]
    transform(job, table, 1.0)


@compiled
def untabulate(job: Job, op: Any, first_cell: int, slopes: Any, factor: float) -> float:
    """From the slopes of a table times `factor`, add to its coefficients' gradient.

    The factor's slope is returned, and the constant's slope is left in `slopes[0]`.
    """
    size = job.chunk_cells << lane_bits(slopes)
    last = (first_cell << lane_bits(slopes)) + size - 1
    transform(job, slopes, -1.0)
    total = 0.0
    for term in range(op.n_terms):
        mask = job.masks[op.first_term + term]
        slope = parity_sign(mask & last) * slopes[mask & (size - 1)]
        job.gradient[op.coefficients + term] += factor * slope
        total += job.parameters[op.coefficients + term] * slope
    return total


def cos_and_sin(angle: Vector) -> tuple[Vector, Vector]:
    return taylor_cos_and_sin(angle, Vector.rounded, is_double=angle.is_double)
