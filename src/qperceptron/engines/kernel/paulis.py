"""Pauli strings: their means, and the costate that their cotangents make.

The tape's masks hold three numbers for each string: the bits that it flips, the bits whose sign it reads,
and how many Ys it has.
"""

from collections.abc import Iterator
from typing import Any

from qperceptron.engines.kernel.job import BLOCK_BITS, Job, seed_weight, share
from qperceptron.engines.kernel.phases import Complex, phase_slope, times
from qperceptron.engines.kernel.pointers import at, cell, clear, lane_bits, local
from qperceptron.engines.kernel.simd import Index, Pointer, Vector, compiled, repeat, traced

_POWERS_OF_I = (1 + 0j, 1j, -1 + 0j, -1j)
_SUM_CELLS = 1 << BLOCK_BITS - 2  # longer sums go through doubles, or single precision would lose digits


def _lane_signs(like: Vector, flips: Index, signs: Index) -> Vector:
    product = like.filled(1.0)
    for bit in range(like.lane_bits):
        product = (signs >> bit).if_odd(product * like.signs(bit), product)
    return (flips & signs).count_ones().if_odd(-product, product)


def _images(
    state: Pointer, first: Index, count: Index, flips: Index, signs: Index, factors: Complex
) -> Iterator[tuple[Index, Complex, Vector]]:
    """Loop over cells: each index, the amplitudes that the flips bring there, and the cell's sign."""
    lanes = factors[0].lane_bits
    both = state.accumulators(2)
    both.store(factors)
    for step in repeat(count):
        k = first + step
        real, imaginary = (state + 2 * (k ^ flips >> lanes)).load(2)
        for bit in range(lanes):
            real, imaginary = ((flips >> bit).if_odd(part.flipped(bit), part) for part in (real, imaginary))
        yield k, (real, imaginary), both[(k & signs >> lanes).count_ones() & 1]


@traced
def _bracket(
    left: Pointer, right: Pointer, first: Index, count: Index, flips: Index, signs: Index, totals: Pointer
) -> None:
    sums = left.accumulators(2)
    sign = _lane_signs(sums[0], flips, signs)
    for k, image, factor in _images(right, first, count, flips, signs, (sign, -sign)):
        dual = (left + 2 * k).load(2)
        sums[0] += factor * (dual[0] * image[0] + dual[1] * image[1])
        sums[1] += factor * phase_slope(image, dual)
    totals.add_total(0, sums[0])
    totals.add_total(1, sums[1])


@traced
def _add_image(
    costate: Pointer,
    state: Pointer,
    first: Index,
    count: Index,
    flips: Index,
    signs: Index,
    real: Vector,
    imaginary: Vector,
) -> None:
    sign = _lane_signs(real, flips, signs)
    for k, image, factor in _images(state, first, count, flips, signs, (sign, -sign)):
        for part, term in enumerate(times(image, (real, imaginary))):
            costate[2 * k + part] += factor * term


def _signed_cells(
    state: Pointer, first: Index, count: Index, signs: Index, factor: Vector
) -> Iterator[tuple[Index, Complex, Vector]]:
    """As `_images` for a string of Zs, the usual case, which needs no shuffle."""
    both, sign = state.accumulators(2), factor * _lane_signs(factor, signs & 0, signs)
    both.store((sign, -sign))
    for step in repeat(count):
        k = first + step
        yield k, (state + 2 * k).load(2), both[(k & signs >> factor.lane_bits).count_ones() & 1]


@traced
def _z_mean(state: Pointer, first: Index, count: Index, signs: Index, totals: Pointer) -> None:
    sums = state.accumulators(1)
    for _, (real, imaginary), sign in _signed_cells(state, first, count, signs, sums[0].filled(1.0)):
        sums[0] += sign * (real * real + imaginary * imaginary)
    totals.add_total(0, sums[0])


@traced
def _set_z_image(
    costate: Pointer, state: Pointer, first: Index, count: Index, signs: Index, weight: Vector
) -> None:
    for k, amplitude, factor in _signed_cells(state, first, count, signs, weight):
        (costate + 2 * k).store([factor * part for part in amplitude])


@traced
def _add_z_image(
    costate: Pointer, state: Pointer, first: Index, count: Index, signs: Index, weight: Vector
) -> None:
    for k, amplitude, factor in _signed_cells(state, first, count, signs, weight):
        for part, term in enumerate(amplitude):
            costate[2 * k + part] += factor * term


@compiled
def bracket(left: Any, right: Any, first: int, last: int, flips: int, signs: int, totals: Any) -> complex:
    """<left| X^flips Z^signs |right> over a range of cells. Without flips, `left` must be `right`.

    `totals` is scratch space for two doubles.
    """
    totals[0] = totals[1] = 0.0
    for start in range(first, last, _SUM_CELLS):
        if flips:
            _bracket(left, right, start, min(_SUM_CELLS, last - start), flips, signs, totals)
        else:
            _z_mean(right, start, min(_SUM_CELLS, last - start), signs, totals)
    return complex(totals[0], totals[1])


@compiled
def measure(job: Job, op: Any) -> None:
    """Write this thread's share of each string's mean."""
    totals = local(job.gradient, 1)
    first, last = share(job, job.state_cells)
    for row in range(job.n_states):
        state = cell(job.state, row * job.state_cells)
        for term in range(op.n_terms):
            string = at(job.masks, op.first_term + 3 * term)
            mean = _POWERS_OF_I[string[2]] * bracket(state, state, first, last, string[0], string[1], totals)
            job.results[row * job.result_length + op.column + term] = mean.real


@compiled
def seed(job: Job, op: Any) -> None:
    """Add sum_k weight_k P_k |state> to the costate, which starts from zero unless the instruction `adds`."""
    first, last = share(job, job.state_cells)
    for row in range(job.n_states):
        state, costate = cell(job.state, row * job.state_cells), cell(job.costate, row * job.state_cells)
        for term in range(op.n_terms):
            string = at(job.masks, op.first_term + 3 * term)
            weight = seed_weight(job, row, op.column + term)
            adds = op.adds or term > 0
            if string[0]:
                if not adds:
                    clear(cell(costate, first), 2 * (last - first) << lane_bits(costate))
                turned = weight * _POWERS_OF_I[string[2]]
                _add_image(
                    costate, state, first, last - first, string[0], string[1], turned.real, turned.imag
                )
            elif adds:
                _add_z_image(costate, state, first, last - first, string[1], weight)
            else:
                _set_z_image(costate, state, first, last - first, string[1], weight)
