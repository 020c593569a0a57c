"""Real rotations of several bits in one pass over memory.

A turn with tangent t maps a pair (x, y) to (x - t y, y + t x). That is exp(-i theta Y) / cos(theta), at one
multiply-add for each number; the caller accounts for the cosines. Real and imaginary parts turn alike.
"""

from collections.abc import Iterator
from typing import Any

from qperceptron.engines.kernel.job import BITS_PER_PASS
from qperceptron.engines.kernel.pointers import at, lane_bits
from qperceptron.engines.kernel.simd import Index, Pointer, Vector, compiled, repeat, traced


def lane_tangents(tangents: Pointer) -> list[Vector]:
    """The tangent of each lane bit, with the sign that each lane needs."""
    first = tangents.broadcast(0)
    return [tangents.broadcast(bit) * -first.signs(bit) for bit in range(first.lane_bits)]


def turned_lanes(vector: Vector, signed_tangents: list[Vector]) -> Vector:
    for bit, tangent in enumerate(signed_tangents):
        vector = vector + tangent * vector.flipped(bit)
    return vector


def _turned(vectors: list[Vector], tangents: list[Vector]) -> list[Vector]:
    for bit, tangent in enumerate(tangents):
        partners = [tangent * vectors[k ^ 1 << bit] for k in range(len(vectors))]
        vectors = [
            x + y if k >> bit & 1 else x - y for k, (x, y) in enumerate(zip(vectors, partners, strict=True))
        ]
    return vectors


def _groups(bits: int, stride: Index, first: Index, count: Index) -> Iterator[tuple[Index, list[Index]]]:
    """Loop over groups of 2**bits vectors that lie `stride` apart: each group's start, and its offsets."""
    offsets = [stride * k for k in range(1 << bits)]
    for step in repeat(count):
        group = first + step
        low = group & (stride - 1)
        yield ((group - low) << bits) + low, offsets


def _turn_group(vectors: Pointer, offsets: list[Index], tangents: list[Vector]) -> None:
    for offset, vector in zip(offsets, _turned([vectors[k] for k in offsets], tangents), strict=True):
        vectors[offset] = vector


def _turn_loop(bits: int) -> Any:
    def turn(data: Pointer, stride: Index, first: Index, count: Index, tangents: Pointer) -> None:
        factors = [tangents.broadcast(bit) for bit in range(bits)]
        for start, offsets in _groups(bits, stride, first, count):
            _turn_group((data + start).pinned(), offsets, factors)

    return traced(turn)


def _unturn_loop(bits: int) -> Any:
    def unturn(
        state: Pointer,
        costate: Pointer,
        stride: Index,
        first: Index,
        count: Index,
        tangents: Pointer,
        slopes: Pointer,
    ) -> None:
        factors = [tangents.broadcast(bit) for bit in range(bits)]
        sums = state.accumulators(bits)
        for start, offsets in _groups(bits, stride, first, count):
            own, dual = (state + start).pinned(), (costate + start).pinned()
            duals = [dual[k] for k in offsets]
            for k, offset in enumerate(offsets):
                vector = own[offset]
                for bit in range(bits):
                    product = vector * duals[k ^ 1 << bit]
                    sums[bit] = sums[bit] - product if k >> bit & 1 else sums[bit] + product
            _turn_group(dual, offsets, factors)
            _turn_group(own, offsets, factors)
        for bit in range(bits):
            slopes.add_total(bit, sums[bit])

    return traced(unturn)


_turn_1, _turn_2, _turn_3 = map(_turn_loop, (1, 2, 3))
_unturn_1, _unturn_2, _unturn_3 = map(_unturn_loop, (1, 2, 3))


@compiled
def turn_pass(data: Any, bits: int, stride: int, first: int, count: int, tangents: Any) -> None:
    """Turn up to three neighbouring bits, in `count` groups of vectors."""
    if bits == 3:
        _turn_3(data, stride, first, count, tangents)
    elif bits == 2:
        _turn_2(data, stride, first, count, tangents)
    else:
        _turn_1(data, stride, first, count, tangents)


@compiled
def unturn_pass(
    state: Any, costate: Any, bits: int, stride: int, first: int, count: int, tangents: Any, slopes: Any
) -> None:
    """Add Im <costate|Y|state> of each bit to `slopes`, then do `turn_pass` on both."""
    if bits == 3:
        _unturn_3(state, costate, stride, first, count, tangents, slopes)
    elif bits == 2:
        _unturn_2(state, costate, stride, first, count, tangents, slopes)
    else:
        _unturn_1(state, costate, stride, first, count, tangents, slopes)


@traced
def _turn_lanes(data: Pointer, count: Index, tangents: Pointer) -> None:
    factors = lane_tangents(tangents)
    for k in repeat(count):
        data[k] = turned_lanes(data[k], factors)


@compiled
def turn_bits(data: Any, vectors: int, width: int, low_bit: int, high_bit: int, tangents: Any) -> None:
    """Turn a range of bits of an array whose entries are `width` vectors wide: 1 if real, 2 if complex."""
    lanes = lane_bits(data)
    if low_bit < lanes:
        _turn_lanes(data, vectors, tangents)
    for bit in range(max(low_bit, lanes), high_bit, BITS_PER_PASS):
        bits = min(BITS_PER_PASS, high_bit - bit)
        turn_pass(data, bits, width << (bit - lanes), 0, vectors >> bits, at(tangents, bit))
