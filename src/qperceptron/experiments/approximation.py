"""Paper 2, section VII: the error of approximating a function."""

import numpy as np

from qperceptron.experiments.results import Claim, Results
from qperceptron.io.pages import panels
from qperceptron.protocols import Approximator, Reservoir, Spectrum

_BLOCKS = np.array([4, 8, 16, 32, 64, 128])
_DIMENSIONS = (1, 2, 8)
_DRAWS, _POINTS = 200, 16
_FITTED_BLOCKS = (4, 16, 64)


def run() -> Results:
    rng = np.random.default_rng(0)
    figure, axes = panels("Approximating exp(-π |x - c|²)", len(_DIMENSIONS), sharey=True)
    claims, measurements = [], {}
    for each, d in zip(axes, _DIMENSIONS, strict=True):
        spectrum = Spectrum.gaussian(np.full(d, 0.3 / np.sqrt(d)))
        bounds = np.array([spectrum.error_bound(n) for n in _BLOCKS])
        squares = [
            [
                _squared_error(Approximator.construct(spectrum, n, seed=rng), d, _POINTS, rng)
                for _ in range(_DRAWS)
            ]
            for n in _BLOCKS
        ]
        errors, samples = np.sqrt(np.mean(squares, 1)), _samples(d, 512, rng)
        fitted: dict[str, list[Approximator | Reservoir]] = {
            "Trained": [Approximator.fit(*samples, n, epochs=40, seed=rng) for n in _FITTED_BLOCKS],
            "Reservoir": [Reservoir.fit(*samples, n, seed=rng) for n in _FITTED_BLOCKS],
        }
        fitted_errors = {
            name: [_squared_error(model, d, 512, rng) ** 0.5 for model in models]
            for name, models in fitted.items()
        }
        measurements[f"{d} dimensions"] = {
            "blocks": _BLOCKS,
            "constructed": errors,
            "fitted_blocks": _FITTED_BLOCKS,
            **fitted_errors,
        }
        claims += [
            Claim.near(
                f"Dimension {d}: log-log slope of the error in n",
                paper=-0.5,
                ours=np.polyfit(np.log(_BLOCKS), np.log(errors), 1)[0],
                target=-0.5,
                tolerance=0.05,
                why="They agree, within sampling error.",
            ),
            Claim.at_most(
                f"Dimension {d}: largest mean error, over the bound",
                paper="a lower bound",
                ours=(errors / bounds).max(),
                target=1.0,
                why="It is an upper bound, and needs R to be at least L1.",
            ),
        ]
        each.loglog(_BLOCKS, bounds, "k:", label="Bound")
        each.loglog(_BLOCKS, errors, "o-", label="Constructed")
        for name, values in fitted_errors.items():
            each.loglog(_FITTED_BLOCKS, values, "s-", label=name)
        each.set(title=f"Dimension {d}", xlabel="Blocks n")
    axes[0].set_ylabel("Root mean square error")
    axes[0].legend()
    return Results(
        title="Function approximation (paper 2, section VII)",
        method="Points are uniform in a cube of half-diagonal 1. Every value comes from n perceptron "
        f"layers. Constructed parameters: {_DRAWS} draws, each on {_POINTS} new points. Trained and "
        "reservoir models: one fit to 512 points, tested on 512 others.",
        claims=claims,
        notes=[
            "The paper has no experiment for this theorem. The bound holds for the mean over draws; one "
            "draw can exceed it."
        ],
        measurements=measurements,
        figures={"error": figure},
    )


def _samples(dimensions: int, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    points = rng.uniform(-1, 1, (count, dimensions))
    return points / np.sqrt(dimensions), np.exp(-np.pi * ((points - 0.3) ** 2).mean(1))


def _squared_error(
    model: Approximator | Reservoir, dimensions: int, count: int, rng: np.random.Generator
) -> float:
    points, values = _samples(dimensions, count, rng)
    return float(np.mean((model.predict(points) - values) ** 2))
