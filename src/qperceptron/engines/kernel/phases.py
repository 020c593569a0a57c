"""Diagonal phases, and the instruction for a program's `Diagonal`."""

from typing import Any

from qperceptron.engines.kernel.job import CHUNK, Job, share
from qperceptron.engines.kernel.pointers import cell, clear, lane_bits, local
from qperceptron.engines.kernel.simd import Index, Pointer, Vector, compiled, repeat, traced
from qperceptron.engines.kernel.tables import cos_and_sin, tabulate, untabulate

Complex = tuple[Vector, Vector]

_PHASES = 2 * CHUNK


def times(left: Complex, right: Complex) -> Complex:
    return left[0] * right[0] - left[1] * right[1], left[0] * right[1] + left[1] * right[0]


def phase_slope(state: Complex, costate: Complex, total: Vector | float = 0.0) -> Vector:
    """`total` plus Im(costate* state): the slope of the loss along exp(-i angle)."""
    return total + costate[0] * state[1] - costate[1] * state[0]


@traced
def _exponentiate(phases: Pointer, angles: Pointer, count: Index) -> None:
    for k in repeat(count):
        cos, sin = cos_and_sin(angles[k])
        (phases + 2 * k).store((cos, -sin))


@traced
def _multiply(state: Pointer, phases: Pointer, count: Index) -> None:
    for k in repeat(count):
        (state + 2 * k).store(times((state + 2 * k).load(2), (phases + 2 * k).load(2)))


@traced
def _divide(state: Pointer, costate: Pointer, phases: Pointer, slopes: Pointer, count: Index) -> None:
    for k in repeat(count):
        amplitude, dual, (cos, sin) = ((data + 2 * k).load(2) for data in (state, costate, phases))
        slopes[k] = phase_slope(amplitude, dual, slopes[k])
        (state + 2 * k).store(times(amplitude, (cos, -sin)))
        (costate + 2 * k).store(times(dual, (cos, -sin)))


@compiled
def phase(job: Job, op: Any, undo: bool) -> None:
    """Apply a diagonal, or collect its gradient and take it off the state and costate."""
    angles, phases = local(job.state, CHUNK), local(job.state, _PHASES)
    cells, span = job.chunk_cells, op.table_sectors * job.sector_cells
    first, last = share(job, span // cells)
    for start in range(first * cells, last * cells, cells):
        tabulate(job, op, start, 0.0, angles)
        _exponentiate(phases, angles, cells)
        slopes = angles
        clear(slopes, cells << lane_bits(slopes))
        for k in range(start, job.n_states * job.state_cells, span):
            if undo:
                _divide(cell(job.state, k), cell(job.costate, k), phases, slopes, cells)
            else:
                _multiply(cell(job.state, k), phases, cells)
        if undo:
            untabulate(job, op, start, slopes)
