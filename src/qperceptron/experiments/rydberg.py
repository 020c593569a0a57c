"""Paper 2, sections III to V: the mapping to atoms, their cross-talk, and phases told on and of them."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from qperceptron import datasets, rydberg
from qperceptron.experiments.phases import paper_perceptron, phase_task, trained
from qperceptron.experiments.references import bare_pulse, random_states
from qperceptron.experiments.results import Claim, Results
from qperceptron.io.pages import panels
from qperceptron.learn import QPClassifier
from qperceptron.rydberg.interactions import c6_matrix

_RING_SIZES = (2, 3, 4, 5, 6, 7, 8, 10)
_SPECIES = {"One species": "Rb70", "Rb and Cs at 81S": "Rb81-Cs81", "The paper's ratio of 21.9": "paper"}
_PHASES = ("disordered", "Z2", "Z3")
# Detuning over Rabi frequency, and blockade radius over spacing.
_ANCHORS = {
    "disordered": [(-1.5, 1.2), (-1.0, 2.0), (-0.5, 2.6), (0.0, 1.4), (0.0, 2.2)],
    "Z2": [(2.0, 1.3), (3.0, 1.5), (4.0, 1.2), (4.5, 1.7), (2.2, 1.6)],
    "Z3": [(2.0, 2.3), (3.0, 2.5), (4.0, 2.3), (4.5, 2.7), (2.2, 2.6)],
}
_INPUT_DRIVE = 1.0  # rad/us, and frozen, so that training cannot switch it off
_TEST_STATES = 400
_CLEAR = 0.6  # the weight of a phase's own bit string, from which a point counts as inside it


def run() -> Results:
    gap, table, accuracies = _mapping_gap(), _crosstalk(), _phase_task()
    agrees, clear, diagram = _phase_diagram()
    eight = _RING_SIZES.index(8)
    plain, compensated = (
        table["The paper's ratio of 21.9"][kind][eight] for kind in ("plain", "compensated")
    )
    not_small = (
        "The paper calls it negligible. On a ring, neighbours are closer than the output from 7 inputs on."
    )
    claims = [
        Claim.at_most(
            "Two outputs on atoms against the perceptron: largest gap in amplitude",
            paper="exact",
            ours=gap,
            target=1e-7,
            why="Exact once the sign of the detuning in Eq. 17 is corrected.",
        ),
        Claim.near(
            "Cross-talk of 8 inputs at the ratio 21.9: infidelity",
            paper="negligible",
            ours=plain,
            target=0.1264,
            tolerance=1e-4,
            why=not_small,
        ),
        Claim.near(
            "The same with compensation",
            paper="not proposed",
            ours=compensated,
            target=0.0255,
            tolerance=1e-4,
            why="A detuning cancels its one-body part.",
        ),
        Claim.at_least(
            "Z2 against Z3 at 30% error, on atoms with driven inputs and cross-talk: test accuracy",
            paper="high, without cross-talk",
            ours=accuracies["trained with driven inputs and cross-talk"],
            target=0.99,
            why="The paper's text gives no numbers, and no Rabi frequency for the inputs.",
        ),
        Claim.at_least(
            "Phase diagram, whole grid: agreement with the heaviest of the three phases' bit strings",
            paper="not run",
            ours=agrees.mean(),
            target=0.9,
            why="The paper's states are noisy patterns. These are ground states, and 7 atoms have no sharp "
            "boundaries.",
        ),
        Claim.at_least(
            f"The same on the {clear.mean():.0%} of the grid where that string's weight passes {_CLEAR}",
            paper="not run",
            ours=agrees[clear].mean(),
            target=0.98,
            why="These points lie well inside a phase.",
        ),
    ]
    return Results(
        title="Rydberg atoms (paper 2, sections III to V)",
        method="Cross-talk: one simulated pulse of all atoms against the perceptron's, with equal couplings "
        "and V tau = 1; the targets are from the closed form. Phase task: 8 inputs, 2 layers, 10 times, 72 "
        f"training and {_TEST_STATES} test states, one seed, no shot noise. The atoms are Rb and Cs at the "
        f"paper's ratio, their positions are trained, and the inputs are driven at {_INPUT_DRIVE} rad/us. "
        "Diagram: exact ground states of 7 atoms, and a classifier trained on "
        f"{sum(map(len, _ANCHORS.values()))} of them.",
        claims=claims,
        notes=[
            "Test accuracy: " + "; ".join(f"{name} {value:.1%}" for name, value in accuracies.items()) + ".",
            *(
                f"{name}, infidelity (compensated) by inputs: "
                + ", ".join(
                    f"{n}: {a:.2g} ({b:.2g})" for n, a, b in zip(_RING_SIZES, *rows.values(), strict=True)
                )
                + "."
                for name, rows in table.items()
            ),
            "All of this is simulated. Nothing has run on a physical device.",
        ],
        measurements={"ring_sizes": _RING_SIZES, "crosstalk": table, "phase_task": accuracies},
        figures={"crosstalk": _crosstalk_figure(table), "phase_diagram": diagram},
    )


def _mapping_gap() -> float:
    """Atoms in a line, with a C6 for each pair that gives the mapped V."""
    model = bare_pulse([[0.5, 0.25], [0.75, 1]], detuning=[0.3, -0.2], drive=[0.7, 0.4])
    mapped, sites, shifts = rydberg.to_rydberg(model), np.arange(4.0), np.zeros((4, 4))
    shifts[2:, :2] = mapped.interactions[0]
    atoms = rydberg.Schedule.from_arrays(
        positions=np.c_[sites, 0 * sites],
        times=[0, 1],
        rabi=np.tile(mapped.rabi, (2, 1)),
        detuning=np.tile(mapped.detuning, (2, 1)),
        c6=(shifts + shifts.T) * (sites[:, None] - sites) ** 6,
    )
    states = random_states(np.random.default_rng(0), 8, 2)
    final = np.asarray(atoms.evolve(np.kron(states, np.eye(4)[0]), tolerance=1e-8)) * np.exp(
        1j * float(mapped.offset[0])
    )
    return float(abs(final - np.asarray(model.evolve(states))[:, 0]).max())


def _crosstalk() -> dict[str, dict[str, list[float]]]:
    table = {}
    for name, species in _SPECIES.items():
        plain, compensated = zip(*(ring_infidelities(size, species) for size in _RING_SIZES), strict=True)
        table[name] = {"plain": list(plain), "compensated": list(compensated)}
    return table


def ring_infidelities(n_inputs: int, species: str) -> tuple[float, float]:
    """The process infidelity of one pulse of all atoms on a ring, without and with compensation."""
    model = bare_pulse([[0.25] * n_inputs], detuning=[0.3], drive=[0.7])
    ring, mapped = rydberg.place([0.25] * n_inputs, species=species), rydberg.to_rydberg(model)
    # Both pulses keep the inputs' bits. So these two states, with all inputs in |+>, give the whole trace.
    starts = np.kron(np.full(2**n_inputs, 2 ** (-n_inputs / 2)), np.eye(2))
    flipped = replace(model, angles=jnp.asarray(model.angles).at[0, 0, -1, 1].set(np.pi / 2))
    inputs = starts[:1, ::2]
    ideal = np.concatenate([model.evolve(inputs)[:, 0], 1j * flipped.evolve(inputs)[:, 0]])

    def infidelity(extra_detuning: np.ndarray) -> float:
        atoms = rydberg.Schedule.from_arrays(
            positions=ring.positions[0],
            times=[0, 1],
            rabi=np.tile(mapped.rabi, (2, 1)),
            detuning=np.tile(mapped.detuning[0] + extra_detuning, (2, 1)),
            c6=c6_matrix(species, n_inputs, 1),
        )
        return float(1 - abs(np.vdot(ideal, atoms.evolve(starts, tolerance=1e-9)) / 2) ** 2)

    return infidelity(np.zeros(n_inputs + 1)), infidelity(ring.compensation)


def _crosstalk_figure(table: dict[str, dict[str, list[float]]]) -> Figure:
    figure, all_axes = panels("Cross-talk of inputs on a ring, at V τ = 1", 2, sharey=True)
    for axes, kind in zip(all_axes, ("plain", "compensated"), strict=True):
        for (name, rows), marker in zip(table.items(), "os^", strict=True):
            axes.semilogy(_RING_SIZES, rows[kind], marker=marker, label=name)
        axes.set(xlabel="Inputs", title=kind.capitalize())
    all_axes[0].set_ylabel("Process infidelity")
    all_axes[1].legend()
    return figure


def _phase_task() -> dict[str, float]:
    """Each stage starts from the last one's model, since pulses with driven inputs are slow to simulate."""
    rng = np.random.default_rng(0)
    training, test = phase_task(("Z2", "Z3"), 0.3, rng, _TEST_STATES)
    classifier = trained(paper_perceptron(rng), training, rng)
    scores = {"the ideal perceptron": classifier.score(*test)}

    classifier.model_ = rydberg.RydbergPerceptron.from_perceptron(classifier.model_, species="paper")
    scores["that model with cross-talk"] = classifier.score(*test)
    classifier = trained(classifier.model_, training, rng)
    scores["trained with cross-talk"] = classifier.score(*test)

    atoms = classifier.model_
    driven = replace(atoms.model, input_drive=np.full((2, 8), _INPUT_DRIVE)).freeze("input_drive")
    classifier = trained(replace(atoms, model=driven), training, rng, epochs=5)
    return scores | {"trained with driven inputs and cross-talk": classifier.score(*test)}


