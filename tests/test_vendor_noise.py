"""Devices' noise against what their vendors state."""

from dataclasses import replace

import numpy as np
import pulser
import pytest
from numpy.testing import assert_allclose
from pulser_simulation import QutipBackendV2, QutipConfig

from qperceptron import Perceptron, ProductStates, rydberg
from qperceptron.rydberg import Noise, Schedule

SHORT = 0.01  # us, of a pulse that is as good as instant


def ramsey(noise, wait, steps, **local):
    """The coherence of two pairs of distant atoms, as complex numbers. A pair gives both parts."""
    rabi = np.pi / 2 / SHORT
    schedule = Schedule.from_arrays(
        positions=np.c_[1000 * np.arange(4), np.zeros(4)],
        times=np.cumsum([0, SHORT, wait, SHORT]),
        rabi=[rabi, 0, rabi, 0],
        phase=np.outer([0, 0, 1, 1], [0, np.pi / 2] * 2),
        held=True,
        **local,
    )
    fringes = 2 * np.asarray(schedule.densities(noise, key=0, draws=600, tolerance=0.3, steps=steps)) - 1
    return fringes[::2] + 1j * fringes[1::2]


@pytest.mark.parametrize(
    "noise", [rydberg.AQUILA_PUBLISHED_NOISE, pytest.param(rydberg.AQUILA.noise, marks=pytest.mark.slow)]
)
def test_aquila_has_its_published_t2_star(noise):
    """Within one task, whose fixed detuning turns the coherence but does not shrink it."""
    noise = replace(noise, task_detuning_spread=0, preparation_error=0, false_positive=0, false_negative=0)
    assert abs(ramsey(noise, 5.0, 32)).mean() == pytest.approx(1 / np.e, abs=0.06)


@pytest.mark.slow
def test_fixed_errors_are_shared_by_a_tasks_shots():
    pulse, noise = (
        Schedule.from_arrays(positions=[[0, 0]], times=[0, 1], rabi=np.pi),
        Noise(task_rabi_error=0.3),
    )
    tasks = [pulse.densities(noise, key=key, draws=1).item() for key in range(100)]
    mean = (1 + np.exp(-((0.3 * np.pi) ** 2) / 2)) / 2
    assert np.std(tasks) > 0.1
    assert np.mean(tasks) == pytest.approx(mean, abs=0.05)


def test_the_local_detunings_errors_follow_amazons_schema():
    published = rydberg.AQUILA_PUBLISHED_NOISE
    noise = Noise(pattern_spread=published.pattern_spread, local_crosstalk=published.local_crosstalk)
    weak, dark = ramsey(noise, 1.0, 8, local_detuning=[0, -10, 0, 0], pattern=[0.3, 0.3, 0, 0])
    assert abs(weak) == pytest.approx(np.exp(-((0.1 * 10) ** 2) / 2), abs=0.04)
    assert abs(np.angle(dark)) == pytest.approx(0.02 * 0.3 * 10, abs=1e-3)


@pytest.mark.slow
def test_locally_detuned_atoms_dephase_at_amazons_rate():
    noise = Noise(local_dephasing=rydberg.AQUILA_PUBLISHED_NOISE.local_dephasing)
    bright, dark = ramsey(noise, 10.0, 40, local_detuning=[0, -125, 0, 0], pattern=[1, 1, 0, 0])
    assert_allclose([abs(bright), abs(dark)], [np.exp(-0.036 * 10), 1], atol=0.04)


def test_a_pulser_device_keeps_its_own_noise_model(tmp_path):
    model = pulser.NoiseModel(
        relaxation_rate=0.2, dephasing_rate=0.3, temperature=200, p_false_neg=0.2, amp_sigma=0.05
    )
    device = replace(pulser.AnalogDevice, noise_model=model)
    (tmp_path / "device.json").write_text(device.to_abstract_repr())
    wanted = Noise(decay=0.2, dephasing=0.3, false_negative=0.2, shared_rabi_error=0.05)
    for given in device, tmp_path / "device.json":
        noise = rydberg.get_device(given).noise
        assert replace(noise, detuning_spread=0) == wanted
        assert noise.detuning_spread == pytest.approx(2 * 0.6, abs=0.01)  # four times Pulser's usual 50 uK
    with pytest.warns(UserWarning, match="depolarizing_rate"):
        rydberg.get_device(replace(device, noise_model=pulser.NoiseModel(depolarizing_rate=0.1)))


def test_shelvings_noise_covers_the_whole_sequence():
    model = Perceptron.from_arrays(
        angles=Perceptron.random(1, n_layers=2, angle_scale=1, seed=1).angles,
        couplings=[[[0.5]]] * 2,
        detuning=[[0.3]] * 2,
        drive=[[0.9]] * 2,
        taus=[0.5],
    )
    states = ProductStates(np.array([[[0.6, 0.8]], [[0, 1]]]))
    result = rydberg.export(model, states, device="digital-analog", noise=Noise(decay=0.3, dephasing=0.5))
    config = QutipConfig(
        observables=[pulser.backend.Occupation(one_state="h")],
        noise_model=pulser.NoiseModel(relaxation_rate=0.3, dephasing_rate=0.5),
    )
    theirs = [QutipBackendV2(each, config=config).run().occupation[-1][-1] for each in result.programs()]
    assert_allclose(result.outputs["noisy"].ravel(), 1 - 2 * np.real(theirs), atol=0.04)
