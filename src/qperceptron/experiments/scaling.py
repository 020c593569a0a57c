"""Paper 1, appendix D: time and error against N, for each engine and for its Taylor operator."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from qperceptron.engines import gates
from qperceptron.experiments.references import random_states
from qperceptron.experiments.results import Claim, Results
from qperceptron.io.pages import panels
from qperceptron.model import Perceptron, ProductStates
from qperceptron.model.states import z_signs

SIZES = {
    "kernel": (6, 12, 18),
    "xla": (6, 18),
    "mps": (6, 18, 100),
    "expansion": (6, 18, 100, 1000, 10000),
    "taylor": (6, 12, 18),
}
_NAMES = {
    "kernel": "State vector, kernel",
    "xla": "State vector, XLA",
    "mps": "Matrix product",
    "expansion": "Product expansion",
    "taylor": "Paper 1's Taylor operator",
}


def random_problem(n_inputs: int, n_layers: int = 2, seed: int = 0) -> tuple[Perceptron, ProductStates]:
    """Couplings uniform in [-3, 3] / sqrt(N), tau 1, drive 1.5, random rotations and a product state."""
    rng = np.random.default_rng([seed, n_inputs])
    model = Perceptron.from_arrays(
        angles=rng.uniform(-np.pi, np.pi, (n_layers, 2, n_inputs + 1, 3)),
        couplings=rng.uniform(-3, 3, (n_layers, 1, n_inputs)) / n_inputs**0.5,
        detuning=rng.uniform(-1, 1, (n_layers, 1)),
        drive=np.full((n_layers, 1), 1.5),
        taus=[1.0],
    )
    return model, ProductStates(random_states(rng, n_inputs, 1)[None])


def taylor(model: Perceptron, states: ProductStates) -> tuple[float, float]:
    """<Z> and the squared norm, with 1 - i tau H - (tau H)^2 / 2 for each pulse. The value is normalised."""
    arrays = {name: np.asarray(array) for name, array in model.arrays().items()}
    state, tau = np.kron(states.to_dense()[0], [1, 0]), arrays["taus"][0]

    def rotated(state: np.ndarray, matrices: np.ndarray) -> np.ndarray:
        for matrix in matrices:
            state = (matrix @ state.reshape(2, -1)).T  # the next qubit comes first
        return state.reshape(-1, 2)

    rotations = gates.to_matrices(gates.from_euler(model.arrays()["angles"]))
    for layer, (first, second) in enumerate(np.asarray(rotations)):
        field = (z_signs(model.n_inputs) @ arrays["couplings"][layer, 0] - arrays["detuning"][layer])[:, None]
        drive, state = arrays["drive"][layer], rotated(state, first)
        moved = field * [1, -1] * state + drive * state[:, ::-1]
        state = rotated((1 - tau**2 * (field**2 + drive**2) / 2) * state - 1j * tau * moved, second)
    zero, one = (abs(state) ** 2).sum(0)
    return (zero - one) / (zero + one), zero + one


def _taylor_order(model: Perceptron, states: ProductStates) -> float:
    """From how much the error falls when tau halves."""
    short = [replace(model, taus=model.taus * tau) for tau in (0.002, 0.001)]
    longer, shorter = (abs(_value("taylor", each, states) - _value("kernel", each, states)) for each in short)
    return np.log2(longer / shorter)


def _timed(function: Callable[[], float]) -> tuple[float, float]:
    """The value, and the least time of two calls after the one that compiles."""
    marks = []
    for _ in range(3):
        value = function()
        marks.append(time.perf_counter())
    return value, float(np.diff(marks).min())


def _value(engine: str, model: Perceptron, states: ProductStates) -> float:
    return taylor(model, states)[0] if engine == "taylor" else model.expect(states, engine=engine).item()


def run() -> Results:
    problems = {size: random_problem(size) for sizes in SIZES.values() for size in sizes}
    runs = {
        engine: {size: _timed(partial(_value, engine, *problems[size])) for size in sizes}
        for engine, sizes in SIZES.items()
    }
    # The kernel is the reference where it runs, and the expansion beyond.
    references = runs["expansion"] | runs["kernel"]
    errors = {
        engine: {
            size: abs(value - references[size][0])
            for size, (value, _) in own.items()
            if own[size] is not references[size]
        }
        for engine, own in runs.items()
    }
    norms = {size: taylor(*problems[size])[1] for size in SIZES["taylor"]}
    claims = [
        Claim.at_most(
            f"{_NAMES[engine]}: largest error of <Z>",
            paper="not used",
            ours=max(errors[engine].values()),
            target=1e-8,
            why="Each pulse is a sum of product operators, exact to the tolerance at any tau.",
        )
        for engine in ("expansion", "mps")
    ]
    claims.append(
        Claim.near(
            "Taylor operator on short pulses: order in tau of its error against the kernel",
            paper="correct to second order",
            ours=_taylor_order(*problems[6]),
            target=3,
            tolerance=0.1,
            why="They agree, but only while tau times the field is small. At tau = 1 it is not.",
        )
    )
    seconds = {engine: {size: each[1] for size, each in own.items()} for engine, own in runs.items()}
    return Results(
        title="Scaling (paper 1, appendix D)",
        method="Two layers and one output on one random product state; couplings uniform in [-3, 3] / "
        "sqrt(N), tau 1, drive 1.5. Errors are against the kernel where it runs, and else the expansion. The "
        "Taylor operator is applied to a state vector, so its error is its own. Times leave out compilation.",
        claims=claims,
        notes=[
            "Product expansion, seconds by inputs: "
            + ", ".join(f"{size}: {each:.2g}" for size, each in seconds["expansion"].items())
            + ".",
            f"At tau = 1, the Taylor operator raises the squared norm to at least {min(norms.values()):.0f}. "
            "Even after normalising, its <Z> is off by up to "
            f"{max(errors['taylor'].values()):.2f}.",
        ],
        measurements={"seconds": seconds, "errors": errors, "taylor_squared_norms": norms},
        figures={"scaling": _figure(seconds, errors)},
    )


def _figure(seconds: dict[str, Any], errors: dict[str, Any]) -> Figure:
    figure, (left, right) = panels("Two layers on a product state", 2)
    for k, (engine, name) in enumerate(_NAMES.items()):
        style = {"color": f"C{k}", "marker": "os^Dx"[k], "label": name}
        if engine != "taylor":
            left.loglog(list(seconds[engine]), list(seconds[engine].values()), **style)
        right.loglog(list(errors[engine]), np.maximum(list(errors[engine].values()), 1e-16), **style)
    left.set(xlabel="Inputs", ylabel="Seconds for one value")
    right.set(xlabel="Inputs", ylabel="Error of <Z>")
    right.legend(fontsize="small", loc="center right")
    return figure