def _phase_diagram() -> tuple[np.ndarray, np.ndarray, Figure]:
    """For each point, whether its label is that of its heaviest bit string, and whether that is heavy."""
    anchors, labels = (
        np.concatenate(list(_ANCHORS.values())),
        np.repeat(range(3), list(map(len, _ANCHORS.values()))),
    )
    classifier = QPClassifier("states", random_state=0).fit(datasets.chain_ground_states(anchors), labels)
    detunings, radii = np.meshgrid(np.linspace(-2, 5, 36), np.linspace(1.1, 2.8, 30))
    states = datasets.chain_ground_states(np.c_[detunings.ravel(), radii.ravel()])
    predicted = classifier.predict(states).reshape(radii.shape)
    weights = (states[:, [0, 0b1010101, 0b1001001]] ** 2).T.reshape(3, *radii.shape)
    clear = weights.max(0) > _CLEAR

    figure, (axes,) = panels("A chain of 7 atoms, labelled by a perceptron")
    axes.pcolormesh(
        detunings, radii, predicted, cmap=ListedColormap(["#dddddd", "#9ecae1", "#fdae6b"]), vmin=0, vmax=2
    )
    axes.contour(
        detunings, radii, weights.max(0), [_CLEAR], colors="black", linestyles="dotted", linewidths=1
    )
    axes.plot(*anchors.T, "k+")
    for k, name in enumerate(_PHASES):
        axes.annotate(
            name,
            anchors[labels == k].mean(0),
            xytext=(0, -14),
            textcoords="offset points",
            ha="center",
            weight="bold",
        )
    axes.set(xlabel="Detuning / Rabi frequency", ylabel="Blockade radius / spacing")
    axes.set_title(f"+ training points; dotted: the phase's bit string has weight {_CLEAR}", fontsize="small")
    return predicted == weights.argmax(0), clear, figure
