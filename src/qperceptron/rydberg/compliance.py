"""Hold a schedule to a device's limits, offline. Braket's local simulator checks almost none of them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np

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
        *_pulses(host, device, slack),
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
    if schedule.pattern is not None and schedule.pattern.any() and not device.local_detuning:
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


def _pulses(schedule: Any, device: Device, slack: float) -> Iterator[str]:
    times, rabi, widths = schedule.times, schedule.rabi[:, 0], np.diff(schedule.times)
    if times[0]:
        yield f"the pulses start at {times[0]:g} us, not at 0"
    yield from _above("the duration", times[-1], device.max_duration, " us", slack)
    if device.pulser is None:
        yield from _below("the shortest step", widths.min(), device.min_time_step, " us", 100 * slack)
        yield from _off_grid("a time", times, device.time_step, " us", slack)
    else:  # Pulser samples each nanosecond, and limits only whole pulses, which end where the phase changes
        ends = times[pulse_edges(schedule)]
        yield from _below("the shortest pulse", np.diff(ends).min(), device.min_time_step, " us", 100 * slack)
        yield from _off_grid("a pulse's end", ends, device.time_step, " us", slack)

    def mean(values: np.ndarray) -> float:
        return abs(values[:-1] if schedule.held else (values[:-1] + values[1:]) / 2) @ widths / widths.sum()

    waveforms: list[tuple[Any, ...]] = [
        ("the Rabi frequency", rabi, 0, device.max_rabi, device.rabi_slew, device.rabi_step),
        (
            "the detuning",
            schedule.detuning[:, 0],
            -device.max_detuning,
            device.max_detuning,
            device.detuning_slew,
            device.detuning_step,
        ),
    ]
    ends_at_zero = {"the Rabi frequency": rabi}
    if rabi.any():
        yield from _below("the mean Rabi frequency", mean(rabi), device.min_mean_rabi, " rad/us", slack)
    if schedule.pattern is not None and schedule.pattern.any() and device.local_detuning:
        local, pattern = schedule.local_detuning, schedule.pattern
        waveforms.append(
            (
                "the local detuning",
                local,
                *sorted((0, device.local_detuning)),
                device.local_slew,
                device.detuning_step,
            )
        )
        ends_at_zero["the local detuning"] = local
        yield from _below("the pattern", pattern.min(), 0, "", slack)
        yield from _above("the pattern", pattern.max(), 1, "", slack)
        yield from _above(
            "the number of locally detuned sites", (pattern != 0).sum(), device.max_local_sites, "", slack
        )
        closest = distances(schedule.positions)[pattern != 0].min()
        yield from _below(
            "a locally detuned atom's distance to another", closest, device.local_spacing, " um", slack
        )
        yield from _above(
            "the summed local detuning",
            pattern.sum() * abs(local).max(),
            device.max_total_local,
            " rad/us",
            slack,
        )
        if local.any():
            weakest = abs(pattern[pattern != 0]).min() * mean(local)
            yield from _below(
                "the weakest site's mean local detuning", weakest, device.min_mean_local, " rad/us", slack
            )
    for name, values, lowest, highest, slew, step in waveforms:
        yield from _below(name, values.min(), lowest, " rad/us", slack)
        yield from _above(name, values.max(), highest, " rad/us", slack)
        steepest = (abs(np.diff(values)) / np.maximum(widths, 1e-12)).max()
        yield from _above(f"the slope of {name}", steepest, slew, " rad/us^2", 100 * slack)
        yield from _off_grid(name, values, step, " rad/us", slack)
    if device.starts_and_ends_at_zero:
        yield from (
            f"{name} must start and end at 0"
            for name, values in ends_at_zero.items()
            if values[[0, -1]].any()
        )
        if schedule.phase[0].any():
            yield "the phase must start at 0"


def pulse_edges(schedule: Any) -> np.ndarray:
    """The indices of the times at which pulses of one phase start and end."""
    phase = np.asarray(schedule.phase)[:-1, 0]
    return np.r_[0, 1 + np.flatnonzero(np.diff(phase)), len(phase)]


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
