"""A circuit as a plain list of gates, whichever library or text it came from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from qperceptron.limits import check_fits

_FLIP = np.array([[0, 1], [1, 0]])


class Gate(NamedTuple):
    """`matrix` acts on `targets` where all `controls` are |1>.

    The first target is the matrix's most significant bit. With no target, the matrix is a 1x1 phase.
    """

    matrix: np.ndarray
    targets: tuple[int, ...]
    controls: tuple[int, ...] = ()


def global_phase(angle: float) -> Gate:
    return Gate(np.exp([[1j * angle]]), ())


def controlled(gates: Iterable[Gate], controls: Sequence[int], bits: Sequence[int]) -> list[Gate]:
    """`gates`, acting only where the qubits `controls` hold `bits`."""
    flips = [Gate(_FLIP, (qubit,)) for qubit, bit in zip(controls, bits, strict=True) if not bit]
    return [*flips, *(gate._replace(controls=(*controls, *gate.controls)) for gate in gates), *flips]


def inverse(gates: Sequence[Gate]) -> list[Gate]:
    return [gate._replace(matrix=gate.matrix.conj().T) for gate in reversed(gates)]


def walsh_transform(values: np.ndarray) -> np.ndarray:
    """From a diagonal along the last axis to its coefficients on products of Z, in the same bit order."""
    for bit in range(values.shape[-1].bit_length() - 1):
        low, high = values.reshape(-1, 2, 1 << bit).swapaxes(0, 1)
        values = np.stack([low + high, low - high], 1).reshape(values.shape) / 2
    return values


@dataclass(frozen=True)
class Circuit:
    """Gates in time order. `is_sized` is false if the source names only the qubits that it touches."""

    n_qubits: int
    gates: list[Gate]
    is_sized: bool = True

    @classmethod
    def unsized(cls, gates: list[Gate], qubits: Iterable[int]) -> "Circuit":
        """A circuit on all qubits up to the highest of `qubits`."""
        return cls(max(qubits, default=0) + 1, gates, is_sized=False)

    def widened(self, n_qubits: int) -> "Circuit":
        """With idle qubits up to `n_qubits`, unless the circuit has a size of its own."""
        return self if self.is_sized else replace(self, n_qubits=max(n_qubits, self.n_qubits))

    def state(self) -> np.ndarray:
        """The vector that the circuit makes from |0...0>."""
        check_fits(48 << self.n_qubits, f"The state of {self.n_qubits} qubits", "Use a smaller circuit.")
        state = np.zeros((2,) * self.n_qubits, complex)
        state.flat[0] = 1
        for matrix, targets, controls in self.gates:
            axes = *controls, *targets
            part = np.moveaxis(state, axes, range(len(axes)))[(1,) * len(controls) + (...,)]
            part[...] = (matrix @ part.reshape(len(matrix), -1)).reshape(part.shape)
        return state.ravel()
