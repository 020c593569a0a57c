"""Plan a program's structure as passes over memory. Its numbers stay outside: see `parameters`.

The last qubit is bit 0 of an amplitude's index, so the outputs are the lowest bits. Those are in every tile.
A layer starts on the tile where the last one ended, so two tiles that cover all bits take one pass a layer.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from qperceptron.engines.gpu.instructions import (
    PULSE_HEADER,
    ROTATION_LENGTH,
    WINDOW_BITS,
    Code,
    Instruction,
    Term,
)
from qperceptron.engines.gpu.layouts import Layout
from qperceptron.engines.program import (
    REPEATS,
    ConditionalRotation,
    Diagonal,
    Operation,
    Program,
    Rotation,
    axis_length,
)

MIN_BITS = 9  # one warp of threads. A smaller register is filled up with idle qubits
MAX_BITS = 32
TILE_BITS = 11  # a multiprocessor then holds two blocks, and one computes while the other moves data
LOW_BITS = 3  # are in every tile, so that memory is read in runs of 128 bytes
ABSENT = 0  # the column of a zero coefficient, and the number of an identity gate


@dataclass
class Pass:
    """What happens to each tile between loading and storing it."""

    tile: list[int]
    first_layout: int = 0
    last_layout: int = 0
    steps: list[Instruction] = field(default_factory=list)


class Plan:
    """The passes of a program, and the tables that their instructions refer to.

    Gates are numbered from 1 in the order of running, and so are coefficients. A row of the gradient has
    each coefficient's, and then each gate's three.

    Args:
        program: Only its structure and its shapes are read.
        z_strings: The qubits of each product of Z to measure, or None for amplitudes.
        dtype: The precision.
    """

    def __init__(self, program: Program, z_strings: Sequence[frozenset[int]] | None, dtype: np.dtype) -> None:
        self.n_inputs, self.n_outputs, self.dtype = program.n_inputs, program.n_outputs, dtype
        self.n_strings = 0 if z_strings is None else len(z_strings)
        self.n_bits = max(program.n_qubits, MIN_BITS)
        self.tile_bits = min(self.n_bits, TILE_BITS)
        self.passes: list[Pass] = []
        self.layouts: dict[Layout, int] = {}
        self.window_gates: list[list[int]] = []  # the four gates of each ROTATE
        self._terms: list[np.ndarray] = []
        self._n_terms, self.n_gates, self._next_column = 0, 1, 1
        self._layout: Layout | None = None

        operations = [each for block in program.blocks for each in block * axis_length(block, REPEATS)]
        self.n_coefficients = 1 + sum(map(_count_coefficients, operations))
        self._start_pass([])
        for count, operation in enumerate(operations, 1):
            match operation:
                case Rotation():
                    qubits = set(range(program.n_qubits))
                    if z_strings is not None and count == len(operations):  # no one sees the others
                        qubits = set().union(*z_strings)
                    gates = {self._bit(qubit): self.n_gates + qubit for qubit in qubits}
                    self.n_gates += program.n_qubits
                    self._rotate(gates, self._first_target(operations[count : count + 1]))
                case ConditionalRotation():
                    for target in operation.targets:
                        self._pulse(self._bit(target), tuple(map(self._bit, operation.controls)))
                case Diagonal():
                    self._add_products(Code.PHASE, operation.terms, self._next_column)
                    self._next_column += len(operation.terms)
        if z_strings is not None:
            self._add_products(Code.MEASURE, tuple(z_strings), first_column=0)
        self._end_pass()
        self.terms = np.concatenate([*self._terms, np.zeros((1, len(Term._fields)), np.uint32)])

    def tape(self, backward: bool, stores_last: bool) -> tuple[np.ndarray, list[tuple[int, int, int]]]:
        """All instructions, and for each pass their range and the mask of bits outside its tile."""
        tape: list[Instruction] = []
        extents = []
        passes = self.passes[::-1] if backward else self.passes
        for number, each in enumerate(passes):
            first, (start, end) = len(tape), (each.first_layout, each.last_layout)
            if backward:
                start, end = end, start
                has_costates = number > 0 or not self.n_strings
                tape.append(Instruction(Code.LOAD, start, has_costates, 0, 0, 0))
                tape += map(_undone, reversed(each.steps))
            else:
                tape.append(Instruction(Code.LOAD if number else Code.LOAD_INPUTS, start, 0, 0, 0, 0))
                tape += each.steps
            if stores_last or number < len(passes) - 1:
                tape.append(Instruction(Code.STORE, end, 0, 0, 0, 0))
            extents.append((first, len(tape), 2**self.n_bits - 1 - sum(1 << bit for bit in each.tile)))
        # In a row of parameters, a number for each term comes after the rotations' tables.
        rows = np.array(tape, np.uint32)
        numbers = rows[:, Instruction._fields.index("numbers")]
        numbers[rows[:, 0] != Code.ROTATE] += ROTATION_LENGTH * len(self.window_gates)
        return rows, extents

    def _bit(self, qubit: int) -> int:
        return self.n_inputs + self.n_outputs - 1 - qubit

    def _first_target(self, following: list[Operation]) -> list[int]:
        return [self._bit(each.targets[0]) for each in following if isinstance(each, ConditionalRotation)]

    # Tiles and windows.

    def _start_pass(self, wanted: list[int]) -> None:
        if self.passes:
            self._end_pass()
        candidates = dict.fromkeys([*range(LOW_BITS), *wanted, *range(self.n_bits)])
        self.passes.append(Pass(sorted(list(candidates)[: self.tile_bits])))
        self._layout = None

    def _end_pass(self) -> None:
        if self._layout is None or min(self._layout.window) < LOW_BITS:
            self._use_window([])
        self.passes[-1].last_layout = self.layouts[self._present_layout()]

    def _use_window(self, wanted: list[int]) -> None:
        """Bring these bits into the window, in order. The tile's highest bits fill it up."""
        current = self.passes[-1]
        window = list(dict.fromkeys([*wanted, *reversed(current.tile)]))[:WINDOW_BITS]
        if self._layout is None and min(window) < LOW_BITS:  # neighbouring threads must load neighbours
            self._use_window([])
        layout = Layout.of(window, current.tile, self.n_bits, self.dtype)
        number = self.layouts.setdefault(layout, len(self.layouts))
        if self._layout is None:
            current.first_layout = number
        elif layout != self._layout:
            self._add(Code.EXCHANGE, operand=number)
        self._layout = layout

    def _present_layout(self) -> Layout:
        if self._layout is None:
            self._use_window([])
        assert self._layout is not None
        return self._layout

    # Operations.

    def _rotate(self, gates: dict[int, int], next_target: list[int]) -> None:
        """`gates` gives each bit's gate. The last window is made ready for a pulse on `next_target`."""
        while gates:
            if not gates.keys() & self.passes[-1].tile:
                self._start_pass(sorted(gates))
            tile = self.passes[-1].tile
            if self._layout is None or not gates.keys() & self._layout.window:
                # Low bits go in the middle of a pass, where they do not disturb loading and storing.
                wanted = sorted(gates.keys() & tile, reverse=self._layout is None)
                if len({*next_target, *gates}) <= WINDOW_BITS and {*next_target, *gates} <= set(tile):
                    wanted = [*next_target, *wanted, *tile]
                self._use_window(wanted)
            own = [gates.pop(bit, ABSENT) for bit in self._present_layout().window]
            active = [k for k, gate in enumerate(own) if gate != ABSENT]
            terms = [
                Term(3 * k + axis, 0, self.n_coefficients + 3 * own[k] + axis)
                for k in active
                for axis in range(3)
            ]
            self._add(
                Code.ROTATE, sum(1 << k for k in active), terms, ROTATION_LENGTH * len(self.window_gates)
            )
            self.window_gates.append(own)

    def _pulse(self, target: int, controls: tuple[int, ...]) -> None:
        """Its coefficients are the couplings, the detuning and the drive."""
        if target not in self.passes[-1].tile:
            self._start_pass(list(range(target, self.n_bits)))
        if self._layout is None or self._layout.window[0] != target:
            self._use_window([target, *self.passes[-1].tile])
        layout, first = self._present_layout(), self._next_column
        columns = {bit: first + k for k, bit in enumerate(controls)}
        terms = [Term(0, 0, first + len(controls) + 1)]
        terms += [Term(k, 0, columns.pop(layout.window[k], ABSENT)) for k in range(1, PULSE_HEADER)]
        terms += [Term(PULSE_HEADER, layout.signs([bit]), column) for bit, column in columns.items()]
        self._add(Code.PULSE, terms=[*terms, Term(PULSE_HEADER, 0, first + len(controls))])
        self._next_column += len(controls) + 2

    def _add_products(
        self, code: Code, products: Sequence[Sequence[int] | frozenset[int]], first_column: int
    ) -> None:
        terms = _product_terms(self._present_layout(), tuple(products), self._bit(0))
        self._add(code, terms=terms + np.array(Term(0, 0, first_column)))

    def _add(
        self,
        code: Code,
        operand: int = 0,
        terms: Sequence[Term] | np.ndarray = (),
        numbers: int | None = None,
    ) -> None:
        first, self._n_terms = self._n_terms, self._n_terms + len(terms)
        layout = self.layouts[self._present_layout()]
        numbers = first if numbers is None else numbers
        self.passes[-1].steps.append(Instruction(code, layout, operand, numbers, first, self._n_terms))
        self._terms.append(np.array(terms, np.uint32).reshape(-1, len(Term._fields)))


@lru_cache(maxsize=256)
def _product_terms(layout: Layout, products: tuple[Sequence[int], ...], first_bit: int) -> np.ndarray:
    """Products of Z on qubits as terms, sorted by slot. A long pulse repeats them thousands of times."""
    bits = ([first_bit - qubit for qubit in product] for product in products)
    terms = sorted(Term(layout.slot(own), layout.signs(own), column) for column, own in enumerate(bits))
    return np.array(terms, np.int64).reshape(-1, len(Term._fields))


def _count_coefficients(operation: Operation) -> int:
    match operation:
        case Rotation():
            return 0
        case ConditionalRotation():
            return len(operation.targets) * (len(operation.controls) + 2)
        case Diagonal():
            return len(operation.terms)


def _undone(step: Instruction) -> Instruction:
    if step.code == Code.EXCHANGE:
        return step._replace(layout=step.operand, operand=step.layout)
    return step
