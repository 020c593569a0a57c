"""The kernel: a block takes tiles one after another, and runs a stretch of the tape on each.

This code runs once, on symbolic numbers, and so writes the kernel. `compiler` supplies the `Block`.
"""

from collections.abc import Callable, Iterator
from typing import Protocol

from qperceptron.engines.gpu import arithmetic
from qperceptron.engines.gpu.arithmetic import Amplitude, Side, signed, walsh
from qperceptron.engines.gpu.instructions import (
    HELD,
    LAYOUT_HEADER,
    PHASES_AFTER,
    PULSE_HEADER,
    TANGENTS,
    WINDOW_BITS,
    Buffers,
    Code,
    Instruction,
    Launch,
    Term,
    Variant,
)
from qperceptron.engines.gpu.symbolic import Array, Number, loop, variables

_SLOT_STRIDE = HELD + 1  # the gap keeps neighbouring threads in different banks


class Block(Protocol):
    """A block of threads: on a card, or imitated on a CPU."""

    number: Number
    shared: Array

    def threads(self) -> Iterator[Number]:
        """Every thread runs the body of this loop, with its own number."""

    def barrier(self) -> None:
        """Wait until all threads have finished the loops above."""

    def fetch(self, memory: Array) -> Amplitude:
        """An amplitude from the card's memory. It skips the first-level cache, which holds the tables."""

    def registers(self, thread: Number) -> Array:
        """Where a thread keeps its amplitudes from one loop to the next."""


