"""Translate a program's structure into the kernel's instructions for one evolution time.

The numbers stay outside, in one flat row of parameters for each state or for all of them. So instructions are
made once for each shape of program, and compile time does not grow with depth.
"""

import math
from dataclasses import dataclass
from itertools import chain
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.engines.gates import IDENTITY
from qperceptron.engines.kernel import job as codes
from qperceptron.engines.kernel.job import BITS_PER_PASS, BLOCK_BITS, Instruction
from qperceptron.engines.kernel.simd import VECTOR_BYTES
from qperceptron.engines.program import (
    REPEATS,
    STATES,
    ConditionalRotation,
    Diagonal,
    PauliString,
    Program,
    Rotation,
    axis_length,
)


def flatten(program: Program, dtype: np.dtype) -> jax.Array:
    """The program's numbers, shape `(states or 1, parameters)`, after an identity gate for each input."""
    rows = axis_length(program, STATES)
    arrays = [
        jnp.moveaxis(array, STATES, 0).reshape(array.shape[STATES], -1) for array in jax.tree.leaves(program)
    ]
    arrays = [jnp.asarray(np.tile(IDENTITY, (1, _n_identities(program))), dtype), *arrays]
    return jnp.concatenate([jnp.broadcast_to(array, (rows, array.shape[1])) for array in arrays], 1, dtype)


def _n_identities(program: Program) -> int:
    return max(program.n_inputs, 1)


@dataclass(frozen=True)
class _Place:
    """Where one of a program's arrays lies in the flat parameters."""

    start: int
    shape: tuple[int, ...]

    def offset(self, repeat: int, time: int) -> int:
        repeats, _, times, *rest = self.shape
        return self.start + (repeat % repeats * times + time % times) * math.prod(rest)


