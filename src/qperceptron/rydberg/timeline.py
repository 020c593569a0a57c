"""Cut shaped pulses into steps, and follow each atom's own field through them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.engines import gates
from qperceptron.model.splitting import FIELD_SHARES, ORDER

_ASSUMED_ORDER = 5  # below the scheme's 6, since long steps converge more slowly
_RESOLVED = 2 * np.pi  # the phase of the fastest process in a step, up to which errors fall with that order
_UNRESOLVED_SHARE = 4.0  # beyond it, two runs can be wrong alike
_STEP_ERROR = 3e-9  # for each atom, of a step in which the fastest process turns by one radian


def _ranks(times: jax.Array, corners: jax.Array, count: int | jax.Array) -> jax.Array:
    """The number of steps before each corner, if there is a step for each piece."""
    fixed = times[corners]
    shares = jax.lax.stop_gradient((fixed - fixed[0]) / (fixed[-1] - fixed[0]))
    return jnp.round((count - len(corners) + 1) * shares) + jnp.arange(len(corners))


def step_edges(times: jax.Array, corners: jax.Array, count: int) -> jax.Array:
    """`count + 1` times, nearly even. If there are enough, they include `times[corners]`."""
    if count < len(corners) - 1:
        return jnp.linspace(times[0], times[-1], count + 1)
    return jnp.interp(jnp.arange(count + 1, dtype=times.dtype), _ranks(times, corners, count), times[corners])


def estimated_error(
    times: jax.Array,
    corners: jax.Array,
    counts: tuple[Any, Any],
    gap: jax.Array,
    rate: jax.Array,
    n_atoms: int,
) -> jax.Array:
    """The error of a run with `counts[0]` steps, from its `gap` to a run with `counts[1]`.

    The piece between two corners whose steps differ least decides, unless they are short. Where they do not
    differ, the gap shows nothing, and the `rate` of the fastest process bounds the error.
    """
    n_pieces, (count, _) = len(corners) - 1, counts
    own, others = (jnp.diff(_ranks(times, corners, each)) for each in counts)
    lengths = jnp.diff(times[corners]) / own
    shares = jnp.where(own == others, 0, jnp.minimum(1, 1 / abs((own / others) ** _ASSUMED_ORDER - 1)))
    share = (shares * jnp.minimum(1, 2 * lengths / lengths.max()) ** 2).max()
    unseen = _STEP_ERROR * n_atoms * jnp.where(own == others, own * (rate * lengths) ** (ORDER + 1), 0).sum()
    crosses_corners = jnp.minimum(*counts) < n_pieces  # such steps converge slowly
    share, unseen = jnp.where(crosses_corners, 1, share), jnp.where(crosses_corners, 0, unseen)
    longest = jnp.where(count < n_pieces, (times[-1] - times[0]) / count, lengths.max())
    return jnp.where(longest * rate > _RESOLVED, _UNRESOLVED_SHARE, share) * gap + unseen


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
