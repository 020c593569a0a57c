"""Paper 1, section II and appendix A: activation functions (figures 1, 2 and 8)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit

from qperceptron import protocols
from qperceptron.experiments.results import Claim, Results
from qperceptron.io.pages import panels

_TARGETS: dict[str, Callable[[Any], Any]] = {
    "(h / π)²": lambda h: (h / np.pi) ** 2,
    "|h| / π": lambda h: abs(h) / np.pi,
    "sigmoid(h)": expit,
    "ReLU(h) / π": lambda h: np.maximum(h, 0) / np.pi,
}
_FIELDS, _INNER_FIELDS = np.linspace(-np.pi, np.pi, 1001), np.linspace(-3, 3, 121)
_WIDTHS = (0.0, 0.01, 0.03, 0.05, 0.1)
_DRAWS = 50


def run() -> Results:
    sigmoid, rng = protocols.fit_activation(expit, tolerance=1e-5), np.random.default_rng(0)
    fourier_error = abs(protocols.fourier_activation(expit)(_INNER_FIELDS) - expit(_INNER_FIELDS)).max()
    grid = np.array([[_discrepancy(rng, x, z) for z in _WIDTHS] for x in _WIDTHS])
    per_pulse = [_discrepancy(rng, _WIDTHS[1], z, shared=False) for z in _WIDTHS]
    why = "Signal processing replaces the Fourier series, which rings at the interval's ends."
    return Results(
        title="Activation functions (paper 1, section II)",
        method="Each curve is the output's P(0), from the engine. The Fourier sequence has one Trotter "
        "step, and expands arccos(sqrt(f)). Noise is Gaussian; its discrepancy (Eq. 46) is a mean of "
        f"{_DRAWS} draws.",
        claims=[
            Claim.at_most(
                "Sigmoid on [-pi, pi]: largest error",
                paper=f"its method gives {fourier_error:.3f} on [-3, 3]",
                ours=abs(sigmoid(_FIELDS) - expit(_FIELDS)).max(),
                target=1e-5,
                why=why,
            ),
            Claim.at_most("Sigmoid: pulses", paper=45, ours=sigmoid.pulses, target=9, why=why),
        ],
        notes=[
            "The paper calls the sequence robust to noise in h. That holds only for one offset shared by "
            f"all pulses: at a width of 0.1 the discrepancy is {grid[1, -1]:.1f}, but {per_pulse[-1]:.0f} "
            f"if each pulse has its own, against {grid[1, 0]:.1f} with coefficient noise of 0.01 alone."
        ],
        measurements={
            "fourier_error_45_pulses": fourier_error,
            "noise_widths": _WIDTHS,
            "discrepancy_by_coefficient_and_shared_field_noise": grid,
            "discrepancy_by_field_noise_of_each_pulse": per_pulse,
        },
        figures={
            "figure1": _native_figure(),
            "figure2": _functions_figure(rng),
            "figure8": _noise_figure(grid, per_pulse),
        },
    )


def _noisy_sigmoid(
    rng: np.random.Generator, coefficient_noise: float, field_noise: float, shared: bool
) -> Any:
    activation = protocols.fourier_activation(expit, coefficient_noise=coefficient_noise, seed=rng)
    return activation(_INNER_FIELDS, rng.normal(0, field_noise, 1 if shared else activation.pulses))


def _discrepancy(
    rng: np.random.Generator, coefficient_noise: float, field_noise: float, shared: bool = True
) -> float:
    curves = np.array([_noisy_sigmoid(rng, coefficient_noise, field_noise, shared) for _ in range(_DRAWS)])
    target = expit(_INNER_FIELDS)
    return float(100 * np.trapezoid((curves - target) ** 2 / target, _INNER_FIELDS).mean())


def _native_figure() -> Figure:
    figure, (axes,) = panels("Figure 1: the native activation, at Ω = π and τ = 1")
    fields = np.linspace(-15, 15, 601)
    axes.plot(fields, protocols.native_activation()(fields))
    axes.set(xlabel="h", ylabel="P(0)")
    return figure


def _functions_figure(rng: np.random.Generator) -> Figure:
    figure, axes = panels("Figure 2: activation functions from pulse sequences", 3, 2)
    for each, (name, function) in zip(axes, _TARGETS.items(), strict=False):
        for harmonics in 2, 5, 15:
            label = f"Fourier, {harmonics} harmonics ({3 * harmonics} pulses)"
            each.plot(
                _FIELDS, protocols.fourier_activation(function, harmonics)(_FIELDS), linewidth=1, label=label
            )
        each.plot(
            _FIELDS,
            protocols.fit_activation(function, pulses=14)(_FIELDS),
            label="Signal processing (14 pulses)",
        )
        each.plot(_FIELDS, function(_FIELDS), "k:", label="Target")
        each.set(title=name, xlabel="h", ylabel="P(0)")
    for _ in range(5):
        axes[4].plot(_INNER_FIELDS, _noisy_sigmoid(rng, 0.01, 0.01, shared=False), "C2", linewidth=0.8)
    axes[4].plot(_INNER_FIELDS, expit(_INNER_FIELDS), "k:")
    axes[4].set(title="15 harmonics, with noise of 0.01", xlabel="h", ylabel="P(0)")
    axes[5].legend(*axes[0].get_legend_handles_labels(), loc="center")
    axes[5].set_axis_off()
    return figure


def _noise_figure(grid: np.ndarray, per_pulse: list[float]) -> Figure:
    figure, (left, right) = panels("Figure 8: the sigmoid's discrepancy under noise, with 15 harmonics", 2)
    labels = list(map(str, _WIDTHS))
    figure.colorbar(left.pcolormesh(labels, labels, grid, norm="log"), label="Discrepancy (%)")
    left.set(xlabel="Noise on h, shared by all pulses", ylabel="Noise on the coefficients")
    right.plot(_WIDTHS, grid[1], "o-", label="Shared by all pulses")
    right.plot(_WIDTHS, per_pulse, "s-", label="Drawn for each pulse")
    right.set(title="Coefficient noise of 0.01", xlabel="Noise on h", ylabel="Discrepancy (%)")
    right.legend()
    return figure
