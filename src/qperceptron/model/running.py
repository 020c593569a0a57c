"""Run a program on any kind of states: settle the precision, and check that the job fits."""

from dataclasses import replace
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qperceptron import devices, engines
from qperceptron.engines import costs, drift, expansion, matrix_product
from qperceptron.engines.derivatives import when_differentiated
from qperceptron.engines.interface import Engine
from qperceptron.engines.program import TIMES, ConditionalRotation, Program, Rotation, axis_length
from qperceptron.engines.xla import apply_pauli
from qperceptron.limits import check_fits
from qperceptron.model.arrays import is_traced
from qperceptron.model.observables import Measurement
from qperceptron.model.states import (
    DensityMatrices,
    MatrixProductStates,
    ProductStates,
    States,
    as_states,
    as_vectors,
    count_inputs,
    weights,
)

_SINGLE_PRECISION_ANGLE = 500.0  # in rad. Rounding it moves a value by about 1e-4
_einsum = partial(jnp.einsum, precision="highest")


def expect(program: Program, states: States, measurement: Measurement, engine: str) -> jax.Array:
    program, states = _same_precision(program, states)
    if isinstance(states, DensityMatrices):
        operators = effective_operators(program, measurement, engine)
        return _einsum("tkij,bji->btk", operators, states.matrices).real
    chosen, program = _engine_that_fits(program, len(states), engine, outputs=0)
    return measurement.combine(chosen.expect(program, _dense(states), measurement.strings))


def expect_expanded(
    program: Program, states: ProductStates, measurement: Measurement, tolerance: float
) -> jax.Array:
    program, states = _same_precision(program, states)
    amplitudes = jnp.asarray(states.amplitudes)
    return measurement.combine(expansion.expect(program, amplitudes, measurement.strings, tolerance))


def expect_truncated(
    program: Program, states: States, measurement: Measurement, tolerance: float, max_bond: int | None = None
) -> tuple[jax.Array, jax.Array]:
    program, states = _same_precision(program, states)
    values, lost = matrix_product.expect(program, _chains(states), measurement.strings, tolerance, max_bond)
    return measurement.combine(values), lost


def evolve(program: Program, states: States, engine: str) -> jax.Array:
    program, states = _same_precision(program, states)
    n_runs = len(states) * axis_length(program, TIMES)
    if isinstance(states, DensityMatrices):
        columns = _evolve_basis(program, engine, outputs=2 * n_runs << program.n_qubits)
        return _einsum("itp,bij,jtq->btpq", columns, states.matrices, columns.conj())
    chosen, program = _engine_that_fits(program, len(states), engine, outputs=n_runs)
    return chosen.evolve(program, _dense(states))


def effective_operators(program: Program, measurement: Measurement, engine: str) -> jax.Array:
    """What each observable measures on the inputs, shape `(times, observables, 2**inputs, 2**inputs)`."""
    copies = axis_length(program, TIMES) * len(measurement.strings) << program.n_inputs
    columns = _evolve_basis(program, engine, outputs=2 * copies)
    images = measurement.combine(
        jnp.stack([apply_pauli(columns, string) for string in measurement.strings], -1)
    )
    return _einsum("itp,jtpk->tkij", columns.conj(), images)


def unitary(program: Program, engine: str) -> jax.Array:
    """The whole evolution on inputs and outputs, shape `(times, 2**qubits, 2**qubits)`."""
    size, dtype = 2**program.n_qubits, jnp.result_type(*jax.tree.leaves(program))
    chosen, program = _engine_that_fits(program, size, engine, outputs=2 * size * axis_length(program, TIMES))
    # Each column's outputs start in |0>, and a gate of its own flips those that should be |1>.
    bits = np.arange(size)[:, None] % 2**program.n_outputs >> np.arange(program.n_qubits)[::-1] & 1
    flips = Rotation(jnp.asarray(np.eye(4)[2 * bits][None, :, None], dtype))
    basis = jnp.eye(2**program.n_inputs, dtype=jnp.result_type(dtype, jnp.complex64))
    program = replace(program, blocks=((flips,), *program.blocks))
    return jnp.moveaxis(chosen.evolve(program, basis.repeat(2**program.n_outputs, 0)), 0, 2)


def _evolve_basis(program: Program, engine: str, outputs: int) -> jax.Array:
    size = 2**program.n_inputs
    chosen, program = _engine_that_fits(program, size, engine, outputs + size * axis_length(program, TIMES))
    basis = jnp.eye(size, dtype=jnp.result_type(*jax.tree.leaves(program), jnp.complex64))
    return chosen.evolve(program, basis)


