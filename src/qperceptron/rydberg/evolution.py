"""Evolve a schedule to a tolerance: find the count of steps, or check the one that was given.

A run's error is estimated from its gap to a run with fewer steps. Where the numbers are known, steps are
added until the estimate is within the tolerance. Under `jit` the count is fixed, and too few steps fail.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qperceptron import engines
from qperceptron.compiling import jit
from qperceptron.limits import check_fits
from qperceptron.model.arrays import check_count, check_positive, in_double, is_traced
from qperceptron.model.splitting import ORDER, rounded_up
from qperceptron.rydberg import timeline, trajectories

if TYPE_CHECKING:
    from qperceptron.rydberg.schedule import Schedule

TOLERANCE = 1e-4
HEADROOM = 3  # a count that is chosen beforehand holds until its error has grown this many times

_PHASE_PER_STEP = 4.0  # of the fastest process, in the first try's coarser run at the default tolerance
_GROWTH = 1.6  # from the coarser run to the finer
_MAX_STEPS = 1 << 16
_LEAST_SINGLE_TOLERANCE = 1e-6
_RESCALING = 1.125
_USE_DOUBLE = 'Raise the tolerance, or call `jax.config.update("jax_enable_x64", True)` first.'


def evolve(
    schedule: Schedule,
    states: jax.Array | None,
    tolerance: float,
    steps: int | None,
    engine: str,
    *,
    with_phase: bool = True,
) -> jax.Array:
    """Final amplitudes `(states or 1, 2**atoms)` within `tolerance`, which may cover the global phase."""
    check_settings(schedule, tolerance, steps)
    is_differentiated = is_traced((schedule, states))
    known = jax.lax.stop_gradient((schedule, states))
    if is_traced(known):
        return _evolve_checked(schedule, states, tolerance, require_steps(steps), engine, with_phase)
    search = partial(_converged, tolerance=tolerance, steps=steps, engine=engine, with_phase=with_phase)
    count, final = precise_enough(search, *known, tolerance=tolerance)
    if not is_differentiated:
        return jnp.asarray(final, _complex_type(schedule))
    own = run(schedule, states, count, engine)
    return own + jax.lax.stop_gradient(jnp.asarray(final, own.dtype) - own)


def choose_steps(schedule: Schedule, tolerance: float) -> int:
    """A count that reaches `tolerance` from all atoms in |0>, with `HEADROOM`."""
    tolerance /= HEADROOM
    search = partial(_converged, tolerance=tolerance, steps=None, engine=engines.choose(), with_phase=True)
    return precise_enough(search, schedule, None, tolerance=tolerance)[0]


def check_settings(schedule: Schedule, tolerance: float, steps: int | None) -> None:
    check_positive(tolerance, "tolerance")
    if steps is not None:
        check_count(steps, "steps")
    if is_single(schedule) and tolerance < _LEAST_SINGLE_TOLERANCE:
        raise ValueError(f"Single precision cannot hold a tolerance of {tolerance:g}. {_USE_DOUBLE}")


def require_steps(steps: int | None) -> int:
    if steps is None:
        raise ValueError("Under `jit` or `vmap`, pass `steps=`: get it from `choose_steps` beforehand.")
    return steps


def converge(error_at: Callable[[int], Any], start: float, tolerance: float) -> int:
    """The first count of steps, from `start` on, whose estimated error is within `tolerance`."""
    count = math.ceil(start)
    while count <= _MAX_STEPS:
        error = float(error_at(count))
        if error <= tolerance:
            return count
        count = rounded_up(count * np.clip((2 * error / tolerance) ** (1 / ORDER), _GROWTH, 2.5))
    raise ValueError(
        f"{_MAX_STEPS} steps do not reach a tolerance of {tolerance:g}. Raise it, "
        "or check that atoms are a few um apart and that pulses are in rad/us and us."
    )


def first_try(schedule: Schedule, tolerance: float) -> int:
    times = np.asarray(schedule.times)
    count = float((times[-1] - times[0]) * np.sum(rates(schedule))) / _PHASE_PER_STEP
    count *= (TOLERANCE / tolerance) ** (1 / ORDER)
    # Steps that meet at every corner converge fastest, so a few more are worth their cost.
    n_pieces = len(schedule.corners) - 1
    coarse = rounded_up(count + n_pieces if n_pieces <= 8 * count + 32 else count)
    return rounded_up(_GROWTH * coarse)


def coarser(count: int) -> int:
    """The count that a run is compared with. Only a single step is compared with more."""
    fewer = int(count / _GROWTH)
    unit = 1 << max(fewer.bit_length() - 3, 0)
    return fewer - fewer % unit or 2


def checked(value: jax.Array, error: jax.Array, tolerance: float, steps: int) -> jax.Array:
    """`value`, which fails at run time, as does its gradient, unless `error` is within `tolerance`."""
    message = (
        f"{steps} steps do not reach a tolerance of {tolerance:g}. Under `jit` the count is fixed: call "
        "`choose_steps` again, with this tolerance and noise, when the atoms or pulses have changed."
    )
    return _guarded(value, error <= tolerance, message)


def checked_rounding(value: jax.Array, error: jax.Array, tolerance: float) -> jax.Array:
    message = f"Single precision cannot hold a tolerance of {tolerance:g} on these atoms. {_USE_DOUBLE}"
    return _guarded(value, error <= tolerance, message)


def _guarded(value: jax.Array, holds: jax.Array, message: str) -> jax.Array:
    if is_traced(holds):  # a factor stays in the gradient, which may not need the value
        return value * eqx.error_if(jnp.ones((), value.dtype), ~holds, message)
    if not holds:
        raise ValueError(message)
    return value


def _converged(
    schedule: Schedule, states: Any, tolerance: float, steps: int | None, engine: str, with_phase: bool
) -> tuple[int, jax.Array]:
    final = cache(lambda count: run(schedule, states, count, engine))

    def error_at(count: int) -> jax.Array:
        other = coarser(count)
        return step_error(schedule, final(count), final(other), count, other, with_phase)

    count = converge(error_at, steps or first_try(schedule, tolerance), tolerance)
    return count, final(count)


@partial(jit, static_argnums=(2, 3, 4, 5))
def _evolve_checked(
    schedule: Schedule, states: Any, tolerance: float, count: int, engine: str, with_phase: bool
) -> jax.Array:
    final = run(schedule, states, count, engine)
    schedule, states, fine = jax.lax.stop_gradient((schedule, states, final))
    coarse = run(schedule, states, coarser(count), engine)
    error = step_error(schedule, fine, coarse, count, coarser(count), with_phase)
    if is_single(schedule):
        rounding = jax.lax.cond(
            _rounding_bound(schedule) > tolerance / 2,
            lambda: _distance(fine, run(_rescaled(schedule), states, count, engine), with_phase),
            lambda: jnp.zeros((), fine.real.dtype),
        )
        final = checked_rounding(final, rounding, tolerance)
        error = jnp.where(rounding > tolerance, 0, error)  # more steps would not help
    return checked(final, error, tolerance, count)


@partial(jit, static_argnums=5)
def step_error(
    schedule: Schedule, final: jax.Array, other: jax.Array, count: Any, other_count: Any, with_phase: bool
) -> jax.Array:
    """The estimated error of the amplitudes `final`, from those of a run with another count of steps."""
    gap, rate = _distance(final, other, with_phase), rates(schedule).sum()
    return timeline.estimated_error(
        schedule.times, schedule.corners, (count, other_count), gap, rate, schedule.n_atoms
    )


def _distance(first: jax.Array, second: jax.Array, with_phase: bool) -> jax.Array:
    """The largest norm of a row's difference."""
    if not with_phase:
        second = second * jnp.exp(1j * jnp.angle((first * second.conj()).sum(-1, keepdims=True)))
    return jnp.linalg.norm(first - second, axis=-1).max()


