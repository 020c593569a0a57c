"""Classifying entanglement itself, from two copies of each state. Neither paper has this."""

import numpy as np

from qperceptron import datasets, protocols
from qperceptron.experiments.entanglement import paper_classifier
from qperceptron.experiments.results import Claim, Results
from qperceptron.io.pages import panels

_SIZES = (4, 8)


def run() -> Results:
    rng = np.random.default_rng(0)
    figure, axes = panels("Sorted one-qubit purities of randomly rotated test states", len(_SIZES))
    claims, one_copy = [], {}
    for each, n in zip(axes, _SIZES, strict=True):
        sets = [datasets.entanglement_families(n, count, seed=rng) for count in (36, 112)]
        training, test = ((datasets.randomly_rotated(states, seed=rng), labels) for states, labels in sets)
        classifier = protocols.InvariantClassifier().fit(*training)
        one_copy[n] = paper_classifier(rng).fit(*training).score(*test)
        mixtures = datasets.branch_mixtures(n)
        claims += [
            Claim.at_least(
                f"Four classes at {n} inputs, under random local unitaries: test accuracy",
                paper=f"its model scores {one_copy[n]:.2f}",
                ours=classifier.score(*test),
                target=0.95,
                why="No mean of one copy differs between these classes. Purities need two copies.",
            ),
            Claim.at_most(
                f"Separable mixtures of the branches at {n} inputs called entangled",
                paper="not tested",
                ours=np.mean(classifier.predict(mixtures) != "separable"),
                target=0.0,
                why="We call a state entangled only if a qubit is less pure than the whole.",
            ),
        ]
        purities = np.sort([protocols.purity(test[0], [qubit]) for qubit in range(n)], 0)
        for k, name in enumerate(classifier.classes_):
            each.plot(
                np.arange(1, n + 1) + 0.08 * (k - 1.5), purities[:, test[1] == name], f"C{k}.-", linewidth=0.5
            )[0].set_label(name)
        each.set(
            title=f"{n} inputs",
            xlabel="Qubit, from least to most pure",
            ylabel="Purity",
            xticks=range(1, n + 1),
        )
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return Results(
        title="Entanglement from two copies (in neither paper)",
        method="Paper 2's four classes, with a Haar-random unitary on every qubit of every sample: 144 "
        "training and 448 test states. Swap tests give each qubit's purity, and logistic regression reads "
        "the sorted purities.",
        claims=claims,
        notes=[
            "The label 'separable' means that no qubit was found less pure than the whole, which does not "
            "prove a mixed state separable."
        ],
        measurements={"one_copy_accuracy": one_copy},
        figures={"purities": figure},
    )
