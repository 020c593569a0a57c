"""Approximating real functions with paper 2's circuit (section VII and appendix D)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from sklearn.linear_model import RidgeCV

from qperceptron.learn import train
from qperceptron.limits import check_fits
from qperceptron.model import Perceptron
from qperceptron.model.arrays import Array, as_finite, check_count, check_positive, in_double, map_in_batches
from qperceptron.protocols.blocks import block_cosines, block_perceptron, output_parity, padded_size

Seed = int | np.random.Generator | None

MAX_BLOCKS = 4096
_BATCH_LAYERS = 1 << 15
_UNRESOLVED = 0.1  # of the function's range: the most that a grid may miss between its points
_PROBES = 256


@dataclass(frozen=True)
class Spectrum:
    """A function's Fourier transform F, with f(x) = integral F(xi) exp(2 pi i xi . x).

    `l1` is the integral of |F|. `sample(rng, n)` draws frequencies `(n, dimensions)` with density |F| / l1,
    and returns them with the phases of F there. `grid_error` is the root mean square gap between the
    function and the one that has this spectrum.
    """

    l1: float
    sample: Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]
    grid_error: float = 0.0

    @classmethod
    def gaussian(cls, centre: Any) -> "Spectrum":
        """That of exp(-pi |x - centre|**2), in any number of dimensions."""
        centre = as_finite(centre, "centre", 1)

        def sample(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
            frequencies = rng.normal(0, (2 * np.pi) ** -0.5, (n, len(centre)))
            return frequencies, -2 * np.pi * frequencies @ centre

        return cls(1.0, sample)

    @classmethod
    def on_grid(cls, function: Callable[[np.ndarray], Any], box: Any, points: int = 64) -> "Spectrum":
        """That of a function of points `(rows, dimensions)`, within each dimension's (low, high) in `box`.

        The function is mirrored at the box's faces, so it need not be periodic. It is also probed between the
        grid's points: what the grid misses there goes into `error_bound`, and more than a tenth of the
        function's range is refused.
        """
        box = as_finite(box, "box", 2)
        check_count(points, "points", least=2)
        if box.shape[1] != 2 or (box[:, 0] >= box[:, 1]).any():
            raise ValueError(
                f"`box` must hold a lower and a higher number for each dimension, got {box.tolist()}."
            )
        check_fits(64 * (2 * points) ** len(box), f"A grid in {len(box)} dimensions", "Use fewer `points`.")
        grid = np.stack(
            np.meshgrid(*[np.linspace(low, high, points + 1) for low, high in box], indexing="ij"), -1
        )
        values = _bounded_values(function, grid.reshape(-1, len(box)), box, points).reshape(grid.shape[:-1])
        series = np.fft.fftn(np.pad(values, (0, points - 1), "reflect"), norm="forward")
        l1, shares = float(abs(series).sum()), np.random.default_rng(0).random((_PROBES, len(box)))
        probed = np.ravel(function(box[:, 0] + shares * (box[:, 1] - box[:, 0])))
        grid_error = float(np.sqrt(np.mean((_series_at(series, shares) - probed) ** 2)))
        if not grid_error <= _UNRESOLVED * np.ptp(np.append(values, probed)) + 1e-12 * l1:
            raise ValueError(
                f"A grid of {points} points does not resolve the function: between them it is off by "
                f"{grid_error:.2g}. Raise `points`, or use a smaller `box`."
            )
        if not l1:
            raise ValueError("The function is zero everywhere on the grid.")

        def sample(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
            drawn = np.unravel_index(rng.choice(series.size, n, p=abs(series).ravel() / l1), series.shape)
            frequencies = points * np.fft.fftfreq(2 * points)[np.transpose(drawn)] / (box[:, 1] - box[:, 0])
            return frequencies, np.angle(series[drawn]) - 2 * np.pi * frequencies @ box[:, 0]

        return cls(l1, sample, grid_error)

    def error_bound(self, n_blocks: int) -> float:
        """On the root mean square error over draws: l1 / sqrt(n), with `grid_error`. A draw can pass it."""
        return float(np.hypot(self.l1 / n_blocks**0.5, self.grid_error))


def _series_at(series: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """A mirrored function's Fourier series, at points that are given as shares of each side of the box."""
    harmonics = np.fft.fftfreq(len(series), 1 / len(series))

    def at(point: np.ndarray) -> np.ndarray:
        return reduce(np.dot, np.exp(1j * np.pi * np.outer(point[::-1], harmonics)), series).real

    return np.array(list(map(at, shares)))


