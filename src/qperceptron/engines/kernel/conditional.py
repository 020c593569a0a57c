"""The instruction for a conditional rotation of one output, with the gate that follows it folded in."""

from typing import Any

from qperceptron.engines.gates import Parts, inverse, multiply
from qperceptron.engines.kernel.job import CHUNK, Job, share
from qperceptron.engines.kernel.pointers import at, cell, clear, lane_bits, local
from qperceptron.engines.kernel.simd import Index, Pointer, Vector, compiled, repeat, traced
from qperceptron.engines.kernel.tables import cos_and_sin, tabulate, untabulate

compiled(multiply)

_TINY = 1e-30  # added to the squared rate, so that sin(rate time) / rate needs no special case at 0
_THREE_TABLES, _FOUR_TABLES = 3 * CHUNK, 4 * CHUNK


def _gate(parameters: Pointer) -> Parts:
    return parameters.broadcast(0), parameters.broadcast(1), parameters.broadcast(2), parameters.broadcast(3)


def _pair(data: Pointer, gap: Index) -> Parts:
    return (*data.load(2), *(data + gap).load(2))


def _store_pair(data: Pointer, gap: Index, amplitudes: Parts) -> None:
    data.store(amplitudes[:2])
    (data + gap).store(amplitudes[2:])


@traced
def _tabulate_blocks(
    blocks: Pointer,
    pulses: Pointer,
    fields: Pointer,
    count: Index,
    drive: Vector,
    time: Vector,
    gate: Pointer,
) -> None:
    """Fill `pulses` with cos(w t), sin(w t) / w and 1 / w, and `blocks` with the gate times the pulse."""
    # Three short loops overlap their iterations better than a long one.
    for k in repeat(count):
        rate = (fields[k] * fields[k] + (drive * drive + _TINY)).sqrt()
        pulses[3 * k], pulses[3 * k + 2] = rate * time, rate.filled(1.0) / rate
    for k in repeat(count):
        cos, sin = cos_and_sin(pulses[3 * k])
        (pulses + 3 * k).store((cos, sin * pulses[3 * k + 2]))
    after = _gate(gate)
    for k in repeat(count):
        cos, sinc = (pulses + 3 * k).load(2)
        (blocks + 4 * k).store(multiply(after, (cos, -sinc * fields[k], 0.0, -sinc * drive)))


@traced
def _apply(state: Pointer, gap: Index, blocks: Pointer, count: Index) -> None:
    for k in repeat(count):
        _store_pair(state + 2 * k, gap, multiply((blocks + 4 * k).load(4), _pair(state + 2 * k, gap)))


@traced
def _undo(
    state: Pointer, costate: Pointer, gap: Index, blocks: Pointer, slopes: Pointer, count: Index
) -> None:
    for k in repeat(count):
        amplitudes, duals = _pair(state + 2 * k, gap), _pair(costate + 2 * k, gap)
        for axis, slope in enumerate(multiply(duals, inverse(amplitudes))[1:]):
            slopes[3 * k + axis] += slope
        backward = inverse((blocks + 4 * k).load(4))
        _store_pair(state + 2 * k, gap, multiply(backward, amplitudes))
        _store_pair(costate + 2 * k, gap, multiply(backward, duals))


@traced
def _pull_back(
    fields: Pointer,
    pulses: Pointer,
    blocks: Pointer,
    slopes: Pointer,
    count: Index,
    drive: Vector,
    time: Vector,
    gate: Pointer,
    totals: Pointer,
) -> None:
    """Replace each field by its slope. Add to `totals` those of the gate's axes, the drive and the time."""
    sums, before = fields.accumulators(5), inverse(_gate(gate))
    for k in repeat(count):
        slope = slopes[3 * k], slopes[3 * k + 1], slopes[3 * k + 2]
        (cos, sinc, period), field = (pulses + 3 * k).load(3), fields[k]
        by_cos, along_z, _, along_x = multiply(before, multiply((0.0, *slope), (blocks + 4 * k).load(4)))
        by_sinc = -(along_z * field + along_x * drive)
        radial = by_sinc * period * (time * cos - sinc) * period - time * sinc * by_cos
        by_time = cos * by_sinc - (field * field + drive * drive) * sinc * by_cos
        fields[k] = radial * field - sinc * along_z
        for slot, term in enumerate((*slope, radial * drive - sinc * along_x, by_time)):
            sums[slot] += term
    for slot in range(5):
        totals.add_total(slot, sums[slot])


@compiled
def add_gate_slope(job: Job, offset: int, diagonal: float, off_diagonal: complex) -> None:
    """Add to a gate's gradient. The slopes are -Z and Y - iX, where P stands for Im <costate|P|state>."""
    gate = at(job.parameters, offset)
    gradient = multiply(
        (0.0, diagonal, off_diagonal.real, off_diagonal.imag), (gate[0], gate[1], gate[2], gate[3])
    )
    for k in range(4):
        job.gradient[offset + k] += gradient[k]


@compiled
def condition(job: Job, op: Any, undo: bool) -> None:
    """Apply the rotation, or collect its gradient and take it off the state and costate."""
    fields, pulses = local(job.state, CHUNK), local(job.state, _THREE_TABLES)
    blocks, slopes = local(job.state, _FOUR_TABLES), local(job.state, _THREE_TABLES)
    totals = local(job.gradient, 2)
    clear(totals, 5)
    gate, drive, time = at(job.parameters, op.gates), job.parameters[op.drive], job.parameters[op.duration]
    cells, span = job.chunk_cells, op.table_sectors * job.sector_cells
    target = 1 << (op.low_bit - lane_bits(fields))
    skipped = target | (job.state_cells - op.sectors * job.sector_cells)
    first, last = share(job, span // cells)
    for chunk in range(first, last):
        start = chunk * cells
        # With no controls, one table serves every chunk.
        if op.n_terms or chunk == first:
            tabulate(job, op, start, -job.parameters[op.detuning], fields)
            _tabulate_blocks(blocks, pulses, fields, cells, drive, time, gate)
            if undo:
                clear(slopes, 3 * cells << lane_bits(slopes))
        for k in range(start, job.n_states * job.state_cells, span):
            if k & skipped:
                continue
            if undo:
                _undo(cell(job.state, k), cell(job.costate, k), 2 * target, blocks, slopes, cells)
            else:
                _apply(cell(job.state, k), 2 * target, blocks, cells)
        if undo and (op.n_terms or chunk == last - 1):
            _pull_back(fields, pulses, blocks, slopes, cells, drive, time, gate, totals)
            untabulate(job, op, start, fields, 1.0)
            job.gradient[op.detuning] -= fields[0]
    if undo:
        add_gate_slope(job, op.gates, totals[0], complex(totals[1], totals[2]))
        job.gradient[op.drive] += totals[3]
        job.gradient[op.duration] += totals[4]
