"""Build a perceptron gate by gate and pulse by pulse."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy.linalg import schur

from qperceptron.model import Perceptron
from qperceptron.model.arrays import check_count, in_double

X, Y, Z = np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])
HADAMARD = (X + Z) / np.sqrt(2)

_NEGLIGIBLE = 1e-14
_UNITARY = 1e-6
_MAX_CONTROLS = 8  # a gate's pulses double with each control


def rotation(pauli: np.ndarray, angle: float) -> np.ndarray:
    """exp(-i angle P / 2), with the half angle that circuits use."""
    return np.cos(angle / 2) * np.eye(2) - 1j * np.sin(angle / 2) * pauli


def euler_angles(gates: np.ndarray) -> np.ndarray:
    """Unitaries `(..., 2, 2)` to a perceptron's angles `(..., 3)`, up to a global phase."""
    column = gates[..., 0] / np.sqrt(np.linalg.det(gates) + 0j)[..., None]
    total, gap = -np.angle(column[..., 0]), np.angle(1j * column[..., 1])
    return np.stack(
        [(total - gap) / 2, np.arctan2(abs(column[..., 1]), abs(column[..., 0])), (total + gap) / 2], -1
    )


def _check_qubits(qubits: Sequence[int], last: int) -> None:
    if len(set(qubits)) < len(qubits) or not all(0 <= qubit <= last for qubit in qubits):
        raise ValueError(f"Qubits must be different numbers from 0 to {last}, got {list(qubits)}.")


class PulseSequence:
    """Gates and pulses on `n_inputs` inputs and one output, in time order. Each pulse becomes a layer.

    Examples:
        >>> sequence = PulseSequence(2)
        >>> sequence.gate(0, HADAMARD)
        >>> sequence.cnot(0, 1)
        >>> round(float(sequence.to_perceptron().expect([[1, 0, 0, 0]], observables="X0 X1")[0, 0, 0]), 5)
        1.0
    """

    def __init__(self, n_inputs: int) -> None:
        check_count(n_inputs, "n_inputs")
        self.n_inputs = self.output = n_inputs
        self._gates = [self._identities()]  # before each pulse, and after the last
        self._fields: list[np.ndarray] = []

    def gate(self, qubit: int, matrix: np.ndarray) -> None:
        _check_qubits([qubit], self.output)
        matrix = np.asarray(matrix)
        if matrix.shape != (2, 2) or not abs(matrix @ matrix.conj().T - np.eye(2)).max() < _UNITARY:
            raise ValueError(f"A gate must be a 2x2 unitary, got {matrix.tolist()}.")
        self._gates[-1][qubit] = matrix @ self._gates[-1][qubit]

    def pulse(
        self, couplings: dict[int, float], detuning: float = 0.0, drive: float = 0.0, tau: float = 1.0
    ) -> None:
        """Evolve with the given inputs coupled. The perceptron's time is 1, so `tau` scales the fields."""
        _check_qubits(list(couplings), self.n_inputs - 1)
        fields = [couplings.get(qubit, 0.0) for qubit in range(self.n_inputs)]
        self._fields.append(tau * np.array([*fields, detuning, drive]))
        self._gates.append(self._identities())

    def cz(self, first: int, second: int) -> None:
        """An exact controlled Z on any two qubits, in one pulse."""
        _check_qubits([first, second], self.output)
        if self.output in (first, second):
            self._cz_with_output([min(first, second)])
        else:
            # The output turns by pi or 2 pi, by 2 pi only for inputs 11. So it is left as it was.
            coupling = np.pi * np.sqrt(3 / 8)
            self.pulse({first: coupling, second: coupling}, coupling, np.pi * np.sqrt(5 / 8))

    def cnot(self, control: int, target: int) -> None:
        self.gate(target, HADAMARD)
        self.cz(control, target)
        self.gate(target, HADAMARD)

    def flip_output_on_parity(self, inputs: Sequence[int]) -> None:
        """X on the output if an odd number of these inputs are |1>, in one pulse."""
        _check_qubits(inputs, self.n_inputs - 1)
        self.gate(self.output, HADAMARD)
        self._cz_with_output(inputs)
        self.gate(self.output, HADAMARD)

    def controlled(self, matrix: np.ndarray, target: int, controls: Sequence[int]) -> None:
        """A one-qubit gate that acts where all `controls` are |1>."""
        if not controls:
            return self.gate(target, matrix)
        if len(controls) > _MAX_CONTROLS:
            raise ValueError(
                f"Unsupported gate: it has {len(controls)} controls, and the limit is {_MAX_CONTROLS}."
            )
        _check_qubits([target, *controls], self.output)
        diagonal, basis = schur(matrix, output="complex")
        zero, one = np.angle(np.diag(diagonal))
        self.gate(target, basis.conj().T)
        self.phase_on_ones(controls, zero)
        self.phase_on_ones([*controls, target], one - zero)
        return self.gate(target, basis)

    def phase_on_ones(self, qubits: Sequence[int], angle: float) -> None:
        """exp(i angle) on the basis states where all these qubits are |1>."""
        if abs(np.exp(1j * angle) - 1) < _NEGLIGIBLE:
            return
        if len(qubits) == 2 and abs(np.exp(1j * angle) + 1) < _NEGLIGIBLE:
            self.cz(*qubits)
            return
        # The projector is a product of (1 - Z) / 2, and so a sum over subsets.
        for size in range(1, len(qubits) + 1):
            for subset in combinations(sorted(qubits), size):
                self._z_product(subset, -angle * (-1) ** size / 2 ** len(qubits))

    @in_double
    def to_perceptron(self) -> Perceptron:
        """The sequence, up to a global phase. Its arrays are NumPy doubles."""
        fields = np.array(self._fields or [np.zeros(self.n_inputs + 2)])
        angles = np.zeros((len(fields), 2, self.n_inputs + 1, 3))
        *before, after = euler_angles(np.array(self._gates))
        angles[:, 0], angles[-1, 1] = before or 0, after
        return Perceptron.from_arrays(
            angles=angles,
            couplings=fields[:, None, :-2],
            detuning=fields[:, -2:-1],
            drive=fields[:, -1:],
            taus=[1.0],
        )

    def _identities(self) -> Any:
        return np.tile(np.eye(2, dtype=complex), (self.n_inputs + 1, 1, 1))

    def _cz_with_output(self, inputs: Sequence[int]) -> None:
        self.pulse(dict.fromkeys(inputs, -np.pi / 4), -len(inputs) * np.pi / 4)
        for qubit in inputs:
            self.gate(qubit, rotation(Z, np.pi / 2))

    def _z_product(self, qubits: Sequence[int], angle: float) -> None:
        """exp(-i angle Z Z ...) on qubits in rising order: gather the inputs' parity on the last of them."""
        with_output = len(qubits) > 1 and qubits[-1] == self.output
        *others, last = qubits[:-1] if with_output else qubits
        for qubit in others:
            self.cnot(qubit, last)
        if with_output:
            self.pulse({last: angle})
        else:
            self.gate(last, rotation(Z, 2 * angle))
        for qubit in others:
            self.cnot(qubit, last)
