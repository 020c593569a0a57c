import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from qperceptron import ProductStates, protocols

FIELDS = np.linspace(-np.pi, np.pi, 501)


def test_the_native_activation():
    assert_allclose(1 - protocols.native_activation(1.3)([0.7]), 0.768354, atol=1e-6)
    assert_allclose(1 - protocols.native_activation()([0, 3.213]), [0, 0.46575], atol=1e-5)


@pytest.mark.parametrize(("pulses", "error"), [(3, 4.5e-3), (5, 4.1e-4), (9, 1e-5)])
def test_signal_processing_of_the_sigmoid(pulses, error):
    activation = protocols.fit_activation(expit, pulses=pulses)
    assert activation.pulses == pulses
    assert abs(activation(FIELDS) - expit(FIELDS)).max() < error


@pytest.mark.parametrize(
    ("function", "interval", "values", "tolerance"),
    [
        (np.tanh, (-2, 7), (-1, 1), 1e-4),
        (lambda h: max(h, 0), (-3, 3), (0, 3), 5e-3),
        (lambda h: np.cos(3 * h) ** 2, (0, 4), (0, 1), 1e-3),
        (expit, (-10, 10), (0, 1), 1e-5),
        (expit, (-20, 20), (0, 1), 1e-5),
        (lambda h: 1, (0, 1), (0, 1), 1e-6),
    ],
)
def test_any_function_meets_its_tolerance(function, interval, values, tolerance):
    activation, fields = (
        protocols.fit_activation(function, interval, values=values, tolerance=tolerance),
        np.linspace(*interval, 501),
    )
    assert abs(activation(fields) - list(map(function, fields))).max() < 1.05 * tolerance * np.ptp(values)


@pytest.mark.parametrize(("harmonics", "error"), [(2, 0.34), (5, 0.20), (15, 0.034)])
def test_the_fourier_sequence_of_the_sigmoid(harmonics, error):
    activation, fields = protocols.fourier_activation(expit, harmonics), np.linspace(-3, 3, 501)
    assert activation.pulses == 3 * harmonics
    assert abs(activation(fields) - expit(fields)).max() == pytest.approx(error, rel=0.1)


def test_trotter_steps_converge_on_a_periodic_function():
    def function(h):
        return np.cos(0.7 + 0.3 * np.cos(h - 1) - 0.2 * np.sin(2 * h)) ** 2

    fields = FIELDS + 1 + np.pi
    coarse, fine = (
        abs(
            protocols.fourier_activation(function, 2, (1, 1 + 2 * np.pi), trotter_steps=steps)(fields)
            - function(fields)
        ).max()
        for steps in (2, 32)
    )
    assert fine < coarse / 12 < 0.01


def test_a_shared_field_error_shifts_the_function():
    activation = protocols.fit_activation(expit)
    assert_allclose(activation([0.2], field_errors=0.5), expit(0.7), atol=1e-5)


@pytest.mark.parametrize("spins", [False, True])
def test_a_classical_layer_converts(spins):
    rng = np.random.default_rng(0)
    weights, biases, bits = rng.normal(size=(2, 4)), rng.normal(size=2), rng.integers(2, size=(20, 4))
    functions = expit, lambda h: 0.1 + 0.8 * np.exp(-(h**2) / 4)
    model = protocols.from_classical(weights, biases, functions, spins=spins)
    fields = (1 - 2 * bits if spins else bits) @ weights.T + biases
    expected = np.stack([function(field) for function, field in zip(functions, fields.T, strict=True)], 1)
    assert_allclose((1 + model.expect(ProductStates.from_bits(bits))[:, 0]) / 2, expected, atol=1.1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: protocols.fit_activation(lambda h: 1 / h), "unbounded or undefined at 0"),
        (lambda: protocols.fourier_activation(np.tan), "unbounded"),
        (lambda: protocols.fit_activation(expit, pulses=3)([10]), "fitted only on"),
        (
            lambda: protocols.from_classical([[6, -5]], [0], protocols.fourier_activation(expit)),
            "from -5 to 6",
        ),
        (lambda: protocols.fit_activation(np.exp), "Set `values`"),
        (lambda: protocols.fit_activation(expit, (1, 1)), "lower and a higher"),
        (lambda: protocols.from_classical(np.ones((2, 3)), [0]), "sizes differ"),
    ],
)
def test_bad_targets_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