def _places(program: Program) -> Program:
    arrays, structure = jax.tree.flatten(program)
    sizes = [array.size // array.shape[STATES] for array in arrays]
    starts = np.cumsum([4 * _n_identities(program), *sizes]).tolist()
    return jax.tree.unflatten(structure, map(_Place, starts, [array.shape for array in arrays]))


class Bits:
    """Where each qubit lies in a state's index, and the masks of qubits that instructions refer to."""

    def __init__(self, n_inputs: int, n_outputs: int, dtype: np.dtype) -> None:
        self.n_inputs, self.n_outputs = n_inputs, n_outputs
        self.lane_bits = (VECTOR_BYTES // dtype.itemsize).bit_length() - 1
        self.input_bits = max(n_inputs, self.lane_bits)
        self.state_length = 2 << self.input_bits + n_outputs  # real numbers
        self.masks: list[int] = []
        self._first_terms: dict[tuple[int, ...], int] = {}

    def bit(self, qubit: int) -> int:
        return self.n_inputs - 1 - qubit if qubit < self.n_inputs else self.input_bits + qubit - self.n_inputs

    def mask(self, qubits: Any) -> int:
        return sum(1 << self.bit(qubit) for qubit in qubits)

    def register(self, masks: tuple[int, ...]) -> int:
        """Store a list of masks once, and return where it starts."""
        if masks not in self._first_terms:
            self._first_terms[masks] = len(self.masks)
            self.masks += masks
        return self._first_terms[masks]


class Circuit:
    """The `steps` of one evolution time, and the `readings` that give its results."""

    def __init__(
        self, bits: Bits, program: Program, strings: tuple[PauliString, ...] | None, time: int
    ) -> None:
        self.bits, self.time = bits, time
        self.steps: list[Instruction] = []
        self._sectors = 1
        self._waiting_phases = 0  # the last gates on the inputs, whose final phases are not yet applied
        self._open_pulses: dict[int, int] = {}  # by target, the instruction that can absorb its next gate
        self._known_terms: dict[Any, tuple[set[int], int]] = {}  # their outputs, and their first mask

        steps = [
            (operation, repeat)
            for block in _places(program).blocks
            for repeat in range(axis_length(block, REPEATS))
            for operation in block
        ]
        inputs = set(range(bits.n_inputs))
        sees_inputs = strings is None or any(inputs & (string.flips | string.signs) for string in strings)
        for count, (operation, repeat) in enumerate(steps, 1):
            match operation:
                case Rotation():
                    self._rotate(self._offset(operation.gates, repeat), sees_inputs or count < len(steps))
                case ConditionalRotation():
                    self._pulse(operation, repeat)
                case Diagonal():
                    self._add(
                        codes.PHASE,
                        coefficients=self._offset(operation.coefficients, repeat),
                        duration=self._offset(operation.time, repeat),
                        **self._terms(operation.terms),
                    )
        if strings is None or any(inputs & string.flips for string in strings):
            self._rotate_low_bits(gates=0)
        self.readings = self._fold(strings) or [self._reading(strings)]

    def _reading(self, strings: tuple[PauliString, ...] | None) -> Instruction:
        if strings is None:
            return Instruction(code=codes.STORE_AMPLITUDES, column=self.time)
        mask = self.bits.mask
        triples = [(mask(s.flips), mask(s.signs), len(s.flips & s.signs) % 4) for s in strings]
        return Instruction(
            code=codes.MEASURE,
            first_term=self.bits.register(tuple(chain.from_iterable(triples))),
            n_terms=len(strings),
            column=self.time * len(strings),
        )

    def _fold(self, strings: tuple[PauliString, ...] | None) -> list[Instruction]:
        """If each string is Z on the target of a last pulse, read those pulses in place of steps."""
        last: dict[int, Instruction] = {}  # they commute, since only inputs control them
        for step in reversed(self.steps):
            if step.code != codes.CONDITION or step.table_sectors > 1 or 1 << step.low_bit in last:
                break
            last[1 << step.low_bit] = step
        if not strings or any(s.flips or self.bits.mask(s.signs) not in last for s in strings):
            return []
        del self.steps[-len(last) :]
        return [
            last[self.bits.mask(string.signs)]._replace(
                code=codes.READ, sectors=1 << self.bits.n_outputs, column=column
            )
            for column, string in enumerate(strings, self.time * len(strings))
        ]

    def _offset(self, place: Any, repeat: int) -> int:
        return place.offset(repeat, self.time)

    def _add(self, code: int, **fields: int) -> None:
        self.steps.append(Instruction(code=code, sectors=self._sectors, **fields))

    def _wake(self, output: int) -> int:
        """Note that an output may leave |0>, and return its bit."""
        self._sectors = max(self._sectors, 2 << output - self.bits.n_inputs)
        return self.bits.bit(output)

    def _terms(self, terms: tuple[tuple[int, ...], ...]) -> dict[str, int]:
        if terms not in self._known_terms:
            outputs = {qubit for term in terms for qubit in term if qubit >= self.bits.n_inputs}
            self._known_terms[terms] = outputs, self.bits.register(tuple(map(self.bits.mask, terms)))
        outputs, first_term = self._known_terms[terms]
        for output in outputs:
            self._open_pulses.pop(output, None)
        return {
            "first_term": first_term,
            "n_terms": len(terms),
            "table_sectors": 2 << max(outputs) - self.bits.n_inputs if outputs else 1,
        }

    def _rotate_low_bits(self, gates: int) -> int:
        high_bit = min(self.bits.input_bits, self.bits.lane_bits + BLOCK_BITS)
        self._add(codes.ROTATE, gates=gates, previous_gates=self._waiting_phases, high_bit=high_bit)
        self._waiting_phases = gates
        return high_bit

    def _rotate(self, gates: int, on_inputs: bool) -> None:
        bits = self.bits
        if on_inputs:
            for bit in range(self._rotate_low_bits(gates), bits.input_bits, BITS_PER_PASS):
                self._add(
                    codes.TURN, gates=gates, low_bit=bit, high_bit=min(bit + BITS_PER_PASS, bits.input_bits)
                )
        for output in range(bits.n_inputs, bits.n_inputs + bits.n_outputs):
            if output in self._open_pulses:
                index = self._open_pulses.pop(output)
                self.steps[index] = self.steps[index]._replace(gates=gates + 4 * output)
            else:
                self._add(codes.CONDITION, low_bit=self._wake(output), gates=gates + 4 * output)

    def _pulse(self, pulse: ConditionalRotation, repeat: int) -> None:
        terms = self._terms(tuple((control,) for control in pulse.controls))
        for k, target in enumerate(pulse.targets):
            self._open_pulses[target] = len(self.steps)
            self._add(
                codes.CONDITION,
                low_bit=self._wake(target),
                coefficients=self._offset(pulse.couplings, repeat) + k * len(pulse.controls),
                detuning=self._offset(pulse.detuning, repeat) + k,
                drive=self._offset(pulse.drive, repeat) + k,
                duration=self._offset(pulse.time, repeat),
                **terms,
            )
