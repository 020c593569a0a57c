"""Turning users' arguments into arrays, traced or not."""

import math
from numbers import Real
from typing import Any

import jax
import numpy as np

Array = jax.Array | np.ndarray


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def as_array(value: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError:
        raise ValueError(f"`{name}` must be a rectangular array, but its rows differ in length.") from None


def as_numbers(value: Any, name: str) -> Array:
    """An array of real or complex numbers. NumPy input stays in NumPy, and so keeps its precision."""
    if isinstance(value, jax.Array):
        return value
    try:
        array = as_array(value, name)
    except jax.errors.TracerArrayConversionError:
        return jax.numpy.asarray(value)
    if array.dtype.kind not in "biufc":
        raise ValueError(f"`{name}` must hold only numbers, got an array of {array.dtype}.")
    return array


def as_real(value: Any, name: str) -> jax.Array:
    """A JAX array of finite floating-point numbers."""
    array = as_numbers(value, name)
    if array.dtype.kind == "c":
        raise ValueError(f"`{name}` must be real, got {array.dtype}.")
    if not is_traced(array) and not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(f"`{name}` must be finite, but entry {where} is {np.asarray(array)[tuple(where)]}.")
    return jax.numpy.asarray(array, None if array.dtype.kind == "f" else float)


def check_count(value: Any, name: str, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"`{name}` must be a whole number of at least {least}, got {value!r}.")


def check_positive(value: Any, name: str, or_zero: bool = False) -> None:
    if not isinstance(value, Real) or not math.isfinite(value) or value < 0 or (value == 0 and not or_zero):
        raise ValueError(f"`{name}` must be a positive number{' or 0' * or_zero}, got {value!r}.")
