"""Paper 2, equation 12: the perceptron whose inputs are driven too."""

from dataclasses import replace

import numpy as np

from qperceptron.experiments.phases import paper_perceptron, phase_task, trained
from qperceptron.experiments.references import bare_pulse, dense_evolution
from qperceptron.experiments.results import Claim, Results
from qperceptron.io.pages import panels

_COUPLINGS, _DETUNING, _DRIVE = (0.5, 0.25), 0.3, 0.7
_INPUT_DRIVES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
# Process infidelities against equation 1, from dense exponentials.
_INFIDELITIES = {0.01: 4.762e-5, 0.1: 4.753e-3, 1.0: 0.3911}
_TASK_DRIVE = 1.0
_TEST_STATES = 400


def run() -> Results:
    claims, infidelities = pulse_claims()
    accuracies = _phase_task()
    claims.append(
        Claim.at_least(
            f"Z2 against Z3 at 30% error, with the inputs driven at {_TASK_DRIVE} rad/us: test accuracy",
            paper="high",
            ours=accuracies["driven"],
            target=0.99,
            why=f"The same start scores {accuracies['undriven']:.1%} without the drive, so it is not needed.",
        )
    )
    figure, (axes,) = panels("Equation 12 against equation 1, at J = (0.5, 0.25) and τ = 1")
    axes.loglog(_INPUT_DRIVES, infidelities, "o-")
    axes.set(xlabel="The inputs' Rabi frequency (rad/us)", ylabel="Process infidelity")
    return Results(
        title="Driven inputs (paper 2, equation 12)",
        method=f"One pulse with J = {_COUPLINGS}, a detuning of {_DETUNING} and a drive of {_DRIVE}, split "
        "into steps on an engine. Phase task: 8 inputs, 2 layers, 10 times, 72 training and "
        f"{_TEST_STATES} test states, one seed, no cross-talk or shot noise. The inputs' drive is frozen.",
        claims=claims,
        notes=[
            "The paper adds the drive so that the inputs' detunings have an effect. They have one without "
            "it: they cancel the shift that the output gives each input."
        ],
        measurements={"input_drives": _INPUT_DRIVES, "infidelities": infidelities, "phase_task": accuracies},
        figures={"infidelity": figure},
    )


def pulse_claims() -> tuple[list[Claim], list[float]]:
    """The claims about one pulse, and its infidelity against equation 1 at each drive."""
    plain = np.asarray(bare_pulse([_COUPLINGS], [_DETUNING], [_DRIVE]).unitary()[0])
    terms = {"Z0 Z2": _COUPLINGS[0], "Z1 Z2": _COUPLINGS[1], "Z2": -_DETUNING, "X2": _DRIVE}
    errors, infidelities = [], {}
    for rabi in _INPUT_DRIVES:
        driven = np.asarray(
            bare_pulse([_COUPLINGS], [_DETUNING], [_DRIVE], input_drive=[rabi] * 2).unitary()[0]
        )
        errors.append(abs(driven - dense_evolution(terms | {"X0": rabi / 2, "X1": rabi / 2}, 3)).max())
        infidelities[rabi] = 1 - abs(np.vdot(plain, driven) / len(plain)) ** 2
    claims = [
        Claim.at_most(
            "Equation 12 against its dense exponential: largest error of an amplitude",
            paper="not simulated alone",
            ours=max(errors),
            target=1e-9,
            why="Its terms do not commute, so the pulse is split to this tolerance.",
        ),
        *(
            Claim.near(
                f"Equation 12 against equation 1, with the inputs driven at {rabi} rad/us: infidelity",
                paper="a natural extension",
                ours=infidelities[rabi],
                target=expected,
                tolerance=expected / 1000,
                why="It is a different model: the inputs' bits are no longer kept.",
            )
            for rabi, expected in _INFIDELITIES.items()
        ),
    ]
    return claims, list(infidelities.values())


def _phase_task() -> dict[str, float]:
    rng = np.random.default_rng(0)
    training, test = phase_task(("Z2", "Z3"), 0.3, rng, _TEST_STATES)
    start = paper_perceptron(rng)
    driven = replace(start, input_drive=np.full((2, 8), _TASK_DRIVE), tolerance=1e-4).freeze("input_drive")
    return {
        name: trained(model, training, rng).score(*test)
        for name, model in {"undriven": start, "driven": driven}.items()
    }
