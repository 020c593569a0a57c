"""Paper 1, section V.4: sensing by time reversal (figure 7)."""

import numpy as np

from qperceptron import protocols
from qperceptron.experiments.results import Claim, Results
from qperceptron.io.pages import panels
from qperceptron.protocols.metrology import sensor_from_random_start

_DEPTH, _STARTS = 7, 24
_RUNS, _PAPER_MEAN = 50, 2.01


def run() -> Results:
    sensors = {
        "Twist-and-turn": protocols.optimise_sensors(10, _DEPTH, 50, starts=_STARTS),
        "One-axis twisting": protocols.optimise_sensors(10, _DEPTH, 50, turn=False, starts=4),
    }
    signals = np.linspace(-0.3, 0.3, 61)
    amplifications = {name: list(map(_amplification, by_depth)) for name, by_depth in sensors.items()}
    runs = np.array([_amplification(sensor_from_random_start(10, _DEPTH, 50, seed)) for seed in range(_RUNS)])
    best, (large,) = sensors["Twist-and-turn"][-1], protocols.optimise_sensors(1000, 1, 5000)
    results = {
        "10 inputs": best.sensitivity(),
        "10 inputs, detection noise 1 and output error 2%": best.sensitivity(
            detection_noise=1, output_error=0.02
        ),
        "1,000 inputs": large.sensitivity(),
        "1,000 inputs, detection noise 10 and output error 2%": large.sensitivity(
            detection_noise=10, output_error=0.02
        ),
    }

    figure, (left, right) = panels(
        "Figure 7: amplification on 10 inputs, under the full Hamiltonian at Ωτ = 50", 2
    )
    for name, values in amplifications.items():
        left.plot(range(1, _DEPTH + 1), values, "o-", label=f"{name}, best search")
    left.errorbar(_DEPTH, runs.mean(), runs.std(), fmt="ks", label=f"Mean of {_RUNS} searches")
    left.axhline(np.sqrt(10), color="black", linestyle=":", label="Heisenberg limit")
    left.axhline(_PAPER_MEAN, color="gray", linestyle="--", label="The paper's highest mean")
    left.set(xlabel="Layers", ylabel="|m|", ylim=(1.4, 3.25))
    right.plot(
        signals,
        best.response(signals) * np.sign(results["10 inputs"].amplification),
        label=f"{_DEPTH} layers",
    )
    right.plot(signals, signals, "k:", label="m = 1")
    right.set(xlabel="Signal φ", ylabel="<S_y> / (N / 2), times the sign of m")
    left.legend(loc="lower center", ncols=2, fontsize="x-small")
    right.legend()
    return Results(
        title="Metrology (paper 1, section V.4)",
        method="The symmetric engine, with the full Hamiltonian and exact time reversal by a Y gate. Each "
        "search is L-BFGS over every layer's coupling and turn.",
        claims=[
            Claim.at_least(
                f"Amplification at N = 10, 7 layers: mean of {_RUNS} searches from random starts",
                paper=_PAPER_MEAN,
                ours=runs.mean(),
                target=_PAPER_MEAN,
                why=f"Searches end in many local optima, with a standard deviation of {runs.std():.2f}. "
                "The paper gives neither its drive nor its optimiser's settings.",
            ),
            Claim.near(
                f"The same: best of {_STARTS} searches at each depth",
                paper="not given",
                ours=abs(results["10 inputs"].amplification),
                target=3.11,
                tolerance=0.05,
                why=f"An optimised m cannot fall with depth, nor pass its limit of {np.sqrt(10):.2f}.",
            ),
            Claim.near(
                "Amplification at N = 1,000, one layer, drive x tau = 5,000",
                paper="not run",
                ours=abs(results["1,000 inputs"].amplification),
                target=round(np.sqrt(1000 / np.e), 2),
                tolerance=0.1,
                why="The best single twist of many spins gives sqrt(N / e).",
            ),
        ],
        notes=[
            f"{name}: a gain of {each.gain_db:.1f} dB. One run has an uncertainty of {each.direct:.3g} rad "
            f"measuring all inputs, and {each.through_output:.3g} through the output alone. The standard "
            f"limit is {each.standard_limit:.3g}, and Heisenberg's {each.heisenberg_limit:.3g}."
            for name, each in results.items()
        ],
        measurements={
            "best_amplification_by_depth": amplifications,
            "amplification_by_random_start": runs,
            "sensitivity": {name: each._asdict() for name, each in results.items()},
        },
        figures={"figure7": figure},
    )


def _amplification(sensor: protocols.Sensor) -> float:
    return abs(sensor.response([1e-6])[0]) / 1e-6
