"""Run steps with decay and dephasing between them, one random trajectory for each state.

Decay has the Kraus operators K0 = diag(1, sqrt(1 - p)) and K1 = sqrt(p) |0><1|, or equally (K0 +- K1) /
sqrt(2). Those two are close to the identity, so a trajectory is smooth in the parameters. The chance of each
is held constant under differentiation, as in importance sampling, which keeps the gradient unbiased. The step
cannot be undone, so the gradient keeps one state for each.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron import engines
from qperceptron.engines.drift import with_norm_kept
from qperceptron.model.splitting import Steps
from qperceptron.rydberg.noise import Noise

BATCH_BYTES = 1 << 27


def coherent(steps: Steps, states: jax.Array, engine: str) -> jax.Array:
    """Final amplitudes `(states, 2**qubits)` without dissipation, for one time."""
    return with_norm_kept(engines.evolve(steps.program(), states, engine), states)[:, 0]


def run(
    steps: Steps,
    states: jax.Array,
    noise: Noise,
    key: jax.Array,
    engine: str,
    more_dephasing: jax.Array | None = None,
) -> jax.Array:
    """Final amplitudes `(states, 2**qubits)`, for one time. With dissipation, the count of steps is even.

    `more_dephasing` holds further rates in 1/us, shape `(steps, qubits)`.
    """
    if not noise.decay and not noise.dephasing and more_dephasing is None:
        return coherent(steps, states, engine)
    count, n_atoms = len(steps.gates), steps.gates.shape[-2]
    lengths = steps.durations.sum((1, 2))[:, None]
    dephasing = jnp.broadcast_to(noise.dephasing * lengths, (count, n_atoms))
    if more_dephasing is not None:
        dephasing += more_dephasing * lengths

    def one(index: jax.Array) -> Steps:
        def pick(array: jax.Array) -> jax.Array:
            return array if len(array) == 1 else jax.lax.dynamic_index_in_dim(array, index)

        return jax.tree.map(pick, steps)

    def pair(states: jax.Array, work: Any) -> tuple[jax.Array, None]:
        before, after, key, dephasing = work
        decay = noise.decay * (before.durations.sum() + after.durations.sum()) if noise.decay else None
        states = jax.vmap(_dissipate, (0, 0, None, None))(
            coherent(before, states, engine), jax.random.split(key, len(states)), decay, dephasing
        )
        return coherent(after, states, engine), None

    halves = (jax.vmap(one)(jnp.arange(first, count, 2)) for first in (0, 1))
    keys = jax.random.split(key, count // 2)
    return jax.lax.scan(pair, states, (*halves, keys, dephasing[::2] + dephasing[1::2]))[0]


def _dissipate(state: jax.Array, key: jax.Array, decay: jax.Array | None, dephasing: jax.Array) -> jax.Array:
    """`decay`, and each atom's `dephasing`, are rates times a duration."""

    def on_first_atom(state: jax.Array, work: Any) -> tuple[jax.Array, None]:
        uniform, coherence, kick = work
        zero, one = state.reshape(2, -1)
        one = one * jax.lax.complex(coherence, jnp.where(uniform[0] < 0.5, kick, -kick))
        if decay is not None:
            tilt = jax.lax.stop_gradient(2 * jump * (zero.real * one.real + zero.imag * one.imag).sum())
            sign = jnp.where(2 * uniform[1] < 1 + tilt, 1, -1)
            scale = (1 + sign * tilt) ** -0.5
            zero, one = scale * (zero + sign * jump * one), scale * survival * one
        return jnp.stack([zero, one], 1).ravel(), None  # the next atom comes first

    if decay is not None:
        survival, jump = jnp.exp(-decay / 2), _root(-jnp.expm1(-decay))
    # A phase of either sign shrinks the mean coherence by its cosine.
    phases = jnp.exp(-dephasing), _root(-jnp.expm1(-2 * dephasing))
    return jax.lax.scan(on_first_atom, state, (jax.random.uniform(key, (len(dephasing), 2)), *phases))[0]


def _root(value: jax.Array) -> jax.Array:
    """The square root, with a finite slope at 0."""
    return jnp.where(value > 0, jnp.sqrt(jnp.where(value > 0, value, 1)), 0)


def steps_needed(loss: Any, duration: Any, rate: Any, tolerance: float) -> Any:
    """Steps that follow dissipation to `tolerance`.

    `loss` is the sum of its rates, and single atoms precess at up to `rate`.
    """
    return 2 * duration * (loss * (2 * rate + loss) / (24 * tolerance)) ** 0.5


def mean_over(read: Callable[[jax.Array], jax.Array], keys: jax.Array, bytes_each: int) -> jax.Array:
    """The mean of `read(key)`, in equal batches that bound the memory, also of the gradient."""
    n_batches = -(-len(keys) // max(1, BATCH_BYTES // bytes_each))
    if n_batches == 1:
        return jax.vmap(read)(keys).mean(0)
    rows = np.resize(np.arange(len(keys)), (n_batches, -(-len(keys) // n_batches)))
    values = jax.lax.map(jax.checkpoint(jax.vmap(read)), keys[rows])
    return values.reshape(rows.size, *values.shape[2:])[: len(keys)].mean(0)


def densities(final: jax.Array) -> jax.Array:
    """From amplitudes `(..., 2**atoms)` to each atom's weight in |0> and in |1>, shape `(..., atoms, 2)`."""
    weights, shares = final.real**2 + final.imag**2, []
    while weights.shape[-1] > 1:
        halves = weights.reshape(*weights.shape[:-1], 2, -1)
        shares.append(halves.sum(-1))
        weights = halves.sum(-2)
    return jnp.stack(shares, -2)
