"""Paper 2, section V: telling noisy Z2, Z3, Z4 and disordered states apart (figures 3 to 5)."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from qperceptron import datasets
from qperceptron.experiments.results import Claim, Results
from qperceptron.io.pages import panels
from qperceptron.learn import QPClassifier, baseline_accuracies
from qperceptron.model import Perceptron, ProductStates

Pair = tuple[str, str]

TAUS = tuple(step / 10 for step in range(1, 11))
SEEDS = (0, 1, 2)
_ORDERED: tuple[Pair, ...] = (("Z2", "Z3"), ("Z2", "Z4"), ("Z3", "Z4"))
_DISORDER: Pair = ("Z2", "disordered")
_ERRORS = (0.25, 0.3, 0.35, 0.4, 0.45)
_TARGETS = {pair: {0.3: 0.995, 0.45: 0.97} for pair in _ORDERED} | {_DISORDER: {0.3: 0.97, 0.45: 0.9}}
_SWEPT = {"figure4": ("Z2", "Z4"), "figure5": _DISORDER}
_POINTS_SHOWN = 200
# With 72 training states, one perceptron's accuracy varies by a point with its start. Averaging five did best
# among the remedies tried on 24 other seeds, numbered from 100.
_MEMBERS = 5


@dataclass(frozen=True)
class Trial:
    accuracy: float
    single: float  # the members' mean accuracy, each on its own
    baseline: float
    outputs: np.ndarray
    labels: np.ndarray


def trial(pair: Pair, error: float, seed: int) -> Trial:
    """Train on 72 states, and test on 2,000 others."""
    rng = np.random.default_rng(seed)
    training, test = (datasets.phases(pair, count, error=error, seed=rng) for count in (36, 1000))
    members = [_trained_perceptron(*training, rng) for _ in range(_MEMBERS)]
    scores = np.array([member.decision_function(test[0]) / 2 for member in members])
    truth = test[1] == members[0].classes_[1]
    *_, baseline = baseline_accuracies(*training, *test, "states").values()
    return Trial(
        accuracy=float(np.mean((scores.mean(0) > 0) == truth)),
        single=float(np.mean((scores > 0) == truth)),
        baseline=baseline,
        outputs=np.tanh(scores.mean(0)),
        labels=test[1],
    )


def _trained_perceptron(states: ProductStates, labels: np.ndarray, rng: np.random.Generator) -> QPClassifier:
    start = Perceptron.random(8, n_layers=2, taus=TAUS, seed=rng).freeze("taus")
    return QPClassifier(
        "states", model=start, readout="tanh", learning_rate=0.1, epochs=40, random_state=rng
    ).fit(states, labels)


def run() -> Results:
    trials = {
        (pair, error): [trial(pair, error, seed) for seed in SEEDS]
        for pair, targets in _TARGETS.items()
        for error in (_ERRORS if pair in _SWEPT.values() else targets)
    }
    claims = [
        Claim.at_least(
            f"{_title(pair)} at {error:.0%} error: test accuracy",
            paper="high" if error == 0.3 else "falls with noise" if pair in _SWEPT.values() else "not run",
            ours=np.mean([each.accuracy for each in trials[pair, error]]),
            target=target,
            why=f"The paper's text gives no numbers. We average the scores of {_MEMBERS} perceptrons.",
        )
        for pair, targets in _TARGETS.items()
        for error, target in targets.items()
    ]
    runs = [
        {
            "classes": pair,
            "error": error,
            "accuracy_by_seed": [each.accuracy for each in group],
            "single_perceptron_by_seed": [each.single for each in group],
            "baseline_by_seed": [each.baseline for each in group],
        }
        for (pair, error), group in trials.items()
    ]
    return Results(
        title="Phases (paper 2, section V)",
        method="8 inputs, 1 output, 2 layers, 10 times from 0.1 to 1, tanh readout, square loss, Adam. "
        f"The Hamiltonian is trained too, and the scores of {_MEMBERS} such perceptrons are averaged. "
        "72 training and 2,000 test states; means of 3 seeds.",
        claims=claims,
        notes=[
            "One perceptron alone scores, at 45% error: "
            + ", ".join(
                f"{_title(pair)} {np.mean([each.single for each in trials[pair, 0.45]]):.1%}"
                for pair in _TARGETS
            )
            + ".",
            "The baseline is logistic regression on each qubit's Bloch vector and every <ZZ>. "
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
            rows = np.flatnonzero(first.labels[:_POINTS_SHOWN] == name)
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
        ("accuracy", f"Mean of {_MEMBERS} perceptrons", "o-"),
        ("single", "One perceptron", "^:"),
        ("baseline", "Logistic regression", "s--"),
    ):
        values = 100 * np.array([[getattr(each, field) for each in trials[pair, error]] for error in _ERRORS])
        axes.plot(errors, values.mean(1), style, label=label)
        axes.fill_between(errors, values.min(1), values.max(1), alpha=0.15)
    axes.set(
        xlabel="Probability amplitude error (%)",
        ylabel="Test accuracy (%)",
        xticks=errors,
    )
    axes.legend(title="Mean and range of 3 seeds")
    return figure
