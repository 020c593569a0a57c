"""Paper 1, section IV.1: the tangent kernel and the Bell-pair task (figure 4)."""

import numpy as np
from matplotlib.figure import Figure

from qperceptron import analysis
from qperceptron.experiments.results import Claim, Results
from qperceptron.io.pages import panels

BELL_PAIR = {"X0 X1": 1.0, "Z0 Z1": 1.0}
_DEPTHS = np.array([1, 4, 8, 16, 24, 32])
_TRAINED_DEPTHS = (1, 4, 8, 16)
_SIZES, _PLATEAU_DEPTHS = (2, 4, 6, 8), (2, 8, 32)
_DEEP = 8
_PRINTED_SLOPE = 6 * 4 / (16**2 + 16) * (16 * 32) / (16**2 - 1)  # Eq. 26 at N = 3
_RATE = 0.002


def run() -> Results:
    rng = np.random.default_rng(0)
    kernels = np.array(
        [
            analysis.ensemble_kernels(analysis.random_ensemble(3, depth, 4096, seed=rng), BELL_PAIR)
            for depth in _DEPTHS
        ]
    )
    predicted = analysis.predicted_tangent_kernel(3, 1, BELL_PAIR)
    slope = np.polyfit(_DEPTHS[_DEPTHS >= _DEEP], kernels.mean(1)[_DEPTHS >= _DEEP], 1)[0]
    variances = [
        [
            analysis.gradient_variance(analysis.random_ensemble(n, depth, 512, seed=rng), BELL_PAIR)
            for n in _SIZES
        ]
        for depth in _PLATEAU_DEPTHS
    ]

    depth_figure, (left, right) = panels("Figure 4E: the mean kernel at N = 3; and gradients against size", 2)
    left.errorbar(_DEPTHS, kernels.mean(1), kernels.std(1), fmt="o", label="Mean and standard deviation")
    left.plot(_DEPTHS, predicted * _DEPTHS, "k", label="Corrected formula")
    left.plot(_DEPTHS, _PRINTED_SLOPE * _DEPTHS, "k:", label="Printed formula")
    left.set(xlabel="Layers", ylabel="K")
    for depth, values in zip(_PLATEAU_DEPTHS, variances, strict=True):
        right.semilogy(_SIZES, values, "o-", label=f"{depth} layers")
    right.set(xlabel="Inputs", ylabel="Gradient variance", xticks=_SIZES)
    left.legend()
    right.legend()
    return Results(
        title="Trainability (paper 1, section IV.1)",
        method="N = 3, tau = 1, and the observable XX + ZZ on two inputs. Kernels are means of 4,096 "
        f"random perceptrons; the slope is fitted from {_DEEP} to 32 layers. Training is gradient descent "
        f"at a rate of {_RATE}, on 40 perceptrons.",
        claims=[
            Claim.at_most(
                "Mean kernel's slope in depth: relative difference from the corrected formula",
                paper=f"slope {_PRINTED_SLOPE:.3f}",
                ours=abs(slope / predicted - 1),
                target=0.05,
                why=f"We measure {slope:.3f} and predict {predicted:.3f}. The printed formula loses a "
                "factor D, and miscounts the parameters.",
            )
        ],
        notes=[
            "The Bell-pair target, 2, is the observable's largest eigenvalue. So the kernel vanishes with "
            "the residual, which falls as 1/t and not exponentially. An interior target behaves as the "
            "paper says.",
            "At 32 layers, the gradient's variance falls by a factor of "
            f"{(variances[-1][0] / variances[-1][-1]) ** (1 / (_SIZES[-1] - _SIZES[0])):.2f} with each "
            "input.",
        ],
        measurements={
            "depths": _DEPTHS,
            "mean_kernels": kernels.mean(1),
            "slope": slope,
            "predicted_slope": predicted,
            "sizes": _SIZES,
            "gradient_variance_by_depth": dict(zip(_PLATEAU_DEPTHS, variances, strict=True)),
        },
        figures={"figure4": _training_figure(predicted, rng), "figure4e": depth_figure},
    )


def _training_figure(predicted: float, rng: np.random.Generator) -> Figure:
    figure, axes = panels(
        "Figure 4A-D: the Bell-pair task", len(_TRAINED_DEPTHS), 2, sharex=True, sharey="row"
    )
    for top, bottom, depth in zip(*axes.reshape(2, -1), _TRAINED_DEPTHS, strict=True):
        ensemble = analysis.random_ensemble(3, depth, 40, seed=rng)
        for target, label in (2.0, "Target 2, as in the paper"), (0.5, "Target 0.5"):
            residuals, kernels = analysis.descend(ensemble, BELL_PAIR, target, rate=_RATE)
            top.plot(kernels.mean(1), label=label)
            bottom.semilogy(np.median(abs(residuals), 1))
        top.axhline(predicted * depth, color="black", linestyle=":", label="Corrected formula")
        top.set_title(f"L = {depth}")
        bottom.set(xlabel="Step", ylim=(1e-8, 4))
    axes[0].set_ylabel("Mean kernel")
    axes[len(_TRAINED_DEPTHS)].set_ylabel("Median |residual|")
    axes[0].legend()
    return figure
