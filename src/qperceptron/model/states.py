"""The kinds of input states, and the checks that they are physical."""

from functools import reduce
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.limits import check_fits
from qperceptron.model import foreign
from qperceptron.model.arrays import Array, as_numbers, check_count, is_traced

TOLERANCE = 1e-4  # on squared norms, traces and eigenvalues; single precision passes
_SUMMED_AT_ONCE = 128


class _Batch(eqx.Module):
    """A batch of states. `len` and indexing act on its rows."""

    def __len__(self) -> int:
        return len(jax.tree.leaves(self)[0])

    def __getitem__(self, rows: Any) -> Any:
        rows = np.array([range(len(self))[rows]]) if isinstance(rows, int | np.integer) else rows
        return jax.tree.map(lambda array: array[rows], self)

    @property
    def shape(self) -> tuple[int, ...]:
        """With it, scikit-learn splits a batch as it would an array."""
        return jax.tree.leaves(self)[0].shape


class ProductStates(_Batch):
    """Unentangled states, given by each qubit's two amplitudes: shape `(batch, inputs, 2)`.

    Examples:
        >>> ProductStates.from_bits([[0, 1]]).to_dense().tolist()
        [[0, 1, 0, 0]]
    """

    amplitudes: Array

    def __init__(self, amplitudes: Any) -> None:
        self.amplitudes = as_numbers(amplitudes, "amplitudes")
        if self.amplitudes.ndim != 3 or self.amplitudes.shape[2] != 2 or not self.amplitudes.shape[1]:
            raise ValueError(
                f"`ProductStates` needs the shape (batch, inputs, 2), got {self.amplitudes.shape}."
            )

    @classmethod
    def from_bits(cls, bits: Any) -> "ProductStates":
        """Basis states, from zeros and ones of shape `(batch, inputs)`."""
        bits = as_numbers(bits, "bits")
        if bits.ndim != 2:
            raise ValueError(f"Bits must have the shape (rows, sites), got {bits.shape}.")
        bits = bits if is_traced(bits) else np.asarray(bits)
        if isinstance(bits, np.ndarray) and len(wrong := np.argwhere((bits != 0) & (bits != 1))):
            row, site = wrong[0]
            raise ValueError(f"Bits must be 0 or 1, but row {row} has {bits[row, site]} at site {site}.")
        return cls((bits[..., None] == np.array([[[0, 1]]])).astype(np.int8))

    def to_dense(self) -> Array:
        """State vectors, shape `(batch, 2**inputs)`."""

        # XLA stores a reduction's result. Nested outer products it would multiply out for each amplitude.
        def product(factors: Array) -> Array:
            sites = np.arange(factors.shape[1])
            return factors[:, sites, (1 - z_signs(len(sites))) // 2].prod(-1, dtype=factors.dtype)

        middle = self.amplitudes.shape[1] // 2
        high, low = product(self.amplitudes[:, :middle]), product(self.amplitudes[:, middle:])
        return (high[:, :, None] * low[:, None]).reshape(len(high), -1)


class DensityMatrices(_Batch):
    """Mixed states: shape `(batch, 2**inputs, 2**inputs)`."""

    matrices: Array

    def __init__(self, matrices: Any) -> None:
        converted = foreign.convert(matrices, "states")
        if converted is not None:
            matrices = converted[:, :, None] * converted[:, None].conj() if converted.ndim == 2 else converted
        self.matrices = as_numbers(matrices, "matrices")
        shape = self.matrices.shape
        if len(shape) != 3 or shape[1] != shape[2] or not is_register(shape[1]):
            raise ValueError(f"`DensityMatrices` needs the shape (batch, 2**inputs, 2**inputs), got {shape}.")


class SymmetricStates(_Batch):
    """States that no exchange of inputs changes: shape `(batch, inputs + 1)`.

    Entry k is the amplitude of the Dicke state with k ones. They need a model whose inputs share their
    rotations and couplings, and then scale to thousands of inputs.
    """

    amplitudes: Array

    def __init__(self, amplitudes: Any) -> None:
        self.amplitudes = as_numbers(amplitudes, "amplitudes")
        if self.amplitudes.ndim != 2 or self.amplitudes.shape[1] < 2:
            raise ValueError(
                f"`SymmetricStates` needs the shape (batch, inputs + 1), got {self.amplitudes.shape}."
            )


class MatrixProductStates(_Batch):
    """Entangled states of any length: shape `(batch, inputs, bond, 2, bond)`.

    An amplitude is the first entry of the product of the sites' matrices. Zeros pad smaller bonds.

    Examples:
        >>> MatrixProductStates.ghz(3).to_dense().round(2).tolist()
        [[0.71, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.71]]
    """

    tensors: Array

    def __init__(self, tensors: Any) -> None:
        self.tensors = as_numbers(tensors, "tensors")
        shape = self.tensors.shape
        if len(shape) != 5 or shape[3] != 2 or shape[2] != shape[4] or 0 in shape[1:]:
            raise ValueError(
                f"`MatrixProductStates` needs the shape (batch, inputs, bond, 2, bond), got {shape}."
            )

    @classmethod
    def from_quimb(cls, states: Any) -> "MatrixProductStates":
        """From one of quimb's `MatrixProductState`, or a list of them. Site 0 is qubit 0."""
        states = converted_states(states)
        if not isinstance(states, cls):
            raise ValueError("`from_quimb` takes quimb's `MatrixProductState`, or a list of them.")
        return states

    @classmethod
    def ghz(cls, n_inputs: int) -> "MatrixProductStates":
        """One state: (|00...> + |11...>) / sqrt(2)."""
        check_count(n_inputs, "n_inputs", least=2)
        tensors = np.zeros((1, n_inputs, 2, 2, 2))
        tensors[0, 1:-1, 0, 0, 0] = tensors[0, 1:-1, 1, 1, 1] = 1
        tensors[0, 0, 0], tensors[0, -1, :, :, 0] = np.eye(2) / 2**0.5, np.eye(2)
        return cls(tensors)

    def to_dense(self) -> Array:
        """State vectors, shape `(batch, 2**inputs)`."""
        count, length, bond = self.tensors.shape[:3]
        check_fits(32 * count * bond << length, f"{count} vectors of {length} qubits", "Use fewer of either.")
        partial = self.tensors[:, 0, 0]
        for site in range(1, length):
            partial = (partial @ self.tensors[:, site].reshape(count, bond, -1)).reshape(count, -1, bond)
        return partial[..., 0]


def converted_states(states: Any, n_inputs: int | None = None) -> Any:
    """Another library's state, or a list of them, as one of our batches. Anything else is returned as it is.

    A circuit stands for the state that it makes from |0...0>. One without a size gets `n_inputs`.
    """
    batch = foreign.convert(states, "states", n_inputs)
    if batch is None:
        return states
    if batch.ndim == 2:
        return batch
    return DensityMatrices(batch) if batch.ndim == 3 else MatrixProductStates(batch)


States = Array | ProductStates | DensityMatrices | SymmetricStates | MatrixProductStates


def is_register(length: int) -> bool:
    return length > 1 and length.bit_count() == 1


def count_inputs(states: Any) -> int:
    if isinstance(states, ProductStates | MatrixProductStates):
        return states.shape[1]
    if isinstance(states, SymmetricStates):
        return states.amplitudes.shape[1] - 1
    return jax.tree.leaves(states)[0].shape[1].bit_length() - 1


def as_states(
    states: Any, n_inputs: int | None = None, tolerance: float = TOLERANCE, *, guard: bool = True
) -> States:
    """Check a batch of states. Traced values are checked at run time, unless the caller will `guard` them."""
    states = converted_states(states, n_inputs)
    if isinstance(states, _Batch):
        if n_inputs not in (None, count_inputs(states)):
            raise ValueError(
                f"The model has {n_inputs} inputs, but the states have {count_inputs(states)} qubits."
            )
    else:
        states = as_numbers(states, "states")
        _check_dense_shape(states.shape, n_inputs)
    if not len(states):
        raise ValueError("There are no states: the batch is empty.")
    if is_traced(states):
        return guard_traced(states, states) if guard else states
    _check_values(jax.tree.map(np.asarray, states), tolerance)
    return states


def _check_dense_shape(shape: tuple[int, ...], n_inputs: int | None) -> None:
    def fits(length: int) -> bool:
        return is_register(length) if n_inputs is None else length == 2**n_inputs

    if len(shape) == 2 and fits(shape[1]):
        return
    hint = ""
    if len(shape) == 1 and fits(shape[0]):
        hint = " For one state, pass `states[None]`."
    elif len(shape) == 2 and shape[1] == n_inputs:
        hint = " For bit strings, pass `ProductStates.from_bits(states)`."
    elif len(shape) == 2 and n_inputs is not None and fits(shape[0]):
        hint = " Did you mean `states.T`?"
    elif len(shape) == 3:
        hint = " Wrap product states in `ProductStates`, and density matrices in `DensityMatrices`."
    wanted = "(batch, 2**inputs)" if n_inputs is None else f"(batch, {2**n_inputs}) for {n_inputs} inputs"
    raise ValueError(f"`states` must have shape {wanted}, got {shape}.{hint}")


def weights(states: States) -> Array:
    """What normalisation sets to 1: each state's squared norm, each qubit's, or each matrix's trace."""
    if isinstance(states, DensityMatrices):
        return states.matrices.trace(axis1=1, axis2=2).real
    amplitudes = jax.tree.leaves(states)[0]
    if isinstance(states, MatrixProductStates):
        return _chain_norms(amplitudes)
    amplitudes = amplitudes.astype(np.result_type(amplitudes.dtype, np.float32), copy=False)
    if isinstance(amplitudes, np.ndarray):
        # Not `vecdot`: it wakes BLAS's threads, which then spin on the cores that the kernel needs.
        parts = [amplitudes.real, amplitudes.imag] if np.iscomplexobj(amplitudes) else [amplitudes]
        wide = np.result_type(parts[0], float)
        with np.errstate(all="ignore"):
            totals: Any = sum(np.einsum("...i,...i", part, part, dtype=wide) for part in parts)
            return totals.astype(parts[0].dtype)
    squares = amplitudes.real**2 + amplitudes.imag**2
    if squares.shape[-1] % _SUMMED_AT_ONCE == 0:  # XLA's product is twice as fast as its sum
        rows = squares.reshape(*squares.shape[:-1], -1, _SUMMED_AT_ONCE)
        squares = jnp.matmul(rows, jnp.ones(_SUMMED_AT_ONCE, squares.dtype), precision="highest")
    return squares.sum(-1)


def _chain_norms(tensors: Array) -> Array:
    def carry(left: Any, tensor: Any) -> tuple[Any, None]:
        flat = len(tensor), -1, tensor.shape[-1]
        lower = (left @ tensor.reshape(*tensor.shape[:2], -1)).reshape(flat)
        return tensor.reshape(flat).conj().swapaxes(1, 2) @ lower, None

    left = np.zeros(tensors[:, 0, :, 0].shape, np.result_type(tensors.dtype, np.float32))
    left[:, 0, 0] = 1
    if not isinstance(tensors, np.ndarray):
        return jax.lax.scan(carry, jnp.asarray(left), tensors.swapaxes(0, 1))[0][:, 0, 0].real
    with np.errstate(all="ignore"):
        return reduce(lambda left, tensor: carry(left, tensor)[0], tensors.swapaxes(0, 1), left)[:, 0, 0].real


def _check_values(states: States, tolerance: float) -> None:
    (array,) = jax.tree.leaves(states)
    mixed = isinstance(states, DensityMatrices)
    totals = np.asarray(weights(states))
    wrong = ~(np.abs(totals - 1) <= tolerance)
    if mixed:
        wrong |= ~np.isfinite(array).all((1, 2))
    if wrong.any():
        where = tuple(np.argwhere(wrong)[0])
        name = f"The state in row {where[0]}" if len(where) == 1 else f"Qubit {where[1]} in row {where[0]}"
        if not np.isfinite(array[where]).all():
            raise ValueError(f"{name} holds NaN or infinity.")
        measure = "trace" if mixed else "squared norm"
        raise ValueError(f"{name} is not normalised: its {measure} is {totals[where]:.6g}, not 1.")
    for row, matrix in enumerate(array if mixed else ()):
        _check_positive(matrix.astype(complex), row, tolerance)


def _check_positive(matrix: np.ndarray, row: int, tolerance: float) -> None:
    if abs(matrix - matrix.conj().T).max() > tolerance:
        raise ValueError(f"The density matrix in row {row} is not Hermitian.")
    try:
        np.linalg.cholesky(matrix + tolerance * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        lowest = np.linalg.eigvalsh(matrix)[0]
        raise ValueError(
            f"The density matrix in row {row} has a negative eigenvalue, {lowest:.3g}."
        ) from None


def guard_traced(value: Any, states: States) -> Any:
    """`value`, which fails at run time if states that could not be checked earlier are not normalised."""
    normalised = jnp.abs(weights(jax.lax.stop_gradient(states)) - 1) <= TOLERANCE
    return eqx.error_if(value, ~normalised.all(), "A state in `states` is not normalised, or holds NaN.")


def as_vectors(states: Any, n_inputs: int | None = None) -> np.ndarray:
    """Checked pure states, as dense rows on the host."""
    states = as_states(states, n_inputs)
    if isinstance(states, DensityMatrices | SymmetricStates):
        raise ValueError(f"This takes state vectors or `ProductStates`, got `{type(states).__name__}`.")
    if isinstance(states, ProductStates | MatrixProductStates):
        size = 16 * len(states) << count_inputs(states)
        check_fits(size, f"{len(states)} vectors of {count_inputs(states)} qubits", "Use fewer of either.")
        states = states.to_dense()
    return np.asarray(states, complex)


def z_signs(n_qubits: int) -> np.ndarray:
    """Each qubit's Z in each basis state, shape `(2**qubits, qubits)`."""
    return (1 - 2 * (np.arange(2**n_qubits)[:, None] >> np.arange(n_qubits)[::-1] & 1)).astype(np.int8)
