"""Programs as Pulser and Braket define them, against their emulators and their rules."""

import json
from dataclasses import replace

import jax
import numpy as np
import pulser
import pytest
from numpy.testing import assert_allclose
from pulser import Pulse
from pulser_simulation import QutipBackendV2, QutipConfig, QutipState

from qperceptron import rydberg
from qperceptron.rydberg import DeviceError, Schedule


def new_sequence(device, positions=((0, 0),), **channels):
    sequence = pulser.Sequence(pulser.Register({f"q{k}": site for k, site in enumerate(positions)}), device)
    for name, kind in channels.items():
        sequence.declare_channel(name, kind, initial_target="q0" if "local" in kind else None)
    return sequence


def emulated(sequence, **settings):
    """Pulser's final amplitudes, in our order."""
    config = QutipConfig(observables=[pulser.backend.StateResult()], **settings)
    return QutipBackendV2(sequence, config=config).run().state[-1].to_qobj().full().ravel()[::-1]


@pytest.mark.parametrize("device", [pulser.AnalogDevice, pulser.WeightedAnalogDevice])
def test_modulated_pulses_are_followed_until_they_have_fallen(device):
    sequence = new_sequence(device, drive="rydberg_global")
    if device.dmm_channels:
        sequence.config_detuning_map(sequence.register.define_detuning_map({"q0": 1}), "dmm_0")
    sequence.add(Pulse.ConstantPulse(100, 12, -20, 0), "drive")
    theirs = emulated(sequence, with_modulation=True)
    assert_allclose(abs(rydberg.simulate(sequence, modulation=True)) ** 2, abs(theirs) ** 2, atol=1e-3)


@pytest.mark.parametrize("kind", ["rydberg_global", "rydberg_local"])
@pytest.mark.parametrize(
    ("protocol", "angle"), [("min-delay", np.pi), ("no-delay", np.pi), ("no-delay", 1.0)]
)
def test_drives_on_one_atom_add_as_complex_numbers(kind, protocol, angle):
    sequence = new_sequence(pulser.MockDevice, first=kind, second=kind)
    for name, phase in ("first", 0.3), ("second", 0.3 + angle):
        sequence.add(Pulse.ConstantPulse(100, 5 * np.pi, 0, phase), name, protocol=protocol)
    area = np.pi / 2 * abs(1 + np.exp(1j * angle))
    assert abs(rydberg.simulate(sequence)[1]) ** 2 == pytest.approx(np.sin(area / 2) ** 2, abs=1e-9)


def test_idle_atoms_interact_whichever_channel_comes_first():
    sequence = new_sequence(pulser.MockDevice, [(0, 0), (9, 0)], raman="raman_global", drive="rydberg_global")
    sequence.delay(300, "raman")
    start = QutipState.from_state_amplitudes(
        eigenstates=("r", "g"), amplitudes=dict.fromkeys(["gg", "gr", "rg", "rr"], 0.5)
    )
    ours = rydberg.simulate(sequence, np.full((1, 4), 0.5))[0]
    assert_allclose(ours, emulated(sequence, initial_state=start), atol=1e-2)


def test_a_sequence_with_delays_and_a_detuning_map_passes_its_device_and_comes_back():
    sequence = new_sequence(pulser.WeightedAnalogDevice, [(0, 0), (12, 0)], drive="rydberg_global")
    sequence.config_detuning_map(sequence.register.define_detuning_map({"q0": 1, "q1": 0.25}), "dmm_0")
    sequence.add_dmm_detuning(pulser.ConstantWaveform(100, -8), "dmm_0")
    for phase in 0.7, 0.7, 2.0:
        sequence.add(Pulse.ConstantDetuning(pulser.BlackmanWaveform(200, 0.8), 1, phase), "drive")
        sequence.delay(400, "drive")
    again = rydberg.to_pulser(rydberg.from_pulser(sequence), "weighted-analog")
    assert_allclose(abs(rydberg.simulate(sequence)) ** 2, abs(emulated(sequence)) ** 2, atol=2e-3)
    assert_allclose(rydberg.simulate(again), rydberg.simulate(sequence), atol=1e-9)


def test_the_least_mean_amplitude_holds_for_each_pulse():
    schedule = Schedule.from_arrays(
        positions=[[0, 0]], times=[0, 0.5, 1], rabi=[10, 1, 1], phase=[0, 1, 1], c6=rydberg.WEIGHTED_ANALOG.c6
    )
    with pytest.raises(DeviceError, match="mean Rabi frequency is 1 rad/us"):
        rydberg.check(schedule, "weighted-analog")


def braket_program(**waveforms):
    """Each waveform is its times in us, and its values in rad/us."""
    waveforms = {"amplitude": ([0, 0.3, 0.7, 1], [0, 10, 10, 0]), "phase": ([0, 1], [0, 0])} | waveforms
    drive = {
        name: {"time_series": {"times": [f"{t}e-6" for t in times], "values": [f"{v}e6" for v in values]}}
        for name, (times, values) in waveforms.items()
    }
    return {
        "setup": {"ahs_register": {"sites": [[0, 0]], "filling": [1]}},
        "hamiltonian": {"drivingFields": [drive]},
    }


@pytest.mark.parametrize("is_double", [True, False])
@pytest.mark.parametrize("middle", [0.1, 0.31])
def test_each_of_brakets_waveforms_is_checked_and_written_at_its_own_times(middle, is_double):
    with jax.enable_x64(is_double):
        schedule = rydberg.from_braket(braket_program(detuning=([0, middle, 1], [-10, -10, 10])))
        for each in schedule, rydberg.snap(schedule, "aquila"):
            (drive,) = json.loads(rydberg.to_braket(each).to_ir().json())["hamiltonian"]["drivingFields"]
            assert_allclose(
                np.array(drive["detuning"]["time_series"]["times"], float), [0, middle / 1e6, 1e-6]
            )
            assert len(drive["amplitude"]["time_series"]["times"]) == 4


def test_faults_in_brakets_own_times_are_still_found():
    with pytest.raises(DeviceError, match=r"shortest step is 0\.01"):
        rydberg.check(rydberg.from_braket(braket_program(detuning=([0, 0.01, 1], [5, 5, 5]))), "aquila")
    schedule = rydberg.from_braket(braket_program(detuning=([0, 0.1, 1], [5, 5, 5])))
    with pytest.raises(DeviceError, match="Rabi frequency is 20"):
        rydberg.check(replace(schedule, rabi=schedule.rabi.at[1].set(20)), "aquila")
    with pytest.raises(ValueError, match="start and end together"):
        rydberg.from_braket(braket_program(detuning=([0, 0.5], [5, 5])))


def test_our_own_programs_pass_when_they_are_read_back():
    for end in np.arange(900, 930) / 1000:
        schedule = Schedule.from_arrays(
            positions=[[0, 0]], times=[0, 0.1, end - 0.1, end], rabi=[0, 15, 15, 0], c6=rydberg.AQUILA.c6
        )
        back = rydberg.from_braket(rydberg.to_braket(schedule))
        rydberg.check(back, "aquila")
        assert back.rabi[-1] == 0
