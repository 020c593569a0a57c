"""Rows of training data, and their batches."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

_CHUNK_ROWS = 1024


@dataclass(frozen=True)
class Selection:
    """Some rows of an array or a batch of states, copied and converted only when a batch asks for them."""

    source: Any
    rows: np.ndarray
    convert: Callable[[Any], Any] = lambda rows: rows
    ndim = 1

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> Any:
        return self.convert(self.source[self.rows[rows]])


def count_rows(data: Sequence[Any]) -> int:
    arrays = jax.tree.leaves(data)
    if not isinstance(data, tuple | list) or not all(getattr(array, "ndim", 0) for array in arrays):
        raise ValueError("Data must be a tuple of arrays or batches of states, such as `(states, labels)`.")
    counts = {len(array) for array in arrays} or {1}
    if len(counts) > 1 or 0 in counts:
        raise ValueError(
            f"All data must have the same number of rows, and at least one; got {sorted(counts)}."
        )
    return counts.pop()


def take(data: Sequence[Any], rows: Any) -> tuple[Any, ...]:
    return jax.tree.map(lambda array: array[rows], tuple(data))


def chunks(count: int, size: int = _CHUNK_ROWS) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def shuffled_rows(count: int, n_batches: int, rng: np.random.Generator) -> Iterator[Any]:
    """Each step's rows, for ever. Batches are equal in size: an epoch's last is filled up from its first."""
    while True:
        if n_batches == 1:
            yield slice(None)
        else:
            yield from np.resize(rng.permutation(count), (n_batches, -(-count // n_batches)))


def digest(data: Sequence[Any]) -> str:
    total = hashlib.sha256()
    for rows in chunks(count_rows(data)):
        for array in jax.tree.leaves(take(data, rows)):
            total.update(np.ascontiguousarray(array).data)
    return total.hexdigest()


def row_hashes(source: Any) -> np.ndarray:
    """64 bits for each row or state, as rounded to single precision. Model files hold them."""
    (array,) = jax.tree.leaves(source)
    hashes = np.empty(len(array), np.uint64)
    for rows in chunks(len(array), max(1, (1 << 18) // array[0].size)):
        with np.errstate(over="ignore"):  # adding zero makes one value of 0 and -0
            values = np.asarray(array[rows]).astype("<c8" if np.iscomplexobj(array) else "<f4", "C") + 0
        digests = (hashlib.sha256(row).digest()[:8] for row in values)
        hashes[rows] = np.frombuffer(b"".join(digests), "<u8")
    return hashes


def distinct_rows(*arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One index for each different row of the arrays side by side, and each row's number among those.

    The order depends only on the rows' contents. Rows are compared by a hash of 128 bits.
    """
    width = sum(array[:1].size for array in arrays)
    factors = np.random.default_rng(0).integers(2**63, size=(width, 2), dtype=np.uint64) * 2 + 1
    keys = np.empty((len(arrays[0]), 2), np.uint64)
    for rows in chunks(len(keys), max(1, (1 << 18) // width)):
        words = (np.column_stack([array[rows] for array in arrays]).astype(float) + 0.0).view(np.uint64)
        # Small whole numbers differ only in their leading bits, so those are spread downwards first.
        words = (words ^ words >> 32) * factors[:, 0]
        keys[rows] = (words ^ words >> 29) @ factors
    order = np.lexsort(keys.T)
    is_first = np.r_[True, np.diff(keys[order], axis=0).any(1)]
    numbers = np.empty(len(keys), np.intp)
    numbers[order] = np.cumsum(is_first) - 1
    return order[is_first], numbers
