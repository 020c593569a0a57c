"""Entanglement gaps, and witnesses that are certified by semidefinite programming."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import eye_array
from scipy.sparse.linalg import eigsh

from qperceptron.compiling import jit
from qperceptron.datasets.mean_field import lowest_product_states
from qperceptron.model import Perceptron
from qperceptron.model.arrays import as_numbers, check_count, in_double
from qperceptron.model.observables import Observable, as_pauli_sum, converted_matrix
from qperceptron.model.states import count_inputs, is_register
from qperceptron.protocols.convex import solve

MAX_CERTIFIED_QUBITS = 6
_ALL_CUTS_UP_TO = 5
_ROUNDING = 1e-9  # relative to the operator's norm
_INPUT_ERROR = 5e-4  # of the score's range: a separable state that was rounded must not pass for entangled


def separable_bound(operator: Any) -> float:
    """A proven lower bound on Tr(operator rho) over all fully separable rho.

    A partial transpose keeps a separable state positive. So for any positive Q_S, the lowest eigenvalue of
    operator - sum_S Q_S^(T_S) is such a bound. A semidefinite programme chooses the Q_S. They are then made
    exactly positive and the eigenvalue is recomputed, so the bound does not rest on the solver's accuracy.
    """
    import cvxpy  # slow to import

    matrix = np.asarray(as_numbers(converted_matrix(operator), "operator"), complex)
    if matrix.ndim != 2 or not is_register(len(matrix)) or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"`operator` must have shape (2**n, 2**n), got {matrix.shape}.")
    n = count_inputs(matrix)
    check_certifiable(n)
    scale = abs(matrix).max() or 1.0
    if not abs(matrix - matrix.conj().T).max() <= _ROUNDING * scale:
        raise ValueError("`operator` must be finite and Hermitian.")
    matrix = (matrix + matrix.conj().T) / (2 * scale)

    transposes = [_partial_transpose(n, cut) for cut in _cuts(n)]
    parts, bound = [cvxpy.Variable(matrix.shape, hermitian=True) for _ in transposes], cvxpy.Variable()
    rest = matrix - bound * np.eye(2**n)
    for part, order in zip(parts, transposes, strict=True):
        rest = rest - cvxpy.reshape(cvxpy.vec(part, "C")[order.ravel()], matrix.shape, "C")
    problem = cvxpy.Problem(cvxpy.Maximize(bound), [rest >> 0, *(part >> 0 for part in parts)])
    solve(problem, "SCS", eps=1e-6, max_iters=5000)

    for part, order in zip(parts, transposes, strict=True):
        levels, vectors = np.linalg.eigh(part.value)
        matrix = matrix - ((vectors * levels.clip(0)) @ vectors.conj().T).ravel()[order]
    return float(scale * (np.linalg.eigvalsh(matrix)[0] - _ROUNDING))


def check_certifiable(n_qubits: int) -> None:
    if n_qubits > MAX_CERTIFIED_QUBITS:
        raise ValueError(f"Certificates reach {MAX_CERTIFIED_QUBITS} qubits, got {n_qubits}.")


def _cuts(n: int) -> list[tuple[int, ...]]:
    """One side of each cut. Fewer cuts give a looser bound that still holds."""
    if n > _ALL_CUTS_UP_TO:
        return [*((qubit,) for qubit in range(n)), tuple(range(0, n, 2)), tuple(range(n // 2))]
    return [cut for size in range(1, n) for cut in combinations(range(1, n), size)]


def _partial_transpose(n: int, cut: tuple[int, ...]) -> np.ndarray:
    """For each entry of the transposed matrix, its flat index in the original."""
    indices = np.arange(4**n).reshape((2,) * 2 * n)
    for qubit in cut:
        indices = indices.swapaxes(qubit, n + qubit)
    return indices.reshape(2**n, 2**n)


class Gap(NamedTuple):
    """`gap` is `product_energy`, the lowest that a search found, minus `ground_energy`.

    So it is an upper bound. `certified_gap` is a proven lower bound, or None past `MAX_CERTIFIED_QUBITS`.
    """

    gap: float
    certified_gap: float | None
    ground_energy: float
    product_energy: float


@in_double
def entanglement_gap(
    hamiltonian: Observable, n_qubits: int, *, starts: int = 32, seed: int | None = 0
) -> Gap:
    """How far below every separable state the ground state lies."""
    check_count(n_qubits, "n_qubits", least=2)
    check_count(starts, "starts")
    matrix = as_pauli_sum(hamiltonian).to_matrix(n_qubits)
    small = n_qubits <= MAX_CERTIFIED_QUBITS
    ground = float(
        (
            np.linalg.eigvalsh(matrix.toarray())
            if small
            else eigsh(matrix + eye_array(2**n_qubits), 1, which="SA")[0] - 1
        )[0]
    )
    product = float(lowest_product_states(matrix, starts, seed=seed)[1][0])
    certified = max(0.0, separable_bound(matrix.toarray()) - ground) if small else None
    return Gap(max(0.0, product - ground), certified, ground, product)


@dataclass(frozen=True, init=False)
class Witness:
    """A perceptron whose score is proven to be at least 0 on every fully separable state.

    The score is `weights` times the outputs' <Z>, plus `offset`; as a matrix on the inputs, it is `operator`.
    The constructor certifies: it takes any weights, and finds the offset.
    """

    model: Perceptron
    weights: np.ndarray
    offset: float
    operator: np.ndarray

    def __init__(self, model: Perceptron, weights: Any) -> None:
        check_certifiable(model.n_inputs)
        weights = np.array(weights, float)
        if weights.shape != (len(model.taus), model.n_outputs):
            raise ValueError(
                f"`weights` must have shape {len(model.taus), model.n_outputs}, got {weights.shape}."
            )
        model = jax.tree.map(lambda array: np.array(array, float), model)
        matrix = np.asarray(in_double(score_operator)(model, weights))
        offset = _INPUT_ERROR * np.ptp(np.linalg.eigvalsh(matrix)) - separable_bound(matrix)
        vars(self).update(
            model=model, weights=weights, offset=offset, operator=matrix + offset * np.eye(len(matrix))
        )

    @in_double
    def score(self, states: Any) -> np.ndarray:
        """A negative score proves entanglement. Any other proves nothing."""
        measured = np.asarray(self.model.expect(states, observables=["I", *self._outputs()]))
        # The offset scales with the measured norm, so a norm slightly off 1 cannot pass for entanglement.
        return np.tensordot(measured[..., 1:], self.weights, 2) + self.offset * measured[:, 0, 0]

    def detects(self, states: Any) -> np.ndarray:
        return self.score(states) < 0

    def _outputs(self) -> list[str]:
        return [f"Z{self.model.n_inputs + m}" for m in range(self.model.n_outputs)]


@jit
def score_operator(model: Perceptron, weights: Any) -> jax.Array:
    """`weights` times the outputs' <Z>, as a matrix on the inputs."""
    return jnp.tensordot(weights, model.effective_operators(), 2)
