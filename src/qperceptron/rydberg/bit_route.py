"""A true one-layer perceptron on bit inputs, under a global drive.

A bit is an atom that is there or not. A local detuning sets the inputs apart from the output, so that a sweep
lifts only them to |1>. They then stay frozen while the output is driven. The shift goes on the inputs, since
on the output a 1% error in it would swamp the result.
"""

import math
from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
from scipy.optimize import least_squares

from qperceptron import engines
from qperceptron.model import Perceptron, ProductStates
from qperceptron.model.states import z_signs
from qperceptron.rydberg import evolution
from qperceptron.rydberg.compliance import check, on_grid, snap
from qperceptron.rydberg.devices import Device
from qperceptron.rydberg.placement import place
from qperceptron.rydberg.schedule import Schedule

MAX_INPUTS = 10
PREVIEW_TOLERANCE = 1e-3  # on the state; <Z> is off by far less

_SHIFT = 5.0  # rad/us: the strongest V, if time allows. Weaker is more exact, and slower
_MAX_DRIVE = 8.0  # rad/us: more would thaw the inputs
_LOCAL, _HALF_SWEEP = 85.0, 38.0  # rad/us, where the device allows them
_RAMP, _SWEEP_AREA = 0.4, 22.0  # us, and Rabi frequency times us
_CALIBRATION_ROWS = 16
_SEARCH = np.arange(-60, 61)  # grid points around a wanted position


def obstacles(model: Perceptron, device: Device) -> list[str]:
    """Why this route cannot run the model."""
    turns = abs(np.sin(model.arrays()["angles"][0, :, :, 1])) > 1e-9
    reasons = {
        "it needs local detuning": not device.local_detuning,
        f"it runs one layer, not {model.n_layers}": model.n_layers > 1,
        f"it runs one output, not {model.n_outputs}": model.n_outputs > 1,
        f"it runs at most {MAX_INPUTS} inputs, not {model.n_inputs}": model.n_inputs > MAX_INPUTS,
        "it cannot rotate single atoms": bool(turns[0].any() or turns[1, -1]),
        "it cannot drive the inputs": model.input_drive is not None,
        "it needs a coupling that is not zero": not np.any(model.couplings),
    }
    return [reason for reason, holds in reasons.items() if holds]


@dataclass(frozen=True)
class Compiled:
    """The pulses for one evolution time, and the inputs whose atom stands for a 0."""

    pulses: Schedule
    inverted: np.ndarray

    def schedule(self, bits: np.ndarray) -> Schedule:
        return replace(self.pulses, filling=jnp.asarray(np.append(bits != self.inverted, 1.0)))