def _bounded_values(
    function: Callable[[np.ndarray], Any], grid: np.ndarray, box: np.ndarray, points: int
) -> np.ndarray:
    """The function on the grid. A pole between its points shows when zooming in on the largest value."""
    steps = (np.indices([5] * len(box)).reshape(len(box), -1).T - 2) * (box[:, 1] - box[:, 0]) / (2 * points)
    with np.errstate(all="ignore"):
        near, found = grid, np.asarray(function(grid), float).reshape(len(grid))
        values = found
        for zoom in range(12):
            peak = near[abs(found).argmax()]  # NaN counts as the largest
            if not abs(found).max() <= 10 * abs(values).max() < np.inf:
                raise ValueError(f"The function is unbounded or undefined near {peak.round(4).tolist()}.")
            near = (peak + steps / 2**zoom).clip(box[:, 0], box[:, 1])
            found = np.ravel(function(near))
    return values


class Approximator(eqx.Module):
    """f(x) = (scale / n) sum_i cos(mixing_i) cos(phases_i + frequencies_i . x), read from two outputs."""

    frequencies: Array  # (n, dimensions), in radians for each unit of x
    phases: Array
    mixing: Array
    scale: Any
    offset: Any = 0.0  # added afterwards, so that the circuit need not spend its range on a constant

    @classmethod
    def construct(
        cls, spectrum: Spectrum, n_blocks: int, *, scale: float | None = None, seed: Seed = None
    ) -> "Approximator":
        """Parameters drawn from the spectrum, which meet its `error_bound` with no training."""
        _check_blocks(n_blocks)
        if not 0 < spectrum.l1 < np.inf:
            raise ValueError(
                f"The spectrum's l1 is {spectrum.l1}: an unbounded function cannot be approximated."
            )
        scale = spectrum.l1 if scale is None else scale
        if not scale >= spectrum.l1:
            raise ValueError(
                f"`scale` bounds the output, and must be at least l1 = {spectrum.l1:.6g}; got {scale}."
            )
        frequencies, phases = spectrum.sample(np.random.default_rng(seed), n_blocks)
        return cls(
            2 * np.pi * frequencies,
            phases,
            np.full(n_blocks, np.arccos(spectrum.l1 / scale)),
            np.float64(scale),
        )

    @classmethod
    @in_double
    def fit(
        cls, X: Any, y: Any, n_blocks: int = 16, *, epochs: int = 300, seed: Seed = None
    ) -> "Approximator":
        """Parameters trained through the perceptron, on `X` `(rows, dimensions)` and `y` `(rows,)`."""
        X, y = _as_samples(X, y)
        _check_blocks(n_blocks)
        rng = np.random.default_rng(seed)
        # Standard units make one learning rate fit all data.
        centre, spread, size = X.mean(0), _spread(X), np.ptp(y) / 2 or 1.0
        directions = rng.normal(size=(n_blocks, X.shape[1]))
        lengths = np.linspace(0.5, _finest_frequency(X), n_blocks) / np.linalg.norm(directions, axis=1)
        start = cls(
            directions * lengths[:, None],
            rng.uniform(0, 2 * np.pi, n_blocks),
            np.full(n_blocks, 1.5),
            np.array(2.0),
        )
        data = (X - centre) / spread, (y - y.mean()) / size
        steps = epochs * -(-len(y) // 128)

        def rate(step: int) -> float:
            return 0.1 * (1 - step / steps)

        found = train(
            start, _square_loss, data, learning_rate=rate, epochs=epochs, batch_size=128, seed=rng
        ).model
        frequencies = np.asarray(found.frequencies) / spread
        return cls(
            frequencies, found.phases - frequencies @ centre, found.mixing, size * found.scale, y.mean()
        )

    @in_double
    def predict(self, X: Any) -> np.ndarray:
        """The function at each row of `X`, from the engine."""
        X = _as_points(X, self.frequencies.shape[1])
        return map_in_batches(lambda rows: self(X[rows]), len(X), _BATCH_LAYERS // len(self.phases))

    def __call__(self, X: Any) -> jax.Array:
        """`predict` without checks, for JAX to trace."""
        angles = self._angles(X)
        return self.offset + self.scale * angles.shape[2] / len(self.phases) * output_parity(angles)

    @in_double
    def perceptron(self, x: Any) -> Perceptron:
        """The layers that encode one point."""
        return block_perceptron(self._angles(_as_points([x], self.frequencies.shape[1]))[0])

    def _angles(self, X: Any) -> jax.Array:
        """Blocks that fill up a power of two have the angle pi / 2, and so add nothing."""
        fields = jnp.matmul(X, self.frequencies.T, precision="highest") + self.phases[None]
        angles = jnp.stack([-fields, jnp.broadcast_to(self.mixing, fields.shape)], 1)
        spare = padded_size(len(self.phases)) - len(self.phases)
        return jnp.pad(angles, ((0, 0), (0, 0), (0, spare)), constant_values=np.pi / 2)


def _square_loss(approximator: Approximator, X: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.mean((approximator(X) - y) ** 2)


@dataclass(frozen=True)
class Reservoir:
    """The variant with random, fixed blocks on one output. Only a linear readout of the blocks is fitted."""

    frequencies: np.ndarray
    phases: np.ndarray
    weights: np.ndarray
    offset: float = 0.0

    @classmethod
    def fit(
        cls,
        X: Any,
        y: Any,
        n_blocks: int = 64,
        *,
        bandwidth: float | None = None,
        seed: Seed = None,
    ) -> "Reservoir":
        """Frequencies are normal, with `bandwidth` cycles for each unit of x. Phases are 0 or pi / 2.

        Leave-one-out validation chooses the readout's ridge penalty, and the bandwidth unless it is given.
        """
        X, y = _as_samples(X, y)
        _check_blocks(n_blocks)
        if bandwidth is None:
            widths = np.geomspace(0.25, _finest_frequency(X), 6)[:, None] / (_spread(X) * np.sqrt(X.shape[1]))
        else:
            check_positive(bandwidth, "bandwidth")
            widths = np.full((1, 1), 2 * np.pi * bandwidth)
        rng = np.random.default_rng(seed)
        directions, phases = (
            rng.normal(size=(n_blocks, X.shape[1])),
            np.pi / 2 * rng.integers(2, size=n_blocks),
        )

        def fitted(width: np.ndarray) -> tuple[float, Reservoir]:
            blank = cls(directions * width, phases, np.zeros(n_blocks))
            readout = RidgeCV(np.logspace(-8, 3, 12)).fit(blank.features(X), y)
            return readout.best_score_, replace(blank, weights=readout.coef_, offset=readout.intercept_)

        return max(map(fitted, widths), key=lambda each: each[0])[1]

    @in_double
    def features(self, X: Any) -> np.ndarray:
        """cos(phases + frequencies . x), shape `(rows, n)`, from measuring the inputs and the output."""
        X, n = _as_points(X, self.frequencies.shape[1]), len(self.phases)

        def measure(rows: np.ndarray) -> jax.Array:
            angles = -(X[rows] @ self.frequencies.T + self.phases)
            return block_cosines(np.pad(angles, ((0, 0), (0, padded_size(n) - n))))[:, :n]

        return map_in_batches(measure, len(X), _BATCH_LAYERS // n)

    def predict(self, X: Any) -> np.ndarray:
        return self.features(X) @ self.weights + self.offset


def _spread(X: np.ndarray) -> np.ndarray:
    return np.where(X.std(0) > 0, X.std(0), 1)


def _finest_frequency(X: np.ndarray) -> float:
    """In radians for each standard deviation: more points along an axis resolve finer detail."""
    return float(np.clip(len(X) ** (1 / X.shape[1]) / 6, 3, 16))


def _check_blocks(n_blocks: int) -> None:
    check_count(n_blocks, "n_blocks")
    if n_blocks > MAX_BLOCKS:
        raise ValueError(f"`n_blocks` can be at most {MAX_BLOCKS}, got {n_blocks}.")


def _as_points(X: Any, dimensions: int) -> np.ndarray:
    X = as_finite(X, "X", 2)
    if X.shape[1] != dimensions:
        raise ValueError(f"The function takes {dimensions} dimensions, but `X` has {X.shape[1]}.")
    return X


def _as_samples(X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    X, y = as_finite(X, "X", 2), as_finite(y, "y", 1)
    if len(X) != len(y):
        raise ValueError(f"The sizes differ: `X` has {len(X)} rows, and `y` has {len(y)}.")
    return X, y
