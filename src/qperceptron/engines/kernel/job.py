"""What the kernel's instructions see: their own fields, and the group of states that they act on.

A state is a row of cells. The lowest bits of a basis index choose the lane, the next choose the cell within
a sector, and the outputs choose the sector. The last input is bit 0; output m is bit `input_bits + m`.
"""

from typing import Any, NamedTuple

import numpy as np

from qperceptron.engines.kernel.simd import compiled

CHUNK_BITS = 6  # a chunk of cells and its tables stay in the first-level cache
CHUNK = 1 << CHUNK_BITS
BLOCK_BITS = 12  # a block of cells stays in the second-level cache
BITS_PER_PASS = 3  # eight vectors, their tangents and their slopes fill the registers
MAX_BITS = 40
MAX_GROUP = 512  # states that share their tables

(
    LOAD_INPUTS,
    STORE_AMPLITUDES,
    LOAD_COSTATE,
    STORE_COSTATE,
    COPY,
    MEASURE,
    SEED,
    ROTATE,
    UNROTATE,
    TURN,
    UNTURN,
    X_SLOPES,
    CONDITION,
    UNCONDITION,
    READ,  # Z after a conditional rotation, which is not applied
    UNREAD,
    PHASE,
    UNPHASE,
) = range(18)

STATE, COSTATE, SPARE, SAVED = range(4)  # buffers; each evolution time has its own from SAVED on
UNIT_WEIGHT = -1  # a column that stands for a cotangent of 1


class Instruction(NamedTuple):
    """One step of a tape. The first six fields are offsets into the parameters."""

    gates: int = 0  # the offset 0 holds identity gates, and so 1 holds a zero
    previous_gates: int = 0
    coefficients: int = 1
    detuning: int = 1
    drive: int = 1
    duration: int = 1
    code: int = 0
    sectors: int = 0  # those past this many are still empty
    low_bit: int = 0  # a rotation's range of bits; `low_bit` is also a conditional rotation's target
    high_bit: int = 0
    first_term: int = 0  # a range of the tape's masks
    n_terms: int = 0
    table_sectors: int = 1  # how many sectors differ in their phases or fields
    column: int = 0  # of the results: the first string's, or the time's for amplitudes
    source: int = STATE  # where a copy or a conditional rotation reads
    destination: int = STATE  # the buffer that holds the state afterwards
    adds: int = False  # to the costate, or to SPARE for UNCONDITION, which then leaves the state undefined


INSTRUCTION = np.dtype([(name, np.int64) for name in Instruction._fields])


class Job(NamedTuple):
    """A group of states that share their parameters. Threads that share a job each do one part."""

    state: Any
    source: Any
    costate: Any
    spare: Any
    parameters: Any
    gradient: Any
    results: Any  # values or amplitudes going forward, and their cotangents going backward
    result_length: int
    masks: Any
    n_states: int
    n_inputs: int
    n_outputs: int
    input_bits: int  # at least the lane bits: a very small register is padded
    sector_cells: int
    state_cells: int
    chunk_cells: int
    part: int
    parts: int


@compiled
def seed_weight(job: Job, row: int, column: int) -> float:
    """Twice the cotangent of one value, so that the loss moves by Re <costate|change>."""
    return 2.0 if column == UNIT_WEIGHT else 2.0 * job.results[row * job.result_length + column]


@compiled
def share(job: Job, count: int) -> tuple[int, int]:
    """The range of `count` pieces of work that falls to this thread."""
    if job.parts == 1:
        return 0, count
    return count * job.part // job.parts, count * (job.part + 1) // job.parts
