"""What an export holds, and the folder that it is saved as."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qperceptron.io import pages
from qperceptron.io.files import PathLike, atomic_folder
from qperceptron.rydberg import braket_format
from qperceptron.rydberg.devices import Device
from qperceptron.rydberg.manifest import FILE_NAME, Entry, as_csv
from qperceptron.rydberg.noise import Noise
from qperceptron.rydberg.pulser_format import import_pulser

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NOISE_DRAWS = 128
_MEANINGS = {
    "ideal": "the model without noise",
    "compiled": "the exported program, simulated without noise",
    "modulated": "the same, through the channels' bandwidths",
    "noisy": "the program simulated with noise",
}


@dataclass(frozen=True)
class Export:
    """The programs for rows of data, at each evolution time. Rows with equal programs share one.

    Attributes:
        target: "braket", "pulser", "qasm" or "braket-qasm".
        route: "bits", "native", "shelving" or "circuit".
        device: None for a circuit.
        texts: Each different program as it is saved. The outputs are its last atoms, or its classical bits.
        outputs: <Z> for the first rows, each of shape `(rows, times, outputs)`: "ideal" and, on atoms,
            "compiled" and "noisy". A Pulser device with limited bandwidth adds "modulated".
        figure: The atoms and pulses of the first program; None for a circuit.
        predictions: From an estimator, what it predicts from each of `outputs`.
        further_error: The largest gap between compiled and ideal outputs in a sample of the later rows.
        noise: What the "noisy" outputs were simulated with; None for a circuit.
        names: The file name of each of `texts`.
        manifest: An entry for each row and time, the times running fastest, which names its program.
    """

    target: str
    route: str
    device: Device | None
    texts: list[str] = field(repr=False)
    outputs: dict[str, np.ndarray] = field(repr=False)
    figure: Figure | None = field(repr=False)
    predictions: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    further_error: float = 0.0
    noise: Noise | None = field(default=None, repr=False)
    names: list[str] = field(default_factory=list, repr=False)
    manifest: list[Entry] = field(default_factory=list, repr=False)

    def programs(self) -> list[Any]:
        """As Pulser sequences, as Braket's `AnalogHamiltonianSimulation`, or for circuits as text."""
        if self.target == "pulser":
            return list(map(import_pulser().Sequence.from_abstract_repr, self.texts))
        return list(map(braket_format.parse if self.target == "braket" else str, self.texts))

    def error(self) -> float:
        """The largest gap between the compiled and the ideal outputs."""
        gaps = abs(self.outputs.get("compiled", self.outputs["ideal"]) - self.outputs["ideal"])
        return max(float(gaps.max()), self.further_error)

    def comparison(self) -> tuple[list[str], list[list[str]]]:
        """The outputs side by side: a header, and a line for each program. Rows count from 1."""
        n_rows, n_times, _ = self.outputs["ideal"].shape
        header = ["Row", *["Time"] * (n_times > 1), *(f"<Z> {name}" for name in self.outputs)]
        header += [f"Predicted, {name}" for name in self.predictions]
        lines = [
            [
                str(row + 1),
                *[str(time + 1)] * (n_times > 1),
                *(" ".join(f"{z:+.3f}" for z in values[row, time]) for values in self.outputs.values()),
                *(str(labels[row]) for labels in self.predictions.values()),
            ]
            for row, time in np.ndindex(n_rows, n_times)
        ]
        return header, lines

    def summary(self) -> str:
        """How many programs there are, and what each column of `comparison` means."""
        where = "" if self.device is None else f" on {self.device.name}, by the {self.route} route"
        meanings = "; ".join(f"{name} is {_MEANINGS[name]}" for name in self.outputs)
        count = f"{self.manifest[-1].row} row(s) need {len(self.texts)} program(s)"
        return f"{count} for {self.target}{where}. In the table, {meanings}.{self._describe_noise()}"

    def _describe_noise(self) -> str:
        """Which noise the noisy column holds, and what it leaves out."""
        if self.noise is None or self.device is None:
            return ""
        is_default = self.noise == replace(self.device.noise, shots=None)
        origin = (
            f"the one stored for {self.device.name}, not a calibration" if is_default else "the given one"
        )
        sizes = ", ".join(f"{name} {size:.3g}" for name, size in asdict(self.noise).items() if size)
        mean = f", averaged over at least {NOISE_DRAWS} draws of every error" if self.noise.varies else ""
        left_out = ["the scatter from a finite number of shots"]
        if "modulated" in self.outputs:
            left_out.append("the channels' bandwidths")
        return (
            f" The noise is {origin}: {sizes or 'none'} (in rad/us, us and um){mean}. "
            f"It leaves out {', '.join(left_out)}, and every error that is not listed."
        )

    def save(self, folder: PathLike) -> list[Path]:
        """Write the programs, `manifest.csv` and `report.html` to a new or empty folder."""
        header, lines = self.comparison()
        parts = [pages.element("p", self.summary()), pages.table(header, map(pages.row, lines))]
        files = dict(zip(self.names, map(str.encode, self.texts), strict=True))
        files[FILE_NAME] = as_csv(self.manifest)
        if self.figure is not None:
            files["picture.png"] = pages.png(self.figure)
            parts.insert(1, pages.image(self.figure))
        parts.append(pages.element("p", "Every figure here is simulated, not measured on a device."))
        with atomic_folder(folder) as draft:
            for name, content in files.items():
                (draft / name).write_bytes(content)
            pages.write_page(draft / "report.html", "An exported quantum perceptron", parts)
        return [Path(folder) / name for name in self.names]