def dense_vectors(states: Any, n_qubits: int) -> jax.Array:
    """Checked pure states, traced or not, as rows of amplitudes."""
    if not is_traced(states):
        return jnp.asarray(as_vectors(states, n_qubits))
    return _dense(as_states(states, n_qubits))


def _dense(states: States) -> jax.Array:
    is_factored = isinstance(states, ProductStates | MatrixProductStates)
    return jnp.asarray(states.to_dense() if is_factored else jax.tree.leaves(states)[0])  # type: ignore[union-attr]


def _chains(states: States) -> jax.Array:
    """Pure states as the tensors of `MatrixProductStates`."""
    if isinstance(states, MatrixProductStates):
        return jnp.asarray(states.tensors)
    if isinstance(states, ProductStates):
        return jnp.asarray(states.amplitudes)[:, :, None, :, None]
    # The middle site holds all amplitudes, and the others only pass their bits on to it.
    vectors = _dense(states)
    n_inputs = count_inputs(vectors)
    middle, bond = n_inputs // 2, 2 ** (n_inputs // 2)
    passing = np.zeros((n_inputs, bond, 2, bond), np.int8)
    for site in range(middle):
        passing[site, : 2**site, :, : 2 << site] = np.eye(2 << site).reshape(-1, 2, 2 << site)
    for size, site in enumerate(range(n_inputs - 1, middle, -1)):
        passing[site, : 2 << size, :, : 2**size] = np.eye(2 << size).reshape(-1, 2, 2**size)
    tensors = jnp.broadcast_to(jnp.asarray(passing, vectors.dtype), (len(vectors), *passing.shape))
    return tensors.at[:, middle, :, :, : 2 ** (n_inputs - middle - 1)].set(
        vectors.reshape(len(vectors), bond, 2, -1)
    )


def _same_precision(program: Program, states: Any) -> tuple[Program, Any]:
    """Single precision if every floating-point array has it, else double."""
    floating = [array for array in jax.tree.leaves((program, states)) if array.dtype.kind in "fc"]
    complex_type = jnp.result_type(*floating, jnp.complex64)
    states = jax.tree.map(lambda array: array.astype(complex_type), states)
    if isinstance(states, ProductStates):  # or the rounding of each qubit would compound
        states = jax.tree.map(lambda qubits: qubits * weights(states)[..., None] ** -0.5, states)
    return jax.tree.map(lambda array: array.astype(jnp.finfo(complex_type).dtype), program), states


def _engine_that_fits(
    program: Program, n_states: int, name: str, outputs: int
) -> tuple[Engine | drift.WithoutDrift, Program]:
    """The engine that `name` stands for, and a program that checks the memory again if it is differentiated.

    `outputs` counts the full state vectors that the caller keeps.
    """
    size = costs.Size.of(program, n_states, 2 * jax.tree.leaves(program)[0].dtype.itemsize, outputs)
    name, program = engines.place(name, size), _with_rounding_checked(program)
    engine, counts = engines.ENGINES[name], (size.n_inputs, size.n_outputs, size.n_runs)
    length = size.n_inputs + 1 if name == "symmetric" else 2**size.n_inputs

    def check(job: str, vectors: int) -> None:
        check_fits(
            size.amplitude_bytes * length * (n_states + (vectors + outputs << size.n_outputs)),
            f"{job} {n_states} states of {size.n_inputs} inputs and {size.n_outputs} outputs",
            "Each qubit doubles the need: use fewer qubits, fewer states at a time, or single precision.",
            devices.card_memory() if devices.on_card() and name != "kernel" else None,
        )

    forward, more = engine.working_states(*counts), engine.gradient_states(*counts)
    check("Evolving", forward)
    if more:
        program = when_differentiated(partial(check, "The gradient of evolving", forward + more), program)
    if name != "symmetric" and drift.drifts(program):
        return drift.WithoutDrift(engine), program
    return engine, program


def _with_rounding_checked(program: Program) -> Program:
    """The program, which fails at run time if its pulses turn too far for single precision."""
    pulses = [each for block in program.blocks for each in block if isinstance(each, ConditionalRotation)]
    if not pulses or pulses[0].time.dtype != jnp.float32:
        return program
    # Roundings add up as a random walk, over couplings, outputs and layers.
    squared_angle = sum(
        (pulse.time**2 * ((pulse.couplings**2).sum(-1) + pulse.detuning**2 + pulse.drive**2).sum(-1))
        .sum(0)
        .max()
        for pulse in jax.lax.stop_gradient(pulses)
    )
    message = (
        f"Pulses that turn by more than {_SINGLE_PRECISION_ANGLE:g} rad are too long for single precision. "
        'Call `jax.config.update("jax_enable_x64", True)` first, and pass arrays of doubles.'
    )
    return eqx.error_if(program, squared_angle > _SINGLE_PRECISION_ANGLE**2, message)
