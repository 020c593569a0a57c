"""Call NumPy code from traced JAX code, on any device."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

Shapes = Sequence[jax.ShapeDtypeStruct]

_WORD = np.dtype(np.uint32)


def on_host(function: Callable[..., Any], shapes: Shapes, *arguments: Any) -> list[jax.Array]:
    """Call a function of NumPy arrays, which returns arrays of these shapes."""
    inputs, structure = jax.tree.flatten(arguments)

    def fill(outputs: list[np.ndarray], *inputs: np.ndarray) -> None:
        for output, result in zip(outputs, function(*jax.tree.unflatten(structure, inputs)), strict=True):
            output[...] = result

    return fill_on_host(fill, shapes, *inputs, vmap_method="sequential")


def fill_on_host(
    fill: Callable[..., None], shapes: Shapes, *inputs: jax.Array, vmap_method: str
) -> list[jax.Array]:
    """Arrays of these shapes, which `fill(outputs, *inputs)` writes as NumPy arrays."""
    in_place, copied = (partial(way, fill, list(shapes), vmap_method) for way in (_in_place, _copied))
    if jax.default_backend() == "cpu":
        return in_place(*inputs)
    # Which device runs the traced code is known only when it is compiled.
    return jax.lax.platform_dependent(*inputs, cpu=in_place, default=copied)


def _in_place(fill: Callable[..., None], shapes: Shapes, vmap_method: str, *inputs: jax.Array) -> Any:
    """On a CPU, NumPy works on JAX's own buffers."""

    def on_buffers(_: Any, outputs: list[Any], *inputs: Any) -> None:
        fill([np.asarray(output) for output in outputs], *map(np.asarray, inputs))

    return buffer_callback(on_buffers, shapes, vmap_method=vmap_method)(*inputs)


def _copied(fill: Callable[..., None], shapes: Shapes, vmap_method: str, *inputs: jax.Array) -> Any:
    """On a card, the arrays travel to the host and back.

    They go as 32-bit words. The callback runs on another thread, where JAX's setting may be single precision,
    and there it would round doubles.
    """
    dtypes, n_axes = [array.dtype for array in inputs], [array.ndim for array in inputs]

    def on_words(*words: Any) -> list[np.ndarray]:
        arrays = [
            _from_words(np.ascontiguousarray(own), dtype) for own, dtype in zip(words, dtypes, strict=True)
        ]
        mapped = np.broadcast_shapes(
            *(array.shape[: array.ndim - count] for array, count in zip(arrays, n_axes, strict=True))
        )
        outputs = [np.empty(mapped + shape.shape, shape.dtype) for shape in shapes]
        fill(outputs, *arrays)
        return [_to_words(output) for output in outputs]

    word_shapes = [jax.eval_shape(_to_words, shape) for shape in shapes]
    words = jax.pure_callback(on_words, word_shapes, *map(_to_words, inputs), vmap_method=vmap_method)
    return [_from_words(own, shape.dtype) for own, shape in zip(words, shapes, strict=True)]


def _to_words(array: Any) -> Any:
    """A NumPy or JAX array with one more axis, along which each wide number is cut into words."""
    if array.dtype.itemsize <= _WORD.itemsize:
        return array[..., None]
    return array[..., None].view(_WORD)


def _from_words(words: Any, dtype: np.dtype) -> Any:
    return words.view(dtype)[..., 0]
