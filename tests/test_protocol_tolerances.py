"""The protocols' fixed counts hold their stated errors, or raise."""

import numpy as np
import pytest
from scipy.special import expit

from qperceptron import protocols
from qperceptron.protocols import activation


@pytest.mark.parametrize("frequency", [150, 64 * np.pi])
def test_a_grid_that_misses_the_function_is_refused(frequency):
    def function(X):
        return np.cos(frequency * X[:, 0])

    with pytest.raises(ValueError, match="does not resolve the function"):
        protocols.Spectrum.on_grid(function, [(-1, 1)])
    assert protocols.Spectrum.on_grid(function, [(-1, 1)], points=2048).grid_error < 0.01


def test_what_a_grid_misses_stays_in_the_bound():
    def function(X):
        return X[:, 0] + 0.1 * np.sin(64 * np.pi * X[:, 0]) + np.cos(np.pi * X[:, 1] / 3)

    spectrum = protocols.Spectrum.on_grid(function, [(-1, 1), (0, 3)])
    assert spectrum.error_bound(10**12) == pytest.approx(0.1 / np.sqrt(2), rel=0.1)


def test_an_activations_tolerance_is_checked_on_its_finished_pulses(monkeypatch):
    angles = activation.rotation_angles
    monkeypatch.setattr(activation, "rotation_angles", lambda polynomial: angles(polynomial) + 1e-2)
    monkeypatch.setattr(activation, "MAX_PULSES", 12)
    with pytest.raises(ValueError, match="leave an error"):
        protocols.fit_activation(expit)


@pytest.mark.parametrize("turns", [1, 100])
def test_the_one_pulse_energy_is_within_a_tenth_at_its_limit(turns):
    drive = np.sqrt(np.pi * turns / 0.3)
    energy = protocols.dispersive_energy([[1, 0]], [1], 1.001 * drive, turns=turns)
    assert energy == pytest.approx(1 / (2.002 * drive), rel=0.1)
    with pytest.raises(ValueError, match="linear in the energy only"):
        protocols.dispersive_energy([[1, 0]], [1], 0.999 * drive, turns=turns)
