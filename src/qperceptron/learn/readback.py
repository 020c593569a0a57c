"""From the shots of exported programs to what a readout sees."""

import numpy as np

from qperceptron.io import Run
from qperceptron.learn.observing import Model, Observer
from qperceptron.model import Reuploading
from qperceptron.rydberg import NativePerceptron


def values(model: Model, observer: Observer, runs: list[Run]) -> np.ndarray:
    """Shape `(rows, times, values)`. Each row has a run for each time."""
    n_times, n_bits = observer.shape(model)[0], observer.n_measured(model)
    if unfinished := max((run.unfinished for run in runs), default=0):
        raise ValueError(
            f"{unfinished} run(s) have no result, so the others cannot be matched to their rows."
        )
    if not runs or len(runs) % n_times:
        raise ValueError(
            f"Each row has {n_times} programs, one for each time, but there are {len(runs)} runs."
        )
    shares, sizes = np.zeros((len(runs), 2**n_bits)), _sizes(model, n_bits)
    for k, run in enumerate(runs):
        if run.bits.shape[1] not in sizes:
            raise ValueError(
                f"Run {k + 1} has {run.bits.shape[1]} sites, so it is not of this model's programs."
            )
        if not len(run.bits):
            raise ValueError(f"Run {k + 1} has no shot left: {run.dropped} were loaded wrongly.")
        strings = run.bits[:, -n_bits:] @ (1 << np.arange(n_bits)[::-1])
        shares[k] = np.bincount(strings, minlength=2**n_bits) / len(strings)
    return observer.from_frequencies(shares.reshape(-1, n_times, 2**n_bits))


def _sizes(model: Model, n_bits: int) -> range:
    """The sites of a program. A circuit has only the measured ones, and Pulser leaves out empty ones."""
    n_atoms = Observer("qubits").n_measured(model)
    if isinstance(model, Reuploading):
        return range(n_bits, n_bits + 1)
    if isinstance(model, NativePerceptron) and not (model.carrier == "filling" and model.device.pulser):
        return range(n_atoms, n_atoms + 1)
    return range(n_bits, n_atoms + 1)
