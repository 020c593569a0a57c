"""Paper 2, section VI and appendix A: four families of states (figure 6), and controls on what is learned."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from qperceptron import datasets
from qperceptron.experiments.phases import TAUS
from qperceptron.experiments.results import Claim, Results
from qperceptron.io.pages import panels
from qperceptron.learn import QPClassifier, baseline_accuracies

SEEDS = (0, 1, 2)
_PAPER = {3: 1.0, 4: 1.0, 8: 0.95}


@dataclass(frozen=True)
class Trial:
    measurements: dict[str, float]
    outputs: np.ndarray
    labels: np.ndarray


def paper_classifier(rng: np.random.Generator) -> QPClassifier:
    return QPClassifier(
        "states", n_layers=4, n_outputs=2, taus=TAUS, readout="tanh", optimizer="adagrad", random_state=rng
    )


def trial(n_inputs: int, seed: int) -> Trial:
    """Train on 144 states, and test on 448 others."""
    rng = np.random.default_rng(seed)
    training, test = (datasets.entanglement_families(n_inputs, count, seed=rng) for count in (36, 112))
    classifier = paper_classifier(rng).fit(*training)
    baseline = max(baseline_accuracies(*training, *test, "states").values())
    on_mixtures = classifier.predict(datasets.branch_mixtures(n_inputs))
    measurements = {
        "accuracy": classifier.score(*test),
        "baseline": baseline,
        "accuracy_after_local_unitaries": classifier.score(
            datasets.randomly_rotated(test[0], seed=rng), test[1]
        ),
        "separable_mixtures_called_entangled": float(np.mean(on_mixtures != "separable")),
    }
    return Trial(measurements, classifier.activations(test[0]), test[1])


def run() -> Results:
    trials = {n_inputs: [trial(n_inputs, seed) for seed in SEEDS] for n_inputs in _PAPER}

    def mean(n_inputs: int, name: str) -> float:
        return float(np.mean([each.measurements[name] for each in trials[n_inputs]]))

    return Results(
        title="State families (paper 2, section VI)",
        method="2 outputs, 4 layers, 10 times from 0.1 to 1, tanh readout, square loss, Adagrad. "
        "144 training and 448 test states with fidelities from 0.93 to 0.97; means of 3 seeds.",
        claims=[
            Claim.at_least(
                f"Four families at {n} inputs: test accuracy",
                paper=paper,
                ours=mean(n, "accuracy"),
                target=0.99,
                why="The classes differ in their populations, so the task is easy.",
            )
            for n, paper in _PAPER.items()
        ],
        notes=[
            "This task recognises state families, not entanglement.",
            "At 8 inputs, a random unitary on each qubit changes no entanglement, but takes the accuracy to "
            f"{mean(8, 'accuracy_after_local_unitaries'):.0%} (chance is 25%), and "
            f"{mean(8, 'separable_mixtures_called_entangled'):.0%} of the separable mixtures of the states' "
            "branches are given an entangled class.",
            f"The best classical baseline scores {mean(8, 'baseline'):.1%}.",
        ],
        measurements={
            "runs": [
                {"inputs": n_inputs, "seed": seed, **each.measurements}
                for n_inputs, group in trials.items()
                for seed, each in zip(SEEDS, group, strict=True)
            ]
        },
        figures={"figure6": _quadrants_figure({n_inputs: group[0] for n_inputs, group in trials.items()})},
    )


def _quadrants_figure(trials: dict[int, Trial]) -> Figure:
    figure, all_axes = panels(
        "Figure 6: the quadrants separate state families, not entanglement", len(trials)
    )
    for axes, (n_inputs, each) in zip(all_axes, trials.items(), strict=True):
        for name, marker in zip(np.unique(each.labels), "o^sD", strict=True):
            axes.scatter(*each.outputs[each.labels == name].T, s=10, marker=marker, alpha=0.6, label=name)
        axes.axhline(0, color="gray", linewidth=0.8)
        axes.axvline(0, color="gray", linewidth=0.8)
        axes.set(title=f"{n_inputs} inputs: {each.measurements['accuracy']:.1%}", aspect="equal")
        axes.set(xlabel="First output", ylabel="Second output", xlim=(-1.1, 1.1), ylim=(-1.1, 1.1))
        axes.legend(loc="center")
    return figure
