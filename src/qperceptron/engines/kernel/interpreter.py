"""The kernel's one entry point: run a tape of instructions on a range of states."""

import hashlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np

from qperceptron.engines import gates
from qperceptron.engines.kernel import job as codes
from qperceptron.engines.kernel.conditional import condition
from qperceptron.engines.kernel.job import CHUNK, INSTRUCTION, SAVED, Job
from qperceptron.engines.kernel.paulis import measure, seed
from qperceptron.engines.kernel.phases import phase
from qperceptron.engines.kernel.pointers import address, at, cell, lane_bits
from qperceptron.engines.kernel.rotation import measure_x_slopes, rotate, turn
from qperceptron.engines.kernel.simd import CACHE_LINE
from qperceptron.engines.kernel.transfer import copy, exchange


@cache
def interpreter(dtype: np.dtype) -> Callable[..., None]:
    """Compile the kernel for one precision, or load it from Numba's cache on disk."""
    # Numba checks only this file before it trusts its cache, but it does hash closure variables.
    sources = [*sorted(Path(__file__).parent.glob("*.py")), Path(gates.__file__)]
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()

    def run(
        tape: Any,
        masks: Any,
        layout: Any,
        parameters: Any,
        states: Any,
        results: Any,
        saved: Any,
        gradient: Any,
        state_gradient: Any,
        work: Any,
        first: int,
        last: int,
        part: int,
        parts: int,
    ) -> None:
        """States `first` to `last` run in groups. An array with fewer rows than that is read cyclically.

        `results` holds the values or amplitudes going forward, and their cotangents going backward.
        `gradient` has a row for each set of parameters that the range meets.
        """
        _ = version
        n_inputs, n_outputs, input_bits, n_times, states_per_set, group, buffer_cells = layout
        scratch = at(address(work), -np.int64(work.ctypes.data) % CACHE_LINE // work.itemsize)
        sector_cells = 1 << (input_bits - lane_bits(scratch))
        state_cells = sector_cells << n_outputs
        row = first
        while row < last:
            parameter_set = row // states_per_set
            left = min(last, (parameter_set + 1) * states_per_set) - row
            count = -(-left // -(-left // group))  # equal groups, none larger than `group`
            job = Job(
                scratch,
                cell(scratch, buffer_cells),
                at(address(parameters), parameter_set % len(parameters) * parameters.shape[1]),
                at(address(gradient), (parameter_set - first // states_per_set) * gradient.shape[1]),
                address(masks),
                count,
                n_inputs,
                n_outputs,
                input_bits,
                sector_cells,
                state_cells,
                min(sector_cells, CHUNK),
                part,
                parts,
            )
            result_length = results.shape[1]
            result = at(address(results), row % len(results) * result_length)
            finals = at(address(saved), row % len(saved) * saved.shape[1])
            for step in range(len(tape)):
                op = tape[step]
                code = op.code
                if code in (codes.ROTATE, codes.UNROTATE):
                    rotate(job, op, code == codes.UNROTATE)
                elif code in (codes.CONDITION, codes.UNCONDITION):
                    condition(job, op, code == codes.UNCONDITION)
                elif code in (codes.TURN, codes.UNTURN):
                    turn(job, op, code == codes.UNTURN)
                elif code in (codes.PHASE, codes.UNPHASE):
                    phase(job, op, code == codes.UNPHASE)
                elif code == codes.X_SLOPES:
                    measure_x_slopes(job, op)
                elif code == codes.MEASURE:
                    measure(job, op, result, result_length)
                elif code in (codes.SEED, codes.UNIT_SEED):
                    seed(job, op, result, result_length, code == codes.UNIT_SEED)
                elif code in (codes.COPY, codes.ADD):
                    to, to_cells = cell(scratch, op.destination * buffer_cells), state_cells
                    of, of_cells = cell(scratch, op.source * buffer_cells), state_cells
                    if op.destination == SAVED:
                        to, to_cells = cell(finals, op.time * state_cells), n_times * state_cells
                    if op.source == SAVED:
                        of, of_cells = cell(finals, op.time * state_cells), n_times * state_cells
                    copy(job, to, to_cells, of, of_cells, code == codes.ADD)
                else:
                    length, outputs = 2 << n_inputs, 0
                    if code == codes.LOAD_INPUTS:
                        array = at(address(states), row % len(states) * length)
                    elif code == codes.STORE_COSTATE:
                        array = at(address(state_gradient), row * length)
                    else:
                        array, length = at(result, op.time * length << n_outputs), result_length
                        outputs = n_outputs
                    # JAX's cotangents are the conjugates of costates.
                    dual = code in (codes.LOAD_COSTATE, codes.STORE_COSTATE)
                    cells, sign = (job.costate, -1.0) if dual else (job.state, 1.0)
                    store = code in (codes.STORE_AMPLITUDES, codes.STORE_COSTATE)
                    exchange(job, cells, array, length, outputs, sign, store)
            row += count

    def array(element: Any, dimensions: int) -> Any:
        # Writable arrays pass as read-only ones; the kernel writes through pointers.
        return numba.types.Array(numba.from_dtype(np.dtype(element)), dimensions, "C", readonly=True)

    rows = array(dtype, 2)
    signature = numba.void(
        array(INSTRUCTION, 1),
        array(np.int64, 1),
        numba.types.UniTuple(numba.int64, 7),
        *(rows, rows, rows, rows, array(np.float64, 2), rows, array(dtype, 1)),
        *[numba.int64] * 4,
    )
    compiler = partial(numba.njit, signature, nogil=True, error_model="numpy")
    try:
        return compiler(cache=True)(run)
    except (RuntimeError, OSError):  # no folder can hold the cache, or its disk is full
        return compiler()(run)
