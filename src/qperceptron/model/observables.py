"""Real sums of Pauli strings."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array

from qperceptron.engines.program import PauliString
from qperceptron.limits import check_fits
from qperceptron.model import foreign
from qperceptron.model.arrays import as_real, in_double

_NUMBERED = re.compile(r"([IXYZ])([0-9]+)")


class PauliSum(eqx.Module):
    """A real sum of Pauli strings. Its coefficients are differentiable.

    A string names its qubits, as in "X0 Z3", or has a letter for every qubit, as in "XIIZ". Qubits are
    numbered from 0, inputs first. "I" is the identity. Another library's operator is converted, and its
    qubit k is qubit k.

    Examples:
        >>> PauliSum({"X0 X1": 1.0, "Z0 Z1": -0.5}).words
        ('X0 X1', 'Z0 Z1')
    """

    coefficients: jax.Array
    words: tuple[str, ...] = eqx.field(static=True)

    def __init__(self, terms: str | Mapping[str, Any]) -> None:
        if (converted := foreign.convert(terms, "operator")) is not None:
            terms = converted.coefficients
        terms = {terms: 1.0} if isinstance(terms, str) else terms
        if not isinstance(terms, Mapping) or not terms or not all(isinstance(word, str) for word in terms):
            raise ValueError(f'An observable is a string such as "X0 Z1", or a dict of them, got {terms!r}.')
        self.words = tuple(terms)
        self.coefficients = as_real(list(terms.values()), "coefficients")
        if self.coefficients.ndim != 1:
            raise ValueError(
                f"Each Pauli string takes one coefficient, got shape {self.coefficients.shape[1:]}."
            )

    def to_matrix(self, n_qubits: int) -> csr_array:
        """The operator on `n_qubits` qubits, as a sparse matrix."""
        check_fits(64 * len(self.words) << n_qubits, f"An operator on {n_qubits} qubits", "Use fewer qubits.")
        columns = np.arange(2**n_qubits)
        total = csr_array((len(columns), len(columns)), dtype=complex)
        for word, coefficient in zip(self.words, np.asarray(self.coefficients), strict=True):
            string = parse(word, n_qubits)
            flips, signs = (sum(len(columns) >> qubit + 1 for qubit in qubits) for qubits in string)
            entries = coefficient * string.phase * (-1.0) ** np.bitwise_count(columns & signs)
            total += csr_array((entries, (columns ^ flips, columns)), shape=total.shape)
        return total


def as_pauli_sum(observable: "Observable") -> PauliSum:
    return observable if isinstance(observable, PauliSum) else PauliSum(observable)


def converted_matrix(operator: Any) -> Any:
    """Another library's operator as a dense matrix in our qubit order. Anything else is returned as it is."""
    converted = foreign.convert(operator, "operator")
    if converted is None:
        return operator
    check_fits(
        16 << 2 * converted.n_qubits, f"An operator on {converted.n_qubits} qubits", "Use fewer qubits."
    )
    return in_double(PauliSum)(converted.coefficients).to_matrix(converted.n_qubits).toarray()


def converted_word(word: Any) -> str:
    """Another library's single Pauli string as text. Anything else is returned as it is."""
    converted = foreign.convert(word, "operator")
    if converted is None:
        return word
    if list(converted.coefficients.values()) != [1]:
        raise ValueError(f"This takes one Pauli string with no coefficient, got {converted.coefficients}.")
    return next(iter(converted.coefficients))


Observable = PauliSum | str | Mapping[str, Any]
Observables = Observable | Sequence[Observable]


def parse(word: str, n_qubits: int) -> PauliString:
    """Read "X0 Z3" or "XIIZ"."""
    compact = "".join(word.split())
    if compact == "I" or (len(compact) == n_qubits and set(compact) <= set("IXYZ")):
        letters = dict(enumerate(compact))
    else:
        factors = _NUMBERED.findall(compact)
        if not factors or _NUMBERED.sub("", compact):
            raise ValueError(
                f'Cannot read the Pauli string {word!r}. Name its qubits, as in "X0 Z1", '
                f"or give one of I, X, Y, Z for each of the {n_qubits} qubits."
            )
        letters = {int(qubit): letter for letter, qubit in factors}
        if len(letters) < len(factors):
            raise ValueError(f"The Pauli string {word!r} names a qubit twice.")
        if max(letters) >= n_qubits:
            raise ValueError(f"{word!r} names qubit {max(letters)}, but the qubits are 0 to {n_qubits - 1}.")
    return PauliString(
        *(frozenset(q for q, letter in letters.items() if letter in kind) for kind in ("XY", "YZ"))
    )


class Measurement(eqx.Module):
    """Observables as distinct strings, and the matrix `(strings, observables)` that sums them, if needed."""

    strings: tuple[PauliString, ...] = eqx.field(static=True)
    matrix: jax.Array | None

    @classmethod
    def of(cls, observables: Observables | None, n_inputs: int, n_outputs: int) -> "Measurement":
        """None stands for Z on each output."""
        n_qubits = n_inputs + n_outputs
        if observables is None:
            return cls(tuple(parse(f"Z{qubit}", n_qubits) for qubit in range(n_inputs, n_qubits)), None)
        listed: Any = observables if isinstance(observables, list | tuple) else [observables]
        if not listed:
            raise ValueError("`observables` is empty.")
        sums = list(map(as_pauli_sum, listed))
        distinct: dict[PauliString, int] = {}
        rows = [
            distinct.setdefault(parse(word, n_qubits), len(distinct)) for each in sums for word in each.words
        ]
        columns = [column for column, each in enumerate(sums) for _ in each.words]
        coefficients = jnp.concatenate([each.coefficients for each in sums])
        matrix = jnp.zeros((len(distinct), len(sums)), coefficients.dtype)
        return cls(tuple(distinct), matrix.at[np.array(rows), np.array(columns)].add(coefficients))

    def combine(self, by_string: jax.Array) -> jax.Array:
        """Sum a last axis of strings into one of observables."""
        if self.matrix is None:
            return by_string
        return jnp.matmul(by_string, self.matrix.astype(by_string.dtype), precision="highest")
