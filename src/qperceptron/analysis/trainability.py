"""The tangent kernel, its prediction, and the size of gradients."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.analysis.ensembles import check_ensemble, map_members, random_ensemble
from qperceptron.compiling import jit
from qperceptron.model import PauliSum, Perceptron, ProductStates
from qperceptron.model.arrays import check_count, check_positive, in_double
from qperceptron.model.observables import Observable, as_pauli_sum, parse
from qperceptron.model.states import converted_states

_BATCH_AMPLITUDES = 1 << 18


def tangent_kernel(function: Callable[..., Any], model: Any, *data: Any) -> jax.Array:
    """K_ab = sum over trainable parameters of d f_a / d theta times d f_b / d theta.

    `function(model, *data)` is any differentiable output of any pytree. A scalar gives a scalar. Otherwise a
    and b run over its flattened entries. Each row of `data` goes through on its own, as a batch of one, so
    the cost is linear in the rows. A step of gradient descent on half the squared residual r changes r by
    -rate K r.

    Examples:
        >>> tangent_kernel(lambda model, states: model.expect(states), Perceptron.random(2), np.eye(4)).shape
        (4, 4)
    """
    data = tuple(np.asarray(each) if isinstance(each, list) else each for each in map(converted_states, data))
    parameters, rest = eqx.partition(model, eqx.is_inexact_array)

    def jacobian(*rows: Any) -> Any:
        batch = jax.tree.map(lambda array: array[None], rows)
        return jax.jacrev(lambda parameters: function(eqx.combine(parameters, rest), *batch))(parameters)

    slopes = jax.tree.leaves(jax.vmap(jacobian)(*data) if data else jacobian())
    shapes = [array.shape for array in jax.tree.leaves(parameters)]
    flat = jnp.concatenate(
        [s.reshape(-1, int(np.prod(shape))) for s, shape in zip(slopes, shapes, strict=True)], 1
    )
    kernel = jnp.matmul(flat, flat.T, precision="highest")
    return kernel[0, 0] if slopes[0].shape == shapes[0] else kernel


def predicted_tangent_kernel(n_inputs: int, n_layers: int, observable: Observable, tau: float = 1.0) -> float:
    """The mean kernel of a `random_ensemble` that scrambles like a 2-design.

    Each angle contributes k1 = 2 (D Tr O^2 - (Tr O)^2) / ((D + 1)(D^2 - 1)), and a layer has 6 (N + 1).
    Its N + 2 fields give less, since their generators precess during the pulse. Shallow models fall short.
    The fields' share is a mean of 100,000 draws, whose sampling error is below 0.2% of a field's k1.
    """
    ensemble = random_ensemble(n_inputs, 1, 100_000, tau=tau, seed=0)
    field, drive = np.ravel(ensemble.couplings.sum(-1) - ensemble.detuning), np.ravel(ensemble.drive)
    share, precession = field**2 / (field**2 + drive**2), np.sinc(np.hypot(field, drive) * tau / np.pi) ** 2
    along_z, along_x = np.mean(share + (1 - share) * precession), np.mean(1 - share + share * precession)

    terms = in_double(as_pauli_sum)(observable)
    weights: dict[Any, float] = {}  # of the strings other than the identity
    for word, coefficient in zip(terms.words, np.asarray(terms.coefficients), strict=True):
        string = parse(word, n_inputs + 1)
        weights[string] = weights.get(string, 0) + coefficient * any(string)
    size = 2 ** (n_inputs + 1)
    k1 = 2 * sum(weight**2 for weight in weights.values()) * (size**2 / ((size + 1) * (size**2 - 1)))
    return float(k1 * n_layers * (6 * (n_inputs + 1) + tau**2 * ((n_inputs + 1) * along_z + along_x)))


def _value(model: Perceptron, observable: PauliSum) -> jax.Array:
    return model.expect(ProductStates.from_bits(np.zeros((1, model.n_inputs))), observables=observable)[
        0, 0, 0
    ]


@jit
@partial(jax.vmap, in_axes=(0, None))
def _kernels_and_slopes(model: Perceptron, observable: PauliSum) -> jax.Array:
    gradient = jax.grad(_value)(model, observable)
    return jnp.stack([_squared_norm(gradient), jnp.mean(gradient.angles[model.n_layers // 2, 0, :, 1] ** 2)])


def _squared_norm(gradient: Perceptron) -> jax.Array:
    return jnp.stack([jnp.sum(array**2) for array in jax.tree.leaves(gradient)]).sum()


@in_double
def _survey(ensemble: Perceptron, observable: Observable) -> np.ndarray:
    limit = _BATCH_AMPLITUDES // (2**ensemble.n_inputs + 8 * ensemble.n_layers)
    return map_members(
        lambda members: _kernels_and_slopes(members, as_pauli_sum(observable)), ensemble, limit
    )


def ensemble_kernels(ensemble: Perceptron, observable: Observable) -> np.ndarray:
    """Each member's scalar tangent kernel, for an observable measured on the state that it makes from |0>."""
    return _survey(ensemble, observable)[:, 0]


def gradient_variance(ensemble: Perceptron, observable: Observable) -> float:
    """The mean squared slope along the X angles of the middle layer's first rotations."""
    return float(_survey(ensemble, observable)[:, 1].mean())


class Descent(NamedTuple):
    """Before each step, for each member: shape `(steps, members)`."""

    residuals: np.ndarray
    kernels: np.ndarray


@in_double
def descend(
    ensemble: Perceptron,
    observable: Observable,
    target: float,
    *,
    rate: float = 0.002,
    steps: int = 400,
) -> Descent:
    """Plain gradient descent of each member on (<observable> - target)**2 / 2, from |0>.

    Paper 1's Bell-pair task is {"X0 X1": 1, "Z0 Z1": 1} with the target 2. That is the largest eigenvalue,
    so the kernel vanishes with the residual, which then falls as 1 / steps. For an interior target, the
    residual falls exponentially.
    """
    check_positive(rate, "rate")
    check_count(steps, "steps")
    check_ensemble(ensemble)
    return _descend(ensemble, as_pauli_sum(observable), target, rate, steps)


@partial(jit, static_argnums=4)
@partial(jax.vmap, in_axes=(0, None, None, None, None), out_axes=1)
def _descend(model: Perceptron, observable: PauliSum, target: float, rate: float, steps: int) -> Any:
    def step(model: Perceptron, _: None) -> tuple[Perceptron, Any]:
        value, gradient = jax.value_and_grad(_value)(model, observable)
        moved = jax.tree.map(lambda array, slope: array - rate * (value - target) * slope, model, gradient)
        return moved, (value - target, _squared_norm(gradient))

    return Descent(*jax.lax.scan(step, model, length=steps)[1])
