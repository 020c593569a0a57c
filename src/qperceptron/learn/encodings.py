"""From rows of data to input states."""

from typing import Any

import numpy as np

from qperceptron.io.cells import bits_of
from qperceptron.model import DensityMatrices, ProductStates, States, SymmetricStates
from qperceptron.model.arrays import as_array, as_numbers
from qperceptron.model.states import as_states, count_inputs, is_register, weights

ENCODINGS = ("bits", "states")

_TYPED_TOLERANCE = 1e-3  # on the norms of amplitudes that were rounded to four digits


def infer_encoding(X: Any) -> str:
    """Tell "bits" from "states". Data that could be either is refused."""
    rows = as_rows(X)
    if not isinstance(rows, np.ndarray) or rows.ndim == 3 or rows.dtype.kind == "c":
        return "states"
    stray = (rows != 0) & (rows != 1)
    could_be_states = is_register(rows.shape[1])
    if not stray.any():
        if could_be_states and (rows.sum(1) == 1).all():
            raise ValueError(
                "Every row holds a single 1, so the rows could be shots or basis states. "
                'Set the encoding to "bits" or "states".'
            )
        return "bits"
    # Data that is mostly one or the other goes on to the error that names its faulty row.
    valid_bits = (~stray.any(1)).mean()
    if could_be_states and (np.abs(weights(rows) - 1) <= _TYPED_TOLERANCE).mean() >= valid_bits:
        return "states"
    if valid_bits >= 0.5:
        return "bits"
    row, column = np.argwhere(stray)[0]
    raise ValueError(
        f"The rows are neither bits (row {row} has {rows[row, column]} in column {column}) "
        f"nor state vectors (2**N amplitudes with norm 1)."
    )


def as_rows(X: Any) -> States:
    """An array with a row for each sample, or a batch of states. Bit strings become rows of bits."""
    if isinstance(X, SymmetricStates):
        raise ValueError("The classifier does not take `SymmetricStates`: train on them with `learn.train`.")
    if isinstance(X, ProductStates | DensityMatrices):
        return X
    rows = as_array(X, "X")
    if rows.dtype.kind == "O" and rows.size:
        rows = as_array(rows.tolist(), "X")  # pandas holds text and nullable numbers as objects
    if rows.dtype.kind in "US" and rows.size and rows.shape[1:] in ((), (1,)):
        return bits_of(rows.astype(str).ravel())
    rows = np.asarray(as_numbers(rows, "X"))
    if rows.ndim not in (2, 3) or not rows.size:
        hint = " For one sample, pass `X[None]`." if rows.ndim == 1 and rows.size else ""
        raise ValueError(f"`X` must have a row of values for each sample, got shape {rows.shape}.{hint}")
    return rows.reshape(len(rows), -1) if rows.ndim == 3 and _is_column_or_lattice(rows) else rows


def _is_column_or_lattice(rows: np.ndarray) -> bool:
    """Whether samples are kets as columns, or grids of bits that are not valid states."""
    if rows.shape[2] == 1:
        return True
    if rows.dtype.kind == "c" or ((rows != 0) & (rows != 1)).any():
        return False
    are_qubits = rows.shape[2] == 2 and (rows.sum(2) == 1).all()
    return not are_qubits and not ((rows.sum((1, 2)) == 1) & (rows.trace(axis1=1, axis2=2) == 1)).all()


def encode(X: Any, encoding: str, n_inputs: int | None = None) -> States:
    """Checked states, on the host. Amplitudes are normalised to the last digit."""
    if encoding not in ENCODINGS:
        raise ValueError(f"`encoding` must be one of {['auto', *ENCODINGS]}, got {encoding!r}.")
    rows = as_rows(X)
    if encoding == "bits":
        if not isinstance(rows, np.ndarray):
            raise ValueError(f'The encoding "bits" takes zeros and ones, got {type(rows).__name__}.')
        bits = ProductStates.from_bits(rows)
        if n_inputs not in (None, count_inputs(bits)):
            raise ValueError(
                f"The model takes {n_inputs} bits in a row, but the data has {count_inputs(bits)}."
            )
        return bits
    if isinstance(rows, np.ndarray) and rows.ndim == 3:
        # Two qubits' amplitudes have squares that sum to 2; a one-qubit density matrix's sum to at most 1.
        is_product = rows.shape[2] == 2 and (
            rows.shape[1] != 2 or np.nanmedian((abs(rows) ** 2).sum((1, 2))) > 1.5
        )
        rows = ProductStates(rows) if is_product else DensityMatrices(rows)
    return _normalised(as_states(rows, n_inputs, _TYPED_TOLERANCE))


def _normalised(states: Any) -> States:
    if isinstance(states, DensityMatrices):
        return DensityMatrices(np.asarray(states.matrices) / np.asarray(weights(states))[:, None, None])
    norms = np.sqrt(np.asarray(weights(states)))[..., None]
    if isinstance(states, ProductStates):
        return ProductStates(np.asarray(states.amplitudes) / norms)
    return states / norms


def distinct_shots(shots: ProductStates) -> tuple[ProductStates, np.ndarray]:
    """The different rows among bit states, and for each original row its index in them."""
    packed = np.ascontiguousarray(np.packbits(np.asarray(shots.amplitudes)[..., 1], axis=1))
    _, first, inverse = np.unique(
        packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True
    )
    return shots[first], inverse
