"""The state-vector engine in plain JAX: it runs on any device and has derivatives of every order."""

from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.engines import gates
from qperceptron.engines.adjoint import Factor, run_program
from qperceptron.engines.program import (
    ConditionalRotation,
    Diagonal,
    Operation,
    PauliString,
    Program,
    Rotation,
)

_QUBITS_PER_PRODUCT = 4


def evolve(program: Program, states: jax.Array) -> jax.Array:
    """Final amplitudes, shape `(states, times, 2**qubits)`."""
    return run_program(program, states, _factors)


def expect(program: Program, states: jax.Array, strings: tuple[PauliString, ...]) -> jax.Array:
    """The mean of each Pauli string, shape `(states, times, strings)`."""
    return measure(evolve(program, states), strings)


def measure(final: jax.Array, strings: tuple[PauliString, ...]) -> jax.Array:
    """The mean of each Pauli string in the states along the last axis."""
    return jnp.stack([(final.conj() * apply_pauli(final, string)).real.sum(-1) for string in strings], -1)


def working_states(n_inputs: int, n_outputs: int, n_runs: int) -> int:
    return 4 * n_runs


def gradient_states(n_inputs: int, n_outputs: int, n_runs: int) -> int:
    """XLA plans 9 to 12 in all, at any depth."""
    return 9 * n_runs


def apply_pauli(states: jax.Array, string: PauliString) -> jax.Array:
    """A Pauli string applied to the last axis of `states`."""
    shape = states.shape
    for qubit in sorted(string.flips | string.signs):
        states = states.reshape(-1, 2, shape[-1] >> qubit + 1)
        if qubit in string.signs:
            states = states * np.array([[[1], [-1]]], states.dtype)
        if qubit in string.flips:
            states = states[:, ::-1]
    return string.phase * states.reshape(shape)


def _factors(operation: Operation) -> list[Factor]:
    match operation:
        case Rotation():
            return [
                partial(_rotate, first) for first in range(0, operation.gates.shape[-2], _QUBITS_PER_PRODUCT)
            ]
        case ConditionalRotation():
            return [partial(_rotate_conditionally, k) for k in range(len(operation.targets))]
        case Diagonal():
            return [_apply_phases]


def _rotate(first: int, state: jax.Array, rotation: Rotation) -> jax.Array:
    """The gates of a few qubits, from `first` on."""
    matrix = reduce(jnp.kron, gates.to_matrices(rotation.gates[first : first + _QUBITS_PER_PRODUCT]))
    # Each product moves the leading qubits to the back, so a full cycle restores the order.
    return jnp.tensordot(state.reshape(len(matrix), -1), matrix, (0, 1), precision="highest").ravel()


def _rotate_conditionally(k: int, state: jax.Array, pulse: ConditionalRotation) -> jax.Array:
    """The pulse on its target number `k`."""
    target, controls = pulse.targets[k], tuple((control,) for control in pulse.controls)
    # Qubits past the target and the last control share a field.
    n_leading = max((target, *pulse.controls)) + 1
    field = _z_polynomial(pulse.couplings[k], controls, 2**n_leading) - pulse.detuning[k]
    field = field.reshape(2**target, 2, -1, 1)[:, 0]
    return precess(state.reshape(2**target, 2, field.shape[1], -1), field, pulse.drive[k], pulse.time).ravel()


def _apply_phases(state: jax.Array, diagonal: Diagonal) -> jax.Array:
    angle = diagonal.time * _z_polynomial(diagonal.coefficients, diagonal.terms, state.size)
    return state * jax.lax.complex(jnp.cos(angle), -jnp.sin(angle))


def precess(pairs: jax.Array, field: jax.Array, drive: jax.Array, time: jax.Array) -> jax.Array:
    """Apply exp(-i time (field Z + drive X)) along axis 1. `field` broadcasts against the other axes."""
    cos, sinc = gates.cos_and_sinc((field**2 + drive**2) * time**2)
    stay = jax.lax.complex(cos, -sinc * time * field)
    flip = jax.lax.complex(jnp.zeros_like(cos), -sinc * time * drive)
    zero, one = jnp.unstack(pairs, axis=1)
    return jnp.stack([stay * zero + flip * one, flip * zero + stay.conj() * one], 1)


def _z_polynomial(coefficients: jax.Array, terms: tuple[tuple[int, ...], ...], size: int) -> jax.Array:
    """The diagonal of sum_k coefficients_k prod_{q in terms_k} Z_q."""
    masks = np.array([sum(size >> qubit + 1 for qubit in term) for term in terms], np.int64)
    # A sign is the product of those of the high and the low half of the bits, so this is a matrix product.
    half = 1 << size.bit_length() // 2
    high, low = (
        np.where(np.bitwise_count(indices[:, None] & masks) % 2, -1, 1).astype(coefficients.dtype)
        for indices in (np.arange(0, size, half), np.arange(half))
    )
    return jnp.matmul(high * coefficients[None], low.T, precision="highest").ravel()
