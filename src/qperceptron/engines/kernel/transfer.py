"""Moving amplitudes between buffers, and between the kernel's layout and ordinary complex arrays."""

from typing import Any

from qperceptron.engines.kernel.job import Job, share
from qperceptron.engines.kernel.pointers import at, cell, clear, lane_bits
from qperceptron.engines.kernel.simd import Index, Pointer, compiled, repeat, traced


@traced
def _copy(destination: Pointer, source: Pointer, count: Index) -> None:
    for k in repeat(count):
        (destination + 2 * k).store((source + 2 * k).load(2))


@traced
def _add(destination: Pointer, source: Pointer, count: Index) -> None:
    for k in repeat(2 * count):
        destination[k] += source[k]


@compiled
def copy(job: Job, adds: bool) -> None:
    first, last = share(job, job.n_states * job.state_cells)
    if adds:
        _add(cell(job.state, first), cell(job.source, first), last - first)
    else:
        _copy(cell(job.state, first), cell(job.source, first), last - first)


@compiled
def exchange(
    job: Job, cells: Any, array: Any, row_length: int, n_outputs: int, sign: float, store: bool
) -> None:
    """Load or store complex rows over the inputs and `n_outputs` outputs; conjugate if `sign` is -1."""
    bits = lane_bits(cells)
    lanes = 1 << bits
    first, last = share(job, job.sector_cells)
    for row in range(job.n_states):
        for sector in range(1 << job.n_outputs):
            inner = cell(cells, row * job.state_cells + sector * job.sector_cells)
            present = sector < 1 << n_outputs
            if not store and (not present or job.n_inputs < bits):
                clear(cell(inner, first), 2 * (last - first) << bits)
            if not present:
                continue
            # Outside, the outputs are the least significant bits, and the first is the highest of them.
            outcome = 0
            for output in range(n_outputs):
                outcome = 2 * outcome + (sector >> output & 1)
            outer = at(array, row * row_length + 2 * outcome)
            for index in range(first << bits, min(last << bits, 1 << job.n_inputs)):
                real, outside = index + (index & -lanes), 2 * index << n_outputs
                if store:
                    outer[outside], outer[outside + 1] = inner[real], sign * inner[real + lanes]
                else:
                    inner[real], inner[real + lanes] = outer[outside], sign * outer[outside + 1]