class Interpreter:
    """Writes one block's work. Blocks share out the tiles of all runs that have one row of parameters."""

    def __init__(self, variant: Variant, block: Block, buffers: Buffers, launch: Launch) -> None:
        self.variant, self.block, self.buffers, self.launch = variant, block, buffers, launch
        self.tile_size = HELD * variant.n_threads
        self.partial_sums = block.shared + 2 * self.tile_size * variant.n_sides
        self.row = block.number // launch.blocks_per_row
        self.parameters = buffers.parameters + self.row.long() * launch.row_length

    def write(self) -> None:
        launch, actions = self.launch, self._actions()
        outer_bits = launch.n_bits - (self.tile_size.bit_length() - 1)
        first_run = self.row // launch.n_rows * launch.n_runs + self.row % launch.n_rows
        n_items = launch.n_runs // launch.n_rows << outer_bits
        for item in loop(self.block.number % launch.blocks_per_row, n_items, launch.blocks_per_row):
            self.run = first_run + (item >> outer_bits) * launch.n_rows
            self.tile = item & (1 << outer_bits) - 1
            self.origin = _spread(self.tile, launch.outer_mask)
            self.block.barrier()  # the last tile must have left shared memory
            for count in loop(launch.first, launch.last):
                fields = len(Instruction._fields)
                step = Instruction(*(self.buffers.tape + count * fields).read(fields))
                for code in step.code.cases(actions):
                    actions[code](step)
                self._add_sums(step)

    def _actions(self) -> dict[int, Callable[[Instruction], None]]:
        actions: dict[int, Callable[[Instruction], None]] = {
            Code.EXCHANGE: self._exchange,
            Code.ROTATE: self._rotate,
            Code.PULSE: self._pulse,
            Code.PHASE: self._phase,
            Code.LOAD: self._load,
            Code.STORE: self._store,
        }
        if self.variant.backward:
            return actions | {Code.MEASURE: self._seed_costate}
        return actions | {Code.MEASURE: self._measure, Code.LOAD_INPUTS: self._load_inputs}

    # Moving amplitudes.

    def _load(self, step: Instruction) -> None:
        for thread in self.block.threads():
            indices, (states, *costates) = self._indices(step.layout, thread), self._memories()
            self._keep(thread, [[self.block.fetch(states + index) for index in indices]])
            if costates:
                with step.operand.when("!=", 0):
                    self._keep(
                        thread, [[self.block.fetch(costates[0] + index) for index in indices]], first_side=1
                    )

    def _load_inputs(self, step: Instruction) -> None:
        """The outputs, and any idle qubits that fill up a small tile, start in |0>."""
        launch = self.launch
        inputs = self.buffers.inputs.pairs() + ((self.run // launch.n_times).long() << launch.n_inputs)
        for thread in self.block.threads():
            side = []
            for index in self._indices(step.layout, thread):
                own = (index >> launch.n_outputs) & (index.like(1) << launch.n_inputs) - 1
                other_bits = index ^ (own << launch.n_outputs)
                real, imaginary = self.block.fetch(inputs + own)
                side.append((other_bits.choose(real, 0.0), other_bits.choose(imaginary, 0.0)))
            self._keep(thread, [side])

    def _store(self, step: Instruction) -> None:
        for thread in self.block.threads():
            indices = self._indices(step.layout, thread)
            for memory, side in zip(self._memories(), self._held(thread), strict=True):
                for index, amplitude in zip(indices, side, strict=True):
                    memory[index] = amplitude

    def _exchange(self, step: Instruction) -> None:
        """One barrier is enough: a thread next writes to the very cells that it last read."""
        tiles = [self.block.shared.pairs() + side * self.tile_size for side in range(self.variant.n_sides)]
        for thread in self.block.threads():
            for cell, *amplitudes in zip(self._cells(step.layout, thread), *self._held(thread), strict=True):
                for tile, amplitude in zip(tiles, amplitudes, strict=True):
                    tile[cell] = amplitude
        self.block.barrier()
        for thread in self.block.threads():
            cells = self._cells(step.operand, thread)
            self._keep(thread, [[tile[cell] for cell in cells] for tile in tiles])

    # The three operations.

    def _rotate(self, step: Instruction) -> None:
        """Each gate is a real turn between two phases. The phases of all four make two tables."""
        numbers, backward = self.parameters + step.numbers, self.variant.backward
        first, second = (PHASES_AFTER, 0) if backward else (0, PHASES_AFTER)
        for thread in self.block.threads():
            if backward:
                self._offer_gate_gradients(step, thread)
            self._apply_phases(thread, (numbers + first).pairs().read(HELD))
            for bit, tangent in enumerate((numbers + TANGENTS).read(WINDOW_BITS)):
                turn = -tangent if backward else tangent  # zero without a gate: cheaper than a branch
                self._keep(thread, [arithmetic.turned(side, bit, turn) for side in self._held(thread)])
            self._apply_phases(thread, (numbers + second).pairs().read(HELD))

    def _offer_gate_gradients(self, step: Instruction, thread: Number) -> None:
        state, costate = self._held(thread)
        along_z = arithmetic.z_gradients(state, costate)
        for bit in range(WINDOW_BITS):
            with (step.operand & 2**bit).when("!=", 0):
                along_x, along_y = arithmetic.x_and_y_gradients(state, costate, bit)
                (self._slots(thread) + 3 * bit).write([along_x, along_y, along_z[2**bit]])

    def _pulse(self, step: Instruction) -> None:
        numbers = self.parameters + step.numbers
        for thread in self.block.threads():
            drive, *couplings = numbers.read(PULSE_HEADER)
            outside = variables(drive.like(0.0))
            for k in loop(step.numbers.like(PULSE_HEADER), step.last_term - step.first_term):
                outside[0] += self._with_sign(numbers[k], self._term(step.first_term + k), thread)
            fields = [outside[0]]
            for coupling in couplings:
                fields = [field + coupling for field in fields] + [field - coupling for field in fields]
            sides, along_fields, along_drive = arithmetic.pulsed(self._held(thread), fields, drive)
            self._keep(thread, sides)
            if self.variant.backward:
                sums = walsh(along_fields)
                self._slots(thread).write([along_drive, sums[1], sums[2], sums[4], sums[0]])

    def _phase(self, step: Instruction) -> None:
        numbers = self.parameters + step.numbers
        for thread in self.block.threads():
            angles = self._polynomial(step, thread, lambda k, _: numbers[k])
            if self.variant.backward:
                self._slots(thread).write(arithmetic.z_gradients(*self._held(thread)))
            self._apply_phases(thread, [arithmetic.cos_and_sin(-angle) for angle in angles])

    def _apply_phases(self, thread: Number, phases: Side) -> None:
        undoes = self.variant.backward
        self._keep(thread, [arithmetic.times_phases(side, phases, undoes) for side in self._held(thread)])

    # Measuring, and adding up over the block.

    def _measure(self, step: Instruction) -> None:
        for thread in self.block.threads():
            (state,) = self._held(thread)
            self._slots(thread).write(walsh([real * real + imag * imag for real, imag in state]))

    def _seed_costate(self, step: Instruction) -> None:
        cotangents = self.buffers.inputs + self.run.long() * self.launch.n_strings
        for thread in self.block.threads():
            weights = self._polynomial(step, thread, lambda _, term: 2.0 * cotangents[term.column])
            pairs = zip(weights, self._held(thread)[0], strict=True)
            self._keep(thread, [[(weight * real, weight * imag) for weight, (real, imag) in pairs]], 1)

    def _add_sums(self, step: Instruction) -> None:
        """Sum the slots of the step's terms, 16 terms at a time, in two stages and in a fixed order."""
        is_measurement = step.code ^ Code.MEASURE  # zero if it is one
        if self.variant.backward:
            last = is_measurement.choose(step.first_term, step.last_term)
            sums = self.buffers.sums + self.block.number.long() * self.launch.n_columns
        else:
            last = is_measurement.choose(step.last_term, step.first_term)
            n_tiles = (self.run.long().like(1) << self.launch.n_bits) // self.tile_size
            sums = self.buffers.sums + (n_tiles * self.run + self.tile) * self.launch.n_strings
        for first in loop(step.first_term, last, HELD):
            self.block.barrier()
            for thread in self.block.threads():
                with (first + thread % HELD).when("<", last):
                    self.partial_sums[thread] = self._sum_group(self._term(first + thread % HELD), thread)
            self.block.barrier()
            for thread in self.block.threads():
                with thread.when("<", HELD), (first + thread).when("<", last):
                    parts = [(self.partial_sums + thread)[k] for k in range(0, self.variant.n_threads, HELD)]
                    sums.add(self._term(first + thread).column, walsh(parts)[0])

    def _sum_group(self, term: Term, thread: Number) -> Number:
        """One term's sum over the group of 16 threads that this one belongs to."""
        leader = thread - thread % HELD
        shares = [(self._slots(leader) + term.slot)[_SLOT_STRIDE * k] for k in range(HELD)]
        for bit in range(WINDOW_BITS):
            sign = (term.signs & 2**bit).choose(shares[0].like(1.0), -1.0)
            shares = [a + sign * b for a, b in zip(shares[::2], shares[1::2], strict=True)]
        return self._with_sign(shares[0], term, leader)

    def _polynomial(
        self, step: Instruction, thread: Number, coefficient: Callable[[Number, Term], Number]
    ) -> list[Number]:
        """The sum of the step's products of Z, on each held amplitude. Its terms are sorted by slot."""
        slots, zero = self._slots(thread), self.parameters[0].like(0.0)
        slots.write([zero] * HELD)
        total, previous_slot = variables(zero), variables(thread.like(0))
        for k in loop(thread.like(0), step.last_term - step.first_term):
            term = self._term(step.first_term + k)
            so_far = (term.slot - previous_slot[0]).choose(total[0], 0.0)
            slots[term.slot] = total[0] = so_far + self._with_sign(coefficient(k, term), term, thread)
            previous_slot[0] = term.slot
        return walsh(slots.read(HELD))

    # Where things are.

    def _term(self, number: Number) -> Term:
        return Term(*(self.buffers.terms + number * len(Term._fields)).read(len(Term._fields)))

    def _with_sign(self, value: Number, term: Term, thread: Number) -> Number:
        """Times the term's Z outside the window, which have one value for all of a thread's amplitudes."""
        return signed(value, term.signs & self.tile * self.variant.n_threads + thread)

    def _slots(self, thread: Number) -> Array:
        return self.partial_sums + self.variant.n_threads + _SLOT_STRIDE * thread

    def _held(self, thread: Number) -> list[Side]:
        numbers = self.block.registers(thread).read(2 * HELD * self.variant.n_sides)
        amplitudes = list(zip(numbers[::2], numbers[1::2], strict=True))
        return [amplitudes[first : first + HELD] for first in range(0, len(amplitudes), HELD)]

    def _keep(self, thread: Number, sides: list[Side], first_side: int = 0) -> None:
        registers = self.block.registers(thread) + 2 * HELD * first_side
        registers.write(part for side in sides for amplitude in side for part in amplitude)

    def _memories(self) -> list[Array]:
        start = self.run.long() << self.launch.n_bits
        both = self.buffers.states, self.buffers.costates
        return [memory.pairs() + start for memory in both[: self.variant.n_sides]]

    def _cells(self, layout: Number, thread: Number) -> list[Number]:
        """Where a thread's amplitudes lie in shared memory."""
        row = self._layout(layout)
        return _combinations((row + LAYOUT_HEADER)[thread], row.read(WINDOW_BITS))

    def _indices(self, layout: Number, thread: Number) -> list[Number]:
        """Where a thread's amplitudes lie in their state."""
        row = self._layout(layout)
        first = self.origin ^ (row + LAYOUT_HEADER + self.variant.n_threads)[thread]
        return [index.long() for index in _combinations(first, (row + WINDOW_BITS).read(WINDOW_BITS))]

    def _layout(self, number: Number) -> Array:
        return self.buffers.layouts + number * (LAYOUT_HEADER + 2 * self.variant.n_threads)


def _combinations(first: Number, strides: list[Number]) -> list[Number]:
    places = [first]
    for stride in strides:
        places += [place ^ stride for place in places]
    return places


def _spread(number: Number, mask: Number) -> Number:
    """The bits of `number`, moved in order to the places that are set in `mask`."""
    state = variables(number.like(0), mask)
    for bit in loop(number.like(0), mask.call("ctpop")):
        result, remaining = state.read(2)
        higher = remaining & remaining - 1
        state.write([result + (remaining - higher) * (number >> bit & 1), higher])
    return state[0]
