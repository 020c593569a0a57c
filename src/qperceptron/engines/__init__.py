"""Run a program and differentiate it. Engines know arrays, not perceptrons."""

import jax

from qperceptron import devices
from qperceptron.engines import costs, kernel, symmetric, xla
from qperceptron.engines.interface import Engine
from qperceptron.engines.program import Program

ENGINES: dict[str, Engine] = {"kernel": kernel, "xla": xla, "symmetric": symmetric}
SCALING = ("expansion", "mps")  # they hold no state vector, and so give only expectation values


def check_name(name: str) -> None:
    if name not in ("auto", *ENGINES, *SCALING):
        raise ValueError(f"`engine` must be one of {['auto', *ENGINES, *SCALING]}, got {name!r}.")


def choose(name: str = "auto", symmetric_states: bool = False) -> str:
    """Check that `name` gives amplitudes for this kind of states. For vectors, "auto" waits for `place`."""
    check_name(name)
    if name in SCALING and not symmetric_states:
        raise ValueError(
            f"The engine {name!r} gives only a plain perceptron's expectation values, not amplitudes."
        )
    if name == "auto":
        return "symmetric" if symmetric_states else name
    if symmetric_states != (name == "symmetric"):
        raise ValueError(f'The engine "symmetric" and `SymmetricStates` go only together, got {name!r}.')
    return name


def place(name: str, size: costs.Size) -> str:
    """The engine that `name` stands for, in a job that is being traced. It claims the card if that pays."""
    if name == "auto":
        best = costs.vector_options(size, is_on_card=devices.on_card())[0]
        name, wants_card = best.engine, best.on_card
    else:
        wants_card = name == "xla" and not costs.is_too_small_for_any_card(size)
    if wants_card:
        devices.claim_card()
    return name


def evolve(program: Program, states: jax.Array, name: str) -> jax.Array:
    """Final amplitudes, shape `(states, times, 2**qubits)`, for a caller that has checked the memory."""
    size = costs.Size.of(program, len(states), states.dtype.itemsize, n_kept=len(states))
    return ENGINES[place(name, size)].evolve(program, states)
