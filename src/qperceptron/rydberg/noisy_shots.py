"""A schedule's shots, each with errors of its own, and the count of steps that they need."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron import engines
from qperceptron.compiling import jit
from qperceptron.model.arrays import is_traced, map_in_batches
from qperceptron.model.splitting import rounded_up
from qperceptron.rydberg import evolution, timeline, trajectories
from qperceptron.rydberg.noise import Noise

if TYPE_CHECKING:
    from qperceptron.rydberg.schedule import Schedule

NOISY_TOLERANCE = 2e-3  # the mean over draws is far less certain than this

_DISSIPATION_HEADROOM = 1.1
# Shots whose atoms come closer need more steps. Among some draws, sorted from the fastest, the errors at
# these ranks stand for this many each.
_PROBE_RANKS, _PROBE_COUNTS = np.array([1, 8, 40, 140]), np.array([4, 16, 60, 176])


def densities(
    schedule: Schedule, keys: jax.Array, noise: Noise, tolerance: float, steps: int | None
) -> jax.Array:
    """Each site's chance of reading 1, as a mean over one shot of one task for each of `keys[1:]`."""
    evolution.check_settings(schedule, tolerance, steps)
    if steps is not None and noise.dissipates and steps % 2:
        raise ValueError(f"With decay or dephasing, `steps` must be even, got {steps}.")
    known, engine = jax.lax.stop_gradient(schedule), engines.choose()
    count = (
        evolution.require_steps(steps) if is_traced(known) else _find_steps(known, noise, tolerance, steps)
    )
    mean = mean_densities(_in_task(schedule, noise, keys[0]), keys[1:], noise.within_task(), count, engine)
    if evolution.is_single(schedule):
        phase = evolution.rates(known).sum() * (known.times[-1] - known.times[0])
        mean = evolution.checked_rounding(mean, np.finfo(np.float32).eps * phase, tolerance)
    if not is_traced(known):
        return mean
    is_enough = _dissipation_steps(known, noise, tolerance) <= count
    error = jnp.where(is_enough, _mean_error(_probes(known, noise), count, engine), jnp.inf)
    return evolution.checked(mean, error, tolerance, count)


