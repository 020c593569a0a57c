"""What each state-vector engine would take for a job, on the devices at hand. Estimates are rough."""

import math
from typing import NamedTuple

from qperceptron import devices
from qperceptron.engines import kernel, xla
from qperceptron.engines.interface import Engine
from qperceptron.engines.kernel.schedule import n_threads
from qperceptron.engines.program import REPEATS, TIMES, Program, axis_length
from qperceptron.limits import describe_size, fits

# Seconds for a forward run. Those on a card are estimates, which `python benchmarks gpu.costs` can check.
_PER_AMPLITUDE_AND_LAYER = {"kernel": 2e-9, "xla": 2e-10}  # the kernel's is on two cores
_PER_LAYER = {"kernel": 1e-6, "xla": 1e-4}
_CORES_EXPONENT = 0.7  # the kernel's speed grows as this power of the cores
_COMPILING_FOR_CARD = 3e-3  # some seconds, spread over the steps of a fit
_ROUND_TRIP, _PER_BYTE_COPIED = 3e-4, 2e-10  # from a computation on the card to the kernel, and back


class Size(NamedTuple):
    """All that a job's cost depends on."""

    n_inputs: int
    n_outputs: int
    n_states: int
    n_times: int
    n_layers: int
    amplitude_bytes: int = 16
    n_kept: int = 0  # full state vectors that the caller keeps

    @classmethod
    def of(cls, program: Program, n_states: int, amplitude_bytes: int, n_kept: int) -> "Size":
        n_layers = sum(axis_length(block, REPEATS) for block in program.blocks)
        n_times = axis_length(program, TIMES)
        return cls(program.n_inputs, program.n_outputs, n_states, n_times, n_layers, amplitude_bytes, n_kept)

    @property
    def n_runs(self) -> int:
        return self.n_states * self.n_times


class Option(NamedTuple):
    """An engine, with why it cannot run the job, or else roughly what it would take."""

    engine: str
    obstacles: list[str]
    seconds: float = math.inf
    memory: int = 0
    on_card: bool = False

    def fits(self) -> bool:
        if self.on_card and (available := devices.card_memory()) is not None:
            return self.memory <= available
        return fits(self.memory)

    def __str__(self) -> str:
        if self.obstacles:
            return f"{self.engine}: cannot, since {'; '.join(self.obstacles)}"
        verdict = f"about {self.seconds:.1g} s" if self.fits() else "too large"
        where = " on the card" if self.on_card else ""
        return f"{self.engine}: {verdict}, in {describe_size(self.memory)}{where}"


def cheapest_first(options: list[Option]) -> list[Option]:
    if len(options) == 1:  # asking for the free memory takes longer than a small job
        return options
    return sorted(options, key=lambda option: (bool(option.obstacles), not option.fits(), option.seconds))


def vector_options(size: Size, *, is_on_card: bool) -> list[Option]:
    """The engines that "auto" weighs for state vectors, the cheapest first.

    `is_on_card` says that the job is part of a larger computation which already runs there.
    """
    seconds = seconds_on_cpu(size)
    if is_on_card:
        seconds += (
            _ROUND_TRIP + _PER_BYTE_COPIED * size.n_states * _amplitudes(size.n_inputs) * size.amplitude_bytes
        )
    options = [Option("kernel", [], seconds, _memory(kernel, size))]
    if devices.on_card() or devices.card_on_offer():
        work = _PER_AMPLITUDE_AND_LAYER["xla"] * size.n_runs * _amplitudes(size.n_inputs + size.n_outputs)
        seconds = _COMPILING_FOR_CARD + size.n_layers * (_PER_LAYER["xla"] + work)
        options.append(Option("xla", [], seconds, _memory(xla, size), on_card=True))
    return cheapest_first(options)


def seconds_on_cpu(size: Size) -> float:
    work = _PER_AMPLITUDE_AND_LAYER["kernel"] * size.n_runs * _amplitudes(size.n_inputs + size.n_outputs)
    return size.n_layers * (_PER_LAYER["kernel"] + work * (2 / n_threads()) ** _CORES_EXPONENT)


def is_too_small_for_any_card(size: Size) -> bool:
    """It asks JAX nothing, and so starts no card."""
    return seconds_on_cpu(size) < _COMPILING_FOR_CARD


def _amplitudes(n_qubits: int) -> float:
    return 2.0 ** min(n_qubits, 900)  # a float ends at 2**1023


def _memory(engine: Engine, size: Size) -> int:
    """With the gradient's, since the choice is made before anyone knows whether one will be taken."""
    vectors = size.n_kept + engine.working_states(size.n_inputs, size.n_outputs, size.n_runs)
    vectors += engine.gradient_states(size.n_inputs, size.n_outputs, size.n_runs)
    return size.amplitude_bytes * (size.n_states + (vectors << size.n_outputs)) << size.n_inputs
