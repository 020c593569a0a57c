"""Paper 2, section V: telling noisy Z2, Z3, Z4 and disordered states apart (figures 3 to 5)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from qperceptron import datasets
from qperceptron.experiments.results import Claim, Results
from qperceptron.io.pages import panels
from qperceptron.learn import QPClassifier, baseline_accuracies
from qperceptron.model import Perceptron, ProductStates

Pair = tuple[str, str]
Labelled = tuple[ProductStates, np.ndarray]

TAUS = tuple(step / 10 for step in range(1, 11))
_SEEDS = range(10)
_ORDERED: tuple[Pair, ...] = (("Z2", "Z3"), ("Z2", "Z4"), ("Z3", "Z4"))
_DISORDER: Pair = ("Z2", "disordered")
_ERRORS = (0.25, 0.3, 0.35, 0.4, 0.45)
_TARGETS = {pair: {0.3: 0.995, 0.45: 0.97} for pair in _ORDERED} | {_DISORDER: {0.3: 0.97, 0.45: 0.9}}
_SWEPT = {"figure4": ("Z2", "Z4"), "figure5": _DISORDER}
_POINTS_SHOWN = 200


@dataclass(frozen=True)
class Trial:
    accuracy: float
    baseline: float  # the best of `baseline_accuracies`
    outputs: np.ndarray
    labels: np.ndarray


def phase_task(
    pair: Pair, error: float, rng: np.random.Generator, n_test: int = 2000
) -> tuple[Labelled, Labelled]:
    """The paper's 72 training states, and `n_test` others."""
    return datasets.phases(pair, 36, error=error, seed=rng), datasets.phases(
        pair, n_test // 2, error=error, seed=rng
    )


def paper_perceptron(rng: np.random.Generator) -> Perceptron:
    """A random start with the paper's 8 inputs, 2 layers and 10 times."""
    return Perceptron.random(8, n_layers=2, taus=TAUS, seed=rng).freeze("taus")


def trained(start: Any, training: Labelled, rng: np.random.Generator, epochs: int = 40) -> QPClassifier:
    """The paper's tanh readout and square loss, on any model."""
    return QPClassifier(
        "states", model=start, readout="tanh", learning_rate=0.1, epochs=epochs, random_state=rng
    ).fit(*training)


def trial(pair: Pair, error: float, seed: int) -> Trial:
    """One perceptron, from one start."""
    rng = np.random.default_rng(seed)
    training, test = phase_task(pair, error, rng)
    classifier = trained(paper_perceptron(rng), training, rng)
    return Trial(
        accuracy=classifier.score(*test),
        baseline=max(baseline_accuracies(*training, *test, "states").values()),
        outputs=np.tanh(classifier.decision_function(test[0][:_POINTS_SHOWN]) / 2),
        labels=test[1][:_POINTS_SHOWN],
    )


def run() -> Results:
    trials = {
        (pair, error): [trial(pair, error, seed) for seed in _SEEDS]
        for pair, targets in _TARGETS.items()
        for error in (_ERRORS if pair in _SWEPT.values() else targets)
    }
    claims = [
        Claim.at_least(
            f"{_title(pair)} at {error:.0%} error: mean test accuracy of {len(_SEEDS)} single perceptrons",
            paper="high" if error == 0.3 else "falls with noise" if pair in _SWEPT.values() else "not run",
            ours=np.mean([each.accuracy for each in trials[pair, error]]),
            target=target,
            why="The paper's text gives no numbers. The worst seed scores "
            f"{min(each.accuracy for each in trials[pair, error]):.1%}.",
        )
        for pair, targets in _TARGETS.items()
        for error, target in targets.items()
    ]
    runs = [
        {
            "classes": pair,
            "error": error,
            "accuracy_by_seed": [each.accuracy for each in group],
            "baseline_by_seed": [each.baseline for each in group],
        }
        for (pair, error), group in trials.items()
    ]
    return Results(
        title="Phases (paper 2, section V)",
        method="8 inputs, 1 output, 2 layers, 10 times from 0.1 to 1, tanh readout, square loss, Adam. "
        f"The Hamiltonian is trained too. Each of {len(_SEEDS)} seeds draws 72 training states, 2,000 test "
        "states and one start. Expectation values are exact, with no shot noise.",
        claims=claims,
        notes=[
            "The best classical baseline scores, at 45% error: "
            + ", ".join(
                f"{_title(pair)} {np.mean([each.baseline for each in trials[pair, 0.45]]):.1%}"
                for pair in _TARGETS
            )
            + ".",
            "These are product states, so the task shows no quantum advantage.",
        ],
        measurements={"runs": runs},
        figures={"figure3": _outputs_figure(trials)}
        | {name: _accuracy_figure(name, pair, trials) for name, pair in _SWEPT.items()},
    )


def _title(pair: Pair) -> str:
    return " against ".join(pair)


def _outputs_figure(trials: dict[tuple[Pair, float], list[Trial]]) -> Figure:
    title = f"Figure 3: outputs on the first {_POINTS_SHOWN} test states, at 30% error"
    figure, all_axes = panels(title, len(_ORDERED), sharey=True)
    for axes, pair in zip(all_axes, _ORDERED, strict=True):
        first = trials[pair, 0.3][0]
        for name, marker in zip(pair, "o^", strict=True):
            rows = np.flatnonzero(first.labels == name)
            axes.scatter(rows, first.outputs[rows], s=12, marker=marker, label=name)
        axes.axhline(0, color="gray", linewidth=0.8)
        axes.set(title=f"{_title(pair)}: {first.accuracy:.1%}", xlabel="Test state", ylim=(-1.1, 1.1))
        axes.legend(loc="center right")
    figure.axes[0].set_ylabel("tanh(w · r)")
    return figure


def _accuracy_figure(name: str, pair: Pair, trials: dict[tuple[Pair, float], list[Trial]]) -> Figure:
    figure, (axes,) = panels(f"Figure {name[-1]}: {_title(pair)}")
    errors = 100 * np.array(_ERRORS)
    for field, label, style in (
        ("accuracy", "One perceptron", "o-"),
        ("baseline", "Best classical baseline", "s--"),
    ):
        values = 100 * np.array([[getattr(each, field) for each in trials[pair, error]] for error in _ERRORS])
        axes.plot(errors, values.mean(1), style, label=label)
        axes.fill_between(errors, values.min(1), values.max(1), alpha=0.15)
    axes.set(
        xlabel="Probability amplitude error (%)",
        ylabel="Test accuracy (%)",
        xticks=errors,
    )
    axes.legend(title=f"Mean and range of {len(_SEEDS)} seeds")
    return figure
