"""Paper 1, appendix C.1: out-of-time-order correlators (figures 9 and 10)."""

from typing import Any

import numpy as np

from qperceptron import analysis
from qperceptron.experiments.results import Claim, Results
from qperceptron.io.pages import panels

_SAMPLES_BY_SIZE = {2: 2048, 3: 2048, 4: 256, 5: 64}
_DEPTH, _SETTLED = 32, 24
_TAUS = (1.0, 0.3, 0.1, 0.01)
_WIDTHS = np.pi * np.array([0, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1])


def run() -> Results:
    rng = np.random.default_rng(0)

    def correlator(n: int, depth: int, count: int, evolved: int | None = None, **settings: Any) -> Any:
        ensemble = analysis.random_ensemble(n, depth, count, seed=rng, **settings)
        return analysis.mean_otoc(ensemble, f"Z{n - 1}", f"Z{evolved or 0}")[0]

    by_size = {n: correlator(n, _DEPTH, count) for n, count in _SAMPLES_BY_SIZE.items()}
    figure9, (sizes, times, widths) = panels("Figure 9: the correlator of the first and the last input", 3)
    for n, values in by_size.items():
        sizes.plot(range(1, _DEPTH + 1), values, label=f"N = {n}")
    sizes.set(title="B: τ = 1", xlabel="Layers")
    by_width = [correlator(3, _DEPTH, 256, x_width=width)[19] for width in _WIDTHS]
    widths.plot(_WIDTHS / np.pi, by_width, "o-")
    widths.set(title="D: N = 3, 20 layers", xlabel="Width of the X angles / π")

    figure10, (total, squared) = panels(
        "Figure 10: the correlator of the output and an input, at N = 3", 2, sharey=True
    )
    layers = np.arange(1, 1001)
    for tau in _TAUS:
        times.semilogx(tau * layers, correlator(3, len(layers), 32, tau=tau), label=f"τ = {tau}")
        values = correlator(3, len(layers), 32, evolved=3, tau=tau)
        total.semilogx(tau * layers, values, label=f"τ = {tau}")
        squared.semilogx(tau**2 * layers, values)
    times.set(title="C: N = 3", xlabel="Total time Lτ")
    total.set_xlabel("Total time Lτ")
    squared.set_xlabel("Lτ²")
    for axes in sizes, times, total:
        axes.legend()
    sizes.set_ylabel("Correlator")
    total.set_ylabel("Correlator")
    return Results(
        title="Scrambling (paper 1, appendix C.1)",
        method="Normalised traces, with every parameter drawn anew in each layer. The claims average 2,048 "
        f"perceptrons over layers {_SETTLED + 1} to {_DEPTH}. Curves against time average 32.",
        claims=[
            Claim.at_most(
                f"Correlator at N = {n}: distance from the Haar value, {analysis.haar_otoc(n + 1):.4f}",
                paper="reached by 10 layers",
                ours=abs(by_size[n][_SETTLED:].mean() - analysis.haar_otoc(n + 1)),
                target=0.003,
                why=f"At 10 layers it is still {by_size[n][9]:.3f}; it settles by about 15.",
            )
            for n in (2, 3)
        ],
        notes=[
            "The paper says that the total time Lτ alone decides. For short pulses the curves fall "
            "together against Lτ² instead."
        ],
        measurements={"by_size_and_layer": by_size, "x_widths": _WIDTHS, "by_x_width": by_width},
        figures={"figure9": figure9, "figure10": figure10},
    )
