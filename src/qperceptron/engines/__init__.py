"""Run a program and differentiate it. Engines know arrays, not perceptrons."""

from typing import Protocol

import jax

from qperceptron.engines import kernel, symmetric, xla
from qperceptron.engines.program import PauliString, Program


class Engine(Protocol):
    def evolve(self, program: Program, states: jax.Array) -> jax.Array:
        """Final amplitudes, shape `(states, times, 2**qubits)`."""

    def expect(self, program: Program, states: jax.Array, strings: tuple[PauliString, ...]) -> jax.Array:
        """The mean of each Pauli string, shape `(states, times, strings)`."""

    def working_states(self, n_inputs: int, n_outputs: int, n_runs: int) -> int:
        """How many state vectors it holds at once, to evolve `n_runs` states and times."""


ENGINES: dict[str, Engine] = {"kernel": kernel, "xla": xla, "symmetric": symmetric}
SCALING = ("expansion", "mps")  # they hold no state vector, and so give only expectation values


def check_name(name: str) -> None:
    if name not in ("auto", *ENGINES, *SCALING):
        raise ValueError(f"`engine` must be one of {['auto', *ENGINES, *SCALING]}, got {name!r}.")


def choose(name: str = "auto", symmetric_states: bool = False) -> str:
    """The engine that `name` stands for. For state vectors, "auto" is the kernel on a CPU, and else XLA."""
    check_name(name)
    if name in SCALING and not symmetric_states:
        raise ValueError(
            f"The engine {name!r} gives only a plain perceptron's expectation values, not amplitudes."
        )
    if name == "auto":
        return "symmetric" if symmetric_states else "kernel" if jax.default_backend() == "cpu" else "xla"
    if symmetric_states != (name == "symmetric"):
        raise ValueError(f'The engine "symmetric" and `SymmetricStates` go only together, got {name!r}.')
    return name
