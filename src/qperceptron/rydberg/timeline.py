"""Cut shaped pulses into steps, and follow each atom's own field through them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.engines import gates
from qperceptron.model.splitting import FIELD_SHARES, rounded_up

_ASSUMED_ORDER = 5  # below the scheme's 6, since long steps converge more slowly
_CONVERGING = 0.3  # two states further apart than this say nothing of each other's error
_MAX_STEPS = 1 << 16


def step_edges(times: jax.Array, corners: jax.Array, count: int) -> jax.Array:
    """`count + 1` times, nearly even. If there are enough, they include `times[corners]`."""
    spare = count - (len(corners) - 1)
    if spare < 0:
        return jnp.linspace(times[0], times[-1], count + 1)
    fixed = times[corners]
    shares = jax.lax.stop_gradient((fixed - fixed[0]) / (fixed[-1] - fixed[0]))
    ranks = jnp.round(spare * shares) + jnp.arange(len(corners))
    return jnp.interp(jnp.arange(count + 1, dtype=times.dtype), ranks, fixed)


def field_turns(times: jax.Array, starts: jax.Array, ends: jax.Array, edges: jax.Array) -> jax.Array:
    """The gate that each atom's field makes in each share of each step, shape `(steps, 11, atoms, 4)`.

    Between two `times`, a field runs linearly from `starts` to `ends`, both of shape `(times - 1, atoms, 3)`.
    Some shares run backwards, so each gate is the quotient of two propagators from the start.
    """
    reached = np.cumsum(np.r_[0, FIELD_SHARES[:-1]]).astype(edges.dtype)
    stops = jnp.append(edges[:-1, None] + jnp.diff(edges)[:, None] * reached[None], edges[-1])
    moments = jnp.concatenate([stops, times])
    order = jnp.argsort(moments)
    grid = moments[order]
    middles, lengths = (grid[1:] + grid[:-1]) / 2, jnp.diff(grid)[:, None, None]

    piece = jnp.clip(jnp.searchsorted(times, middles, side="right") - 1, 0, len(times) - 2)
    widths = jnp.diff(times)[:, None, None]
    slopes = ((ends - starts) / jnp.where(widths > 0, widths, 1))[piece]
    fields = starts[piece] + slopes * (middles - times[piece])[:, None, None]
    magnus = lengths * fields - lengths**3 / 6 * jnp.cross(fields, slopes)

    def advance(total: jax.Array, gate: jax.Array) -> tuple[jax.Array, jax.Array]:
        return gates.compose(gate, total), total

    identity = jnp.broadcast_to(jnp.asarray(gates.IDENTITY, magnus.dtype), (fields.shape[1], 4))
    last, totals = jax.lax.scan(advance, identity, gates.from_field(magnus))
    places = jnp.zeros_like(order).at[order].set(jnp.arange(len(order)))[: len(stops)]
    totals = jnp.concatenate([totals, last[None]])[places]
    turns = gates.compose(totals[1:], gates.undone(totals[:-1]))
    turns = turns / jnp.linalg.norm(turns, axis=-1, keepdims=True)  # rounding grows along the product
    return turns.reshape(len(edges) - 1, len(FIELD_SHARES), -1, 4)


def converge(run: Callable[[int], Any], start: float, tolerance: float) -> tuple[int, jax.Array]:
    """Raise the count of steps until two runs show that the finer is within `tolerance`. Return that one.

    `run(count)` gives amplitudes along its last axis.
    """
    count, growth = rounded_up(start), 1.6
    coarse = run(count)
    while True:
        finer = rounded_up(growth * count)
        if finer > _MAX_STEPS:
            raise ValueError(
                f"{_MAX_STEPS} steps do not reach a tolerance of {tolerance:g}. Raise it, "
                "or check that atoms are a few um apart and that pulses are in rad/us and us."
            )
        fine = run(finer)
        gap = float(np.linalg.norm(np.asarray(fine) - np.asarray(coarse), axis=-1).max())
        error = gap / ((finer / count) ** _ASSUMED_ORDER - 1) if gap < _CONVERGING else 1.0
        if error <= tolerance:
            return finer, fine
        count, coarse = finer, fine
        growth = float(np.clip((2 * error / tolerance) ** (1 / 6), 1.4, 3)) if gap < _CONVERGING else 2
