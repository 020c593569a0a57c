"""Turning users' arguments into arrays, traced or not."""

import math
from collections.abc import Callable
from functools import wraps
from numbers import Real
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

from qperceptron.model import foreign

Array = jax.Array | np.ndarray
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def in_double(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compute in double precision whatever JAX's setting, and return NumPy arrays, which keep it."""

    @wraps(function)
    def wrapped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with jax.enable_x64(True):
            result = function(*args, **kwargs)
        return jax.tree.map(lambda leaf: np.array(leaf) if isinstance(leaf, jax.Array) else leaf, result)

    return wrapped


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def as_array(value: Any, name: str) -> np.ndarray:
    foreign.refuse(value, name)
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
    if array.dtype in (np.longdouble, np.clongdouble):
        return array.astype(complex if array.dtype.kind == "c" else float)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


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


def as_finite(value: Any, name: str, ndim: int) -> np.ndarray:
    """A non-empty NumPy array of finite doubles, with `ndim` axes."""
    array = in_double(as_real)(value, name)
    if array.ndim != ndim or not array.size:
        raise ValueError(f"`{name}` must be a non-empty array with {ndim} axes, got shape {array.shape}.")
    return np.asarray(array, float)


def map_in_batches(
    function: Callable[[np.ndarray], Any], count: int, limit: int, least: int = 1
) -> np.ndarray:
    """Join `function(rows)` over batches of range(count), which all have one size of at most `limit`.

    The size is a power of two, and rows repeat to fill it. That bounds both memory and compilations.
    """
    size = 1 << min(max(int(limit), 1).bit_length() - 1, (max(count, least) - 1).bit_length())
    return np.concatenate(
        [function(rows) for rows in np.resize(np.arange(count), (-(-count // size), size))]
    )[:count]
