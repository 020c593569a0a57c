"""Finite shots."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def as_key(key: Any) -> jax.Array:
    """A JAX key from itself or from a seed. There is no default, which would repeat the same noise."""
    if isinstance(key, int | np.integer) and not isinstance(key, bool):
        return jax.random.key(key)
    if not isinstance(key, jax.Array | np.ndarray):
        raise ValueError(f"Random draws need a `key`: a seed or a JAX key, got {key!r}.")
    return jnp.asarray(key)


def with_shot_noise(means: jax.Array, shots: int, key: jax.Array) -> jax.Array:
    """Each mean of an observable with the values -1 and +1, as `shots` measurements would give it.

    The gradient is that of the exact means.
    """
    chances = jnp.clip((1 + jax.lax.stop_gradient(means)) / 2, 0, 1)
    measured = 2 * jax.random.binomial(key, shots, chances).astype(means.dtype) / shots - 1
    return measured + (means - jax.lax.stop_gradient(means))
