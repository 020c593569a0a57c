"""Diagonal phases, and the instruction for a program's `Diagonal`."""

from typing import Any

from qperceptron.engines.kernel.job import CHUNK, Job, share
from qperceptron.engines.kernel.pointers import cell, clear, lane_bits, local, parity_sign
from qperceptron.engines.kernel.simd import Index, Pointer, Vector, compiled, repeat, traced
from qperceptron.engines.kernel.tables import cos_and_sin, tabulate, untabulate

Complex = tuple[Vector, Vector]

_PHASES = 2 * CHUNK
_PER_BIT, _TWO_PER_BIT = 3, 6  # vectors that hold one or two numbers for each bit of a chunk, and one more


def times(left: Complex, right: Complex) -> Complex:
    return left[0] * right[0] - left[1] * right[1], left[0] * right[1] + left[1] * right[0]


def phase_slope(state: Complex, costate: Complex, total: Vector | float = 0.0) -> Vector:
    """`total` plus Im(costate* state): the slope of the loss along exp(-i angle)."""
    return total + costate[0] * state[1] - costate[1] * state[0]


@traced
def _exponentiate(phases: Pointer, energies: Pointer, count: Index, time: Vector) -> None:
    for k in repeat(count):
        cos, sin = cos_and_sin(time * energies[k])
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


@traced
def scale(scaled: Pointer, cells: Pointer, count: Index, real: Vector, imaginary: Vector) -> None:
    for k in repeat(count):
        (scaled + 2 * k).store(times((cells + 2 * k).load(2), (real, imaginary)))


@compiled
def multiply_out(job: Job, first: complex, ratios: Any, phases: Any) -> None:
    """Fill a chunk with `first` times the ratio of each set bit. `ratios` holds real and imaginary parts."""
    lanes = 1 << lane_bits(phases)
    for lane in range(lanes):
        value = first
        for bit in range(lane_bits(phases)):
            if lane >> bit & 1:
                value *= complex(ratios[2 * bit], ratios[2 * bit + 1])
        phases[lane], phases[lanes + lane] = value.real, value.imag
    bit, size = lane_bits(phases), 1
    while size < job.chunk_cells:
        scale(cell(phases, size), phases, size, ratios[2 * bit], ratios[2 * bit + 1])
        bit, size = bit + 1, 2 * size


@compiled
def _phase_changes(job: Job, op: Any, first_cell: int, scratch: Any, phases: Any) -> None:
    """A chunk's phases over the first chunk's. Terms have at most two qubits, so this factors into bits."""
    angles, turns = local(phases, _PER_BIT), local(phases, _TWO_PER_BIT)
    ratios = local(job.gradient, _TWO_PER_BIT)
    lanes, size = 1 << lane_bits(phases), job.chunk_cells << lane_bits(phases)
    bits = lane_bits(phases)
    while 1 << bits < size:
        bits += 1
    scratch[0] = 0.0
    for bit in range(bits):
        scratch[1 << bit] = 0.0
    for term in range(op.n_terms):
        mask = job.masks[op.first_term + term]
        change = parity_sign(mask & first_cell * lanes) - 1
        scratch[mask & (size - 1)] += change * job.parameters[op.coefficients + term]
    clear(angles, _PER_BIT * lanes)
    angles[bits] = scratch[0]
    for bit in range(bits):
        angles[bit] = -2 * scratch[1 << bit]
        angles[bits] += scratch[1 << bit]
    _exponentiate(turns, angles, bits // lanes + 1, job.parameters[op.duration])
    for bit in range(bits + 1):
        real = bit + (bit & -lanes)
        ratios[2 * bit], ratios[2 * bit + 1] = turns[real], turns[real + lanes]
    multiply_out(job, complex(ratios[2 * bits], ratios[2 * bits + 1]), ratios, phases)


@compiled
def phase(job: Job, op: Any, undo: bool) -> None:
    """Apply a diagonal, or collect its gradient and take it off the state and costate."""
    energies, slopes = local(job.state, CHUNK), local(job.state, CHUNK)
    first_phases, later_phases = local(job.state, _PHASES), local(job.state, _PHASES)
    cells, span = job.chunk_cells, op.table_sectors * job.sector_cells
    time = job.parameters[op.duration]
    tabulate(job, op, 0, 0.0, energies)
    _exponentiate(first_phases, energies, cells, time)
    first, last = share(job, span // cells)
    for start in range(first * cells, last * cells, cells):
        phases = first_phases
        if start:
            phases = later_phases
            _phase_changes(job, op, start, energies, phases)
            _multiply(phases, first_phases, cells)
        if undo:
            clear(slopes, cells << lane_bits(slopes))
        for k in range(start, job.n_states * job.state_cells, span):
            if undo:
                _divide(cell(job.state, k), cell(job.costate, k), phases, slopes, cells)
            else:
                _multiply(cell(job.state, k), phases, cells)
        if undo:
            job.gradient[op.duration] += untabulate(job, op, start, slopes, time)
