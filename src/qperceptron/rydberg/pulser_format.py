"""Schedules from and to Pulser sequences."""

from dataclasses import replace
from functools import lru_cache
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.extras import require
from qperceptron.model.arrays import in_double
from qperceptron.model.splitting import rounded_up
from qperceptron.rydberg import waveforms
from qperceptron.rydberg.compliance import DeviceError, check, refuse
from qperceptron.rydberg.devices import Device, get_device
from qperceptron.rydberg.schedule import TOLERANCE, Schedule

_CORNER = 0.05  # rad/us: a larger change between two neighbouring differences of samples


def import_pulser() -> ModuleType:
    return require("pulser", "pulser")


@in_double
def simulate(
    sequence: Any, states: Any = None, *, tolerance: float = TOLERANCE, modulation: bool = False
) -> Any:
    """The final amplitudes of a two-level Pulser sequence, in double precision and in our qubit order.

    The first atom is the most significant bit, and 1 is what Pulser measures as 1. Each sample holds for its
    nanosecond. `states` and `tolerance` are those of `Schedule.evolve`. With `modulation`, pulses pass
    through the channels' bandwidths first, and the evolution lasts until they have fallen.
    """
    return from_pulser(sequence, modulation=modulation).evolve(states, tolerance=tolerance)


def from_pulser(sequence: Any, *, modulation: bool = False) -> Schedule:
    """A two-level sequence as a `Schedule`, which can be differentiated and given noise."""
    pulser = import_pulser()
    if not isinstance(sequence, pulser.Sequence):
        raise ValueError(f"`sequence` must be a Pulser sequence, got {type(sequence).__name__}.")
    if sequence.is_parametrized() or sequence.is_register_mappable():
        raise ValueError("The sequence has open variables or a mappable register: call its `build` first.")
    if not sequence.declared_channels or not sequence.get_duration():
        raise ValueError("The sequence is empty.")
    duration = sequence.get_duration(include_fall_time=modulation)
    samples = pulser.sampler.sample(sequence, modulation=modulation, extended_duration=duration)
    bases = samples.used_bases or {"XY" if "XY" in sequence.get_addressed_bases() else "ground-rydberg"}
    if len(bases) > 1:
        raise ValueError(
            f"This is a shelving sequence: it drives the bases {' and '.join(sorted(bases))}, "
            "so each atom has three levels. `simulate` follows two. Use Pulser's emulator."
        )
    (basis,) = bases
    atoms = list(sequence.register.qubit_ids)
    played, pattern = _played(sequence, samples)
    physics: dict[str, Any] = {"c6": sequence.device.interaction_coeff}
    if basis == "XY":
        if samples._slm_mask.end:
            raise ValueError("An SLM mask in XY mode switches interactions, which `simulate` cannot follow.")
        physics |= {"c3": sequence.device.interaction_coeff_xy, "axis": sequence.magnetic_field}
    elif basis == "digital":  # atoms start in the level that the detuning acts on, and do not interact
        physics = {"c6": 0.0}
        played |= {"phase": -played["phase"], "detuning": -played["detuning"]}

    # Equal samples merge, and padding keeps the number of different shapes small.
    drive = played["rabi"] * np.exp(1j * played["phase"])
    both = np.column_stack([drive, *(values for name, values in played.items() if "detuning" in name)])
    bends = np.flatnonzero(abs(np.diff(both, 2, axis=0)).max(1, initial=0) > _CORNER)
    starts = np.r_[0, 1 + np.flatnonzero(np.diff(np.column_stack(list(played.values())), axis=0).any(1))]
    padding = rounded_up(len(starts) + 1) - len(starts)
    rows = np.pad(starts, (0, padding), "edge")
    schedule = Schedule.from_arrays(
        positions=np.array([sequence.register.qubits[atom].as_array(detach=True) for atom in atoms]),
        times=np.r_[starts, [len(both)] * padding] / 1000,
        pattern=pattern,
        held=True,
        **{name: values[rows] for name, values in played.items()},
        **physics,
    )
    corners = np.flatnonzero(np.isin(starts[1:] - 1, bends) & np.isin(starts[1:] - 2, np.r_[-1, bends])) + 1
    return replace(schedule, corners=jnp.asarray(np.r_[0, corners, len(starts)]))


