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
from qperceptron.engines.kernel.job import CHUNK, COSTATE, INSTRUCTION, SAVED, SPARE, Job
from qperceptron.engines.kernel.paulis import measure, seed
from qperceptron.engines.kernel.phases import phase
from qperceptron.engines.kernel.pointers import address, at, cell, lane_bits
from qperceptron.engines.kernel.rotation import measure_x_slopes, rotate, turn
from qperceptron.engines.kernel.simd import CACHE_LINE, compiled
from qperceptron.engines.kernel.transfer import copy, exchange


@compiled
def _buffer(name: int, scratch: Any, scratch_cells: int, saved: Any, saved_cells: int) -> Any:
    return cell(scratch, name * scratch_cells) if name < SAVED else cell(saved, (name - SAVED) * saved_cells)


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

        `gradient` has a row for each set of parameters that the range meets. `saved` holds each batch's
        states time by time, so that a group can evolve in it.
        """
        _ = version
        n_inputs, n_outputs, input_bits, n_saved, batch, states_per_set, group, buffer_cells = layout
        scratch = at(address(work), -np.int64(work.ctypes.data) % CACHE_LINE // work.itemsize)
        sector_cells = 1 << (input_bits - lane_bits(scratch))
        state_cells = sector_cells << n_outputs
        row = first
        while row < last:
            parameter_set = row // states_per_set
            left = min(last, (parameter_set + 1) * states_per_set) - row
            count = -(-left // -(-left // group))  # equal groups, none larger than `group`
            own_parameters = at(address(parameters), parameter_set % len(parameters) * parameters.shape[1])
            own_gradient = at(
                address(gradient), (parameter_set - first // states_per_set) * gradient.shape[1]
            )
            own_results = at(address(results), row % len(results) * results.shape[1])
            saved_row = (row - row % batch) % len(saved) * n_saved + row % batch
            buffers = (
                scratch,
                buffer_cells,
                cell(address(saved), saved_row * state_cells),
                batch * state_cells,
            )
            for step in range(len(tape)):
                op = tape[step]
                job = Job(
                    _buffer(op.destination, *buffers),
                    _buffer(op.source, *buffers),
                    _buffer(COSTATE, *buffers),
                    _buffer(SPARE, *buffers),
                    own_parameters,
                    own_gradient,
                    own_results,
                    results.shape[1],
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
                code = op.code
                if code in (codes.ROTATE, codes.UNROTATE):
                    rotate(job, op, code == codes.UNROTATE)
                elif code in (codes.CONDITION, codes.UNCONDITION, codes.READ, codes.UNREAD):
                    condition(job, op)
                elif code in (codes.TURN, codes.UNTURN):
                    turn(job, op, code == codes.UNTURN)
                elif code in (codes.PHASE, codes.UNPHASE):
                    phase(job, op, code == codes.UNPHASE)
                elif code == codes.X_SLOPES:
                    measure_x_slopes(job, op)
                elif code == codes.MEASURE:
                    measure(job, op)
                elif code == codes.SEED:
                    seed(job, op)
                elif code == codes.COPY:
                    copy(job, op.adds)
                else:
                    length, outputs = 2 << n_inputs, 0
                    if code == codes.LOAD_INPUTS:
                        array = at(address(states), row % len(states) * length)
                    elif code == codes.STORE_COSTATE:
                        array = at(address(state_gradient), row * length)
                    else:
                        array, length = at(own_results, op.column * length << n_outputs), results.shape[1]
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
        numba.types.UniTuple(numba.int64, 8),
        *(rows, rows, rows, rows, array(np.float64, 2), rows, array(dtype, 1)),
        *[numba.int64] * 4,
    )
    compiler = partial(numba.njit, signature, nogil=True, error_model="numpy")
    try:
        return compiler(cache=True)(run)
    except (RuntimeError, OSError):  # no folder can hold the cache, or its disk is full
        return compiler()(run)
