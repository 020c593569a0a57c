"""Spread a tape's work over threads. This runs inside JAX's callback, and so never calls JAX."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numba
import numpy as np

from qperceptron.engines.kernel.interpreter import interpreter
from qperceptron.engines.kernel.job import COSTATE, MEASURE, SPARE
from qperceptron.engines.kernel.simd import CACHE_LINE
from qperceptron.engines.kernel.tape import Tape

_GROUP_BYTES = 1 << 18  # states that share tables should fit the second-level cache together...
_SMALL_GROUP, _SMALL_GROUP_BYTES = 8, 1 << 22  # ...but a few are worth a trip to the third
_BYTES_PER_THREAD = 1 << 21  # less work than a pass over this much does not repay waking a thread
_SHARED_STATE_BYTES = 1 << 22  # from this size on, threads split each state and meet after every instruction
_STAGGER_CELLS = 33  # keeps a state and its costate out of each other's cache sets


def n_threads() -> int:
    """The cores that this process may use, or `NUMBA_NUM_THREADS`."""
    return numba.config.NUMBA_NUM_THREADS


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads(), thread_name_prefix="qperceptron")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _together(tasks: list[Callable[[], None]]) -> None:
    others = [_pool().submit(task) for task in tasks[1:]]
    try:
        tasks[0]()
    finally:
        for other in others:
            other.exception()  # wait, since they write to buffers that JAX frees when the callback ends
    for other in others:
        other.result()


def working_states(n_qubits: int, n_runs: int) -> int:
    """Three buffers for each thread, or for all of them where they split each state."""
    return 3 * (1 if 8 << n_qubits >= _SHARED_STATE_BYTES else min(n_threads(), n_runs))


class Run:
    """A list of instructions, ready to run on `states_per_set` states for each set of parameters."""

    def __init__(self, tape: Tape, instructions: np.ndarray, states_per_set: int) -> None:
        self._tape, self._instructions, self._states_per_set = tape, instructions, states_per_set
        self._kernel = interpreter(tape.dtype)
        state_bytes = tape.state_length * tape.dtype.itemsize
        self._bytes_per_state = state_bytes * len(instructions)
        self._splits_states = state_bytes >= _SHARED_STATE_BYTES
        self._measures = bool((instructions["code"] == MEASURE).any())
        group = max(1, _GROUP_BYTES // state_bytes, min(_SMALL_GROUP, _SMALL_GROUP_BYTES // state_bytes))
        group = min(group, states_per_set)
        cell = 2 << tape.lane_bits
        buffer_cells = group * tape.state_length // cell + _STAGGER_CELLS
        self._work_length = (1 + (SPARE if tape.n_times > 1 else COSTATE)) * buffer_cells * cell
        sizes = tape.n_inputs, tape.n_outputs, tape.input_bits, tape.n_times
        self._layout = (*sizes, states_per_set, group, buffer_cells)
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
        threads = max(1, min(n_threads(), count * self._bytes_per_state // _BYTES_PER_THREAD))
        if threads == 1:
            self._run_alone(count, parameters, states, results, saved, gradient, state_gradient)
            return
        together = self._splits_states
        if together:
            ranges = [(0, count)] * threads
        else:
            threads = min(threads, count)
            ranges = [(count * k // threads, count * (k + 1) // threads) for k in range(threads)]
        sets = [
            slice(first // self._states_per_set, -(-last // self._states_per_set)) for first, last in ranges
        ]
        sums = [np.zeros((rows.stop - rows.start, gradient.shape[1])) for rows in sets]

        def run(
            steps: np.ndarray, results: np.ndarray, sums: np.ndarray, work: np.ndarray, *where: int
        ) -> None:
            arrays = parameters, states, results, saved, sums, state_gradient, work
            self._kernel(steps, self._tape.masks, self._layout, *arrays, *where)

        if together:
            self._run_together(run, count, results, sums)
        else:
            _together(
                [
                    partial(run, self._instructions, results, own, self._work(), *rows, 0, 1)
                    for own, rows in zip(sums, ranges, strict=True)
                ]
            )
        if gradient.size:
            gradient[:] = 0
            for rows, own in zip(sets, sums, strict=True):
                gradient[rows] += own

    def _run_alone(self, count: int, *arrays: np.ndarray) -> None:
        """For a small job, sharing out the work would cost more than doing it."""
        *others, gradient, state_gradient = arrays
        sums = np.zeros((count // self._states_per_set, gradient.shape[1]))
        where = self._work(), 0, count, 0, 1
        self._kernel(
            self._instructions, self._tape.masks, self._layout, *others, sums, state_gradient, *where
        )
        if gradient.size:
            gradient[:] = sums

    def _run_together(
        self, run: Callable[..., None], count: int, results: np.ndarray, sums: list[np.ndarray]
    ) -> None:
        threads, work = len(sums), self._work()
        shares = [np.empty_like(results) if self._measures else results for _ in sums]
        for row in range(count):
            own = [total[row // self._states_per_set :] for total in sums]
            for step in self._instructions[:, None]:
                _together(
                    [
                        partial(run, step, shares[k], own[k], work, row, row + 1, k, threads)
                        for k in range(threads)
                    ]
                )
        if self._measures:
            np.sum(shares, 0, out=results)

    def _work(self) -> np.ndarray:
        return np.empty(self._work_length + CACHE_LINE, self._tape.dtype)  # the kernel aligns it
