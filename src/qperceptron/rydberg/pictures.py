"""Pictures of atoms and their pulses."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from qperceptron.io.pages import panels
from qperceptron.rydberg.schedule import Schedule

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw(schedule: Schedule, n_outputs: int = 0, title: str = "Atoms and pulses") -> Figure:
    """The atoms beside the waveforms. The last `n_outputs` atoms are marked as outputs."""
    figure, (atoms, pulses) = panels(title, 2, width_ratios=[2, 3])
    _draw_atoms(atoms, np.asarray(schedule.positions), np.asarray(schedule.filling), n_outputs)
    waveforms = {"Rabi frequency": schedule.rabi, "Detuning": schedule.detuning}
    if schedule.local_detuning is not None:
        waveforms["Local detuning"] = schedule.local_detuning
    for k, (name, values) in enumerate(waveforms.items()):
        lines = pulses.plot(
            schedule.times, values, f"C{k}", drawstyle="steps-post" if schedule.held else "default"
        )
        lines[0].set_label(name)
    pulses.set(xlabel="Time (µs)", ylabel="rad/µs")
    pulses.legend()
    return figure


def draw_channels(positions: np.ndarray, amplitudes: dict[str, dict[str, np.ndarray]], title: str) -> Figure:
    """The atoms beside their pulses. `amplitudes` holds each nanosecond's, by channel and atom."""
    figure, (atoms, pulses) = panels(title, 2, width_ratios=[2, 3])
    _draw_atoms(atoms, positions, np.ones(len(positions)), 1)
    peak = max(values.max() for channel in amplitudes.values() for values in channel.values())
    for k, (name, channel) in enumerate(amplitudes.items()):
        for count, (atom, values) in enumerate(channel.items()):
            base, times = int(atom.removeprefix("q")), np.arange(len(values)) / 1000
            pulses.fill_between(
                times, base, base + 0.8 * values / peak, color=f"C{k}", lw=0, label=None if count else name
            )
    pulses.set(
        xlabel="Time (µs)", ylabel="Atom", yticks=range(len(positions)), ylim=(0, len(positions) + 0.5)
    )
    pulses.legend(ncols=2, loc="upper center")
    return figure


def _draw_atoms(axes: Any, positions: np.ndarray, filling: np.ndarray, n_outputs: int) -> None:
    is_output = np.arange(len(positions)) >= len(positions) - n_outputs
    kinds = (
        ("Input" if n_outputs else "Atom", ~is_output & (filling > 0), {"color": "C0"}),
        ("Empty site", filling == 0, {"facecolors": "none", "edgecolors": "C0"}),
        ("Output", is_output, {"color": "C3", "marker": "s"}),
    )
    for name, chosen, style in kinds:
        if chosen.any():
            axes.scatter(*positions[chosen, :2].T, s=70, label=name, **style)
    for number, site in enumerate(positions):
        axes.annotate(str(number), site[:2], xytext=(6, 5), textcoords="offset points")
    axes.set(xlabel="x (µm)", ylabel="y (µm)", aspect="equal", adjustable="datalim")
    axes.margins(0.25)
    axes.legend(fontsize="small")
