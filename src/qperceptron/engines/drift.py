"""Undo single precision's drift of the norm. It grows with every gate, and is most of a long run's error."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from qperceptron.engines.interface import Engine
from qperceptron.engines.program import REPEATS, PauliString, Program, axis_length

_FEW_GATES = 1000  # they move a value by at most about 2e-5
_IDENTITY = PauliString(frozenset(), frozenset())


def with_norm_kept(final: jax.Array, states: jax.Array) -> jax.Array:
    """Amplitudes `(states, times, 2**qubits)`, scaled to the norms of the `states` that they came from."""
    if final.dtype != jnp.complex64:
        return final
    before, after = (jnp.linalg.norm(each, axis=-1, keepdims=True) for each in (states[:, None], final))
    return final * jax.lax.stop_gradient(before / after)


def drifts(program: Program) -> bool:
    n_gates = program.n_qubits * sum(axis_length(block, REPEATS) for block in program.blocks)
    return jax.tree.leaves(program)[0].dtype == jnp.float32 and n_gates > _FEW_GATES


class WithoutDrift(NamedTuple):
    """An engine for state vectors, whose results keep each state's norm."""

    engine: Engine

    def evolve(self, program: Program, states: jax.Array) -> jax.Array:
        return with_norm_kept(self.engine.evolve(program, states), states)

    def expect(self, program: Program, states: jax.Array, strings: tuple[PauliString, ...]) -> jax.Array:
        means = self.engine.expect(program, states, (*strings, _IDENTITY))
        weights = jnp.linalg.norm(states, axis=-1)[:, None, None] ** 2
        return means[..., :-1] * jax.lax.stop_gradient(weights / means[..., -1:])