def compile_layer(model: Perceptron, tau: float, device: Device) -> Compiled:
    """Map the layer to pulses, then tune them against the full Hamiltonian."""
    arrays = {name: np.asarray(array) for name, array in model.arrays().items()}
    # Only the products with tau matter, and reversing all their signs leaves <Z> as it is.
    couplings, detuning, drive = (
        abs(tau) * arrays[name][0, 0] for name in ("couplings", "detuning", "drive")
    )
    times = _times(
        max(4 * abs(couplings).max() / _SHIFT, 2 * abs(drive) / min(_MAX_DRIVE, device.max_rabi)), device
    )
    duration = times[-2] - times[-4]
    positions = _on_grid(4 * abs(couplings) / duration, duration, device)

    shift = math.copysign(
        min(_LOCAL, abs(device.local_detuning), 0.68 * device.max_detuning), device.local_detuning
    )
    half_sweep = min(_HALF_SWEEP, 0.98 * device.max_detuning - abs(shift))
    start = np.array(
        [
            0.99 * device.max_rabi,
            -shift - half_sweep,
            -shift + half_sweep,
            shift,
            2 * abs(drive) / duration,
            2 * (abs(couplings).sum() - detuning) / duration,
        ]
    )
    reach = device.max_detuning
    lowest = np.array([0, -reach, -reach, min(0, device.local_detuning), 0, -reach])
    highest = np.array([device.max_rabi, reach, reach, max(0, device.local_detuning), device.max_rabi, reach])
    start = np.clip(start, lowest + 1e-3, highest - 1e-3)

    def pulses(knobs: np.ndarray) -> Schedule:
        sweep, first, last, local, rabi, resting = knobs
        return Schedule.from_arrays(
            positions=positions,
            times=times,
            rabi=[0, 0, sweep, sweep, 0, 0, rabi, rabi, 0, 0],
            detuning=[first, first, first, last, last, *[resting] * 5],
            local_detuning=[0, *[local] * 8, 0],
            pattern=np.arange(len(positions)) < len(couplings),
            c6=device.c6,
        )

    compiled = Compiled(snap(pulses(start), device), couplings < 0)
    check(compiled.pulses, device)
    n = len(couplings)
    bits = np.random.default_rng(0).permutation(z_signs(n) < 0)[:_CALIBRATION_ROWS]
    ideal = np.asarray(replace(model, taus=jnp.array([tau])).expect(ProductStates.from_bits(bits)))[:, 0, 0]
    steps = compiled.pulses.choose_steps(PREVIEW_TOLERANCE)

    def misses(knobs: np.ndarray) -> np.ndarray:
        # The pull towards the start keeps a recipe that also holds on the bit strings left out.
        trial = replace(compiled, pulses=pulses(knobs))
        # One unchecked count keeps the differences smooth. The export checks the pulses that come out.
        finals = [evolution.run(trial.schedule(row), None, steps, engines.choose())[0] for row in bits]
        outputs = 1 - 2 * (abs(np.array(finals)[:, 1::2]) ** 2).sum(1)
        return np.r_[outputs - ideal, 3e-4 * (knobs - start)]

    tuned = least_squares(
        misses, start, bounds=(lowest, highest), diff_step=1e-5, x_scale=[1, 5, 5, 5, 0.1, 0.1], max_nfev=6
    )
    return replace(compiled, pulses=snap(pulses(np.clip(tuned.x, lowest + 1e-3, highest - 1e-3)), device))


def _times(duration: float, device: Device) -> np.ndarray:
    """Shift on; sweep up, across and down; retune; drive up, on and down; shift off."""
    local = max(device.min_time_step, abs(device.local_detuning) / device.local_slew)
    edge = max(device.min_time_step, _MAX_DRIVE / device.rabi_slew)
    retune = max(device.min_time_step, 2 * device.max_detuning / device.detuning_slew)
    ramp = max(_RAMP, device.max_rabi / device.rabi_slew)
    widths = np.array([local, ramp, _SWEEP_AREA / device.max_rabi, ramp, retune, edge, 0, edge, local])
    widths = np.ceil(widths / device.time_step - 1e-9) * device.time_step
    spare = device.max_duration - widths.sum()
    widths[6] = (
        np.floor(max(min(duration - edge, spare), 2 * edge) / device.time_step + 1e-9) * device.time_step
    )
    return np.r_[0, widths.cumsum()]


def _on_grid(shifts: np.ndarray, duration: float, device: Device) -> np.ndarray:
    """Positions that the device allows, with the output at the origin.

    Plain rounding would move V by 3%. Among the grid points nearby, some lie almost at the right distance.
    """
    step = device.position_step or 0.1
    reach = min(device.max_radius, device.max_width / 2, device.max_height / 2) - step
    wanted = place(shifts / 4, species=device.c6).positions[0, :-1]
    wanted *= np.minimum(1, reach / np.linalg.norm(wanted, axis=1))[:, None]
    window = step * np.stack(np.meshgrid(_SEARCH, _SEARCH), -1).reshape(-1, 2)
    positions, placed = np.zeros((len(shifts) + 1, 2)), [len(shifts)]
    for atom in np.argsort(-shifts):
        points = on_grid(on_grid(wanted[atom], step) + window, step)
        vectors = abs(points[:, None] - positions[None, placed])
        lengths, rises = np.linalg.norm(vectors, axis=-1), vectors[..., 1]
        allowed = (lengths > max(device.min_spacing, device.local_spacing, step)).all(1) & (
            lengths[:, 0] <= reach
        )
        allowed &= ((rises == 0) | (rises > device.row_spacing)).all(1)
        miss = abs(device.c6 / np.maximum(lengths[:, 0], step) ** 6 - shifts[atom]) * duration
        cost = miss / 0.01 + ((points - wanted[atom]) ** 2).sum(1) / 4
        positions[atom] = points[np.where(allowed, cost, np.inf).argmin()]
        placed.append(atom)
    return positions
