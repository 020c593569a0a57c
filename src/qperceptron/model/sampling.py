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


def frequencies(probabilities: jax.Array, shots: int, key: jax.Array) -> jax.Array:
    """Each bit string's share of `shots` measurements, along the last axis. It has no gradient."""
    probabilities = jax.lax.stop_gradient(probabilities)
    counts = jnp.full((*probabilities.shape[:-1], 1), shots, probabilities.dtype)
    # The shots are divided by one bit at a time.
    while counts.shape != probabilities.shape:
        zero, one = jnp.unstack(probabilities.reshape(*counts.shape, 2, -1).sum(-1), axis=-1)
        chances = jnp.clip(jnp.where(zero + one > 0, one / (zero + one), 0), 0, 1)
        ones = jax.random.binomial(
            jax.random.fold_in(key, counts.shape[-1]), counts, chances, dtype=counts.dtype
        )
        counts = jnp.stack([counts - ones, ones], -1).reshape(*counts.shape[:-1], -1)
    return counts / shots
