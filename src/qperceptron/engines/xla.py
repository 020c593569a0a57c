"""The state-vector engine in plain JAX: it runs on any device and has derivatives of every order."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.engines import gates
from qperceptron.engines.program import (
    REPEATS,
    STATES,
    TIMES,
    Block,
    ConditionalRotation,
    Diagonal,
    Operation,
    PauliString,
    Program,
    Rotation,
    axis_length,
)

Apply = Callable[[jax.Array, Operation], jax.Array]

_QUBITS_PER_PRODUCT = 4


def evolve(program: Program, states: jax.Array) -> jax.Array:
    """Final amplitudes, shape `(states, times, 2**qubits)`."""
    return run_program(program, states, _apply)


def run_program(program: Program, states: jax.Array, apply: Apply) -> jax.Array:
    """Append the outputs to each state, and `apply` every operation, for each time."""

    def run(state: jax.Array, row: jax.Array, time: jax.Array) -> jax.Array:
        state = jnp.pad(state[:, None], ((0, 0), (0, 2**program.n_outputs - 1))).ravel()
        for block in program.blocks:
            state = _run_block(_pick(_pick(block, TIMES, time), STATES, row), state, apply)
        return state

    over_times = jax.vmap(run, (None, None, 0))
    rows, times = jnp.arange(len(states)), jnp.arange(axis_length(program, TIMES))
    return jax.vmap(over_times, (0, 0, None))(states, rows, times)


def expect(program: Program, states: jax.Array, strings: tuple[PauliString, ...]) -> jax.Array:
    """The mean of each Pauli string, shape `(states, times, strings)`."""
    final = evolve(program, states)
    return jnp.stack([(final.conj() * apply_pauli(final, string)).real.sum(-1) for string in strings], -1)


def working_states(n_inputs: int, n_outputs: int, n_runs: int) -> int:
    return 3 * n_runs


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


def _pick(operations: Any, axis: int, index: jax.Array) -> Any:
    """Take one entry of an axis. Shared arrays ignore the index, so `vmap` keeps them unbatched."""

    def pick(array: jax.Array) -> jax.Array:
        if array.shape[axis] == 1:
            return array.squeeze(axis)
        return jax.lax.dynamic_index_in_dim(array, index, axis, keepdims=False)

    return jax.tree.map(pick, operations)


def _run_block(block: Block, state: jax.Array, apply: Apply) -> jax.Array:
    def step(state: jax.Array, repeat: jax.Array) -> tuple[jax.Array, None]:
        return reduce(apply, _pick(block, REPEATS, repeat), state), None

    return jax.lax.scan(
        jax.checkpoint(step, prevent_cse=False), state, jnp.arange(axis_length(block, REPEATS))
    )[0]


def _apply(state: jax.Array, operation: Operation) -> jax.Array:
    match operation:
        case Rotation():
            return _rotate(state, gates.to_matrices(operation.gates))
        case ConditionalRotation():
            return _rotate_conditionally(state, operation)
        case Diagonal():
            angle = operation.time * _z_polynomial(operation.coefficients, operation.terms, state.size)
            return state * jax.lax.complex(jnp.cos(angle), -jnp.sin(angle))


def _rotate(state: jax.Array, matrices: jax.Array) -> jax.Array:
    # Each product moves the leading qubits to the back, so a full cycle restores the order.
    for first in range(0, len(matrices), _QUBITS_PER_PRODUCT):
        matrix = reduce(jnp.kron, matrices[first : first + _QUBITS_PER_PRODUCT])
        state = jnp.tensordot(state.reshape(len(matrix), -1), matrix, (0, 1), precision="highest")
    return state.ravel()


def _rotate_conditionally(state: jax.Array, pulse: ConditionalRotation) -> jax.Array:
    controls = tuple((control,) for control in pulse.controls)
    for k, target in enumerate(pulse.targets):
        # Qubits past the target and the last control share a field.
        n_leading = max((target, *pulse.controls)) + 1
        field = _z_polynomial(pulse.couplings[k], controls, 2**n_leading) - pulse.detuning[k]
        field = field.reshape(2**target, 2, -1, 1)[:, 0]
        state = precess(state.reshape(2**target, 2, field.shape[1], -1), field, pulse.drive[k], pulse.time)
    return state.ravel()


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
