"""Run a program in plain JAX, with a gradient whose memory does not grow with depth.

Every operation is a product of unitary factors. The backward sweep undoes them one by one, so it finds each
earlier state again and need not have stored it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from qperceptron.engines.derivatives import linear_map
from qperceptron.engines.program import REPEATS, TIMES, Block, Operation, Program, axis_length

# A unitary on one state. The operation's arrays come without their three leading axes.
Factor = Callable[[jax.Array, Any], jax.Array]
Factorise = Callable[[Operation], list[Factor]]


def run_program(program: Program, states: jax.Array, factorise: Factorise) -> jax.Array:
    """Append the outputs to each state, and apply the factors of every operation, for each time."""
    padded = jnp.pad(states[:, :, None], ((0, 0), (0, 0), (0, 2**program.n_outputs - 1)))
    start = padded.reshape(len(states), 1, -1).repeat(axis_length(program, TIMES), 1)
    return _run(factorise, [_with_all_repeats(block) for block in program.blocks], start)


def _with_all_repeats(block: Block) -> Block:
    repeats = axis_length(block, REPEATS)
    return jax.tree.map(lambda array: jnp.broadcast_to(array, (repeats, *array.shape[1:])), block)


def _apply(factor: Factor, states: jax.Array, operation: Operation) -> jax.Array:
    """A factor on states of shape `(states, times, amplitudes)`. Shared numbers stay unbatched."""

    def along_first_axis(function: Factor, states: jax.Array, operation: Operation) -> jax.Array:
        axes = jax.tree.map(lambda array: None if len(array) == 1 else 0, operation)
        squeezed = jax.tree.map(lambda array: array[0] if len(array) == 1 else array, operation)
        return jax.vmap(function, (0, axes))(states, squeezed)

    return along_first_axis(partial(along_first_axis, factor), states, operation)


def _sweep_forward(factorise: Factorise, blocks: list[Block], states: jax.Array) -> jax.Array:
    def layer(states: jax.Array, operations: Block) -> tuple[jax.Array, None]:
        for operation in operations:
            for factor in factorise(operation):
                states = _apply(factor, states, operation)
        return states, None

    for block in blocks:
        # Derivatives of the gradient store one state for each layer, and recompute the rest.
        states, _ = jax.lax.scan(jax.checkpoint(layer, prevent_cse=False), states, block)
    return states


def _sweep_backward(
    factorise: Factorise, blocks: list[Block], final: jax.Array, costates: jax.Array
) -> tuple[list[Block], jax.Array]:
    """The gradients along the blocks' numbers and along the starting states."""

    def layer(pair: tuple[jax.Array, jax.Array], operations: Block) -> tuple[Any, Block]:
        states, costates = pair
        gradients = []
        for operation in reversed(operations):
            total = jax.tree.map(jnp.zeros_like, operation)
            for factor in reversed(factorise(operation)):
                states, costates, gradient = _undo(partial(_apply, factor), operation, states, costates)
                total = jax.tree.map(jnp.add, total, gradient)
            gradients.append(total)
        return (states, costates), tuple(reversed(gradients))

    pair, gradients = (final, costates), []
    for block in reversed(blocks):
        pair, gradient = jax.lax.scan(jax.checkpoint(layer, prevent_cse=False), pair, block, reverse=True)
        gradients.append(gradient)
    return gradients[::-1], pair[1]


def _undo(
    unitary: Factor, operation: Operation, states: jax.Array, costates: jax.Array
) -> tuple[jax.Array, jax.Array, Operation]:
    """The states and costates before a factor, and its share of the gradient."""
    # JAX's pull-back is the transpose, and a unitary's inverse is the conjugate of that.
    (transposed,) = jax.vjp(lambda states: unitary(states, operation), states)[1](states.conj())
    before = transposed.conj()
    costates, gradient = jax.vjp(unitary, before, operation)[1](costates)
    # Left free, XLA does all the undoing first, and holds a state for each factor.
    return jax.lax.optimization_barrier((before, costates, gradient))


_run = jax.custom_jvp(_sweep_forward, nondiff_argnums=(0,))


@_run.defjvp
def _run_with_tangent(factorise: Factorise, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    def pull_back(saved: Any, cotangent: jax.Array) -> Any:
        (blocks, _), final = saved
        return _sweep_backward(factorise, blocks, final, cotangent)

    def push_forward(saved: Any, tangents: Any) -> jax.Array:
        return jax.jvp(partial(_sweep_forward, factorise), saved[0], tangents)[1]

    final = _run(factorise, *primals)
    return final, linear_map(
        final, (tuple(primals), final), tuple(tangents), pull_back=pull_back, push_forward=push_forward
    )
