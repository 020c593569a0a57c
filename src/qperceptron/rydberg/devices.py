"""Neutral-atom devices, as data."""

import json
import math
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from qperceptron.extras import require
from qperceptron.io.files import PathLike, atomic_write, read_json
from qperceptron.rydberg.device_noise import PULSER_NOISE, aquila_noise, pulser_noise
from qperceptron.rydberg.interactions import C6_RB60
from qperceptron.rydberg.noise import QUIET, Noise

_MHZ = 2 * math.pi
_UNLIMITED = math.inf
_PLAUSIBLE = 1e5  # rad/us


@dataclass(frozen=True, kw_only=True)
class Device:
    """A device's limits, in rad/us, us and um. `docs/hardware.md` explains each field."""

    name: str
    c6: float
    max_rabi: float
    max_detuning: float
    min_spacing: float
    max_atoms: float = _UNLIMITED
    max_duration: float = _UNLIMITED
    max_shots: float = _UNLIMITED
    max_radius: float = _UNLIMITED
    max_width: float = _UNLIMITED
    max_height: float = _UNLIMITED
    row_spacing: float = 0.0
    position_step: float = 0.0
    time_step: float = 0.001
    min_time_step: float = 0.0
    rabi_step: float = 0.0
    detuning_step: float = 0.0
    rabi_slew: float = _UNLIMITED
    detuning_slew: float = _UNLIMITED
    min_mean_rabi: float = 0.0
    starts_and_ends_at_zero: bool = False
    local_detuning: float = 0.0  # its furthest value from zero, with the sign that the device wants
    local_slew: float = _UNLIMITED
    local_spacing: float = 0.0
    max_local_sites: float = _UNLIMITED
    max_total_local: float = _UNLIMITED
    min_mean_local: float = 0.0
    local_rabi: float = 0.0  # of channels that drive one atom's Rydberg and Raman transitions
    noise: Noise = QUIET
    pulser: str | None = field(default=None, repr=False)  # a stock device's name, or a device's JSON

    def __post_init__(self) -> None:
        Noise.require(self.noise)
        for each in fields(self):
            value = getattr(self, each.name)
            if each.type is float and not (
                isinstance(value, int | float | np.number) and (value >= 0 or each.name == "local_detuning")
            ):
                raise ValueError(f"A device's `{each.name}` must be a number of at least 0, got {value!r}.")
        for name in "c6", "max_rabi", "max_detuning", "time_step":
            if not 0 < getattr(self, name) < _UNLIMITED:
                raise ValueError(
                    f"A device's `{name}` must be positive and finite, got {getattr(self, name)!r}."
                )

        if self.max_rabi > _PLAUSIBLE or self.max_detuning > _PLAUSIBLE or self.c6 < 1:
            raise ValueError("A device's figures must be in rad/us, us and um, not in SI units.")

    @classmethod
    def from_pulser(cls, device: Any) -> "Device":
        """The limits of a Pulser device. Its noise is its `noise_model`, or else Pulser's old default."""
        channels = {(channel.basis, channel.addressing): channel for channel in device.channels.values()}
        drive = channels.get(("ground-rydberg", "Global"))
        if drive is None or drive.max_amp is None or drive.max_abs_detuning is None:
            raise ValueError(f"{device.name} has no global Rydberg channel with stated limits.")
        local: list[Any] = [channels.get((basis, "Local")) for basis in ("ground-rydberg", "digital")]
        limits = {
            "max_atoms": device.max_atom_num,
            "max_duration": device.max_sequence_duration and device.max_sequence_duration / 1000,
            "max_shots": device.max_runs,
            "max_radius": device.max_radial_distance,
            "min_mean_rabi": drive.min_avg_amp,
            "local_rabi": None if None in local else min(channel.max_amp for channel in local),
        }
        for dmm in list(device.dmm_channels.values())[:1]:
            limits["local_detuning"] = dmm.bottom_detuning or -drive.max_abs_detuning
            limits["max_total_local"] = dmm.total_bottom_detuning and -dmm.total_bottom_detuning
            limits["min_mean_local"] = getattr(dmm, "min_avg_abs_detuning", None)
        return cls(
            name=device.name,
            c6=device.interaction_coeff,
            max_rabi=drive.max_amp,
            max_detuning=drive.max_abs_detuning,
            min_spacing=device.min_atom_distance,
            time_step=drive.clock_period / 1000,
            min_time_step=drive.min_duration / 1000,
            noise=pulser_noise(device),
            pulser=device.to_abstract_repr(),
            **{name: value for name, value in limits.items() if value},
        )

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> "Device":
        """The inverse of `to_dict`. With the key "like", missing fields are those of that stock device."""
        content = dict(content)
        base = _stock(content.pop("like")).to_dict() if "like" in content else {}
        content = base | content | {"noise": base.get("noise", {}) | content.get("noise", {})}
        try:
            return cls(noise=Noise.from_dict(content.pop("noise")), **content)
        except TypeError as error:
            raise ValueError(f"{str(error).split(') ', 1)[-1].capitalize()}.") from None

    def to_dict(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        defaults = {each.name: each.default for each in fields(self)}
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}

    def save(self, path: PathLike) -> None:
        """Write a device file to edit."""
        with atomic_write(path) as file:
            file.write(json.dumps(self.to_dict(), indent=2).encode() + b"\n")

    def to_pulser(self) -> Any:
        pulser = require("pulser", "pulser")
        if self.pulser is None:
            raise ValueError(f'{self.name} is not a Pulser device: export to the target "braket" instead.')
        if self.pulser in _PULSER_STOCK:
            return getattr(pulser, self.pulser)
        return pulser.json.abstract_repr.deserializer.deserialize_device(self.pulser)


