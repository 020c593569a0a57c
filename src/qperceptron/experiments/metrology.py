"""Paper 1, section V.4: sensing by time reversal (figure 7)."""

import numpy as np

from qperceptron import protocols
from qperceptron.experiments.results import Claim, Results
from qperceptron.io.pages import panels

_DEPTH = 7


def run() -> Results:
    sensors = {
        "Twist-and-turn": protocols.optimise_sensors(10, _DEPTH, 50),
        "One-axis twisting": protocols.optimise_sensors(10, _DEPTH, 50, turn=False, starts=4),
    }
    signals = np.linspace(-0.3, 0.3, 61)
    amplifications = {
        name: [abs(sensor.response([1e-6])[0]) / 1e-6 for sensor in by_depth]
        for name, by_depth in sensors.items()
    }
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
        left.plot(range(1, _DEPTH + 1), values, "o-", label=name)
    left.axhline(np.sqrt(10), color="black", linestyle=":", label="Heisenberg limit")
    left.axhline(2.01, color="gray", linestyle="--", label="The paper's best")
    left.set(xlabel="Layers", ylabel="|m|")
    right.plot(
        signals,
        best.response(signals) * np.sign(results["10 inputs"].amplification),
        label=f"{_DEPTH} layers",
    )
    right.plot(signals, signals, "k:", label="m = 1")
    right.set(xlabel="Signal φ", ylabel="<S_y> / (N / 2), times the sign of m")
    left.legend()
    right.legend()
    return Results(
        title="Metrology (paper 1, section V.4)",
        method="The symmetric engine, with the full Hamiltonian and exact time reversal by a Y gate. Each "
        "depth is the best of several L-BFGS searches.",
        claims=[
            Claim.at_least(
                "Amplification at N = 10, 7 layers, drive x tau = 50",
                paper=2.01,
                ours=abs(results["10 inputs"].amplification),
                target=3.05,
                why="The landscape has many local optima. An optimised m cannot fall with depth; its limit "
                "is 3.16.",
            ),
            Claim.at_least(
                "Amplification at N = 1,000, drive x tau = 5,000",
                paper="not run",
                ours=abs(results["1,000 inputs"].amplification),
                target=19.1,
                why="Equal inputs need only N + 1 amplitudes.",
            ),
        ],
        notes=[
            f"{name}: a gain of {each.gain_db:.1f} dB. One run has an uncertainty of {each.direct:.3g} rad "
            f"measuring all inputs, and {each.through_output:.3g} through the output alone. The standard "
            f"limit is {each.standard_limit:.3g}, and Heisenberg's {each.heisenberg_limit:.3g}."
            for name, each in results.items()
        ],
        measurements={
            "amplification_by_depth": amplifications,
            "sensitivity": {name: each._asdict() for name, each in results.items()},
        },
        figures={"figure7": figure},
    )
