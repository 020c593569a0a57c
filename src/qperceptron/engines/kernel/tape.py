"""Join the instructions of all evolution times into runs, forward and backward."""

from itertools import chain

import numpy as np

from qperceptron.engines.kernel import job as codes
from qperceptron.engines.kernel.circuit import Bits, Circuit
from qperceptron.engines.kernel.job import COSTATE, INSTRUCTION, SAVED, SPARE, STATE, UNIT_WEIGHT, Instruction
from qperceptron.engines.program import TIMES, PauliString, Program, axis_length

_INVERSES = {
    codes.ROTATE: codes.UNROTATE,
    codes.TURN: codes.UNTURN,
    codes.CONDITION: codes.UNCONDITION,
    codes.PHASE: codes.UNPHASE,
    codes.READ: codes.UNREAD,
    codes.MEASURE: codes.SEED,
    codes.STORE_AMPLITUDES: codes.LOAD_COSTATE,
}


class Tape:
    """The instructions that evolve states, and measure `strings` or else give amplitudes."""

    def __init__(self, program: Program, strings: tuple[PauliString, ...] | None, dtype: np.dtype) -> None:
        self.dtype, self.strings = dtype, strings
        self.bits = Bits(program.n_inputs, program.n_outputs, dtype)
        self.n_times = axis_length(program, TIMES)
        first = Circuit(self.bits, program, strings, 0)
        second = Circuit(self.bits, program, strings, 1) if self.n_times > 1 else first
        self.masks = np.array(self.bits.masks, np.int64)
        self.n_steps = len(first.steps)  # for one evolution time
        # The steps before the first that depends on the time run only once.
        n_shared = next((k for k, step in enumerate(first.steps) if step != second.steps[k]), self.n_steps)
        self._shared = [Instruction(code=codes.LOAD_INPUTS), *first.steps[:n_shared]]
        self._bodies = _at_each_time(first.steps[n_shared:], second.steps[n_shared:], self.n_times)
        self._readings = _at_each_time(first.readings, second.readings, self.n_times)
        if n_shared == self.n_steps and strings is not None:  # all times can read one final state
            self._bodies, self._readings = [[]], [list(chain.from_iterable(self._readings))]
        self.n_finals = len(self._bodies)

    def forward(self, save: bool) -> np.ndarray:
        """A state evolves in the buffer that saves it."""
        if self.n_finals == 1:
            steps = _within(SAVED if save else STATE, self._shared + self._bodies[0] + self._readings[0])
            return np.array(steps, INSTRUCTION)
        steps = [*self._shared]
        for time, (body, readings) in enumerate(zip(self._bodies, self._readings, strict=True)):
            buffer = SAVED + time if save else COSTATE
            first, *rest = _within(buffer, body + readings)
            if first.code == codes.CONDITION and first.sectors == 1 << self.bits.n_outputs:
                steps += [first._replace(source=STATE), *rest]
            else:
                steps += [_copy(STATE, buffer), first, *rest]
        return np.array(steps, INSTRUCTION)

    def backward(self, saved: bool, to_states: bool) -> np.ndarray:
        """Undo every step, from the saved final states or else from a new forward run."""
        steps = [] if saved else [*self._shared]
        for time, (body, readings) in enumerate(zip(self._bodies, self._readings, strict=True)):
            first, *rest = _seeds(readings)
            if not saved:
                steps += body
            elif first.code == codes.UNREAD:
                first = first._replace(source=SAVED + time)
            else:
                steps.append(_copy(SAVED + time, STATE))
            steps += [first, *rest, *self._undone(body)]
            # The costates of all times add up before they go back through the shared steps.
            if time == self.n_finals - 1:
                steps += [_copy(SPARE, COSTATE)._replace(adds=True)] * (time > 0)
            elif time and saved and steps[-1].code == codes.UNCONDITION:
                steps[-1] = steps[-1]._replace(adds=True)
            else:
                steps.append(_copy(COSTATE, SPARE)._replace(adds=time > 0))
        return np.array(steps + self._undone_shared(to_states), INSTRUCTION)

    def there_and_back(self, to_states: bool) -> np.ndarray:
        """For one time and one string: the value and its own gradient, in one run."""
        (reading,) = self._readings[0]
        seeds = _seeds([reading._replace(column=UNIT_WEIGHT)])
        return np.array([*self._shared, reading, *seeds, *self._undone_shared(to_states)], INSTRUCTION)

    def _undone_shared(self, to_states: bool) -> list[Instruction]:
        return self._undone(self._shared[1:]) + [Instruction(code=codes.STORE_COSTATE)] * to_states

    def _undone(self, instructions: list[Instruction]) -> list[Instruction]:
        steps = []
        for step in reversed(instructions):
            if (
                step.code in (codes.ROTATE, codes.TURN)
                and step.high_bit == self.bits.input_bits
                and step.gates
            ):
                steps.append(step._replace(code=codes.X_SLOPES))
            steps.append(step._replace(code=_INVERSES[step.code]))
        return steps


def _at_each_time(
    first: list[Instruction], second: list[Instruction], n_times: int
) -> list[list[Instruction]]:
    """Offsets and columns are linear in the time's index, so the first two times give all."""
    start, shift = np.array(first, np.int64), np.subtract(second, first).astype(np.int64)
    return [[Instruction(*row) for row in (start + time * shift).tolist()] for time in range(n_times)]


def _seeds(readings: list[Instruction]) -> list[Instruction]:
    return [step._replace(code=_INVERSES[step.code], adds=k > 0) for k, step in enumerate(readings)]


def _within(buffer: int, steps: list[Instruction]) -> list[Instruction]:
    return [step._replace(source=buffer, destination=buffer) for step in steps]


def _copy(source: int, destination: int) -> Instruction:
    return Instruction(code=codes.COPY, source=source, destination=destination)