AQUILA = Device(
    name="Aquila",
    c6=5.42e6,
    max_rabi=15.8,
    max_detuning=125.0,
    min_spacing=4.0,
    max_atoms=256,
    max_duration=4.0,
    max_shots=1000,
    max_width=75.0,
    max_height=76.0,
    row_spacing=4.0,
    position_step=0.1,
    min_time_step=0.05,
    rabi_step=4e-4,
    detuning_step=2e-7,
    rabi_slew=250.0,
    detuning_slew=2500.0,
    starts_and_ends_at_zero=True,
    local_detuning=-125.0,
    local_slew=1256.0,
    local_spacing=5.0,
    max_local_sites=200,
    noise=aquila_noise(0.25),  # the factor was chosen on pairs of atoms
)


def _stock_pulser(name: str, **limits: Any) -> Device:
    return Device(name=name, pulser=name, time_step=0.004, min_time_step=0.016, noise=PULSER_NOISE, **limits)


ANALOG = _stock_pulser(
    "AnalogDevice",
    c6=C6_RB60,
    max_rabi=2 * _MHZ,
    max_detuning=20 * _MHZ,
    min_spacing=5,
    max_atoms=80,
    max_duration=6.0,
    max_shots=2000,
    max_radius=38,
)
WEIGHTED_ANALOG = _stock_pulser(
    "WeightedAnalogDevice",
    c6=12241414.53,
    max_rabi=2 * _MHZ,
    max_detuning=10 * _MHZ,
    min_spacing=5,
    max_atoms=256,
    max_duration=6.0,
    max_shots=500,
    max_radius=80,
    min_mean_rabi=0.3 * _MHZ,
    local_detuning=-10 * _MHZ,
    max_total_local=1000 * _MHZ,
    min_mean_local=0.1 * _MHZ,
)
DIGITAL_ANALOG = _stock_pulser(
    "DigitalAnalogDevice",
    c6=5420158.53,
    max_rabi=2.5 * _MHZ,
    max_detuning=20 * _MHZ,
    min_spacing=4,
    max_atoms=100,
    max_radius=50,
    local_detuning=-20 * _MHZ,
    max_total_local=2000 * _MHZ,
    local_rabi=10 * _MHZ,
)
DEVICES = {
    "aquila": AQUILA,
    "analog": ANALOG,
    "weighted-analog": WEIGHTED_ANALOG,
    "digital-analog": DIGITAL_ANALOG,
}
_PULSER_STOCK = {device.pulser for device in DEVICES.values()}
_BY_NAME = DEVICES | {device.name.lower(): device for device in DEVICES.values()}


def _stock(name: Any) -> Device:
    if str(name).lower() not in _BY_NAME:
        raise ValueError(f"There is no device {str(name)!r}. Give one of {list(DEVICES)}, or a device file.")
    return _BY_NAME[str(name).lower()]


def _within_stock(device: Device) -> Device:
    """Sequences are built for Pulser's own device, so a changed copy may only be stricter."""
    if device.pulser is None or device.pulser not in _PULSER_STOCK:
        return device
    for name, stock in vars(_stock(device.pulser)).items():
        own = getattr(device, name)
        is_ceiling = name.startswith("max_") or name in ("local_detuning", "local_rabi")
        if (
            (name == "c6" and own != stock)
            or (is_ceiling and abs(own) > abs(stock))
            or (name.startswith("min_") and own < stock)
        ):
            raise ValueError(
                f"Pulser's {device.pulser} has `{name}` {stock:g}, and {own:g} would not run on it. Make the "
                "device in Pulser, and give that or its JSON."
            )
    return device


def get_device(device: Any) -> Device:
    """A `Device` from itself, a name in `DEVICES`, a Pulser device, or the path of our JSON or Pulser's."""
    if isinstance(device, Device):
        return _within_stock(device)
    if hasattr(device, "to_abstract_repr"):
        return Device.from_pulser(device)
    if str(device).lower() in _BY_NAME or not Path(str(device)).is_file():
        return _stock(device)
    content = read_json(device)
    try:
        if not isinstance(content, dict) or not isinstance(content.get("noise", {}), dict):
            raise ValueError("It must hold one JSON object, and its `noise` another.")
        if "channels" not in content:
            return _within_stock(Device.from_dict({"name": Path(device).stem} | content))
        pulser = require("pulser", "pulser")
        try:
            return Device.from_pulser(
                pulser.json.abstract_repr.deserializer.deserialize_device(json.dumps(content))
            )
        except pulser.exceptions.serialization.DeserializeDeviceError as error:
            raise ValueError(f"Pulser cannot read it: {str(error.__cause__).splitlines()[0]}") from None
    except ValueError as error:
        raise ValueError(f"{device} is not a valid device file. {error}") from None
