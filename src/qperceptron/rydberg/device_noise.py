"""The noise that vendors state for their devices."""

import math
import warnings
from dataclasses import replace
from typing import Any

from qperceptron.rydberg.noise import Noise

_AQUILA_T2_STAR = 5.0  # us
_DOPPLER = 8.7 * math.sqrt(1.38e-29 / 1.45e-25)  # rad/us at 1 uK, for Pulser's wave number and mass
_NOT_SIMULATED = (
    "laser_waist",
    "detuning_hf_psd",
    "detuning_map_spot_waist",
    "hyperfine_dephasing_rate",
    "depolarizing_rate",
    "eff_noise_rates",
)


def _detuning_offset(decoherence: float) -> float:
    """The width from shot to shot that, beside this rate of decoherence, gives Aquila its T2*."""
    return math.sqrt(2 * (1 - decoherence * _AQUILA_T2_STAR)) / _AQUILA_T2_STAR


# From the device's properties as Amazon's example notebooks print them. Shots with an empty site are dropped.
# The echo's time of 8 us gives the dephasing. T2* of 5 us, and 8 us under the strongest drive, then leave
# room for only small errors from shot to shot. The rest of each published error is fixed within a task.
AQUILA_PUBLISHED_NOISE = Noise(
    decay=1 / 75,
    dephasing=1 / 8 - 1 / 150,
    detuning_offset=_detuning_offset(1 / 8),
    shared_rabi_error=0.0075,
    jitter=0.2,
    task_jitter=0.1,
    task_rabi_error=0.029,
    task_detuning_offset=1.0,
    task_detuning_spread=1.0,
    local_error=0.02,
    pattern_spread=0.1,
    local_crosstalk=0.02,
    local_dephasing=0.036 / 125,
    preparation_error=0.01,
    false_positive=0.05,
    false_negative=0.1,
)


def aquila_noise(factor: float) -> Noise:
    """`factor` times the published noise, which overstates what measured shots show.

    T2* stays as published, since they show no longer one. So do the local detuning's errors: they had none.
    """
    local = "local_error", "pattern_spread", "local_crosstalk", "local_dephasing"
    kept: dict[str, Any] = {name: getattr(AQUILA_PUBLISHED_NOISE, name) for name in local}
    noise = AQUILA_PUBLISHED_NOISE.scaled(factor)
    return replace(noise, detuning_offset=_detuning_offset(noise.dephasing + noise.decay / 2), **kept)


PULSER_NOISE = Noise(
    decay=0.01,
    dephasing=0.05,
    detuning_spread=0.6,  # Doppler, at 50 uK
    preparation_error=0.005,
    false_positive=0.01,
    false_negative=0.05,
)


def pulser_noise(device: Any) -> Noise:
    """A Pulser device's `noise_model`, by Pulser's definitions. Without one, Pulser's old default."""
    model = device.noise_model
    if model is None:
        return PULSER_NOISE
    if left_out := [name for name in _NOT_SIMULATED if getattr(model, name, None)]:
        warnings.warn(
            f"{device.name}'s noise model has {', '.join(left_out)}, which the simulation leaves out. "
            "Check the exported programs on Pulser's emulator.",
            stacklevel=2,
        )
    is_trapped = "register" in model.noise_types
    return Noise(
        decay=model.relaxation_rate,
        dephasing=model.dephasing_rate,
        jitter=model.trap_waist / 2 * math.sqrt(model.temperature / model.trap_depth) if is_trapped else 0,
        shared_rabi_error=model.amp_sigma,
        detuning_offset=model.detuning_sigma,
        detuning_spread=_DOPPLER * math.sqrt(model.temperature) if "doppler" in model.noise_types else 0,
        local_error=getattr(model, "dmm_sigma", 0),
        preparation_error=model.state_prep_error,
        false_positive=model.p_false_pos,
        false_negative=model.p_false_neg,
    )
