"""Sensing by time reversal: twist, pick up a signal, and untwist (paper 1, section V.4)."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

from qperceptron.compiling import jit
from qperceptron.model import Perceptron, SymmetricStates
from qperceptron.model.arrays import Array, as_finite, check_count, check_positive, in_double

_FEW_INPUTS = 100
_READOUT_COUPLINGS = 16


class Sensitivity(NamedTuple):
    """Each uncertainty is that of the signal, in radians, from one run: the noise divided by the slope."""

    amplification: float  # m, in <S_y> = m signal N / 2
    gain_db: float  # 20 log10 |m|
    direct: float  # measuring S_y on all inputs
    through_output: float  # measuring the output qubit alone
    readout_coupling: float  # that of the last pulse, which copies the signal to the output
    standard_limit: float  # 1 / sqrt(N): unentangled inputs
    heisenberg_limit: float  # 1 / N


class Sensor(eqx.Module):
    """Layers of a twist and a turn, then the signal exp(-i signal S_y), then the same layers backwards.

    Inputs and output start in |+>. A twist is a pulse of the full Hamiltonian, for a time 1, with equal
    couplings; for a large `drive` it is exp(-i mu S_z**2), with mu = 2 coupling**2 / drive. A turn is exp(-i
    turn S_x). A Y gate on the output reverses time exactly.
    """

    couplings: Array
    turns: Array
    drive: float
    n_inputs: int = eqx.field(static=True)

    @classmethod
    def from_twists(cls, n_inputs: int, twists: Any, turns: Any, drive: float = 50.0) -> "Sensor":
        """`twists` are each layer's mu, and `drive` is the drive times the pulse's length."""
        twists, turns = as_finite(twists, "twists", 1), as_finite(turns, "turns", 1)
        check_count(n_inputs, "n_inputs", least=2)
        check_positive(drive, "drive")
        if twists.shape != turns.shape or (twists < 0).any():
            raise ValueError(
                f"Each of the {len(turns)} turns needs a twist of at least 0, got {twists.tolist()}."
            )
        return cls(np.sqrt(twists * drive / 2), turns, float(drive), n_inputs)

    def perceptron(self, signal: Any, readout_coupling: Any = None) -> Perceptron:
        """The protocol, for inputs in |0>. With `readout_coupling`, a last pulse copies S_y to the output."""
        depth = len(self.turns)
        angles = jnp.zeros((2 * depth + 2, 2, 2, 3))  # the inputs' shared angles, and the output's
        angles = angles.at[0, 0].set(jnp.stack([_about_y(np.pi / 2)] * 2))
        angles = angles.at[:depth, 1, 0, 1].set(self.turns / 2)
        angles = angles.at[depth, 0].set(jnp.stack([_about_y(signal), _about_y(np.pi)]))
        angles = angles.at[depth + 1 : -1, 0, 0, 1].set(-self.turns[::-1] / 2)
        angles = angles.at[-1, 0, 0, 1].set(np.pi / 4)
        idle, last = jnp.zeros(1), jnp.full(1, 0.0 if readout_coupling is None else readout_coupling)
        couplings = jnp.concatenate([self.couplings, idle, self.couplings[::-1], last])
        drive = jnp.concatenate([jnp.full(depth, self.drive), idle] * 2)[:, None]
        used = slice(-1 if readout_coupling is None else None)
        arrays = angles[used], couplings[used, None, None], 0 * drive[used], drive[used], jnp.ones(1)
        return Perceptron(*arrays, n_inputs=self.n_inputs, n_outputs=1, n_layers=len(arrays[0]))

    @in_double
    def response(self, signals: Any) -> np.ndarray:
        """<S_y> / (N / 2) at each signal. Its slope at 0 is the amplification."""
        return np.asarray(_responses(_traceable(self), as_finite(signals, "signals", 1)))

    @in_double
    def sensitivity(self, *, detection_noise: float = 0.0, output_error: float = 0.0) -> Sensitivity:
        """The amplification, and the uncertainty that is left with projection and detection noise.

        Args:
            detection_noise: The standard deviation that detection adds to S_y, in the direct readout.
            output_error: The chance of misreading the output qubit.
        """
        check_positive(detection_noise, "detection_noise", or_zero=True)
        if not 0 <= output_error < 0.5:
            raise ValueError(f"`output_error` must be at least 0 and below 0.5, got {output_error}.")
        n = self.n_inputs
        # Too weak a last pulse hardly turns the output, and the turns of too strong a one average away.
        couplings = np.linspace(-1, 1, 2 * _READOUT_COUPLINGS) / np.sqrt(n)
        (y, pair, output), (slope, _, output_slope) = _readings(_traceable(self), couplings)
        variance = (n + n * (n - 1) * pair[0] - (n * y[0]) ** 2) / 4 + detection_noise**2
        contrast, slope = 1 - 2 * output_error, slope[0]
        through_output = jnp.sqrt(1 - (contrast * output) ** 2) / abs(contrast * output_slope)
        return Sensitivity(
            amplification=float(slope),
            gain_db=float(20 * jnp.log10(abs(slope))),
            direct=float(jnp.sqrt(variance) / abs(slope * n / 2)),
            through_output=float(through_output.min()),
            readout_coupling=float(couplings[int(through_output.argmin())]),
            standard_limit=n**-0.5,
            heisenberg_limit=1 / n,
        )


def _about_y(angle: Any) -> jax.Array:
    return jnp.array([-np.pi / 4, angle / 2, np.pi / 4])


def _traceable(sensor: Sensor) -> Sensor:
    return jax.tree.map(lambda leaf: np.asarray(leaf, float), sensor)


def _measure(sensor: Sensor, signal: Any, words: list[str], readout_coupling: Any = None) -> jax.Array:
    zeros = SymmetricStates(np.eye(1, sensor.n_inputs + 1))
    return sensor.perceptron(signal, readout_coupling).expect(zeros, observables=words)[0, 0]


@jit
def _responses(sensor: Sensor, signals: jax.Array) -> jax.Array:
    return jax.vmap(lambda signal: _measure(sensor, signal, ["Y0"])[0])(signals)


@jit
@partial(jax.vmap, in_axes=(None, 0), out_axes=1)
def _readings(sensor: Sensor, readout_coupling: jax.Array) -> Any:
    """<Y_0>, <Y_0 Y_1> and the output's <Y> at zero signal, and their slopes.

    The last layer turns each input's Y into Z, which its pulse then leaves alone.
    """
    words = ["Z0", "Z0 Z1", f"Y{sensor.n_inputs}"]
    return jax.jvp(lambda signal: _measure(sensor, signal, words, readout_coupling), (0.0,), (1.0,))


@jit
@jax.value_and_grad
def _loss(point: jax.Array, template: Sensor) -> jax.Array:
    """Minus m**2 / N. The response is 0 at 0, so one small signal gives its slope m."""
    scales, turns = point.reshape(2, -1)
    signal = 1e-3 / template.n_inputs
    sensor = replace(template, couplings=scales * template.couplings, turns=turns)
    return -((_measure(sensor, signal, ["Y0"])[0] / signal) ** 2) / template.n_inputs


@in_double
def optimise_sensors(
    n_inputs: int,
    n_layers: int = 1,
    drive: float = 50.0,
    *,
    turn: bool = True,
    starts: int | None = None,
    seed: int | np.random.Generator | None = 0,
) -> list[Sensor]:
    """The sensor with the largest |amplification| found, for each depth from 1 to `n_layers`.

    Args:
        n_inputs: N. The symmetric engine reaches a few thousand.
        n_layers: The greatest depth.
        drive: The drive times the pulse's length. It should be well above sqrt(N).
        turn: False gives one-axis twisting, and True twist-and-turn.
        starts: Searches at each depth; by default 24, or 2 past 100 inputs. There are many local optima.
        seed: For the starting points.
    """
    check_count(n_inputs, "n_inputs", least=3)
    check_count(n_layers, "n_layers")
    starts = (24 if n_inputs <= _FEW_INPUTS else 2) if starts is None else starts
    check_count(starts, "starts")
    rng = np.random.default_rng(seed)
    template = _template(n_inputs, n_layers, drive)
    sensors, best = [], np.outer([1.0, 0.0], np.eye(n_layers)[0])
    for depth in range(1, n_layers + 1):
        # The last depth's best is the first start, so depth never does worse. Half of the rest grow from it.
        points = [best]
        for count in range(1, starts):
            point = _random_point(n_layers, rng)
            if count % 2 and depth > 1:
                point = np.insert(best[:, :-1], rng.integers(depth), point[:, 0] / 2, axis=1)
            points.append(point)
        searches = (_descend(template, point, depth, turn) for point in points)
        _, best = min(searches, key=lambda found: found[0])
        sensors.append(_sensor(template, best, depth))
    return sensors


@in_double
def sensor_from_random_start(
    n_inputs: int, n_layers: int, drive: float, seed: int | np.random.Generator | None = None
) -> Sensor:
    """One twist-and-turn search of `optimise_sensors`, with no choice among starts."""
    template = _template(n_inputs, n_layers, drive)
    start = _random_point(n_layers, np.random.default_rng(seed))
    return _sensor(template, _descend(template, start, n_layers, turn=True)[1], n_layers)


def _template(n_inputs: int, n_layers: int, drive: float) -> Sensor:
    """The best single twist in every layer. A search's point holds factors on its couplings, and turns."""
    best_twist = np.arctan((n_inputs - 2) ** -0.5)
    return _traceable(Sensor.from_twists(n_inputs, [best_twist] * n_layers, [0] * n_layers, drive))


def _random_point(n_layers: int, rng: np.random.Generator) -> np.ndarray:
    return np.stack([rng.uniform(0.5, 1.3, n_layers), rng.uniform(-np.pi / 2, np.pi / 2, n_layers)])


def _descend(template: Sensor, start: np.ndarray, depth: int, turn: bool) -> tuple[float, np.ndarray]:
    """Layers past `depth` are switched off and not removed, which keeps one compiled shape."""
    free = np.outer([True, turn], np.arange(start.shape[1]) < depth).ravel()

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _loss(point * free, template)
        return float(value), np.asarray(gradient) * free

    result = minimize(
        loss, start.ravel() * free, jac=True, method="L-BFGS-B", options={"maxiter": 150, "ftol": 1e-7}
    )
    return result.fun, (result.x * free).reshape(2, -1)


def _sensor(template: Sensor, point: np.ndarray, depth: int) -> Sensor:
    couplings = abs(point[0] * template.couplings)[:depth]
    return Sensor(couplings, point[1, :depth], float(template.drive), template.n_inputs)
