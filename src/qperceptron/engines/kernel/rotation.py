"""The instructions for a gate on every input: one product of phases, then a real turn of each bit.

`rotate` does the phases and the bits within a block of cells. `turn` does three of the bits above.
"""

from typing import Any

from qperceptron.engines.kernel.factors import add_slopes, factor, find_turns, needs_x_slope
from qperceptron.engines.kernel.job import BITS_PER_PASS, BLOCK_BITS, CHUNK, CHUNK_BITS, MAX_BITS, Job, share
from qperceptron.engines.kernel.paulis import bracket
from qperceptron.engines.kernel.phases import multiply_out, phase_slope, scale, times
from qperceptron.engines.kernel.pointers import at, cell, clear, lane_bits, local
from qperceptron.engines.kernel.simd import Index, Pointer, compiled, repeat, traced
from qperceptron.engines.kernel.tables import transform
from qperceptron.engines.kernel.turns import lane_tangents, turn_bits, turn_pass, turned_lanes, unturn_pass

_PER_BIT, _TWO_PER_BIT = MAX_BITS // 4, MAX_BITS // 2  # vectors that hold one or two numbers for each bit
_PHASES = 2 * CHUNK
_GROUPS_PER_CALL = 1 << BLOCK_BITS - BITS_PER_PASS


@traced
def _phase_and_turn_lanes(state: Pointer, phases: Pointer, count: Index, tangents: Pointer) -> None:
    factors = lane_tangents(tangents)
    for k in repeat(count):
        amplitude = times((state + 2 * k).load(2), (phases + 2 * k).load(2))
        (state + 2 * k).store([turned_lanes(part, factors) for part in amplitude])


@traced
def _unturn_lanes_and_phase(
    state: Pointer,
    costate: Pointer,
    phases: Pointer,
    count: Index,
    tangents: Pointer,
    y_slopes: Pointer,
    phase_slopes: Pointer,
    total: Pointer,
) -> None:
    factors = lane_tangents(tangents)
    sums, phase_sum = state.accumulators(len(factors)), state.accumulators(1)
    for k in repeat(count):
        amplitude, dual = (state + 2 * k).load(2), (costate + 2 * k).load(2)
        cos, sin = (phases + 2 * k).load(2)
        for bit in range(len(factors)):
            sums[bit] = sums[bit] + dual[0] * amplitude[0].flipped(bit) + dual[1] * amplitude[1].flipped(bit)
        amplitude, dual = (
            times((turned_lanes(real, factors), turned_lanes(imaginary, factors)), (cos, -sin))
            for real, imaginary in (amplitude, dual)
        )
        (state + 2 * k).store(amplitude)
        (costate + 2 * k).store(dual)
        slope = phase_slope(amplitude, dual)
        phase_slopes[k] += slope
        phase_sum[0] += slope
    for bit in range(len(factors)):
        y_slopes.add_total(bit, sums[bit] * -sums[bit].signs(bit))
    total.add_total(0, phase_sum[0])


@compiled
def _tabulate_phases(job: Job, op: Any, cosines: Any, halved: bool, ratios: Any, phases: Any) -> None:
    """The phases of the first chunk, with all cosines folded in, and the factor that each set bit adds."""
    overall = 1 + 0j
    for bit in range(job.n_inputs):
        _, _, alpha, beta = factor(job, op.gates, bit)
        _, _, zero, one = factor(job, op.previous_gates, bit)
        ratio = one * (zero * alpha * beta).conjugate()
        ratios[2 * bit], ratios[2 * bit + 1] = ratio.real, ratio.imag
        overall *= zero * (cosines[bit] * cosines[bit] if halved else cosines[bit])
    for bit in range(job.n_inputs, job.input_bits):
        ratios[2 * bit], ratios[2 * bit + 1] = 1.0, 0.0
    multiply_out(job, overall, ratios, phases)


@compiled
def _product(job: Job, ratios: Any, index: int) -> complex:
    product = 1 + 0j
    for bit in range(job.n_inputs):
        if index >> bit & 1:
            product *= complex(ratios[2 * bit], ratios[2 * bit + 1])
    return product


@compiled
def _add_y_slopes(job: Job, op: Any, cosines: Any, halved: bool, y_slopes: Any, z_slopes: Any) -> None:
    """Correct each pass's slopes for the cosines that the passes undone before it left out."""
    lanes = lane_bits(job.state)
    running = pass_scale = 1.0
    if halved:
        for bit in range(op.low_bit, job.n_inputs):
            running *= cosines[bit] * cosines[bit]
    for bit in range(job.n_inputs - 1, op.low_bit - 1, -1):
        starts_pass = bit + 1 >= lanes and (bit + 1 - lanes) % BITS_PER_PASS == 0
        if starts_pass or bit == job.n_inputs - 1:
            pass_scale = running
        running *= cosines[bit] * cosines[bit]
        if bit < op.high_bit or op.low_bit == 0:
            add_slopes(job, op.gates, bit, 0.0, pass_scale * y_slopes[bit], z_slopes[bit], 0.0)


