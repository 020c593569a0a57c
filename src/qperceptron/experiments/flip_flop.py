"""Paper 2, equation 13: the perceptron whose inputs exchange excitations with the output."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron import datasets
from qperceptron.experiments.phases import TAUS
from qperceptron.experiments.references import bare_pulse, dense_evolution, random_states
from qperceptron.experiments.results import Claim, Results
from qperceptron.io.pages import panels
from qperceptron.learn import train
from qperceptron.model import Perceptron, ProductStates
from qperceptron.rydberg import FlipFlopPerceptron
from qperceptron.rydberg.interactions import C3_RB60

_COUPLINGS = (0.5, 0.25, -0.75)
_DISTANCE = 20.0  # um
_ANGLES = np.linspace(0, 90, 19)  # degrees from the field
_SITES = 4  # not the paper's 8: these pulses take hundreds of stages, and exact ones a single one
_TEST_STATES = 400

Network = tuple[Perceptron | FlipFlopPerceptron, jax.Array]  # and the readout's weights


def run() -> Results:
    claims, couplings = pulse_claims()
    accuracies = _phase_task()
    claims.append(
        Claim.at_least(
            f"Z2 against Z3 on {_SITES} sites at 30% error, with flip-flop pulses: test accuracy",
            paper="not run",
            ours=accuracies["equation 13"],
            target=0.95,
            why="The paper trains only equation 1, which from the same start scores "
            f"{accuracies['equation 1']:.1%}.",
        )
    )
    figure, (axes,) = panels(f"The coupling of two atoms {_DISTANCE:g} um apart")
    axes.plot(_ANGLES, couplings, "o", label="From the simulated exchange")
    axes.plot(_ANGLES, _expected_couplings(), "k:", label="C3 |3 cos²θ - 1| / 2R³")
    axes.set(xlabel="Angle θ to the field (degrees)", ylabel="|J| (rad/us)")
    axes.legend()
    return Results(
        title="Flip-flop interactions (paper 2, equation 13)",
        method="Pulses of J (XX + YY), split into steps on an engine. The atoms are rubidium in 60S and 60P. "
        f"Phase task: 2 layers, 10 times, 72 training and {_TEST_STATES} test states, one seed, "
        "free couplings, no field on the output, no cross-talk and no shot noise.",
        claims=claims,
        notes=[
            "Equation 13 does not generalise equation 1. It has no ZZ term, and it changes the inputs' bits."
        ],
        measurements={"angles": _ANGLES, "couplings": couplings, "phase_task": accuracies},
        figures={"coupling": figure},
    )


def pulse_claims() -> tuple[list[Claim], list[float]]:
    """The claims about one pulse, and the coupling that the exchange shows at each angle."""
    states = random_states(np.random.default_rng(0), 8, 3)
    final = FlipFlopPerceptron(bare_pulse([_COUPLINGS], [0], [0])).evolve(states)[:, 0]
    terms = {f"{p}{i} {p}3": coupling for i, coupling in enumerate(_COUPLINGS) for p in "XY"}
    couplings = [_measured_coupling(angle) for angle in np.radians(_ANGLES)]
    # The output is far away, and input 0 starts with the only excitation.
    line = FlipFlopPerceptron.on_magic_line(bare_pulse([[0, 0]], [0], [0]), [0, _DISTANCE], [[0, 1e4]])
    passed_on = (1 - line.expect(ProductStates.from_bits([[1, 0]]), observables="Z1").item()) / 2
    claims = [
        Claim.at_most(
            "Equation 13 against its dense exponential: largest error of an amplitude",
            paper="not simulated",
            ours=abs(final - states @ dense_evolution(terms, 4)[:, ::2].T).max(),
            target=1e-9,
            why="The inputs' terms do not commute, so the pulse is split to this tolerance.",
        ),
        Claim.near(
            "J from the simulated exchange, over C3 (3 cos^2 theta - 1) / R^3",
            paper="proportional",
            ours=np.dot(couplings, _expected_couplings()) / (2 * np.sum(_expected_couplings() ** 2)),
            target=0.5,
            tolerance=1e-6,
            why="An exchange of excitations is (XX + YY) / 2.",
        ),
        Claim.at_most(
            "Two inputs at the magic angle: chance of an exchange in 1 us",
            paper=0,
            ours=abs(passed_on),
            target=1e-9,
            why="They agree. In three dimensions such directions form a cone, not the paper's plane.",
        ),
    ]
    return claims, couplings


def _expected_couplings() -> np.ndarray:
    return C3_RB60 * abs(3 * np.cos(np.radians(_ANGLES)) ** 2 - 1) / (2 * _DISTANCE**3)


def _measured_coupling(angle: float, tau: float = 0.1) -> float:
    """An excited input hands its excitation to the output with the chance sin(2 J tau)**2."""
    output = _DISTANCE * np.array([[np.cos(angle), np.sin(angle)]])
    atoms = FlipFlopPerceptron.on_magic_line(bare_pulse([[0]], [0], [0], taus=[tau]), [0], output)
    amplitude = atoms.evolve(ProductStates.from_bits([[1]]))[0, 0, 0b01]
    return float(np.arcsin(abs(amplitude)) / (2 * tau))


def _phase_task() -> dict[str, float]:
    rng = np.random.default_rng(0)
    (states, labels), (test, truth) = (
        datasets.phases(["Z2", "Z3"], count, n_sites=_SITES, seed=rng) for count in (36, _TEST_STATES // 2)
    )
    start = Perceptron.random(_SITES, n_layers=2, taus=TAUS, seed=rng).freeze("taus")
    bare = replace(start, detuning=0 * start.detuning, drive=0 * start.drive, tolerance=1e-3)
    weights, data = jnp.asarray(rng.normal(0, 0.1, len(TAUS))), (states, np.where(labels == "Z3", 1.0, -1.0))

    def accuracy(model: Perceptron | FlipFlopPerceptron) -> float:
        network = train((model, weights), _square_loss, data, learning_rate=0.1, epochs=60).model
        return float(np.mean((_outputs(network, test) > 0) == (truth == "Z3")))

    return {
        "equation 1": accuracy(start),
        "equation 13": accuracy(FlipFlopPerceptron(bare.freeze("detuning", "drive"))),
    }


def _outputs(network: Network, states: ProductStates) -> jax.Array:
    model, weights = network
    return jnp.tanh(model.expect(states)[..., 0] @ weights)


def _square_loss(network: Network, states: ProductStates, signs: jax.Array) -> jax.Array:
    return jnp.mean((_outputs(network, states) - signs) ** 2)
