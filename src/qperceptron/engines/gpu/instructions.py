"""What the planner and the kernel agree on: instructions, their tables, and the kernel's arguments.

A block of threads works on a *tile*: the amplitudes that differ only in some chosen bits of their index. Each
thread holds 16 of them in registers, those that differ in four of the tile's bits, which are its *window*.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

WINDOW_BITS = 4
HELD = 2**WINDOW_BITS  # amplitudes for each thread


class Code(IntEnum):
    """The backward kernel undoes those from `EXCHANGE` to `PHASE`, and collects their gradients."""

    EXCHANGE = 0  # move the tile through shared memory, into the layout `operand`
    ROTATE = 1  # a gate on each bit of the window that is set in `operand`
    PULSE = 2  # a conditional rotation of the window's first bit
    PHASE = 3
    MEASURE = 4  # products of Z. Backward, it makes the costate from their cotangents
    LOAD = 5  # the state, and its costate too if `operand` is 1
    LOAD_INPUTS = 6
    STORE = 7


class Instruction(NamedTuple):
    """One row of the tape."""

    code: Any
    layout: Any  # a row of the table of layouts: which thread holds which amplitudes
    operand: Any
    numbers: Any  # where its numbers start, in a row of parameters
    first_term: Any
    last_term: Any


class Term(NamedTuple):
    """A sum over the tile, which an instruction adds to a gradient or to a result.

    Each thread offers 16 partial sums, its slots. A term is also a product of Z in a Hamiltonian.
    """

    slot: Any
    signs: Any  # a mask on the thread's and the tile's numbers: odd parity subtracts that thread's share
    column: Any


class Buffers(NamedTuple):
    """The kernel's pointers into the card's memory."""

    tape: Any
    terms: Any
    layouts: Any
    parameters: Any
    inputs: Any  # the input states, or backward the cotangents of the measured values
    states: Any
    costates: Any
    sums: Any  # the measured values for each tile, or backward the gradient for each block


class Launch(NamedTuple):
    """The kernel's other arguments, for one pass over the states. A run is one state at one time."""

    first: Any  # instruction
    last: Any
    outer_mask: Any  # the bits of an amplitude's index that lie outside the tile
    n_bits: Any
    n_inputs: Any
    n_outputs: Any
    n_times: Any
    n_runs: Any  # these two count one entry of any `vmap`
    n_rows: Any  # of parameters, which the runs read cyclically
    blocks_per_row: Any
    row_length: Any
    n_strings: Any
    n_columns: Any  # of the gradient


class Variant(NamedTuple):
    """All that a compiled kernel depends on."""

    dtype: np.dtype
    n_threads: int
    backward: bool

    @property
    def n_sides(self) -> int:
        """The state, and backward its costate."""
        return 2 if self.backward else 1

    @property
    def shared_bytes(self) -> int:
        """For each thread: its amplitudes, its slots with a gap against bank conflicts, and one sum."""
        return self.dtype.itemsize * self.n_threads * (2 * HELD * self.n_sides + HELD + 2)


# A layout's row: each window bit's stride in shared memory and in the state, then both for each thread.
LAYOUT_HEADER = 2 * WINDOW_BITS
# A rotation's numbers: the 16 phases before it, the 16 after it, and each bit's tangent.
PHASES_AFTER, TANGENTS, ROTATION_LENGTH = 2 * HELD, 4 * HELD, 4 * HELD + WINDOW_BITS
# A pulse's first terms are the drive and the couplings to the rest of the window. The others follow.
PULSE_HEADER = WINDOW_BITS
