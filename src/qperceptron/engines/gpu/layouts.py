"""Which thread holds which amplitudes of a tile. Bits are those of an amplitude's index in its state."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

_BANK_BYTES = 128  # shared memory serves this much at once, if no two accesses fall in one bank


class Layout(NamedTuple):
    """A tile's bits, split into those of the window and those of a thread's number."""

    window: tuple[int, ...]
    thread_bits: tuple[int, ...]
    outer_bits: tuple[int, ...]  # those of the tile's own number

    @classmethod
    def of(cls, window: Iterable[int], tile: list[int], n_bits: int, dtype: np.dtype) -> "Layout":
        """Neighbouring threads differ in bits of different banks, and in the lowest such bits."""
        window, width = tuple(window), _bank_bits(dtype)
        others = [bit for bit in tile if bit not in window]
        lowest_of_bank = {tile.index(bit) % width: bit for bit in reversed(others)}
        thread_bits = sorted(others, key=lambda bit: bit not in lowest_of_bank.values())
        return cls(window, tuple(thread_bits), tuple(bit for bit in range(n_bits) if bit not in tile))

    def slot(self, bits: Iterable[int]) -> int:
        """A product of Z on these bits: its part in the window, as a mask."""
        return _mask(self.window, bits)

    def signs(self, bits: Iterable[int]) -> int:
        """Its other part, as a mask on the thread's number and above it the tile's."""
        return _mask(self.thread_bits + self.outer_bits, bits)

    def row(self, dtype: np.dtype) -> list[int]:
        """Its row of the kernel's table of layouts."""
        tile, width = sorted(self.window + self.thread_bits), _bank_bits(dtype)
        # Each bit of the tile also flips one of the bits that choose a bank.
        cell = {bit: 1 << place | 1 << place % width for place, bit in enumerate(tile)}
        cells, indices = [0], [0]
        for bit in self.thread_bits:
            cells += [each ^ cell[bit] for each in cells]
            indices += [each ^ 1 << bit for each in indices]
        return [*(cell[bit] for bit in self.window), *(1 << bit for bit in self.window), *cells, *indices]


def _bank_bits(dtype: np.dtype) -> int:
    return (_BANK_BYTES // (2 * dtype.itemsize)).bit_length() - 1


def _mask(order: tuple[int, ...], bits: Iterable[int]) -> int:
    return sum(1 << order.index(bit) for bit in bits if bit in order)
