"""Translate a program's structure into the kernel's instructions, forward and backward.

The numbers stay outside, in one flat row of parameters for each state or for all of them. So a tape is
made once for each shape of program, and compile time does not grow with depth.
"""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.engines.gates import IDENTITY
from qperceptron.engines.kernel import job as codes
from qperceptron.engines.kernel.job import (
    BITS_PER_PASS,
    BLOCK_BITS,
    COSTATE,
    INSTRUCTION,
    N_OFFSETS,
    SAVED,
    SPARE,
    STATE,
    Instruction,
)
from qperceptron.engines.kernel.simd import VECTOR_BYTES
from qperceptron.engines.program import (
    REPEATS,
    STATES,
    TIMES,
    ConditionalRotation,
    Diagonal,
    PauliString,
    Program,
    Rotation,
    axis_length,
)

_INVERSES = {
    codes.ROTATE: codes.UNROTATE,
    codes.TURN: codes.UNTURN,
    codes.CONDITION: codes.UNCONDITION,
    codes.PHASE: codes.UNPHASE,
}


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


class Tape:
    """The instructions that evolve states, and measure `strings` or else give amplitudes."""

    def __init__(self, program: Program, strings: tuple[PauliString, ...] | None, dtype: np.dtype) -> None:
        self.dtype, self.strings = dtype, strings
        self.n_inputs, self.n_outputs = program.n_inputs, program.n_outputs
        self.n_times = axis_length(program, TIMES)
        self.lane_bits = (VECTOR_BYTES // dtype.itemsize).bit_length() - 1
        self.input_bits = max(self.n_inputs, self.lane_bits)
        self._masks: list[int] = []
        self._first_terms: dict[tuple[int, ...], int] = {}

        arrays, structure = jax.tree.flatten(program)
        sizes = [array.size // array.shape[STATES] for array in arrays]
        starts = np.cumsum([4 * _n_identities(program), *sizes]).tolist()
        places = jax.tree.unflatten(structure, map(_Place, starts, [array.shape for array in arrays]))
        circuits = [_Circuit(self, places, time).instructions for time in range(min(2, self.n_times))]
        # Offsets are linear in the time index, and the steps before the first that moves run only once.
        first = np.array(circuits[0], np.int64).reshape(-1, len(Instruction._fields))
        shift = np.array(circuits[-1], np.int64).reshape(first.shape) - first
        self.n_shared = int(np.append(shift[:, :N_OFFSETS].any(1), True).argmax())
        self.n_steps = len(first)  # for one evolution time
        self._shared = circuits[0][: self.n_shared]
        self._bodies = [
            [Instruction(*row) for row in (first + time * shift)[self.n_shared :].tolist()]
            for time in range(self.n_times)
        ]
        triples = [
            (self.mask(s.flips), self.mask(s.signs), len(s.flips & s.signs) % 4) for s in strings or ()
        ]
        first_term = self.register(tuple(number for triple in triples for number in triple))
        self._reading = Instruction(first_term=first_term, n_terms=len(triples))
        self.masks = np.array(self._masks, np.int64)

    @property
    def state_length(self) -> int:
        """Real numbers in one state."""
        return 2 << self.input_bits + self.n_outputs

    def bit(self, qubit: int) -> int:
        return self.n_inputs - 1 - qubit if qubit < self.n_inputs else self.input_bits + qubit - self.n_inputs

    def mask(self, qubits: Any) -> int:
        return sum(1 << self.bit(qubit) for qubit in qubits)

    def register(self, masks: tuple[int, ...]) -> int:
        """Store a list of masks once, and return where it starts."""
        if masks not in self._first_terms:
            self._first_terms[masks] = len(self._masks)
            self._masks += masks
        return self._first_terms[masks]

    def forward(self, save: bool) -> np.ndarray:
        steps = [Instruction(code=codes.LOAD_INPUTS), *self._shared]
        for time, body in enumerate(self._bodies):
            if self.n_times > 1:
                steps.append(_copy(SPARE, STATE) if time else _copy(STATE, SPARE))
            read = codes.STORE_AMPLITUDES if self.strings is None else codes.MEASURE
            steps += [*body, self._reading._replace(code=read, time=time)]
            if save:
                steps.append(_copy(STATE, SAVED)._replace(time=time))
        return np.array(steps, INSTRUCTION)

    def backward(self, saved: bool, to_states: bool) -> np.ndarray:
        """Undo every step, from the saved final states or else from a new forward run."""
        steps = [] if saved else [Instruction(code=codes.LOAD_INPUTS), *self._shared]
        for time, body in enumerate(self._bodies):
            steps += [_copy(SAVED, STATE)._replace(time=time)] if saved else body
            start = codes.LOAD_COSTATE if self.strings is None else codes.SEED
            steps += [self._reading._replace(code=start, time=time), *self._undone(body)]
            # The costates of all times add up before they go back through the shared steps.
            if time < self.n_times - 1:
                steps.append(_copy(COSTATE, SPARE)._replace(code=codes.ADD if time else codes.COPY))
            elif time:
                steps.append(_copy(SPARE, COSTATE)._replace(code=codes.ADD))
        steps += self._undone(self._shared)
        if to_states:
            steps.append(Instruction(code=codes.STORE_COSTATE))
        return np.array(steps, INSTRUCTION)

    def there_and_back(self, to_states: bool) -> np.ndarray:
        """For one time and one string: the value and its own gradient, in one run."""
        steps = [Instruction(code=codes.LOAD_INPUTS), *self._shared]
        steps += [self._reading._replace(code=code) for code in (codes.MEASURE, codes.UNIT_SEED)]
        steps += [*self._undone(self._shared), *[Instruction(code=codes.STORE_COSTATE)] * to_states]
        return np.array(steps, INSTRUCTION)

    def _undone(self, instructions: list[Instruction]) -> list[Instruction]:
        steps = []
        for step in reversed(instructions):
            if step.code in (codes.ROTATE, codes.TURN) and step.high_bit == self.input_bits and step.gates:
                steps.append(step._replace(code=codes.X_SLOPES))
            steps.append(step._replace(code=_INVERSES[step.code]))
        return steps


def _copy(source: int, destination: int) -> Instruction:
    return Instruction(code=codes.COPY, source=source, destination=destination)


class _Circuit:
    """The instructions for one evolution time."""

    def __init__(self, tape: Tape, places: Program, time: int) -> None:
        self.tape, self.time = tape, time
        self.instructions: list[Instruction] = []
        self._sectors = 1
        self._waiting_phases = 0  # the last gates on the inputs, whose final phases are not yet applied
        self._open_pulses: dict[int, int] = {}  # by target, the instruction that can absorb its next gate
        self._known_terms: dict[Any, tuple[set[int], int]] = {}  # their outputs, and their first mask

        steps = [
            (operation, repeat)
            for block in places.blocks
            for repeat in range(axis_length(block, REPEATS))
            for operation in block
        ]
        inputs, strings = set(range(tape.n_inputs)), tape.strings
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

    def _offset(self, place: Any, repeat: int) -> int:
        return place.offset(repeat, self.time)

    def _add(self, code: int, **fields: int) -> None:
        self.instructions.append(Instruction(code=code, sectors=self._sectors, **fields))

    def _wake(self, output: int) -> int:
        """Note that an output may leave |0>, and return its bit."""
        self._sectors = max(self._sectors, 2 << output - self.tape.n_inputs)
        return self.tape.bit(output)

    def _terms(self, terms: tuple[tuple[int, ...], ...]) -> dict[str, int]:
        if terms not in self._known_terms:
            outputs = {qubit for term in terms for qubit in term if qubit >= self.tape.n_inputs}
            self._known_terms[terms] = outputs, self.tape.register(tuple(map(self.tape.mask, terms)))
        outputs, first_term = self._known_terms[terms]
        for output in outputs:
            self._open_pulses.pop(output, None)
        return {
            "first_term": first_term,
            "n_terms": len(terms),
            "table_sectors": 2 << max(outputs) - self.tape.n_inputs if outputs else 1,
        }

    def _rotate_low_bits(self, gates: int) -> int:
        high_bit = min(self.tape.input_bits, self.tape.lane_bits + BLOCK_BITS)
        self._add(codes.ROTATE, gates=gates, previous_gates=self._waiting_phases, high_bit=high_bit)
        self._waiting_phases = gates
        return high_bit

    def _rotate(self, gates: int, on_inputs: bool) -> None:
        tape = self.tape
        if on_inputs:
            for bit in range(self._rotate_low_bits(gates), tape.input_bits, BITS_PER_PASS):
                self._add(
                    codes.TURN, gates=gates, low_bit=bit, high_bit=min(bit + BITS_PER_PASS, tape.input_bits)
                )
        for output in range(tape.n_inputs, tape.n_inputs + tape.n_outputs):
            if output in self._open_pulses:
                index = self._open_pulses.pop(output)
                self.instructions[index] = self.instructions[index]._replace(gates=gates + 4 * output)
            else:
                self._add(codes.CONDITION, low_bit=self._wake(output), gates=gates + 4 * output)

    def _pulse(self, pulse: ConditionalRotation, repeat: int) -> None:
        terms = self._terms(tuple((control,) for control in pulse.controls))
        for k, target in enumerate(pulse.targets):
            self._open_pulses[target] = len(self.instructions)
            self._add(
                codes.CONDITION,
                low_bit=self._wake(target),
                coefficients=self._offset(pulse.couplings, repeat) + k * len(pulse.controls),
                detuning=self._offset(pulse.detuning, repeat) + k,
                drive=self._offset(pulse.drive, repeat) + k,
                duration=self._offset(pulse.time, repeat),
                **terms,
            )
