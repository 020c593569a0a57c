"""Give JAX a hand-written gradient, without losing forward-mode derivatives.

`jax.custom_vjp` would forbid forward mode, with an error that names no way out. So an engine writes a
`jax.custom_jvp` rule instead, and wraps its tangent in `linear_map`, whose transpose is the gradient.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

Arrays = list[jax.Array]


def linear_map(
    result: jax.Array,
    saved: Any,
    tangents: Any,
    *,
    pull_back: Callable[[Any, jax.Array], Any],
    push_forward: Callable[[Any, Any], jax.Array] | None = None,
) -> jax.Array:
    """The tangent of `result`, as a linear function of `tangents`.

    Args:
        result: The value of the function that is being differentiated.
        saved: The arrays that the two functions below need.
        tangents: Those of the function's arguments, with None for any that is held constant.
        pull_back: From `saved` and the cotangent of `result` to cotangents in the form of `tangents`.
        push_forward: From `saved` and `tangents` to the tangent of `result`. None refuses forward mode.
    """
    saved_arrays, saved_form = jax.tree.flatten(saved)
    tangent_arrays, tangent_form = jax.tree.flatten(tangents)

    def forward(saved: Arrays, tangents: Arrays) -> jax.Array:
        if push_forward is None:
            refuse_other_derivatives()
        assert push_forward is not None
        return push_forward(jax.tree.unflatten(saved_form, saved), jax.tree.unflatten(tangent_form, tangents))

    def backward(saved: Arrays, cotangent: jax.Array) -> Arrays:
        return jax.tree.leaves(pull_back(jax.tree.unflatten(saved_form, saved), cotangent))

    return _linear_map.bind(
        result, *saved_arrays, *tangent_arrays, n_saved=len(saved_arrays), forward=forward, backward=backward
    )


def unless_constant(tangent: Any) -> Any:
    """A tangent of a rule with `symbolic_zeros=True`, or None if its argument is not differentiated."""
    return None if isinstance(tangent, SymbolicZero) else tangent


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def when_differentiated(action: Callable[[], None], tree: Any) -> Any:
    """`tree` as it is. If JAX differentiates through it, `action` is called while it traces."""
    return tree


@when_differentiated.defjvp
def _act(action: Callable[[], None], primals: Any, tangents: Any) -> tuple[Any, Any]:
    action()
    return primals[0], tangents[0]


def refuse_other_derivatives(*_: Any) -> Any:
    raise ValueError(
        "This engine gives only first derivatives in reverse mode, such as `jax.grad` and `jax.jacrev`. "
        'For forward-mode and higher derivatives, pass `engine="xla"`.'
    )


def _evaluate(_: jax.Array, *arrays: jax.Array, n_saved: int, forward: Any, backward: Any) -> jax.Array:
    return forward(list(arrays[:n_saved]), list(arrays[n_saved:]))


def _differentiate(primals: Arrays, tangents: Arrays, **settings: Any) -> tuple[jax.Array, jax.Array]:
    return jax.jvp(partial(_evaluate, **settings), tuple(primals), tuple(map(ad.instantiate_zeros, tangents)))


def _transpose(cotangent: Any, _: Any, *arrays: Any, n_saved: int, forward: Any, backward: Any) -> list[Any]:
    if isinstance(cotangent, ad.Zero):
        return [None] * (1 + len(arrays))
    pairs = zip(arrays[n_saved:], backward(list(arrays[:n_saved]), cotangent), strict=True)
    return [None] * (1 + n_saved) + [own if ad.is_undefined_primal(array) else None for array, own in pairs]


def _vectorise(
    arrays: Arrays, axes: list[int | None], *, n_saved: int, forward: Any, backward: Any
) -> tuple[jax.Array, int]:
    size = next(array.shape[axis] for array, axis in zip(arrays, axes, strict=True) if axis is not None)
    saved, saved_axes = arrays[1 : 1 + n_saved], list(axes[1 : 1 + n_saved])
    result, *tangents = (
        batching.bdim_at_front(arrays[k], axes[k], size) for k in (0, *range(1 + n_saved, len(arrays)))
    )
    forward, backward = (jax.vmap(function, (saved_axes, 0)) for function in (forward, backward))
    return _linear_map.bind(result, *saved, *tangents, n_saved=n_saved, forward=forward, backward=backward), 0


_linear_map = Primitive("linear_map")
_linear_map.def_impl(_evaluate)
_linear_map.def_abstract_eval(lambda result, *_, **__: result)
mlir.register_lowering(_linear_map, mlir.lower_fun(_evaluate, multiple_results=False))
ad.primitive_jvps[_linear_map] = _differentiate
ad.primitive_transposes[_linear_map] = _transpose
batching.primitive_batchers[_linear_map] = _vectorise