@jit
def rates(schedule: Schedule) -> jax.Array:
    """The fastest precession of a single atom, and the strongest interaction of a pair, in rad/us."""
    precession = 2 * jnp.linalg.norm(jnp.concatenate(schedule.fields()), axis=-1).max()
    return jnp.stack([precession, schedule.pair_rates().max()])


def is_single(schedule: Schedule) -> bool:
    return any(array.dtype == jnp.float32 for array in jax.tree.leaves(schedule))


@jit
def _rounding_bound(schedule: Schedule) -> jax.Array:
    """What single precision may lose: it rounds each phase that accrues, and a little at each step."""
    total = schedule.n_atoms * rates(schedule)[0] + schedule.pair_rates().sum() / 2
    return 2 * np.finfo(np.float32).eps * (50 + total * (schedule.times[-1] - schedule.times[0]))


def precise_enough(function: Callable[..., Any], schedule: Schedule, *others: Any, tolerance: float) -> Any:
    """`function(schedule, *others)` on known numbers, in double precision if single may miss `tolerance`."""
    if not is_single(schedule) or _rounding_bound(schedule) <= tolerance / 2:
        return function(schedule, *others)

    def widened(array: jax.Array) -> jax.Array:
        return jnp.asarray(np.asarray(array, float)) if array.dtype == jnp.float32 else array

    return in_double(lambda: function(jax.tree.map(widened, schedule), *others))()


def _rescaled(schedule: Schedule) -> Schedule:
    """The same evolution in other units of time and length, which round differently."""
    powers = {"times": 1, "positions": 1, "rabi": -1, "detuning": -1, "local_detuning": -1, "c6": 5, "c3": 2}
    present = {name: getattr(schedule, name) for name in powers if getattr(schedule, name) is not None}
    return replace(schedule, **{name: value * _RESCALING ** powers[name] for name, value in present.items()})


def _complex_type(schedule: Schedule) -> np.dtype:
    return jnp.result_type(schedule.times, jnp.complex64)


def ground_state(schedule: Schedule, n_states: int = 1) -> jax.Array:
    """All atoms in |0>, shape `(1, 2**atoms)`, if there is the memory to evolve `n_states` such vectors."""
    dtype = _complex_type(schedule)
    check_fits(
        (7 * n_states * dtype.itemsize) << schedule.n_atoms,
        f"Evolving {schedule.n_atoms} atoms",
        "Each atom doubles the need: use fewer.",
    )
    return jnp.zeros((1, 2**schedule.n_atoms), dtype).at[0, 0].set(1)


@partial(jit, static_argnums=(2, 3))
def run(schedule: Schedule, states: jax.Array | None, count: int, engine: str) -> jax.Array:
    """Final amplitudes after `count` steps, unchecked."""
    ground = ground_state(schedule, 1 if states is None else len(states))
    states = ground if states is None else states.astype(ground.dtype)
    final = trajectories.coherent(schedule.split(count), states, engine)
    starts, ends = schedule.fields()
    areas = (jnp.diff(schedule.times)[:, None] * (starts + ends)[..., 2]).sum(0) / 2
    return final * jnp.exp(1j * (areas * schedule.filling).sum())
