"""The instructions for a conditional rotation of one output, with the gate that follows it folded in.

A rotation B that only a measurement of Z follows is not applied: B^-1 Z B is measured in its place.
"""

from operator import add
from typing import Any

from qperceptron.engines.gates import Parts, inverse, multiply
from qperceptron.engines.kernel.job import (
    CHUNK,
    CONDITION,
    MAX_GROUP,
    READ,
    UNCONDITION,
    UNREAD,
    Job,
    seed_weight,
    share,
)
from qperceptron.engines.kernel.pointers import at, cell, clear, lane_bits, local
from qperceptron.engines.kernel.simd import Index, Pointer, Vector, compiled, repeat, traced
from qperceptron.engines.kernel.tables import cos_and_sin, tabulate, untabulate

compiled(multiply)

_TINY = 1e-30  # added to the squared rate, so that sin(rate time) / rate needs no special case at 0
_THREE_TABLES, _FOUR_TABLES = 3 * CHUNK, 4 * CHUNK
_PER_STATE = MAX_GROUP // 4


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
def _apply(state: Pointer, source: Pointer, gap: Index, blocks: Pointer, count: Index) -> None:
    for k in repeat(count):
        _store_pair(state + 2 * k, gap, multiply((blocks + 4 * k).load(4), _pair(source + 2 * k, gap)))


def _add_pair(data: Pointer, gap: Index, amplitudes: Parts) -> None:
    _store_pair(data, gap, tuple(map(add, _pair(data, gap), amplitudes)))


def _collect(slopes: Pointer, duals: Parts, amplitudes: Parts) -> None:
    for axis, slope in enumerate(multiply(duals, inverse(amplitudes))[1:]):
        slopes[axis] += slope


def _undo_loop(adds: bool) -> Any:
    def undo(
        state: Pointer,
        costate: Pointer,
        spare: Pointer,
        gap: Index,
        blocks: Pointer,
        slopes: Pointer,
        count: Index,
    ) -> None:
        for k in repeat(count):
            amplitudes, duals = _pair(state + 2 * k, gap), _pair(costate + 2 * k, gap)
            _collect(slopes + 3 * k, duals, amplitudes)
            backward = inverse((blocks + 4 * k).load(4))
            if adds:
                _add_pair(spare + 2 * k, gap, multiply(backward, duals))
            else:
                _store_pair(state + 2 * k, gap, multiply(backward, amplitudes))
                _store_pair(costate + 2 * k, gap, multiply(backward, duals))

    return traced(undo)


@traced
def _tabulate_axes(axes: Pointer, blocks: Pointer, count: Index) -> None:
    """B^-1 (-iZ) B, whose first part is zero."""
    for k in repeat(count):
        ar, ai, br, bi = block = (blocks + 4 * k).load(4)
        (axes + 3 * k).store(multiply(inverse(block), (ai, -ar, -bi, br))[1:])


@traced
def _read(state: Pointer, gap: Index, axes: Pointer, count: Index, total: Pointer) -> None:
    sums = state.accumulators(3)
    for k in repeat(count):
        xr, xi, yr, yi = _pair(state + 2 * k, gap)
        bloch = yr * yr + yi * yi - xr * xr - xi * xi, xr * yi - xi * yr, xr * yr + xi * yi
        for axis in range(3):
            sums[axis] += axes[3 * k + axis] * bloch[axis]
    total.add_total(0, sums[0] + 2.0 * (sums[1] - sums[2]))


def _unread_loop(adds: bool) -> Any:
    def unread(
        state: Pointer,
        source: Pointer,
        costate: Pointer,
        gap: Index,
        axes: Pointer,
        slopes: Pointer,
        count: Index,
        weight: Vector,
    ) -> None:
        for k in repeat(count):
            xr, xi, yr, yi = amplitudes = _pair(source + 2 * k, gap)
            z, y, x = (weight * part for part in (axes + 3 * k).load(3))
            duals = multiply((0.0, z, y, x), (-xi, xr, -yi, yr))
            _collect(slopes + 3 * k, duals, amplitudes)
            if adds:
                _add_pair(costate + 2 * k, gap, duals)
            else:
                _store_pair(costate + 2 * k, gap, duals)
                _store_pair(state + 2 * k, gap, amplitudes)

    return traced(unread)


_undo, _undo_and_add = map(_undo_loop, (False, True))
_unread, _unread_and_add = map(_unread_loop, (False, True))


@traced
def _rotate_slopes(slopes: Pointer, blocks: Pointer, count: Index) -> None:
    """From before each block to after it."""
    for k in repeat(count):
        block, (z, y, x) = (blocks + 4 * k).load(4), (slopes + 3 * k).load(3)
        (slopes + 3 * k).store(multiply(block, multiply((0.0, z, y, x), inverse(block)))[1:])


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
def condition(job: Job, op: Any) -> None:
    """Apply the rotation or read Z after it. Or go back through either, and collect the gradient."""
    undo, reads = op.code in (UNCONDITION, UNREAD), op.code in (READ, UNREAD)
    fields, pulses = local(job.state, CHUNK), local(job.state, _THREE_TABLES)
    blocks, slopes = local(job.state, _FOUR_TABLES), local(job.state, _THREE_TABLES)
    axes, totals = local(job.state, _THREE_TABLES), local(job.gradient, _PER_STATE)
    clear(totals, job.n_states if op.code == READ else 5)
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
            if reads:
                _tabulate_axes(axes, blocks, cells)
            if undo:
                clear(slopes, 3 * cells << lane_bits(slopes))
        for k in range(start, job.n_states * job.state_cells, span):
            if k & skipped:
                continue
            state, source, costate, gap = (
                cell(job.state, k),
                cell(job.source, k),
                cell(job.costate, k),
                2 * target,
            )
            if op.code == CONDITION:
                _apply(state, source, gap, blocks, cells)
            elif op.code == READ:
                _read(state, gap, axes, cells, at(totals, k // job.state_cells))
            elif op.code == UNREAD:
                weight = seed_weight(job, k // job.state_cells, op.column)
                if op.adds:
                    _unread_and_add(state, source, costate, gap, axes, slopes, cells, weight)
                else:
                    _unread(state, source, costate, gap, axes, slopes, cells, weight)
            elif op.adds:
                _undo_and_add(state, costate, cell(job.spare, k), gap, blocks, slopes, cells)
            else:
                _undo(state, costate, costate, gap, blocks, slopes, cells)
        if undo and (op.n_terms or chunk == last - 1):
            if reads:
                _rotate_slopes(slopes, blocks, cells)
            _pull_back(fields, pulses, blocks, slopes, cells, drive, time, gate, totals)
            untabulate(job, op, start, fields, 1.0)
            job.gradient[op.detuning] -= fields[0]
    if op.code == READ:
        for row in range(job.n_states):
            job.results[row * job.result_length + op.column] = totals[row]
    if undo:
        add_gate_slope(job, op.gates, totals[0], complex(totals[1], totals[2]))
        job.gradient[op.drive] += totals[3]
        job.gradient[op.duration] += totals[4]
