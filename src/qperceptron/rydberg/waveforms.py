"""A schedule's waveforms as the vendors divide them: into Pulser's pulses, or at Braket's times."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qperceptron.limits import check_fits
from qperceptron.rydberg.devices import Device
from qperceptron.rydberg.schedule import WAVEFORMS, Schedule


class Pulse(NamedTuple):
    """A stretch of one channel with one phase. `start` and `end` are in ns."""

    start: int
    end: int
    phase: float


def sampled(schedule: Schedule, values: np.ndarray, *, held: bool = False) -> np.ndarray:
    """A waveform's value in the middle of each nanosecond. `held` overrides a schedule that is linear."""
    times = np.asarray(schedule.times, float)
    count = max(1, round(1000 * (times[-1] - times[0])))
    check_fits(64 * count, f"Sampling {count} ns", "Are the times in us?")
    middles = times[0] + (np.arange(count) + 0.5) / 1000
    if held or schedule.held:
        return values[np.searchsorted(times, middles) - 1]
    return np.interp(middles, times, values)


def drive_pulses(schedule: Schedule, device: Device) -> list[Pulse]:
    """The global drive as Pulser's pulses."""
    rabi = sampled(schedule, np.asarray(schedule.rabi)[:, 0])
    phase = sampled(schedule, np.asarray(schedule.phase)[:, 0], held=True)
    return _pulses(rabi, phase, device.min_mean_rabi, device)


def local_pulses(schedule: Schedule, device: Device) -> list[Pulse]:
    """The local detuning as Pulser's pulses."""
    pattern, local = np.asarray(schedule.pattern), sampled(schedule, np.asarray(schedule.local_detuning))
    weakest = abs(pattern[pattern != 0]).min() * abs(local)
    return _pulses(weakest, np.zeros_like(local), device.min_mean_local, device)


def _pulses(sizes: np.ndarray, phase: np.ndarray, least_mean: float, device: Device) -> list[Pulse]:
    """Cut where the phase changes. A pulse whose mean is too low is also cut around its idle stretches."""
    clock = max(1, round(1000 * device.time_step))
    shortest = max(clock, round(1000 * device.min_time_step))
    active = np.flatnonzero(sizes)
    cuts = []
    for k in np.flatnonzero(np.diff(phase[active])):
        first_tick = active[k] + clock - active[k] % clock
        cuts.append(min(first_tick, active[k + 1]))
    found = []
    for start, end in pairwise([0, *cuts, len(sizes)]):
        own = start + np.flatnonzero(sizes[start:end])
        edges = {start, end}
        if sizes[start:end].mean() < least_mean:
            idle_starts, idle_ends = np.r_[start, own + 1], np.r_[own, end]
            idle_starts, idle_ends = idle_starts + -idle_starts % clock, idle_ends - idle_ends % clock
            is_long = idle_ends - idle_starts >= shortest
            edges |= {*idle_starts[is_long], *idle_ends[is_long]}
        own_phase = float(phase[own[0] if len(own) else start])
        found += [Pulse(int(first), int(last), own_phase) for first, last in pairwise(sorted(edges))]
    return found


def own_times(schedule: Schedule, name: str, step: float) -> np.ndarray:
    """The indices of the times at which the waveform `name` is given, rather than interpolated.

    If it has since moved off the lines between them by more than the device's `step`, they are all times.
    """
    times = np.asarray(schedule.times, float)
    if schedule.knots is None:
        return np.arange(len(times))
    own = np.flatnonzero(np.asarray(schedule.knots)[:, WAVEFORMS.index(name)])
    values = np.asarray(getattr(schedule, name), float).reshape(len(times), -1)[:, 0]
    if name == "phase":
        return np.union1d(own, 1 + np.flatnonzero(np.diff(values)))
    steepest = abs(np.diff(values[own]) / np.diff(times[own])).max()
    rounding = 4 * np.finfo(np.float32).eps * (abs(values).max() + steepest * times[-1])
    has_moved = abs(values - np.interp(times, times[own], values[own])).max() > step + rounding
    return np.arange(len(times)) if has_moved else own
