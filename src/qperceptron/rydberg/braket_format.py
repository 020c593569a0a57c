"""Schedules from and to Braket's analog Hamiltonian programs, which use SI units."""

import json
from dataclasses import replace
from decimal import Decimal
from typing import Any

import jax.numpy as jnp
import numpy as np

from qperceptron.extras import require
from qperceptron.rydberg.compliance import check
from qperceptron.rydberg.devices import AQUILA, get_device
from qperceptron.rydberg.schedule import Schedule
from qperceptron.rydberg.waveforms import own_times

_MICRO = 1e-6


def from_braket(program: Any, *, c6: float = AQUILA.c6) -> Schedule:
    """A `Schedule` from an `AnalogHamiltonianSimulation`, or its JSON as text or as a dict."""
    program = program.to_ir() if hasattr(program, "to_ir") else program
    program = program.json() if hasattr(program, "json") else program
    try:
        program = json.loads(program) if isinstance(program, str) else program
        register, hamiltonian = program["setup"]["ahs_register"], program["hamiltonian"]
        (drive,) = hamiltonian["drivingFields"]
        fields = {name: drive[name] for name in ("amplitude", "phase", "detuning")}
        if local_fields := hamiltonian.get("localDetuning") or hamiltonian.get("shiftingFields"):
            (local,) = local_fields
            fields["local"] = local["magnitude"]
        series = {
            name: (
                (np.array(field["time_series"]["times"], float) / _MICRO).round(9),
                np.array(field["time_series"]["values"], float),
            )
            for name, field in fields.items()
        }
        positions, filling = np.array(register["sites"], float) / _MICRO, register["filling"]
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(
            "This is not a Braket analog program with one driving field and at most one local detuning "
            f"({error!r})."
        ) from None
    times = _shared_times({name: own for name, (own, _) in series.items()})
    rates = {name: np.interp(times, own, values * _MICRO) for name, (own, values) in series.items()}
    own, phases = series["phase"]
    schedule = Schedule.from_arrays(
        positions=positions.round(9),
        times=times,
        rabi=rates["amplitude"],
        detuning=rates["detuning"],
        phase=phases[np.searchsorted(own, times, "right") - 1],
        local_detuning=rates.get("local"),
        pattern=np.array(fields["local"]["pattern"], float) if "local" in fields else None,
        filling=filling,
        c6=c6,
    )
    knots = np.stack([np.isin(times, own) for own, _ in series.values()], 1)
    return schedule if knots.all() else replace(schedule, knots=jnp.asarray(knots))


def _shared_times(by_waveform: dict[str, np.ndarray]) -> np.ndarray:
    """Every time at which some waveform is given."""
    times = np.unique(np.concatenate(list(by_waveform.values())))
    for name, own in by_waveform.items():
        if len(own) < 2 or (np.diff(own) <= 0).any() or own[0] != times[0] or own[-1] != times[-1]:
            raise ValueError(
                f"Each waveform's times must rise, and all must start and end together, but the {name} "
                f"waveform has {own.tolist()} us."
            )
    return times


def to_braket(schedule: Schedule, device: Any = AQUILA) -> Any:
    """The schedule as an `AnalogHamiltonianSimulation`, if it keeps the device's limits."""
    return parse(braket_json(schedule, device))


def parse(text: str) -> Any:
    program = require("braket.ir.ahs", "braket").Program.parse_raw(text)
    return require("braket.ahs", "braket").AnalogHamiltonianSimulation.from_ir(program)


def braket_json(schedule: Schedule, device: Any) -> str:
    """The program's text. Numbers are exact decimals, which is how the service checks its grids."""
    device = get_device(device)
    check(schedule, device)
    if schedule.held:
        raise ValueError("Braket's waveforms are linear between their times, not held.")

    def decimals(values: Any, step: float, exponent: int) -> list[str]:
        unit = Decimal(repr(step or 1e-9))
        return [
            f"{(round(value / float(unit)) * unit).scaleb(exponent).normalize():f}"
            for value in np.ravel(values).tolist()
        ]

    def field(name: str, values: Any, step: float, exponent: int, pattern: Any = "uniform") -> dict[str, Any]:
        own = own_times(schedule, name, step)
        times = decimals(np.asarray(schedule.times)[own], device.time_step, -6)
        return {
            "time_series": {"values": decimals(np.asarray(values)[own], step, exponent), "times": times},
            "pattern": pattern,
        }

    # The device's area has its corner at the origin.
    positions = np.asarray(schedule.positions, float)[:, :2]
    sites = [decimals(site, device.position_step, -6) for site in positions - positions.min(0)]
    phase = (np.asarray(schedule.phase[:, 0], float) + np.pi) % (2 * np.pi) - np.pi
    drive = {
        "amplitude": field("rabi", schedule.rabi[:, 0], device.rabi_step, 6),
        "phase": field("phase", phase, 5e-7, 0),
        "detuning": field("detuning", schedule.detuning[:, 0], device.detuning_step, 6),
    }
    local = []
    if schedule.pattern is not None and np.any(schedule.pattern):
        pattern = decimals(schedule.pattern, 1e-7, 0)
        magnitude = field("local_detuning", schedule.local_detuning, device.detuning_step, 6, pattern)
        local.append({"magnitude": magnitude})
    return json.dumps(
        {
            "braketSchemaHeader": {"name": "braket.ir.ahs.program", "version": "1"},
            "setup": {
                "ahs_register": {"sites": sites, "filling": np.asarray(schedule.filling, int).tolist()}
            },
            "hamiltonian": {"drivingFields": [drive], "localDetuning": local},
        }
    )
