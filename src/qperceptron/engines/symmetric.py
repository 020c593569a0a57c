"""The engine for inputs that share their gates and couplings: N + 1 Dicke states stand for 2**N amplitudes.

It reads only the first input's gate and coupling. The caller makes sure that the others equal them.
"""

from functools import lru_cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import eigh_tridiagonal

from qperceptron.engines import gates, xla
from qperceptron.engines.adjoint import run_program
from qperceptron.engines.program import ConditionalRotation, Operation, PauliString, Program, Rotation
from qperceptron.limits import check_fits

_QUARTER_TURN_BACK = (0.5**0.5, 0.0, -(0.5**0.5), 0.0)  # exp(+i pi Y / 4)
_NEAR_POLE = 0.1


def evolve(program: Program, states: jax.Array) -> jax.Array:
    """Final amplitudes, shape `(states, times, (inputs + 1) * 2**outputs)`."""
    size = program.n_inputs + 1
    check_fits(64 * size**2, f"Rotating {program.n_inputs} symmetric inputs", "Use fewer inputs.")
    return run_program(program, states, lambda _: [partial(_apply, program.n_inputs)])


def expect(program: Program, states: jax.Array, strings: tuple[PauliString, ...]) -> jax.Array:
    """The mean of each Pauli string, shape `(states, times, strings)`."""
    final = evolve(program, states)
    rows = final.reshape(-1, program.n_inputs + 1, 2**program.n_outputs)
    means = [_mean(rows, string, program) for string in strings]
    return jnp.stack(means, -1).reshape(*final.shape[:2], -1)


working_states, gradient_states = xla.working_states, xla.gradient_states


def _spins(n_inputs: int) -> np.ndarray:
    """The sum of Z over the inputs, in each Dicke state."""
    return n_inputs - 2.0 * np.arange(n_inputs + 1)


@lru_cache(maxsize=4)
def _quarter_turn(n_inputs: int, dtype: np.dtype) -> np.ndarray:
    """exp(-i pi Y / 4) on every input. It is real, and takes Z to X."""
    ones = np.arange(1.0, n_inputs + 1)
    values, vectors = eigh_tridiagonal(np.zeros(n_inputs + 1), np.sqrt(ones * ones[::-1]))
    about_x = (vectors * np.exp(-0.25j * np.pi * values.round())) @ vectors.T
    frame = np.exp(-0.25j * np.pi * _spins(n_inputs))
    return (frame[:, None] * about_x * frame.conj()).real.astype(dtype)


def _apply(n_inputs: int, state: jax.Array, operation: Operation) -> jax.Array:
    quarter_turn = _quarter_turn(n_inputs, np.finfo(state.dtype).dtype)
    spins = _spins(n_inputs).astype(quarter_turn.dtype)
    if isinstance(operation, Rotation):
        state = _rotate_inputs(quarter_turn, spins, state.reshape(n_inputs + 1, -1), operation.gates[0])
        for output, matrix in enumerate(gates.to_matrices(operation.gates[n_inputs:])):
            state = jnp.einsum("ab,rbs->ras", matrix, state.reshape((n_inputs + 1) << output, 2, -1))
    elif isinstance(operation, ConditionalRotation) and operation.controls == tuple(range(n_inputs)):
        for k, target in enumerate(operation.targets):
            field = (operation.couplings[k, 0] * spins - operation.detuning[k]).repeat(
                2 ** (target - n_inputs)
            )
            state = xla.precess(
                state.reshape(len(field), 2, -1), field[:, None], operation.drive[k], operation.time
            )
    else:
        raise ValueError("The symmetric engine runs only rotations, and pulses that all inputs control.")
    return state.ravel()


def _rotate_inputs(
    quarter_turn: np.ndarray, spins: np.ndarray, state: jax.Array, gate: jax.Array
) -> jax.Array:
    def turned(state: jax.Array, back: bool = False) -> jax.Array:
        parts = jnp.concatenate([state.real, state.imag], 1)
        parts = jnp.einsum("ji,jk->ik" if back else "ij,jk->ik", quarter_turn, parts, precision="highest")
        return jax.lax.complex(*jnp.split(parts, 2, 1))

    def phased(state: jax.Array, angle: jax.Array) -> jax.Array:
        return state * jnp.exp(-1j * angle * spins)[:, None]

    # Euler angles have no derivative at the poles, so there a fixed quarter turn goes first.
    near_pole = abs(gate[0] ** 2 + gate[1] ** 2 - 0.5) > 0.5 - _NEAR_POLE
    state = jnp.where(near_pole, turned(state), state)
    ar, ai, br, bi = jnp.where(
        near_pole, jnp.stack(gates.multiply(gates.parts(gate), _QUARTER_TURN_BACK)), gate
    )
    total, gap = jnp.arctan2(-ai, ar), jnp.arctan2(br, -bi)
    tilt = jnp.arctan2(jnp.sqrt(br**2 + bi**2), jnp.sqrt(ar**2 + ai**2))
    state = turned(phased(state, (total - gap) / 2), back=True)
    return phased(turned(phased(state, tilt)), (total + gap) / 2)


def _mean(rows: jax.Array, string: PauliString, program: Program) -> jax.Array:
    """Split off the inputs that the string touches as ordinary qubits, and measure those."""
    touched = sorted(qubit for qubit in string.flips | string.signs if qubit < program.n_inputs)
    needed = 3 * rows.size * rows.dtype.itemsize << len(touched)
    check_fits(needed, f"A Pauli string on {len(touched)} symmetric inputs", "Measure fewer at once.")
    for _ in touched:
        share = (np.arange(1, rows.shape[1]) / (rows.shape[1] - 1)).astype(rows.real.dtype)[None, :, None]
        rows = jnp.concatenate([rows[:, :-1] * share[:, ::-1] ** 0.5, rows[:, 1:] * share**0.5], 2)
    kept = [*touched, *range(program.n_inputs, program.n_qubits)]
    renumbered = PauliString(*(frozenset(map(kept.index, qubits)) for qubits in string))
    return (rows.conj() * xla.apply_pauli(rows, renumbered)).real.sum((1, 2))
