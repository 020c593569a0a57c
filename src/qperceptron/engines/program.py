"""The program: what every model lowers to, and what every engine runs.

Each array of an operation starts with three axes: (repeats, states, times). An axis of length 1 is shared.
So any number may differ from layer to layer, from state to state, and from one evolution time to the next.
Qubits are numbered inputs first, and qubit 0 is the most significant bit.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax

REPEATS, STATES, TIMES = range(3)


class Rotation(eqx.Module):
    """A gate on each qubit. `gates` ends in (qubits, 4): see `engines.gates`."""

    gates: jax.Array


class ConditionalRotation(eqx.Module):
    """exp(-i time [(-detuning + sum_c couplings_c Z_c) Z + drive X]) on each target.

    `couplings` ends in (targets, controls); `detuning` and `drive` end in (targets,); `time` has only the
    three leading axes. Targets are outputs. Controls are any other qubits.
    """

    couplings: jax.Array
    detuning: jax.Array
    drive: jax.Array
    time: jax.Array
    controls: tuple[int, ...] = eqx.field(static=True)
    targets: tuple[int, ...] = eqx.field(static=True)


class Diagonal(eqx.Module):
    """exp(-i time sum_k coefficients_k prod_{q in terms_k} Z_q).

    `coefficients` ends in (terms,). A term has at most two qubits.
    """

    coefficients: jax.Array
    time: jax.Array
    terms: tuple[tuple[int, ...], ...] = eqx.field(static=True)


Operation = Rotation | ConditionalRotation | Diagonal
Block = tuple[Operation, ...]


class Program(eqx.Module):
    """Blocks of operations on `n_inputs` given qubits and `n_outputs` qubits that start in |0>.

    Blocks run in order. Each runs its operations in order, once for each entry of its repeats axis.
    """

    blocks: tuple[Block, ...]
    n_inputs: int = eqx.field(static=True)
    n_outputs: int = eqx.field(static=True)

    @property
    def n_qubits(self) -> int:
        return self.n_inputs + self.n_outputs


class PauliString(NamedTuple):
    """X on the qubits in `flips` alone, Z on those in `signs` alone, and Y on those in both."""

    flips: frozenset[int]
    signs: frozenset[int]

    @property
    def phase(self) -> complex:
        """The factor in front of (product of X) (product of Z)."""
        return (1, 1j, -1, -1j)[len(self.flips & self.signs) % 4]


def axis_length(operations: Any, axis: int) -> int:
    """The length of `REPEATS`, `STATES` or `TIMES` in a program, block or operation."""
    return max(array.shape[axis] for array in jax.tree.leaves(operations))
