"""Paper 1, section V.3: a trained entanglement witness (figure 5)."""

import numpy as np

from qperceptron import datasets, protocols
from qperceptron.datasets.spins import FAMILIES
from qperceptron.experiments.results import Claim, Results
from qperceptron.io.pages import panels

_SEARCHES = 1000


def run(seed: int = 0) -> Results:
    rng = np.random.default_rng(seed)
    training = datasets.ground_states("Heisenberg", 200, seed=rng)
    witness = protocols.train_witness(*training, seed=rng)
    lowest = witness.score(protocols.lowest_product_states(witness.operator, _SEARCHES, seed=rng)[0]).min()

    classifier = protocols.train_entanglement_classifier(*training, seed=rng)
    operator = np.tensordot(classifier.readout_.weights[..., 0], classifier.model_.effective_operators(), 2)
    fooling = protocols.lowest_product_states(operator, _SEARCHES, seed=rng)[0]
    fooled = np.mean(classifier.predict(fooling) == "entangled")

    figure, axes = panels(
        "Figure 5: the certified witness. Below 0, entanglement is proven.", 3, 2, sharey=True
    )
    detected, false_alarms = {}, 0
    for each, family in zip(axes, FAMILIES, strict=False):
        states, labels = datasets.ground_states(family, 200, seed=rng)
        scores, entangled = witness.score(states), labels == "entangled"
        detected[family] = np.mean(scores[entangled] < 0)
        false_alarms += np.sum(scores[~entangled] < 0)
        for rows, name, style in (
            (entangled, "Entangled ground state", "C4x"),
            (~entangled, "Separable mean-field state", "C3+"),
        ):
            each.plot(np.flatnonzero(rows), scores[rows], style, markersize=4, label=name)
        each.axhline(0, color="gray", linewidth=0.8)
        each.set(title=f"{family}: {detected[family]:.1%} detected", xlabel="Test state", ylabel="Score")
    axes[-1].legend(*axes[0].get_legend_handles_labels(), loc="center")
    axes[-1].set_axis_off()

    gaps = {
        n: protocols.entanglement_gap(datasets.spin_chain(n, ring=True), n, starts=4).gap / n
        for n in (4, 8, 12)
    }
    why = "A trained classifier is no witness. Ours is shifted by a bound from a semidefinite programme."
    return Results(
        title="Entanglement witness (paper 1, section V.3)",
        method="4 inputs, 4 layers, drive 50, softsign readout. Trained on 200 ground states and 200 "
        "mean-field states of open Heisenberg chains, then refined against the product states that score "
        "lowest. Each family has 200 test states of each kind.",
        claims=[
            Claim.at_least(
                "Antiferromagnetic Heisenberg ground states detected",
                paper=1.0,
                ours=detected["Heisenberg"],
                target=1.0,
                why="The paper also labels ferromagnetic ground states entangled, though some are products.",
            ),
            Claim.at_least(
                f"Lowest score of a product state, from {_SEARCHES} searches",
                paper="assumed not negative",
                ours=lowest,
                target=0.0,
                why=why,
            ),
            Claim.at_most(
                "Separable test states called entangled", paper=0, ours=false_alarms, target=0, why=why
            ),
        ],
        notes=[
            "Detection rates on other families: "
            + ", ".join(f"{name} {detected[name]:.1%}" for name in list(FAMILIES)[1:])
            + ". The paper gives none.",
            "Every antiferromagnetic Heisenberg chain has the same ground state, so that test repeats the "
            "training state.",
            f"Without certification, {fooled:.0%} of the searches end on a product state that the paper's "
            "classifier calls entangled.",
            "The Heisenberg ring's entanglement gap for each site is "
            + ", ".join(f"{gap:.4f} at N = {n}" for n, gap in gaps.items())
            + ". The paper's 0.77 is the limit of long rings.",
        ],
        measurements={
            "detection_rates": detected,
            "uncertified_searches_fooled": fooled,
            "gap_per_site": gaps,
        },
        figures={"figure5": figure},
    )
