"""Activation functions as sequences of pulses on the output (paper 1, section II and appendix A)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from scipy.special import expit

from qperceptron.compiling import jit
from qperceptron.model import Perceptron
from qperceptron.model.arrays import as_finite, check_count, check_positive, in_double, map_in_batches
from qperceptron.protocols.signal_processing import fit_probability, probability_of, rotation_angles

Function = Callable[[Any], Any]
Interval = tuple[float, float]

MAX_PULSES = 96
_SWING = np.pi / 3  # the interval covers this much of 2 theta either side of pi / 2; the rest is slack
_CHECK_POINTS = 4097
_BATCH_PULSES = 1 << 18


@dataclass(frozen=True)
class Activation:
    """exp(-i rotations[0] X), then for each pulse j exp(-i [(times[j] h + offsets[j]) Z + drives[j] X]) and
    exp(-i rotations[j + 1] X). The function of the field h is the output's P(0), stretched over `values`.
    """

    rotations: np.ndarray
    times: np.ndarray
    offsets: np.ndarray
    drives: np.ndarray
    values: Interval = (0.0, 1.0)
    interval: Interval = (-np.inf, np.inf)  # the fields on which it was fitted

    @property
    def pulses(self) -> int:
        return len(self.times)

    @in_double
    def __call__(self, field: Any, field_errors: Any = 0.0) -> np.ndarray:
        """The function at each field. `field_errors` broadcasts to `(*field.shape, pulses)`."""
        self.check_covers(np.min(field), np.max(field))
        fields = np.asarray(field, float)[..., None] + np.broadcast_to(
            field_errors, (*np.shape(field), self.pulses)
        )
        fields = as_finite(fields.reshape(-1, self.pulses), "field", 2)
        model = _layers([self], np.ones((1, 1)), np.zeros(1))
        z = map_in_batches(lambda rows: _z_at(model, fields[rows]), len(fields), _BATCH_PULSES // self.pulses)
        return self.decode(z).reshape(np.shape(field))

    def check_covers(self, lowest: float, highest: float) -> None:
        low, high = self.interval
        if max(low - lowest, highest - high) > 1e-9 * (high - low):
            raise ValueError(
                f"Fields run from {lowest:.6g} to {highest:.6g}, but the activation was fitted only on "
                f"({low:.6g}, {high:.6g})."
            )

    def decode(self, z: Any) -> np.ndarray:
        """An output's <Z> as the function's value."""
        return self.values[0] + (self.values[1] - self.values[0]) * (1 + np.asarray(z)) / 2


@jit
def _z_at(model: Perceptron, fields: jax.Array) -> jax.Array:
    def z(field: jax.Array) -> jax.Array:
        return replace(model, couplings=model.couplings * field[:, None, None]).expect(np.eye(2)[:1])[0, 0, 0]

    return jax.vmap(z)(fields)


def native_activation(drive: float = np.pi, tau: float = 1.0) -> Activation:
    """One pulse: P(0) = 1 - (drive sin(w tau) / w)**2, with w**2 = h**2 + drive**2."""
    return Activation(np.zeros(2), np.array([tau]), np.zeros(1), np.array([drive * tau]))


def fit_activation(
    function: Function,
    interval: Interval = (-np.pi, np.pi),
    *,
    values: Interval = (0.0, 1.0),
    tolerance: float = 1e-5,
    pulses: int | None = None,
) -> Activation:
    """Any function on an interval, by quantum signal processing.

    Args:
        function: Takes fields, and must stay within `values` on the interval.
        interval: The fields on which it is matched.
        values: What P(0) = 0 and P(0) = 1 stand for.
        tolerance: The largest error in P(0), at 4,097 even steps. The fewest pulses that meet it are used.
        pulses: A number of pulses to use instead, whatever the error.

    Examples:
        >>> sigmoid = fit_activation(expit)
        >>> sigmoid.pulses, sigmoid([0.7]).round(4).tolist()
        (9, [0.6682])
    """
    x = np.linspace(-1, 1, _CHECK_POINTS)
    targets = _probabilities(function, interval, values, x)
    x = -np.sin(_SWING * x)

    def fit(degree: int) -> tuple[np.ndarray, float]:
        step = 1 << max(0, (_CHECK_POINTS // (16 * degree + 100)).bit_length() - 1)
        rotations = rotation_angles(fit_probability(x[::step], targets[::step], degree))
        return rotations, abs(probability_of(rotations, x) - targets).max()

    if pulses is None:
        check_positive(tolerance, "tolerance")
        rotations = _shortest(fit, tolerance)
    else:
        check_count(pulses, "pulses")
        if pulses > MAX_PULSES:
            raise ValueError(f"`pulses` can be at most {MAX_PULSES}, got {pulses}.")
        rotations = fit(pulses)[0]
    times = np.full(len(rotations) - 1, _SWING / (interval[1] - interval[0]))
    return Activation(rotations, times, np.pi / 4 - times * np.mean(interval), 0 * times, values, interval)


def _shortest(fit: Callable[[int], tuple[np.ndarray, float]], tolerance: float) -> np.ndarray:
    failed, enough = 0, 12
    while (best := fit(enough))[1] > tolerance:
        if enough == MAX_PULSES:
            raise ValueError(
                f"Even {MAX_PULSES} pulses leave an error of {best[1]:.2g}: the function has a kink or a "
                "jump, or the interval is wide. Raise `tolerance`."
            )
        failed, enough = enough, min(MAX_PULSES, 3 * enough // 2)
    while enough - failed > 1:
        middle = (failed + enough) // 2
        if (trial := fit(middle))[1] <= tolerance:
            best, enough = trial, middle
        else:
            failed = middle
    return best[0]


def fourier_activation(
    function: Function,
    harmonics: int = 15,
    interval: Interval = (-np.pi, np.pi),
    *,
    values: Interval = (0.0, 1.0),
    trotter_steps: int = 1,
    coefficient_noise: float = 0.0,
    seed: int | np.random.Generator | None = None,
) -> Activation:
    """The paper's method: exp(-i f(h) X), with f a Fourier series of arccos(sqrt(P(0))).

    Each harmonic takes 2 `trotter_steps` + 1 pulses. It rings at the interval's ends, so `fit_activation` is
    far more accurate. `coefficient_noise` is the width of Gaussian errors on the series' coefficients.
    """
    check_count(harmonics, "harmonics")
    check_count(trotter_steps, "trotter_steps")
    check_positive(coefficient_noise, "coefficient_noise", or_zero=True)
    x = np.linspace(-1, 1, max(_CHECK_POINTS, 32 * harmonics))
    angle = np.arccos(np.sqrt(_probabilities(function, interval, values, x)))
    series = np.trapezoid(
        angle * np.exp(1j * np.pi * np.arange(harmonics + 1)[:, None] * x), x
    )  # a_k + i b_k
    series += np.random.default_rng(seed).normal(0, coefficient_noise, (len(series), 2)) @ np.array([1, 1j])

    # r cos(2 theta) X is the mean of X turned about Z by +2 theta and by -2 theta.
    pattern = np.array([1, *[-2, 2] * trotter_steps]) - np.eye(2 * trotter_steps + 1)[-1]
    rotations, times, offsets = [series[0].real / 2], [], []
    for k, coefficient in enumerate(series[1:], 1):
        rate = k * np.pi / (interval[1] - interval[0])
        rotations += [abs(coefficient) / (2 * trotter_steps)] * (2 * trotter_steps) + [0]
        times += list(pattern * rate)
        offsets += list(pattern * -(rate * np.mean(interval) + np.angle(coefficient) / 2))
    return Activation(
        np.array(rotations), np.array(times), np.array(offsets), np.zeros(len(times)), values, interval
    )


def _probabilities(function: Function, interval: Interval, values: Interval, x: np.ndarray) -> np.ndarray:
    """The function as P(0), where `x` from -1 to 1 runs over the interval."""
    for name, pair in ("interval", interval), ("values", values):
        if as_finite(pair, name, 1).shape != (2,) or pair[0] >= pair[1]:
            raise ValueError(f"`{name}` must be a lower and a higher number, got {pair}.")
    fields = np.interp(x, (-1, 1), interval)
    with np.errstate(all="ignore"):
        targets = np.array([function(field) for field in fields], float)
    if not np.isfinite(targets).all():
        raise ValueError(f"The function is unbounded or undefined at {fields[~np.isfinite(targets)][0]:.6g}.")
    probabilities = (targets - values[0]) / (values[1] - values[0])
    if abs(probabilities - 0.5).max() > 0.5 + 1e-9:
        raise ValueError(
            f"The function runs from {targets.min():.6g} to {targets.max():.6g}, but a probability is "
            f"bounded: it stands for {values[0]:g} to {values[1]:g}. Set `values` to the function's range. "
            "An unbounded function cannot be an activation."
        )
    return probabilities.clip(0, 1)


def from_classical(
    weights: Any,
    biases: Any,
    activation: Function | Activation | Sequence[Function | Activation] = expit,
    *,
    spins: bool = False,
    tolerance: float = 1e-5,
) -> Perceptron:
    """The perceptron whose output m has P(0) = activation(weights[m] . x + biases[m]) on the basis state x.

    Args:
        weights: Shape `(outputs, inputs)`, like scikit-learn's `coef_`.
        biases: Shape `(outputs,)`.
        activation: One for all outputs, or one for each. A function must stay within [0, 1], and is fitted
            over every field that can occur. For another range, fit an `Activation` and use its `decode`.
        spins: Whether x is the inputs' Z values, +1 and -1, and not their bits.
        tolerance: As in `fit_activation`.
    """
    weights, biases = as_finite(weights, "weights", 2), as_finite(biases, "biases", 1)
    each = [activation] * len(weights) if callable(activation) else list(activation)
    if not len(weights) == len(biases) == len(each):
        raise ValueError(
            f"The sizes differ: {len(weights)} rows of weights, {len(biases)} biases, {len(each)} "
            "activations."
        )
    if not spins:
        weights, biases = -weights / 2, biases + weights.sum(1) / 2
    reaches = np.maximum(abs(weights).sum(1), 1e-6)
    fitted = [
        one
        if isinstance(one, Activation)
        else fit_activation(one, (bias - reach, bias + reach), tolerance=tolerance)
        for one, bias, reach in zip(each, biases, reaches, strict=True)
    ]
    for one, bias, reach in zip(fitted, biases, reaches, strict=True):
        one.check_covers(bias - reach, bias + reach)
    return _layers(fitted, weights, biases)


@in_double
def _layers(activations: Sequence[Activation], weights: np.ndarray, biases: np.ndarray) -> Perceptron:
    """Shorter sequences idle at the end."""
    n_outputs, n_inputs = weights.shape
    n_layers = max(each.pulses for each in activations)
    angles = np.zeros((n_layers, 2, n_inputs + n_outputs, 3))
    times, offsets, drives = np.zeros((3, n_layers, n_outputs))
    for m, each in enumerate(activations):
        used = slice(each.pulses)
        angles[0, 0, n_inputs + m, 1], angles[used, 1, n_inputs + m, 1] = (
            each.rotations[0],
            each.rotations[1:],
        )
        times[used, m], offsets[used, m], drives[used, m] = each.times, each.offsets, each.drives
    return Perceptron.from_arrays(
        angles=angles,
        couplings=times[..., None] * weights,
        detuning=-times * biases - offsets,
        drive=drives,
        taus=[1.0],
    )
