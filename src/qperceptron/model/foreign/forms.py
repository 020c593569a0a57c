"""The plain forms that every library's objects are read into. Qubit 0 is the most significant bit."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array

from qperceptron.limits import check_fits
from qperceptron.model.gate_lists import Circuit, Gate, walsh_transform

MATRIX_QUBITS = 4  # larger gates are read through their decompositions
_ROUNDING = 1e-14  # of the largest coefficient: smaller ones are left out
_HERMITIAN = 1e-6  # the largest imaginary part, on that scale; single precision passes
_UNITARY = 1e-6

# A product of Pauli matrices, as each qubit's letter, with its coefficient.
Term = tuple[Mapping[int, str], complex]


class PauliTerms(NamedTuple):
    """A real sum of Pauli strings such as "X0 Z3", on `n_qubits` qubits."""

    n_qubits: int
    coefficients: dict[str, float]

    @classmethod
    def of(cls, terms: Iterable[Term], n_qubits: int = 1) -> "PauliTerms":
        """Add up equal strings, and check that the sum is Hermitian."""
        totals: dict[str, complex] = {}
        for letters, coefficient in terms:
            n_qubits = max(n_qubits, max(letters, default=0) + 1)
            factors = (f"{letter}{qubit}" for qubit, letter in sorted(letters.items()) if letter != "I")
            word = " ".join(factors) or "I"
            totals[word] = totals.get(word, 0) + as_number(coefficient)
        scale = max(map(abs, totals.values()), default=0)
        for word, total in totals.items():
            if not abs(total.imag) <= _HERMITIAN * scale:
                raise ValueError(f"An observable must be Hermitian, but {word} has the coefficient {total}.")
        kept = {word: total.real for word, total in totals.items() if abs(total.real) > _ROUNDING * scale}
        return cls(n_qubits, kept or {"I": 0.0})

    @classmethod
    def of_matrix(cls, matrix: Any) -> "PauliTerms":
        n_qubits = count_qubits(matrix.shape[:1])
        return cls.of(pauli_terms(matrix, range(n_qubits)), n_qubits)


def as_number(value: Any) -> complex:
    try:
        return complex(value)
    except TypeError:
        raise ValueError(f"The parameter {value} has no value. Give it one first.") from None


def count_qubits(dimensions: Sequence[int]) -> int:
    """The number of qubits in subsystems of these sizes: each a qubit, or one whole register."""
    size = int(np.prod(dimensions, dtype=object))
    if size < 2 or size.bit_count() != 1 or (len(dimensions) > 1 and max(dimensions) > 2):
        raise ValueError(f"Only qubits can be converted, got subsystems of the sizes {list(dimensions)}.")
    return size.bit_length() - 1


def pauli_terms(matrix: Any, qubits: Sequence[int]) -> list[Term]:
    """Expand a dense or sparse matrix on `qubits` in Pauli strings.

    The entries whose row and column differ in the same bits belong to the strings with X or Y on those bits.
    Their Walsh transform gives the coefficients, so a sparse Hamiltonian never becomes dense.
    """
    n, entries = len(qubits), coo_array(matrix)
    if not np.isfinite(entries.data).all():
        raise ValueError("The operator holds NaN or infinity.")
    patterns, groups = np.unique(entries.row ^ entries.col, return_inverse=True)
    check_fits(64 * len(patterns) << n, f"Expanding an operator on {n} qubits", "Pass its Pauli strings.")
    table = np.zeros((len(patterns), 2**n), complex)
    np.add.at(table, (groups, entries.col), entries.data)
    table = walsh_transform(table)
    terms: list[Term] = []
    for group, signs in np.argwhere(abs(table) > _ROUNDING * abs(table).max(initial=0)).tolist():
        flips = int(patterns[group])
        letters = {
            qubit: "IXZY"[(flips >> bit & 1) + 2 * (signs >> bit & 1)]
            for bit, qubit in enumerate(reversed(qubits))
        }
        terms.append((letters, table[group, signs] * (-1j) ** (flips & signs).bit_count()))
    return terms


def unitary_gate(matrix: Any, qubits: Iterable[int]) -> Gate:
    matrix = np.asarray(matrix, complex)
    if not abs(matrix @ matrix.conj().T - np.eye(len(matrix))).max() <= _UNITARY:
        raise ValueError("A circuit must be unitary, but this operator is not.")
    return Gate(matrix, tuple(qubits))


def matrix_circuit(matrix: np.ndarray) -> Circuit:
    n_qubits = count_qubits(matrix.shape[:1])
    return Circuit(n_qubits, [unitary_gate(matrix, range(n_qubits))])


def check_unmeasured(qubits: Iterable[int], measured: set[int]) -> None:
    if late := measured.intersection(qubits):
        raise ValueError(f"The circuit has a gate on qubit {min(late)} after its measurement.")


def not_a_gate(name: str) -> ValueError:
    return ValueError(f"The circuit holds `{name}`, but only gates and final measurements can be converted.")


def join_circuits(parts: Sequence[Circuit]) -> Circuit:
    """One after the other."""
    gates = [gate for part in parts for gate in part.gates]
    return Circuit(max(part.n_qubits for part in parts), gates, any(part.is_sized for part in parts))


class Chain(NamedTuple):
    """A matrix product state: for each site, an array `(left bond, 2, right bond)`."""

    sites: list[np.ndarray]

    def state(self) -> np.ndarray:
        check_fits(64 << len(self.sites), f"A vector of {len(self.sites)} qubits", "List only chains.")
        partial = np.ones((1, 1))
        for site in self.sites:
            partial = (partial @ site.reshape(len(site), -1)).reshape(-1, site.shape[2])
        return partial[:, 0]


def stack_states(states: Sequence[np.ndarray | Circuit | Chain], n_qubits: int | None) -> np.ndarray:
    """One batch, in the narrowest kind that holds all of these vectors, matrices, circuits and chains."""
    if len(chains := [state for state in states if isinstance(state, Chain)]) == len(states):
        return _stack_chains(chains)
    widest = max([n_qubits or 0, *(state.n_qubits for state in states if isinstance(state, Circuit))])
    states = [state.widened(widest) if isinstance(state, Circuit) else state for state in states]
    arrays = [state if isinstance(state, np.ndarray) else state.state() for state in states]
    _check_sizes([count_qubits(array.shape[:1]) for array in arrays])
    if any(array.ndim == 2 for array in arrays):
        size = 32 * len(arrays) * len(arrays[0]) ** 2
        check_fits(size, f"{len(arrays)} density matrices", "Use fewer, or only pure states.")
        arrays = [array if array.ndim == 2 else np.outer(array, array.conj()) for array in arrays]
    return np.array(arrays, complex)


def _stack_chains(chains: Sequence[Chain]) -> np.ndarray:
    _check_sizes([len(chain.sites) for chain in chains])
    length, bond = len(chains[0].sites), max(len(site) for chain in chains for site in chain.sites)
    size = 32 * len(chains) * length * bond**2
    check_fits(size, f"{len(chains)} states with bonds of {bond}", "Use fewer.")
    tensors = np.zeros((len(chains), length, bond, 2, bond), complex)
    for row, chain in enumerate(chains):
        for k, site in enumerate(chain.sites):
            tensors[row, k, : len(site), :, : site.shape[2]] = site
    return tensors


def _check_sizes(sizes: Sequence[int]) -> None:
    for row, size in enumerate(sizes):
        if size != sizes[0]:
            raise ValueError(f"The state in row {row} has {size} qubits, but that in row 0 has {sizes[0]}.")
