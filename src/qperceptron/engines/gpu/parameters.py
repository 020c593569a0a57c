"""A program's numbers as the rows that the kernel reads, and its sums as gradients. This is plain JAX.

There is a row for each evolution time, and for each state too if any number differs between states.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.engines import gates
from qperceptron.engines.gpu.instructions import HELD, WINDOW_BITS, Term
from qperceptron.engines.gpu.plan import Plan
from qperceptron.engines.program import (
    REPEATS,
    STATES,
    TIMES,
    ConditionalRotation,
    Diagonal,
    Program,
    Rotation,
    axis_length,
)


def flatten(program: Program, dtype: np.dtype) -> tuple[jax.Array, jax.Array]:
    """The gates `(rows, gates, 4)` and the coefficients `(rows, coefficients)`, numbered as in `Plan`.

    Coefficients come times their duration.
    """
    rows = axis_length(program, STATES), axis_length(program, TIMES)
    all_gates = [jnp.broadcast_to(np.array(gates.IDENTITY, dtype), (math.prod(rows), 4))]
    all_coefficients = [jnp.zeros((math.prod(rows), 1), dtype)]
    for block in program.blocks:
        leading = axis_length(block, REPEATS), *rows
        own_gates, own_coefficients = [], []
        for operation in jax.tree.map(
            lambda a, shape=leading: jnp.broadcast_to(a, shape + a.shape[3:]), block
        ):
            match operation:
                case Rotation():
                    own_gates.append(operation.gates)
                case ConditionalRotation():
                    fields = operation.couplings, -operation.detuning[..., None], operation.drive[..., None]
                    own_coefficients.append(jnp.concatenate(fields, -1) * operation.time[..., None, None])
                case Diagonal():
                    own_coefficients.append(operation.coefficients * operation.time[..., None])
        for own, everything in (own_gates, all_gates), (own_coefficients, all_coefficients):
            if own:
                layers = jnp.concatenate(
                    [array.reshape(leading[0], math.prod(rows), -1) for array in own], -1
                )
                everything.append(layers.swapaxes(0, 1).reshape(math.prod(rows), -1))
    joined = jnp.concatenate(all_gates, 1, dtype).reshape(math.prod(rows), -1, 4)
    return joined, jnp.concatenate(all_coefficients, 1, dtype)


def kernel_rows(plan: Plan, all_gates: jax.Array, coefficients: jax.Array) -> jax.Array:
    """Each rotation's tables, and then each term's coefficient. The length is even, to keep pairs aligned."""
    windows = all_gates[:, np.array(plan.window_gates, int).reshape(-1, WINDOW_BITS)]
    columns = plan.terms[:, Term._fields.index("column")]
    # Gates and measurements have terms too, but no coefficients: what these read is never used.
    columns = np.resize(np.minimum(columns, plan.n_coefficients - 1), len(columns) + len(columns) % 2)
    return jnp.concatenate([_rotation_tables(windows).reshape(len(windows), -1), coefficients[:, columns]], 1)


def _rotation_tables(windows: jax.Array) -> jax.Array:
    """The numbers of ROTATE, from gates of shape `(..., WINDOW_BITS, 4)`.

    With a = cos u and b = sin v, a gate is cos diag(u, v) [[1, -tan], [tan, 1]] diag(1, conj(u v)).
    """
    ar, ai, br, bi = gates.parts(windows)
    cos, u = _polar(ar, ai)
    sin, v = _polar(br, bi)
    cos = jnp.maximum(cos, jnp.finfo(cos.dtype).eps)  # so that a flip has a finite tangent
    root = jnp.sqrt(cos)  # each table takes half of the cosine, so that neither underflows
    is_one = (np.arange(HELD)[:, None] >> np.arange(WINDOW_BITS) & 1).astype(bool)
    is_one = is_one.reshape((1,) * (windows.ndim - 2) + is_one.shape)
    parts = []
    for on_zero, on_one in (root, root * (u * v).conj()), (root * u, root * v):
        factors = jnp.where(is_one, on_one[..., None, :], on_zero[..., None, :])
        phases = math.prod(jnp.unstack(factors, axis=-1))
        parts.append(jnp.stack([phases.real, phases.imag], -1).reshape(*windows.shape[:-2], 2 * HELD))
    return jnp.concatenate([*parts, sin / cos], -1)


def _polar(real: jax.Array, imaginary: jax.Array) -> tuple[jax.Array, jax.Array]:
    size = jnp.sqrt(real**2 + imaginary**2)
    is_zero = size < jnp.finfo(size.dtype).eps ** 2
    return size, jnp.where(is_zero, 1, jax.lax.complex(real / size, imaginary / size))


def gradients(plan: Plan, all_gates: jax.Array, sums: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The gradients along the gates and the coefficients. A gate's is the part that keeps it unitary."""
    along_coefficients, along_axes = jnp.split(sums, [plan.n_coefficients], 1)
    x, y, z = jnp.unstack(along_axes.reshape(len(sums), -1, 3), axis=-1)
    return jnp.stack(gates.multiply((0.0, -z, y, -x), gates.parts(all_gates)), -1), along_coefficients
