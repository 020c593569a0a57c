"""Hold a schedule to a device's limits, offline. Braket's local simulator checks almost none of them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from qperceptron.rydberg import waveforms
from qperceptron.rydberg.devices import Device, get_device
from qperceptron.rydberg.placement import distances
from qperceptron.rydberg.schedule import Schedule

_SLACK = 1e-9


class DeviceError(ValueError):
    """Something cannot run on a device. `reasons` lists why."""

    def __init__(self, message: str, reasons: list[str] | None = None) -> None:
        super().__init__(message)
        self.reasons = reasons or [message]


def check(schedule: Schedule, device: Any, shots: int | None = None) -> None:
    """Raise `DeviceError`, naming every limit of the device that the schedule breaks."""
    device, host = get_device(device), jax.tree.map(lambda array: np.asarray(array, float), schedule)
    # Single precision cannot hold a grid's values exactly.
    slack = max(_SLACK, 2 * float(np.finfo(schedule.times.dtype).eps))
    reasons = [
        *_features(host, device),
        *geometry(host.positions, device, slack),
        *_timing(host, device, slack),
        *_pattern(host, device, slack),
        *_ranges(host, device, slack),
    ]
    if shots is not None and shots > device.max_shots:
        reasons.append(f"{shots} shots are more than {device.max_shots}")
    refuse(reasons, device)


def refuse(reasons: list[str], device: Device) -> None:
    if reasons:
        raise DeviceError(f"{device.name} cannot run this: {'; '.join(reasons)}.", reasons)


def on_grid(values: Any, step: float) -> Any:
    return (values / step).round() * step if step else values


def snap(schedule: Schedule, device: Any) -> Schedule:
    """The schedule with its positions, times and waveforms rounded to the device's grids."""
    device = get_device(device)
    steps = {
        "positions": device.position_step,
        "times": device.time_step,
        "rabi": device.rabi_step,
        "detuning": device.detuning_step,
        "local_detuning": device.detuning_step,
    }
    present = {name: getattr(schedule, name) for name in steps if getattr(schedule, name) is not None}
    return replace(schedule, **{name: on_grid(values, steps[name]) for name, values in present.items()})


def _features(schedule: Any, device: Device) -> Iterator[str]:
    if schedule.c3 is not None:
        yield "it has no flip-flop interaction"
    if not np.allclose(schedule.c6, device.c6, rtol=1e-3, atol=0):
        yield f"its atoms have C6 = {device.c6:g} rad/us um^6, and the schedule's do not"
    for name in "rabi", "phase", "detuning":
        if np.ptp(getattr(schedule, name), axis=1).any():
            hint = (
                ", but one waveform times a pattern" if name == "detuning" and device.local_detuning else ""
            )
            yield f"its global channel gives all atoms one `{name}`{hint}"
    if schedule.held and device.rabi_slew < np.inf:
        yield "its waveforms are linear between their times, not held"
    if _has_pattern(schedule) and not device.local_detuning:
        yield "it has no local detuning"


def geometry(positions: np.ndarray, device: Device, slack: float = _SLACK) -> Iterator[str]:
    """The limits that these positions break."""
    if positions.shape[1] == 3 and positions[:, 2].any():
        yield "its atoms lie in a plane"
    yield from _above("the number of atoms", len(positions), device.max_atoms, "", slack)
    yield from _below(
        "the closest pair's distance", distances(positions).min(), device.min_spacing, " um", slack
    )
    yield from _above(
        "the distance from the origin",
        np.linalg.norm(positions, axis=1).max(),
        device.max_radius,
        " um",
        slack,
    )
    yield from _above("the width", np.ptp(positions[:, 0]), device.max_width, " um", slack)
    yield from _above("the height", np.ptp(positions[:, 1]), device.max_height, " um", slack)
    gaps = np.diff(np.unique(positions[:, 1]))
    yield from _below("the gap between two rows", gaps.min(initial=np.inf), device.row_spacing, " um", slack)
    yield from _off_grid("a position", positions, device.position_step, " um", slack)


def _has_pattern(schedule: Any) -> bool:
    return schedule.pattern is not None and schedule.pattern.any()


class _Limits(NamedTuple):
    """Of one waveform."""

    title: str
    lowest: float
    highest: float
    slew: float
    step: float
    ends_at_zero: bool


def _limits(schedule: Any, device: Device) -> dict[str, _Limits]:
    """By the name of each waveform in use, apart from the phase."""
    reach, at_zero, step = device.max_detuning, device.starts_and_ends_at_zero, device.detuning_step
    limits = {
        "rabi": _Limits(
            "the Rabi frequency", 0, device.max_rabi, device.rabi_slew, device.rabi_step, at_zero
        ),
        "detuning": _Limits("the detuning", -reach, reach, device.detuning_slew, step, False),
    }
    if _has_pattern(schedule) and device.local_detuning:
        lowest, highest = sorted((0, device.local_detuning))
        limits["local_detuning"] = _Limits(
            "the local detuning", lowest, highest, device.local_slew, step, at_zero
        )
    return limits