def sample(schedule: Schedule, keys: jax.Array, noise: Noise) -> np.ndarray:
    """The measured bits of one task: a shot for each of `keys[1:]`."""
    count = _find_steps(schedule, noise, NOISY_TOLERANCE, None)
    schedule, noise, keys = _in_task(schedule, noise, keys[0]), noise.within_task(), keys[1:]

    def measure(rows: np.ndarray) -> jax.Array:
        return _measure_each(*_shots(schedule, keys[rows], noise, count, engines.choose()), keys[rows])

    return map_in_batches(measure, len(keys), trajectories.BATCH_BYTES // schedule.bytes_per_shot(count))


def choose_steps(schedule: Schedule, noise: Noise, tolerance: float) -> int:
    """A count that keeps the shots' mean error within `tolerance`, with room for the schedule to change."""
    least = _DISSIPATION_HEADROOM * float(_dissipation_steps(schedule, noise, tolerance))
    return _converged(schedule, noise, tolerance / evolution.HEADROOM, least)


def _find_steps(schedule: Schedule, noise: Noise, tolerance: float, start: int | None) -> int:
    """A count of steps, from `start` on, that keeps the shots' mean error within `tolerance`."""
    least = float(_dissipation_steps(schedule, noise, tolerance))
    return _converged(schedule, noise, tolerance, least, start)


def _converged(
    schedule: Schedule, noise: Noise, tolerance: float, least: float, start: int | None = None
) -> int:
    if start is None or start < least:
        start = rounded_up(max(least, evolution.first_try(schedule, tolerance)))

    probes = _probes(schedule, noise)

    def in_pairs(count: int) -> int:
        return count + count % 2 if noise.dissipates else count

    def error_at(count: int) -> jax.Array:
        return _mean_error(probes, in_pairs(count), engines.choose())

    return in_pairs(evolution.converge(error_at, start, tolerance))


@partial(jit, static_argnums=1)
def _dissipation_steps(schedule: Schedule, noise: Noise, tolerance: float) -> jax.Array:
    loss = jnp.asarray(noise.decay + noise.dephasing)
    if schedule.local_detuning is not None and schedule.pattern is not None:
        loss += noise.local_dephasing * abs(jnp.outer(schedule.local_detuning, schedule.pattern)).max()
    rate = evolution.rates(schedule)[0] + noise.detuning_width
    return trajectories.steps_needed(loss, schedule.times[-1] - schedule.times[0], rate, tolerance)


@partial(jit, static_argnums=1)
def _probes(schedule: Schedule, noise: Noise) -> Schedule:
    """The shots on which steps are checked, stacked. They are fixed, so that no unlucky key can fail."""
    keys = jax.random.split(jax.random.key(0), _PROBE_COUNTS.sum())
    shots = jax.vmap(lambda key: schedule.disturbed(noise.draw(key, schedule.positions)))(keys)
    chosen = jnp.argsort(-jax.lax.map(evolution.rates, shots).sum(1))[_PROBE_RANKS]
    return jax.tree.map(lambda array: array[chosen], shots)


def _mean_error(probes: Schedule, count: int, engine: str) -> jax.Array:
    """The steps' error, as a mean over shots."""
    other = evolution.coarser(count)
    return _weighted_error(
        probes, _run_each(probes, count, engine), _run_each(probes, other, engine), count, other
    )


@partial(jit, static_argnums=(1, 2))
def _run_each(probes: Schedule, count: int, engine: str) -> jax.Array:
    return jax.lax.map(lambda probe: evolution.run(probe, None, count, engine), probes)


@jit
def _weighted_error(probes: Schedule, finals: jax.Array, others: jax.Array, *counts: int) -> jax.Array:
    errors = jax.vmap(lambda *own: evolution.step_error(*own, *counts, False))(probes, finals, others)
    return jnp.average(errors, weights=_PROBE_COUNTS)


@partial(jit, static_argnums=1)
def _in_task(schedule: Schedule, noise: Noise, key: jax.Array) -> Schedule:
    """The schedule with the errors that all shots of a task share."""
    if not noise.of_task().varies:
        return schedule
    return schedule.disturbed(noise.of_task().draw(jax.random.fold_in(key, 1), schedule.positions))


def _shot(
    schedule: Schedule, key: jax.Array, noise: Noise, count: int, engine: str
) -> tuple[jax.Array, jax.Array]:
    """One shot's final amplitudes and its chances of reading 1."""
    draw = noise.draw(jax.random.fold_in(key, 0), schedule.positions)
    shot = schedule.disturbed(draw)
    final = trajectories.run(
        shot.split(count),
        evolution.ground_state(schedule),
        noise,
        jax.random.fold_in(key, 1),
        engine,
        _local_dephasing(shot, noise, count),
    )
    return final[0], chances_of_one(schedule, noise, draw.vacant)


_shots = jit(jax.vmap(_shot, (None, 0, None, None, None)), static_argnums=(2, 3, 4))


def _local_dephasing(shot: Schedule, noise: Noise, count: int) -> jax.Array | None:
    """The local detuning's rate of dephasing in the middle of each step, shape `(steps, atoms)`."""
    if not noise.local_dephasing or shot.local_detuning is None or shot.pattern is None:
        return None
    edges = timeline.step_edges(shot.times, shot.corners, count)
    middles = (edges[1:] + edges[:-1]) / 2
    if shot.held:
        local = shot.local_detuning[jnp.searchsorted(shot.times, middles) - 1]
    else:
        local = jnp.interp(middles, shot.times, shot.local_detuning)
    return noise.local_dephasing * abs(jnp.outer(local, shot.pattern))


def chances_of_one(schedule: Schedule, noise: Noise, vacant: jax.Array | np.ndarray) -> jax.Array:
    """As `Noise.chances_of_one`. A site that is left empty reads 0."""
    return noise.chances_of_one(vacant) * jax.lax.stop_gradient(schedule.filling)[:, None]


@jit
def read_densities(final: jax.Array, chances: jax.Array) -> jax.Array:
    return (trajectories.densities(final) * chances).sum(-1)


@partial(jit, static_argnums=(2, 3, 4))
def mean_densities(schedule: Schedule, keys: jax.Array, noise: Noise, count: int, engine: str) -> jax.Array:
    """Each site's chance of reading 1, as a mean over one shot for each key. The count is not checked."""

    def read(key: jax.Array) -> jax.Array:
        return read_densities(*_shot(schedule, key, noise, count, engine))

    return trajectories.mean_over(read, keys, schedule.bytes_per_shot(count))


def _measure(final: jax.Array, chances: jax.Array, key: jax.Array) -> jax.Array:
    n_atoms = len(chances)
    index = jax.random.choice(jax.random.fold_in(key, 2), len(final), p=abs(final) ** 2)
    bits = index >> jnp.arange(n_atoms)[::-1] & 1
    read = jax.random.bernoulli(jax.random.fold_in(key, 3), chances[jnp.arange(n_atoms), bits])
    return read.astype(jnp.uint8)


_measure_each, measure_repeatedly = jit(jax.vmap(_measure)), jit(jax.vmap(_measure, (None, None, 0)))
