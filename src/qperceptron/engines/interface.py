"""What a state-vector engine provides. Each one is a module."""

from typing import Protocol

import jax

from qperceptron.engines.program import PauliString, Program


class Engine(Protocol):
    def evolve(self, program: Program, states: jax.Array) -> jax.Array:
        """Final amplitudes, shape `(states, times, 2**qubits)`."""

    def expect(self, program: Program, states: jax.Array, strings: tuple[PauliString, ...]) -> jax.Array:
        """The mean of each Pauli string, shape `(states, times, strings)`."""

    def working_states(self, n_inputs: int, n_outputs: int, n_runs: int) -> int:
        """How many state vectors it holds at once, to evolve `n_runs` states and times."""

    def gradient_states(self, n_inputs: int, n_outputs: int, n_runs: int) -> int:
        """How many more it holds for a gradient."""
