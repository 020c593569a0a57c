"""Paper 2's block-diagonal circuit as perceptron layers (appendices B and C)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import hadamard

from qperceptron.compiling import jit
from qperceptron.model import Perceptron, ProductStates
from qperceptron.model.circuits import gray_code


def padded_size(n_blocks: int) -> int:
    return max(2, 1 << (n_blocks - 1).bit_length())


def block_perceptron(angles: Any) -> Perceptron:
    """From |0>, an even superposition of n blocks, each of which rotates the outputs its own way.

    `angles` has shape `(outputs, n)`, with n a power of two and one or two outputs. In block z, the first
    output turns by R_x(angles[0, z]) and the second by R_y(angles[1, z]). That takes log2(n) inputs and n
    layers: each rotates the outputs, then a CZ from one input reverses the later rotations' sense. In
    Gray-code order, the layers' angles are the Walsh transform of the blocks'.
    """
    n_outputs, n = angles.shape
    n_inputs = n.bit_length() - 1
    gray, changes = gray_code(n)
    controls = changes[:, None] == np.arange(n_inputs)[::-1]

    fixed = np.zeros((n, 2, n_inputs + n_outputs, 3))
    fixed[0, 0, :n_inputs] = -np.pi / 4, np.pi / 4, np.pi / 4  # |0> to |+>
    fixed[:, 0, n_inputs + 1 :] = -np.pi / 4, 0, np.pi / 4  # makes the second output's axis Y
    fixed[:, 1, :n_inputs, 0] = -n_outputs * np.pi / 4 * controls  # the pulse leaves a phase on its control
    halves = jnp.matmul(hadamard(n, np.int8)[gray], angles.T, precision="highest") / (2 * n)
    return Perceptron.from_arrays(
        angles=jnp.asarray(fixed).at[:, 0, n_inputs:, 1].set(halves),
        couplings=np.pi / 4 * controls[:, None].repeat(n_outputs, 1),
        detuning=np.full((n, n_outputs), np.pi / 4),
        drive=np.zeros((n, n_outputs)),
        taus=[1.0],
    )


def _zeros(model: Perceptron) -> ProductStates:
    return ProductStates.from_bits(np.zeros((1, model.n_inputs)))


@jit
@jax.vmap
def output_parity(angles: jax.Array) -> jax.Array:
    """<Z Z> of the two outputs, for each row of angles `(rows, 2, n)`."""
    model = block_perceptron(angles)
    return model.expect(_zeros(model), observables=f"Z{model.n_inputs} Z{model.n_inputs + 1}")[0, 0, 0]


@jit
@jax.vmap
def block_cosines(angles: jax.Array) -> jax.Array:
    """2 n P(block, output 0) - 1, which is the cosine of the block's angle, for each row `(rows, n)`."""
    model = block_perceptron(angles[None])
    return 2 * len(angles) * abs(model.evolve(_zeros(model))[0, 0, ::2]) ** 2 - 1
