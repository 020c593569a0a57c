"""The rows that an estimator trains on, with their targets and weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from qperceptron.data.container import Data, hold_out
from qperceptron.learn.batches import Selection, distinct_rows
from qperceptron.model.arrays import as_numbers

_HEAVY = 4  # times the mean weight. A heavier row is listed several times, or it would swamp its batch
_CONVERTED_BYTES = 1 << 22  # up to here, rows are converted once, and not for each batch


def as_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.asarray(as_numbers(sample_weight, "sample_weight"))
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(
            f"`sample_weight` must have one number for each of {n_rows} rows, got shape {weights.shape}."
        )
    if weights.dtype.kind == "c" or not np.isfinite(weights).all():
        raise ValueError("`sample_weight` must be real and finite.")
    weights = np.broadcast_to(weights, n_rows).astype(float)
    if (weights < 0).any() or not weights.any():
        raise ValueError("`sample_weight` must hold no negative weight, and must not be all zero.")
    return weights


@dataclass(frozen=True)
class Samples:
    """Rows of `source`. A target is a class's index or some numbers. A weight counts as that many rows."""

    source: Any
    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, data: Data, source: Any, targets: np.ndarray, sample_weight: Any) -> "Samples":
        """The data's checked rows, `source`. A histogram's are listed once for each shot."""
        weights = as_weights(sample_weight, len(source))
        if data.weights is not None and not data.is_histogram:
            weights = as_weights(weights * data.weights, len(source))
        samples = cls(source, np.arange(len(source)), targets, weights)
        return samples[data.shot_rows()] if data.is_histogram else samples

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Any) -> "Samples":
        return Samples(self.source, self.rows[chosen], self.targets[chosen], self.weights[chosen])

    @property
    def size(self) -> float:
        """How much evidence the rows hold, also if their weights are tiny."""
        return max(float(self.weights.sum()), len(self))

    def merged(self, contents: np.ndarray) -> "Samples":
        """Each different row of `contents` once, with summed weights, so that order does not matter."""
        targets = np.zeros((len(contents), *self.targets.shape[1:]), self.targets.dtype)
        targets[self.rows] = self.targets
        first, numbers = distinct_rows(contents, targets)
        weights = np.bincount(numbers[self.rows], self.weights, len(first))
        return Samples(self.source, first, targets[first], weights)[weights > 0]

    def evened(self) -> "Samples":
        copies = np.ceil(self.weights / (_HEAVY * self.weights.mean())).astype(int)
        return replace(self, weights=self.weights / copies)[np.repeat(np.arange(len(self)), copies)]

    def filled(self, batch_size: int) -> "Samples":
        """With weightless rows up to a multiple of `batch_size`, so that any length compiles alike."""
        padded = self[np.arange(-(-len(self) // batch_size) * batch_size) % len(self)]
        padded.weights[len(self) :] = 0
        return padded

    def data(self, convert: Callable[[Any], Any], dtype: Any) -> tuple[Any, ...]:
        """What `train` takes: the converted rows, the targets, and weights with a mean of 1."""
        targets = self.targets.astype(dtype if self.targets.ndim > 1 else np.int32)
        rows: Any = Selection(self.source, self.rows, convert)
        if len(self) * sum(array.nbytes for array in jax.tree.leaves(rows[:1])) <= _CONVERTED_BYTES:
            rows = rows[:]
        return rows, targets, (self.weights / self.weights.mean()).astype(dtype)

    def split(self, fraction: float, rng: np.random.Generator) -> tuple["Samples", "Samples"]:
        """The rows to train on and those held out."""
        kept, held = hold_out(self.targets if self.targets.ndim == 1 else np.zeros(len(self)), fraction, rng)
        return self[kept], self[held]
