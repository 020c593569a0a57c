"""JAX functions of flat arrays, and their derivatives as more such functions. `autograd` calls them.

They are pytrees, so equal ones share their compiled code.
"""

from dataclasses import replace
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp

Arrays = list[jax.Array]


class Function(eqx.Module):
    """From a list of arrays to a list of arrays."""

    def __call__(self, arrays: Arrays, any_derivative: bool = False) -> Arrays:
        """`any_derivative` asks for an engine that has more than a gradient."""
        raise NotImplementedError

    def prepared(self, arrays: Arrays) -> Self:
        """This function after any checks and planning that need the arrays' values."""
        return self

    @property
    def is_derivative(self) -> bool:
        return True


def value_and_pull_back(
    function: Function, arrays: Arrays, wanted: tuple[bool, ...], any_derivative: bool = False
) -> tuple[Arrays, Function]:
    """The results, and the function from their cotangents to the gradients along the `wanted` arrays."""
    moving, fixed = eqx.partition(arrays, list(wanted))
    results, pull_back = jax.vjp(lambda own: function(eqx.combine(own, fixed), any_derivative), moving)
    return results, SavedGradient(pull_back)


class SavedGradient(Function):
    """A pull-back that holds what the forward run saved. It takes only the cotangents."""

    pull_back: Any

    def __call__(self, arrays: Arrays, any_derivative: bool = False) -> Arrays:
        # PyTorch's complex gradients are the conjugates of JAX's.
        gradients = self.pull_back([jnp.conj(cotangent) for cotangent in arrays])
        return [jnp.conj(gradient) for gradient in jax.tree.leaves(gradients)]


class Gradient(Function):
    """A pull-back that runs `inner` again, and so can be differentiated.

    It takes the arguments and then the cotangents.
    """

    inner: Function
    wanted: tuple[bool, ...] = eqx.field(static=True)

    def __call__(self, arrays: Arrays, any_derivative: bool = False) -> Arrays:
        arguments, cotangents = arrays[: len(self.wanted)], arrays[len(self.wanted) :]
        any_derivative = any_derivative or self.inner.is_derivative
        return value_and_pull_back(self.inner, arguments, self.wanted, any_derivative)[1](cotangents)


class Tangent(Function):
    """The forward-mode derivative of `inner`. It takes the arguments and then their tangents."""

    inner: Function

    def __call__(self, arrays: Arrays, any_derivative: bool = False) -> Arrays:
        half = len(arrays) // 2
        return jax.jvp(lambda own: self.inner(own, any_derivative=True), [arrays[:half]], [arrays[half:]])[1]


class Mapped(Function):
    """`inner` on each entry along some axes of its arrays. Results have that axis first."""

    inner: Function
    axes: tuple[int | None, ...] = eqx.field(static=True)

    def __call__(self, arrays: Arrays, any_derivative: bool = False) -> Arrays:
        return jax.vmap(lambda own: self.inner(own, any_derivative), [list(self.axes)])(arrays)

    def prepared(self, arrays: Arrays) -> Self:
        pairs = zip(arrays, self.axes, strict=True)
        first = [array if axis is None else array.take(0, axis) for array, axis in pairs]
        return replace(self, inner=self.inner.prepared(first))

    @property
    def is_derivative(self) -> bool:
        return self.inner.is_derivative
