"""The bridge between JAX and the kernel: launches on JAX's own buffers and stream, with a gradient."""

import math
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from qperceptron.engines import xla
from qperceptron.engines.derivatives import linear_map, refuse_other_derivatives, unless_constant
from qperceptron.engines.gpu import launching, parameters
from qperceptron.engines.gpu.instructions import HELD, Buffers, Launch, Variant
from qperceptron.engines.gpu.plan import MIN_BITS, Plan
from qperceptron.engines.program import STATES, TIMES, PauliString, Program, axis_length

# Each block has its own row of the gradient, so that sums have a fixed order. Long programs get fewer blocks.
_MOST_BLOCKS, _FEWEST_BLOCKS, _GRADIENT_NUMBERS = 4096, 256, 1 << 25
COMMAND_BUFFER = False


def evolve(program: Program, states: jax.Array) -> jax.Array:
    """Final amplitudes, shape `(states, times, 2**qubits)`."""
    return _start(program, states, None)[..., : 2**program.n_qubits]


def expect(program: Program, states: jax.Array, strings: tuple[PauliString, ...]) -> jax.Array:
    """The mean of each Pauli string, shape `(states, times, strings)`."""
    if any(string.flips for string in strings):
        return xla.measure(evolve(program, states), strings)
    return _start(program, states, tuple(string.signs for string in strings))


def working_states(n_inputs: int, n_outputs: int, n_runs: int) -> int:
    return n_runs << max(0, MIN_BITS - n_inputs - n_outputs)


def gradient_states(n_inputs: int, n_outputs: int, n_runs: int) -> int:
    """The costates, and a copy of the final states if the two sweeps are compiled apart."""
    return 2 * working_states(n_inputs, n_outputs, n_runs)


def _start(program: Program, states: jax.Array, z_strings: tuple[frozenset[int], ...] | None) -> jax.Array:
    if states.shape[1] != 2**program.n_inputs or axis_length(program, STATES) not in (1, len(states)):
        raise ValueError(f"States of shape {states.shape} do not fit a program on {program.n_inputs} inputs.")
    dtype = np.finfo(states.dtype).dtype
    arrays, structure = jax.tree.flatten(program)
    shapes = tuple(jax.ShapeDtypeStruct(array.shape, dtype) for array in arrays)
    call = _plan(structure, shapes, z_strings, dtype, len(states))
    return _run(call, *parameters.flatten(program, dtype), states).reshape(len(states), call.n_times, -1)


@lru_cache(maxsize=64)
def _plan(structure: Any, shapes: Any, z_strings: Any, dtype: np.dtype, n_states: int) -> "_Call":
    program = structure.unflatten(shapes)
    n_times = axis_length(program, TIMES)
    return _Call(Plan(program, z_strings, dtype), n_states, n_times, axis_length(program, STATES) * n_times)