def _played(sequence: Any, samples: Any) -> tuple[dict[str, Any], np.ndarray | None]:
    """The waveforms of `Schedule.from_arrays` in each nanosecond, and the local detuning's pattern.

    Pulser's own sum over channels adds their phases, so it is not used.
    """
    pulser, atoms = import_pulser(), list(sequence.register.qubit_ids)
    rabi, phase, detuning = np.zeros((3, samples.max_duration, len(atoms)))
    maps = []
    for name, own in samples.channel_samples.items():
        if own.is_empty():
            continue
        channel = sequence.declared_channels[name]
        is_map = isinstance(channel, pulser.channels.DMM)
        reached = np.full(rabi.shape, channel.addressing == "Global" and not is_map)
        for slot in own.slots:
            reached[slot.ti : slot.tf, [atoms.index(atom) for atom in slot.targets]] = True
        size, angle, shift = (each.as_array(detach=True)[:, None] for each in (own.amp, own.phase, own.det))
        if is_map:
            weights = own.detuning_map.get_qubit_weight_map(sequence.register.qubits)
            maps.append((shift[:, 0] * reached.any(1), np.array([weights.get(atom, 0) for atom in atoms])))
            continue
        size, detuning = size * reached, detuning + shift * reached
        # A drive on its own keeps its numbers exactly, so that equal phases stay equal.
        total, overlap = rabi * np.exp(1j * phase) + size * np.exp(1j * angle), rabi * size != 0
        phase = np.where(overlap, np.angle(total), np.where(reached & (rabi == 0), angle, phase))
        rabi = np.where(overlap, abs(total), rabi + size)
    for shift, weights in maps[1:]:
        detuning += np.outer(shift, weights)
    played = {"rabi": rabi, "phase": phase, "detuning": detuning}
    played = {
        name: values if np.ptp(values, axis=1).any() else values[:, :1] for name, values in played.items()
    }
    if not maps:
        return played, None
    return played | {"local_detuning": maps[0][0]}, maps[0][1]


def to_pulser(schedule: Schedule, device: Any) -> Any:
    """The schedule as a Pulser sequence, if it keeps the device's limits. Empty sites are left out."""
    pulser, device = import_pulser(), get_device(device)
    check(schedule, device)
    host = jax.tree.map(lambda array: np.asarray(array, float), schedule)
    filled = np.flatnonzero(host.filling)
    sequence = new_sequence(host.positions[:, :2], filled, device)
    sequence.declare_channel("drive", channel_id(sequence.device, "ground-rydberg", "Global"))
    if host.pattern is not None and host.pattern[filled].any():
        weights = {f"q{site}": host.pattern[site] for site in filled}
        name = next(iter(sequence.device.dmm_channels))
        sequence.config_detuning_map(sequence.register.define_detuning_map(weights), name)
        local = waveforms.sampled(host, host.local_detuning)
        for start, end, _ in waveforms.local_pulses(host, device):
            sequence.add_dmm_detuning(pulser.CustomWaveform(local[start:end]), name)
    rabi, detuning = (waveforms.sampled(host, values[:, 0]) for values in (host.rabi, host.detuning))
    for start, end, phase in waveforms.drive_pulses(host, device):
        shapes = pulser.CustomWaveform(rabi[start:end]), pulser.CustomWaveform(detuning[start:end])
        sequence.add(pulser.Pulse(*shapes, phase), "drive", protocol="no-delay")
    sequence.measure("ground-rydberg")
    return sequence


def new_sequence(positions: np.ndarray, filled: Any, device: Device) -> Any:
    """An empty sequence, with the atoms q0, q1 and so on at the `filled` ones among the positions."""
    pulser, names = import_pulser(), [f"q{site}" for site in filled]
    layout = _layout(tuple(map(tuple, positions.tolist())), device)
    if layout is None:
        register = pulser.Register(dict(zip(names, positions[filled], strict=True)))
    else:
        register = layout.define_register(
            *layout.get_traps_from_coordinates(*positions[filled]), qubit_ids=names
        )
    return pulser.Sequence(register, device.to_pulser())


@lru_cache(maxsize=16)
def _layout(sites: tuple[tuple[float, ...], ...], device: Device) -> Any:
    """A real device wants its atoms within a layout of traps, which is slow to find."""
    pulser, target = import_pulser(), device.to_pulser()
    if not isinstance(target, pulser.devices.Device):
        return None
    if not target.accepts_new_layouts:
        refuse(["it takes only its calibrated layouts, which cannot give chosen distances"], device)
    try:
        return (
            pulser.Register({f"q{k}": site for k, site in enumerate(sites)})
            .with_automatic_layout(target)
            .layout
        )
    except RuntimeError as error:
        raise DeviceError(f"{device.name} has no layout of traps for these atoms: {error}") from None


def channel_id(device: Any, basis: str, addressing: str) -> str:
    return next(
        name for name, each in device.channels.items() if (each.basis, each.addressing) == (basis, addressing)
    )