def _timing(schedule: Any, device: Device, slack: float) -> Iterator[str]:
    """Braket limits each waveform's own times. Pulser samples each nanosecond, and limits whole pulses."""
    times, limits = schedule.times, _limits(schedule, device)
    if times[0]:
        yield f"the pulses start at {times[0]:g} us, not at 0"
    yield from _above("the duration", times[-1], device.max_duration, " us", slack)
    if device.pulser is None:
        steps = {"phase": 0} | {name: each.step for name, each in limits.items()}
        edges = [times[waveforms.own_times(schedule, name, step)] for name, step in steps.items()]
        piece, end = "step", "a time"
    else:
        channels = [waveforms.drive_pulses(schedule, device)]
        if "local_detuning" in limits:
            channels.append(waveforms.local_pulses(schedule, device))
        edges = [np.array([*(pulse.start / 1000 for pulse in each), times[-1]]) for each in channels]
        piece, end = "pulse", "a pulse's end"
    shortest = min(np.diff(each).min() for each in edges)
    yield from _below(f"the shortest {piece}", shortest, device.min_time_step, " us", 100 * slack)
    yield from _off_grid(end, np.concatenate(edges), device.time_step, " us", slack)
    if device.min_mean_rabi:
        mean = _least_mean(schedule, schedule.rabi[:, 0], waveforms.drive_pulses(schedule, device))
        yield from _below("a pulse's mean Rabi frequency", mean, device.min_mean_rabi, " rad/us", slack)
    if device.min_mean_local and "local_detuning" in limits:
        weakest = abs(schedule.pattern[schedule.pattern != 0]).min() * schedule.local_detuning
        mean = _least_mean(schedule, weakest, waveforms.local_pulses(schedule, device))
        yield from _below(
            "the weakest site's mean local detuning", mean, device.min_mean_local, " rad/us", slack
        )


def _least_mean(schedule: Any, values: np.ndarray, pulses: list[waveforms.Pulse]) -> float:
    """The least mean size of a waveform over a pulse in which it is not zero."""
    sizes = abs(waveforms.sampled(schedule, values))
    means = np.array([sizes[pulse.start : pulse.end].mean() for pulse in pulses])
    return means[means > 0].min(initial=np.inf)


def _pattern(schedule: Any, device: Device, slack: float) -> Iterator[str]:
    if not _has_pattern(schedule) or not device.local_detuning:
        return
    pattern = schedule.pattern
    yield from _below("the pattern", pattern.min(), 0, "", slack)
    yield from _above("the pattern", pattern.max(), 1, "", slack)
    yield from _above(
        "the number of locally detuned sites", (pattern != 0).sum(), device.max_local_sites, "", slack
    )
    closest = distances(schedule.positions)[pattern != 0].min()
    yield from _below(
        "a locally detuned atom's distance to another", closest, device.local_spacing, " um", slack
    )
    total = pattern.sum() * abs(schedule.local_detuning).max()
    yield from _above("the summed local detuning", total, device.max_total_local, " rad/us", slack)


def _ranges(schedule: Any, device: Device, slack: float) -> Iterator[str]:
    for name, (title, lowest, highest, slew, step, ends_at_zero) in _limits(schedule, device).items():
        own = waveforms.own_times(schedule, name, step)
        values = getattr(schedule, name).reshape(len(schedule.times), -1)[own, 0]
        values = np.where(abs(values) < _SLACK, 0, values)  # as at the end of a sine
        yield from _below(title, values.min(), lowest, " rad/us", slack)
        yield from _above(title, values.max(), highest, " rad/us", slack)
        steepest = (abs(np.diff(values)) / np.maximum(np.diff(schedule.times[own]), 1e-12)).max()
        yield from _above(f"the slope of {title}", steepest, slew, " rad/us^2", 100 * slack)
        yield from _off_grid(title, values, step, " rad/us", slack)
        if ends_at_zero and values[[0, -1]].any():
            yield f"{title} must start and end at 0"
    if device.starts_and_ends_at_zero and schedule.phase[0].any():
        yield "the phase must start at 0"


def _above(what: str, value: float, limit: float, unit: str, slack: float) -> Iterator[str]:
    if value > limit + slack * abs(limit):
        yield f"{what} is {value:.6g}{unit}, above {limit:.6g}"


def _below(what: str, value: float, limit: float, unit: str, slack: float) -> Iterator[str]:
    if value < limit - 10 * slack * abs(limit):
        yield f"{what} is {value:.6g}{unit}, below {limit:.6g}"


def _off_grid(what: str, values: np.ndarray, step: float, unit: str, slack: float) -> Iterator[str]:
    misses = abs(values - on_grid(values, step)) - (1e-4 * step + (slack > _SLACK) * slack * abs(values))
    if misses.max() > 0:
        yield f"{what}, {values.flat[misses.argmax()]:.10g}{unit}, is no multiple of {step:g}"