class _Call:
    """The launches for one shape of program and batch. States have a row for each state and time."""

    def __init__(self, plan: Plan, n_states: int, n_times: int, n_rows: int) -> None:
        self.plan, self.n_times, self.n_runs, self.n_rows = plan, n_times, n_states * n_times, n_rows
        self.complex = np.result_type(plan.dtype, np.complex64)
        self.n_tiles = 2 ** (plan.n_bits - plan.tile_bits)
        self.n_columns = plan.n_coefficients + 3 * plan.n_gates
        n_blocks = min(_MOST_BLOCKS, max(_FEWEST_BLOCKS, _GRADIENT_NUMBERS // self.n_columns))
        self.blocks_per_row = min(self.n_runs // n_rows * self.n_tiles, math.ceil(n_blocks / n_rows))
        self.layouts = np.array([layout.row(plan.dtype) for layout in plan.layouts], np.uint32)

    def forward(self, rows: jax.Array, inputs: jax.Array, keeps_states: bool) -> tuple[jax.Array, jax.Array]:
        """The results, and the final states if they are kept."""
        plan = self.plan
        keeps_states = keeps_states or not plan.n_strings
        sums = jnp.zeros((self.n_runs, self.n_tiles, max(plan.n_strings, 1)), plan.dtype)
        written = {
            "states": self._states(keeps_states),
            "costates": jax.ShapeDtypeStruct((1, 1), self.complex),
            "sums": sums,
        }
        outputs = self._sweep(rows, inputs, written, backward=False, stores_last=keeps_states)
        return outputs["sums"].sum(1) if plan.n_strings else outputs["states"], outputs["states"]

    def backward(
        self, rows: jax.Array, final: jax.Array, cotangent: jax.Array, to_states: bool
    ) -> tuple[jax.Array, jax.Array | None]:
        """The kernel's sums for each row of parameters, and perhaps the gradient along the input states."""
        plan = self.plan
        costates: jax.Array | jax.ShapeDtypeStruct
        if plan.n_strings:
            weights, costates = cotangent, self._states(to_states)
        else:
            weights, costates = jnp.zeros((1, 1), plan.dtype), cotangent.conj()
        sums = jnp.zeros((self.n_rows, self.blocks_per_row, self.n_columns), plan.dtype)
        written = {"states": final, "costates": costates, "sums": sums}
        outputs = self._sweep(rows, weights, written, backward=True, stores_last=to_states)
        if not to_states:
            return outputs["sums"].sum(1), None
        by_output = outputs["costates"].reshape(self.n_runs, -1, 2**plan.n_outputs)
        by_time = by_output[:, : 2**plan.n_inputs, 0].reshape(-1, self.n_times, 2**plan.n_inputs)
        return outputs["sums"].sum(1), by_time.sum(1).conj()

    def _states(self, is_result: bool) -> jax.ShapeDtypeStruct:
        """A program of one pass needs no memory for states that it does not return."""
        is_needed = is_result or len(self.plan.passes) > 1
        return jax.ShapeDtypeStruct((self.n_runs, 2**self.plan.n_bits) if is_needed else (1, 1), self.complex)

    def _sweep(
        self,
        rows: jax.Array,
        inputs: jax.Array,
        written: dict[str, Any],
        *,
        backward: bool,
        stores_last: bool,
    ) -> dict[str, jax.Array]:
        """Run all passes. Of the buffers that they write, arrays are updated in place, and shapes are new."""
        plan = self.plan
        variant = Variant(plan.dtype, 2**plan.tile_bits // HELD, backward)
        tape, extents = plan.tape(backward, stores_last)
        sizes = {
            "n_bits": plan.n_bits,
            "n_inputs": plan.n_inputs,
            "n_outputs": plan.n_outputs,
            "n_times": self.n_times,
            "n_runs": self.n_runs,
            "n_rows": self.n_rows,
            "blocks_per_row": self.blocks_per_row,
            "row_length": rows.shape[1],
            "n_strings": plan.n_strings,
            "n_columns": self.n_columns,
        }
        passes = [Launch(first, last, outer_mask, **sizes) for first, last, outer_mask in extents]

        def callback(context: Any, outputs: list[Any], *arguments: Any) -> None:
            buffers = Buffers(*arguments[:n_read], *outputs)
            n_mapped = math.prod(buffers.parameters.shape[:-2])  # the entries of any `vmap`
            if n_mapped:
                launching.launch(
                    context, variant, buffers, passes, n_mapped * self.n_rows * self.blocks_per_row
                )

        arguments = [tape, plan.terms, self.layouts, rows, inputs]
        n_read, aliases = len(arguments), {}
        for position, buffer in enumerate(written.values()):
            if not isinstance(buffer, jax.ShapeDtypeStruct):
                aliases[len(arguments)] = position
                arguments.append(buffer)
        shapes = [jax.ShapeDtypeStruct(buffer.shape, buffer.dtype) for buffer in written.values()]
        call = jax.custom_jvp(
            buffer_callback(
                callback,
                shapes,
                input_output_aliases=aliases,
                vmap_method="broadcast_all",
                command_buffer_compatible=COMMAND_BUFFER,
            )
        )
        call.defjvp(refuse_other_derivatives)
        return dict(zip(written, call(*arguments), strict=True))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _run(call: _Call, gates: jax.Array, coefficients: jax.Array, states: jax.Array) -> jax.Array:
    return call.forward(parameters.kernel_rows(call.plan, gates, coefficients), states, keeps_states=False)[0]


@partial(_run.defjvp, symbolic_zeros=True)
def _run_with_tangent(call: _Call, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    gates, coefficients, states = primals
    tangents = tuple(map(unless_constant, tangents))
    rows = parameters.kernel_rows(call.plan, gates, coefficients)
    results, final = call.forward(rows, states, keeps_states=True)

    def pull_back(saved: tuple[jax.Array, ...], cotangent: jax.Array) -> tuple[Any, ...]:
        gates, rows, final = saved
        sums, along_states = call.backward(rows, final, cotangent, to_states=tangents[2] is not None)
        everything = *parameters.gradients(call.plan, gates, sums), along_states
        return tuple(
            None if tangent is None else own for tangent, own in zip(tangents, everything, strict=True)
        )

    return results, linear_map(results, (gates, rows, final), tangents, pull_back=pull_back)
