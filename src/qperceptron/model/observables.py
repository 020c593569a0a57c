"""Real sums of Pauli strings."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.engines.program import PauliString
from qperceptron.model.arrays import as_real

_NUMBERED = re.compile(r"([IXYZ])([0-9]+)")


class PauliSum(eqx.Module):
    """A real sum of Pauli strings. Its coefficients are differentiable.

    A string names its qubits, as in "X0 Z3", or has a letter for every qubit, as in "XIIZ". Qubits are
    numbered from 0, inputs first. "I" is the identity.

    Examples:
        >>> PauliSum({"X0 X1": 1.0, "Z0 Z1": -0.5}).words
        ('X0 X1', 'Z0 Z1')
    """

    coefficients: jax.Array
    words: tuple[str, ...] = eqx.field(static=True)

    def __init__(self, terms: str | Mapping[str, Any]) -> None:
        terms = {terms: 1.0} if isinstance(terms, str) else terms
        if not isinstance(terms, Mapping) or not terms or not all(isinstance(word, str) for word in terms):
            raise ValueError(f'An observable is a string such as "X0 Z1", or a dict of them, got {terms!r}.')
        self.words = tuple(terms)
        self.coefficients = as_real(list(terms.values()), "coefficients")
        if self.coefficients.ndim != 1:
            raise ValueError(
                f"Each Pauli string takes one coefficient, got shape {self.coefficients.shape[1:]}."
            )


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
        sums = [each if isinstance(each, PauliSum) else PauliSum(each) for each in listed]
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