@compiled
def rotate(job: Job, op: Any, undo: bool) -> None:
    """Apply the phases and the low bits' turns, or collect their gradient and take them off."""
    tangents, cosines = local(job.state, _PER_BIT), local(job.gradient, _PER_BIT)
    y_slopes, z_slopes = local(job.gradient, _PER_BIT), local(job.gradient, _PER_BIT)
    ratios, total = local(job.gradient, _TWO_PER_BIT), local(job.gradient, 1)
    first_phases, later_phases = local(job.state, _PHASES), local(job.state, _PHASES)
    phase_slopes = local(job.state, CHUNK)
    halved = find_turns(job, op.gates, -1.0 if undo else 1.0, tangents, cosines)
    _tabulate_phases(job, op, cosines, halved, ratios, first_phases)

    lanes, cells = lane_bits(job.state), job.chunk_cells
    chunk_bit, block_cells = min(op.high_bit, lanes + CHUNK_BITS), 1 << (op.high_bit - lanes)
    clear(y_slopes, job.input_bits)
    clear(z_slopes, job.input_bits)
    blocks = op.sectors * job.sector_cells // block_cells
    first, last = share(job, blocks)
    clear(phase_slopes, cells << lanes)
    for row in range(job.n_states):
        for block in range(first, last):
            start = row * job.state_cells + block * block_cells
            state, costate = cell(job.state, start), cell(job.costate, start)
            if undo:
                if halved:
                    turn_bits(state, 2 * block_cells, 2, 0, op.high_bit, tangents)
                    turn_bits(costate, 2 * block_cells, 2, 0, op.high_bit, tangents)
                _unturn_bits(state, costate, block_cells, chunk_bit, op.high_bit, tangents, y_slopes)
            for k in range(0, block_cells, cells):
                index = ((start + k) & (job.sector_cells - 1)) << lanes
                phases = first_phases
                if index:
                    phases, ratio = later_phases, _product(job, ratios, index)
                    scale(phases, first_phases, cells, ratio.real, ratio.imag)
                chunk, dual = cell(state, k), cell(costate, k)
                if undo:
                    _unturn_bits(chunk, dual, cells, lanes, chunk_bit, tangents, y_slopes)
                    total[0] = 0.0
                    _unturn_lanes_and_phase(
                        chunk, dual, phases, cells, tangents, y_slopes, phase_slopes, total
                    )
                    for bit in range(chunk_bit, job.n_inputs):
                        z_slopes[bit] += -total[0] if index >> bit & 1 else total[0]
                else:
                    _phase_and_turn_lanes(chunk, phases, cells, tangents)
                    turn_bits(chunk, 2 * cells, 2, lanes, chunk_bit, tangents)
            if not undo:
                turn_bits(state, 2 * block_cells, 2, chunk_bit, op.high_bit, tangents)
                if halved:
                    turn_bits(state, 2 * block_cells, 2, 0, op.high_bit, tangents)
    if undo:
        transform(job, phase_slopes, -1.0)
        for bit in range(job.n_inputs):
            if bit < chunk_bit:
                z_slopes[bit] = -phase_slopes[1 << bit]
            add_slopes(job, op.previous_gates, bit, 0.0, 0.0, 0.0, z_slopes[bit])
        _add_y_slopes(job, op, cosines, halved, y_slopes, z_slopes)


@compiled
def _unturn_bits(
    state: Any, costate: Any, cells: int, low_bit: int, high_bit: int, tangents: Any, slopes: Any
) -> None:
    """The passes of `turn_bits` in reverse, collecting slopes."""
    for step in range((high_bit - low_bit + BITS_PER_PASS - 1) // BITS_PER_PASS - 1, -1, -1):
        bit = low_bit + step * BITS_PER_PASS
        bits, stride = min(BITS_PER_PASS, high_bit - bit), 2 << (bit - lane_bits(state))
        unturn_pass(state, costate, bits, stride, 0, 2 * cells >> bits, at(tangents, bit), at(slopes, bit))


@compiled
def turn(job: Job, op: Any, undo: bool) -> None:
    """Turn bits whose partners lie in other blocks, or collect their slopes and turn them back."""
    tangents, cosines = local(job.state, _PER_BIT), local(job.gradient, _PER_BIT)
    y_slopes, no_slopes = local(job.gradient, _PER_BIT), local(job.gradient, _PER_BIT)
    halved = find_turns(job, op.gates, -1.0 if undo else 1.0, tangents, cosines)
    clear(y_slopes, job.input_bits)
    clear(no_slopes, job.input_bits)
    bits, stride = op.high_bit - op.low_bit, 2 << (op.low_bit - lane_bits(job.state))
    own_tangents, own_slopes = at(tangents, op.low_bit), at(y_slopes, op.low_bit)
    first, last = share(job, (2 * op.sectors * job.sector_cells >> bits) // _GROUPS_PER_CALL)
    for row in range(job.n_states):
        state, costate = cell(job.state, row * job.state_cells), cell(job.costate, row * job.state_cells)
        for group in range(first * _GROUPS_PER_CALL, last * _GROUPS_PER_CALL, _GROUPS_PER_CALL):
            if halved:
                turn_pass(state, bits, stride, group, _GROUPS_PER_CALL, own_tangents)
                if undo:
                    turn_pass(costate, bits, stride, group, _GROUPS_PER_CALL, own_tangents)
            if undo:
                unturn_pass(state, costate, bits, stride, group, _GROUPS_PER_CALL, own_tangents, own_slopes)
            else:
                turn_pass(state, bits, stride, group, _GROUPS_PER_CALL, own_tangents)
    if undo:
        _add_y_slopes(job, op, cosines, halved, y_slopes, no_slopes)


@compiled
def measure_x_slopes(job: Job, op: Any) -> None:
    """Measure the slope along X of each gate whose Z slopes cannot give it."""
    totals = local(job.gradient, 1)
    first, last = share(job, op.sectors * job.sector_cells)
    for bit in range(job.n_inputs):
        c, s, _, _ = factor(job, op.gates, bit)
        if needs_x_slope(job, c, s):
            slope = 0.0
            for row in range(job.n_states):
                state, costate = (
                    cell(job.state, row * job.state_cells),
                    cell(job.costate, row * job.state_cells),
                )
                slope += bracket(costate, state, first, last, 1 << bit, 0, totals).imag
            add_slopes(job, op.gates, bit, slope, 0.0, 0.0, 0.0)
