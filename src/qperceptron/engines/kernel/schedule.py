"""Spread a tape's work over threads. This runs inside JAX's callback, and so never calls JAX."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import numpy as np

from qperceptron.engines.kernel import job as codes
from qperceptron.engines.kernel.interpreter import interpreter
from qperceptron.engines.kernel.job import COSTATE, MAX_GROUP, MEASURE, READ, SAVED, SPARE
from qperceptron.engines.kernel.simd import CACHE_LINE, VECTOR_BYTES
from qperceptron.engines.kernel.tape import Tape

_GROUP_BYTES = 1 << 19  # states that share tables should fit the second-level cache together...
_SMALL_GROUP, _SMALL_GROUP_BYTES = 8, 1 << 22  # ...but a few are worth a trip to the third
_BYTES_PER_THREAD = 1 << 21  # less work than a pass over this much does not repay waking a thread
_SHARED_STATE_BYTES = 1 << 22  # from this size on, threads split each state and meet after every instruction
_BYTES_PER_ROUND = 1 << 30  # after passes over this much, threads meet and Python can see Ctrl-C
_STAGGER_CELLS = 33  # keeps a state and its costate out of each other's cache sets
_ON_INPUTS = codes.ROTATE, codes.UNROTATE, codes.TURN, codes.UNTURN, codes.X_SLOPES


def n_threads() -> int:
    """The cores that this process may use, or `NUMBA_NUM_THREADS`."""
    # Not Numba's own setting, which Braket's simulator overwrites with -1 when it is imported.
    return int(os.environ.get("NUMBA_NUM_THREADS", numba.config.NUMBA_DEFAULT_NUM_THREADS))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads(), thread_name_prefix="qperceptron")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _together(function: Callable[..., None], tasks: list[tuple[Any, ...]]) -> None:
    others = [_pool().submit(function, *task) for task in tasks[1:]]
    try:
        function(*tasks[0])
    finally:
        for other in others:
            other.exception()  # wait, since they write to buffers that JAX frees when the callback ends
    for other in others:
        other.result()


def working_states(n_inputs: int, n_outputs: int, n_runs: int) -> int:
    """Three buffers for each thread, or for all of them where they split each state."""
    padding = max(1, VECTOR_BYTES // 4 >> n_inputs)  # a very small register still fills a vector
    is_shared = 8 << n_inputs + n_outputs >= _SHARED_STATE_BYTES
    return 3 * padding * (1 if is_shared else min(n_threads(), n_runs))


def _parameters_read(tape: Tape, instructions: np.ndarray) -> int:
    """The length of the row of parameters that the instructions reach into."""
    on_inputs = np.isin(instructions["code"], _ON_INPUTS)
    gates = np.maximum(instructions["gates"], instructions["previous_gates"])
    n_coefficients = instructions["n_terms"] * ~np.isin(instructions["code"], (MEASURE, codes.SEED))
    ends = [
        gates + 4 * np.where(on_inputs, tape.bits.n_inputs, 1),
        instructions["coefficients"] + n_coefficients,
    ]
    ends += [instructions[name] + 1 for name in ("detuning", "drive", "duration")]
    return int(np.max(ends))


def _row_lengths(tape: Tape, instructions: np.ndarray) -> dict[str, int]:
    """The real numbers in a row of each buffer, other than the parameters, that the instructions use."""
    bits, used = tape.bits, instructions["code"]
    per_time = 2 << bits.n_inputs + bits.n_outputs if tape.strings is None else len(tape.strings)
    lengths = {"results": tape.n_times * per_time}
    if codes.LOAD_INPUTS in used:
        lengths["states"] = 2 << bits.n_inputs
    if max(instructions["source"].max(), instructions["destination"].max()) >= SAVED:
        lengths["saved"] = tape.n_finals * bits.state_length
    if codes.STORE_COSTATE in used:
        lengths["state_gradient"] = 2 << bits.n_inputs
    return lengths


def _check_shape(name: str, buffer: np.ndarray, rows: tuple[int, ...], length: int) -> None:
    if len(buffer) not in rows or buffer.shape[1] != length:
        raise ValueError(
            f"The kernel needs {rows[0]} rows of {length} real numbers in `{name}`, but got {buffer.shape}. "
            "The states must be vectors of 2**inputs amplitudes, in the program's precision."
        )


class Run:
    """A list of instructions, ready to run on `states_per_set` states for each set of parameters."""

    def __init__(self, tape: Tape, instructions: np.ndarray, batch: int, states_per_set: int) -> None:
        self._tape, self._instructions, self._states_per_set = tape, instructions, states_per_set
        self._kernel = interpreter(tape.dtype)
        state_bytes = tape.bits.state_length * tape.dtype.itemsize
        self._bytes_per_state = state_bytes * len(instructions)
        self._splits_states = state_bytes >= _SHARED_STATE_BYTES
        self._measures = bool(np.isin(instructions["code"], (MEASURE, READ)).any())
        group = max(1, _GROUP_BYTES // state_bytes, min(_SMALL_GROUP, _SMALL_GROUP_BYTES // state_bytes))
        group = min(group, states_per_set, MAX_GROUP)
        self._states_per_round = max(group, _BYTES_PER_ROUND // self._bytes_per_state)
        cell = 2 << tape.bits.lane_bits
        buffer_cells = group * tape.bits.state_length // cell + _STAGGER_CELLS
        self._work_length = (1 + (SPARE if tape.n_finals > 1 else COSTATE)) * buffer_cells * cell
        sizes = tape.bits.n_inputs, tape.bits.n_outputs, tape.bits.input_bits, tape.n_finals
        self._constants = tape.masks, (*sizes, batch, states_per_set, group, buffer_cells)
        self._batch, self._row_lengths = batch, _row_lengths(tape, instructions)
        self._least_parameters = _parameters_read(tape, instructions)
        self._differentiates = bool(
            np.isin(instructions["code"], (codes.SEED, codes.UNREAD, codes.LOAD_COSTATE)).any()
        )
        self.nothing = np.empty((1, 0), tape.dtype)

    def __call__(
        self,
        count: int,
        parameters: np.ndarray,
        states: np.ndarray,
        results: np.ndarray,
        saved: np.ndarray,
        gradient: np.ndarray,
        state_gradient: np.ndarray,
    ) -> None:
        """Run `count` states. Arrays have a row for each state or set; an unused one is `nothing`."""
        self._check_sizes(
            count,
            parameters,
            gradient,
            states=states,
            results=results,
            saved=saved,
            state_gradient=state_gradient,
        )
        threads = max(1, min(n_threads(), count * self._bytes_per_state // _BYTES_PER_THREAD))
        if threads == 1 and count <= self._states_per_round:  # sharing out would take longer than the job
            total = np.zeros(gradient.shape)
            arrays = parameters, states, results, saved, total, state_gradient, self._work()
            self._kernel(self._instructions, *self._constants, *arrays, 0, count, 0, 1)
            gradient[:] = total
            return
        per_set, together = self._states_per_set, self._splits_states and threads > 1
        works = [self._work()] * threads if together else [self._work() for _ in range(min(threads, count))]
        shares = [np.empty_like(results) if together and self._measures else results for _ in works]
        length = 1 if together else threads * self._states_per_round
        gradient.fill(0)
        for start in range(0, count, length):
            size, tasks, sums = min(length, count - start), [], []
            for k, work in enumerate(works):
                first, last = start + size * k // len(works), start + size * (k + 1) // len(works)
                where = (start, start + 1, k, threads) if together else (first, last, 0, 1)
                rows = gradient[where[0] // per_set : -(-where[1] // per_set)]
                sums.append((rows, np.zeros(rows.shape)))
                arrays = parameters, states, shares[k], saved, sums[k][1], state_gradient, work
                tasks.append((*self._constants, *arrays, *where))
            for steps in self._instructions[:, None] if together else [self._instructions]:
                _together(self._kernel, [(steps, *task) for task in tasks])
            for rows, own in sums:
                rows += own
        if shares[0] is not results:
            np.sum(shares, 0, out=results)

    def _check_sizes(
        self, count: int, parameters: np.ndarray, gradient: np.ndarray, **buffers: np.ndarray
    ) -> None:
        """The kernel follows raw pointers, so a buffer of the wrong size would give nonsense or a crash."""
        n_sets, spare = divmod(self._batch, self._states_per_set)
        all_sets = count // self._states_per_set
        if spare or len(parameters) not in (n_sets, all_sets) or parameters.shape[1] < self._least_parameters:
            raise ValueError(
                f"The program's arrays do not fit its qubits, or its {self._batch} states: the kernel got "
                f"parameters of shape {parameters.shape}."
            )
        if self._differentiates:
            _check_shape("gradient", gradient, (all_sets,), parameters.shape[1])
        for name, length in self._row_lengths.items():
            # What `vmap` does not map has one batch of rows, which is read cyclically.
            rows = (count,) if name == "state_gradient" else (count, self._batch)
            _check_shape(name, buffers[name], rows, length)

    def _work(self) -> np.ndarray:
        return np.empty(self._work_length + CACHE_LINE, self._tape.dtype)  # the kernel aligns it
