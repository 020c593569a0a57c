"""The bridge between JAX and the kernel: callbacks on JAX's own buffers, behind a custom gradient."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from qperceptron.engines.callbacks import fill_on_host
from qperceptron.engines.derivatives import linear_map, refuse_other_derivatives, unless_constant
from qperceptron.engines.kernel.circuit import flatten
from qperceptron.engines.kernel.schedule import Run
from qperceptron.engines.kernel.tape import Tape
from qperceptron.engines.program import STATES, PauliString, Program, axis_length

_MAX_SAVED_BYTES = 1 << 28  # past this, the backward sweep recomputes the final states
# Larger buffers come fresh from the system on each call, which costs more than recomputing a short circuit.
_REUSED_BYTES, _FEW_STEPS = 1 << 25, 12


def evolve(program: Program, states: jax.Array) -> jax.Array:
    """Final amplitudes, shape `(states, times, 2**qubits)`."""
    return _start(program, states, None)


def expect(program: Program, states: jax.Array, strings: tuple[PauliString, ...]) -> jax.Array:
    """The mean of each Pauli string, shape `(states, times, strings)`."""
    return _start(program, states, strings)


def _start(program: Program, states: jax.Array, strings: tuple[PauliString, ...] | None) -> jax.Array:
    dtype = np.finfo(states.dtype).dtype
    arrays, structure = jax.tree.flatten(program)
    shapes = tuple(jax.ShapeDtypeStruct(array.shape, dtype) for array in arrays)
    call = _plan(structure, shapes, strings, dtype, len(states))
    return _run(call, flatten(program, dtype), states).reshape(len(states), call.tape.n_times, -1)


def _keep_freed_buffers() -> None:
    """Without this, a step can spend a third of its time on page faults.

    glibc hands freed memory back to the system until it has seen one larger block freed (see mallopt(3)).
    """
    np.empty(_REUSED_BYTES - (1 << 20), np.uint8)


class _Call:
    """The callbacks for one shape of program and batch. Every array that crosses has two axes."""

    def __init__(self, tape: Tape, n_states: int, n_sets: int) -> None:
        self.tape, self.n_states, self.states_per_set = tape, n_states, n_states // n_sets
        self.complex = np.result_type(tape.dtype, np.complex64)
        self.saved_length = tape.n_finals * tape.bits.state_length
        size = n_states * self.saved_length * tape.dtype.itemsize
        self.saves = size <= _MAX_SAVED_BYTES and (size < _REUSED_BYTES or tape.n_steps > _FEW_STEPS)
        # Where each set of parameters gives one value, its gradient needs no cotangent but a factor.
        self.gives_one_value = n_sets == n_states and tape.n_times == 1 and len(tape.strings or ()) == 1

    def forward(self, parameters: jax.Array, states: jax.Array, save: bool) -> list[jax.Array]:
        tape = self.tape
        run = Run(tape, tape.forward(save), self.n_states, self.states_per_set)

        def callback(
            count: int, parameters: Any, states: Any, results: Any, saved: Any = run.nothing
        ) -> None:
            run(count, parameters, states, results, saved, run.nothing, run.nothing)

        if tape.strings is None:
            shapes = [self._rows(tape.n_times << tape.bits.n_inputs + tape.bits.n_outputs, self.complex)]
        else:
            shapes = [self._rows(tape.n_times * len(tape.strings), tape.dtype)]
        shapes += [self._rows(self.saved_length, tape.dtype)] * save
        return self._call(callback, shapes, parameters, states)

    def backward(
        self, parameters: jax.Array, start: jax.Array, cotangent: jax.Array, to_states: bool
    ) -> list[jax.Array]:
        """`start` holds the saved final states, or else the inputs."""
        run = Run(self.tape, self.tape.backward(self.saves, to_states), self.n_states, self.states_per_set)

        def callback(
            count: int,
            parameters: Any,
            start: Any,
            cotangent: Any,
            gradient: Any,
            costates: Any = run.nothing,
        ) -> None:
            run(count, parameters, start, cotangent, start, gradient, costates)

        shapes = [jax.ShapeDtypeStruct(parameters.shape, parameters.dtype)]
        shapes += [self._rows(1 << self.tape.bits.n_inputs, self.complex)] * to_states
        return self._call(callback, shapes, parameters, start, cotangent)

    def there_and_back(self, parameters: jax.Array, states: jax.Array, to_states: bool) -> list[jax.Array]:
        """The values, and their gradients along the parameters and perhaps the states."""
        run = Run(self.tape, self.tape.there_and_back(to_states), self.n_states, 1)

        def callback(
            count: int, parameters: Any, states: Any, results: Any, gradient: Any, costates: Any = run.nothing
        ) -> None:
            run(count, parameters, states, results, run.nothing, gradient, costates)

        shapes = [self._rows(1, self.tape.dtype), jax.ShapeDtypeStruct(parameters.shape, parameters.dtype)]
        shapes += [self._rows(1 << self.tape.bits.n_inputs, self.complex)] * to_states
        return self._call(callback, shapes, parameters, states)

    def _rows(self, length: int, dtype: np.dtype) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((self.n_states, length), dtype)

    def _call(
        self, callback: Callable[..., None], shapes: list[jax.ShapeDtypeStruct], *inputs: jax.Array
    ) -> list[jax.Array]:
        dtype = self.tape.dtype

        def fill(outputs: list[np.ndarray], *inputs: np.ndarray) -> None:
            arrays = [array.view(dtype) for array in (*inputs, *outputs)]
            mapped = arrays[-1].shape[:-2]
            if mapped:
                arrays = [_merge_mapped_axes(array, mapped) for array in arrays]
            if 0 not in mapped:
                callback(math.prod(mapped) * self.n_states, *arrays)

        call = jax.custom_jvp(lambda *inputs: fill_on_host(fill, shapes, *inputs, vmap_method="expand_dims"))
        call.defjvp(refuse_other_derivatives)
        return call(*inputs)


def _merge_mapped_axes(array: np.ndarray, mapped: tuple[int, ...]) -> np.ndarray:
    """Fold the axes of `vmap` into the rows. The kernel reads an array that has none of them cyclically."""
    if math.prod(array.shape[:-2]) > 1 and array.shape[:-2] != mapped:
        array = np.ascontiguousarray(np.broadcast_to(array, mapped + array.shape[-2:]))
    return array.reshape(-1, array.shape[-1])


@lru_cache(maxsize=64)
def _plan(
    structure: Any,
    shapes: tuple[Any, ...],
    strings: tuple[PauliString, ...] | None,
    dtype: np.dtype,
    n_states: int,
) -> _Call:
    _keep_freed_buffers()
    program = structure.unflatten(shapes)
    return _Call(Tape(program, strings, dtype), n_states, axis_length(program, STATES))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _run(call: _Call, parameters: jax.Array, states: jax.Array) -> jax.Array:
    return call.forward(parameters, states, save=False)[0]


@partial(_run.defjvp, symbolic_zeros=True)
def _run_with_tangent(call: _Call, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    parameters, states = primals
    tangents = tuple(map(unless_constant, tangents))
    to_states = tangents[1] is not None
    if call.gives_one_value:
        results, *saved = call.there_and_back(parameters, states, to_states)
    else:
        results, *finals = call.forward(parameters, states, call.saves)
        saved = [parameters, finals[0] if finals else states]

    def pull_back(saved: list[jax.Array], cotangent: jax.Array) -> tuple[Any, Any]:
        if call.gives_one_value:
            gradients = [cotangent * each for each in saved]
        else:
            gradients = call.backward(saved[0], saved[1], cotangent, to_states)
        return None if tangents[0] is None else gradients[0], gradients[1] if to_states else None

    return results, linear_map(results, saved, tangents, pull_back=pull_back)
