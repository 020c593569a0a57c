"""The shots of one program, and how they follow from images of atoms or from bit strings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

import qperceptron
from qperceptron.limits import check_fits

if TYPE_CHECKING:
    import qperceptron.rydberg

TOOLS = ("braket", "pulser", "qiskit")


@dataclass(frozen=True)
class Run:
    """The shots of one program.

    Attributes:
        bits: Shape `(shots, sites)`. 1 is the Rydberg state, or a qubit's |1>; an empty site is 0.
        dropped: The number of shots left out, because their loading was not the programmed filling.
        failed: The number of shots that the device marked as failed.
        parameters: The run's swept values and other notes.
        unfinished: The number of runs in the same file that have no result, and so were left out.
        loaded: Of the shape of `bits`: whether the site held an atom in that shot. None if the result has no
            images of the atoms.
        filling: With `loaded`, whether each site was meant to hold an atom.
        atom_names: The name of each site's atom, if the result holds them.
        program: The program that the result holds, if any: Braket's analog program as a dict, or OpenQASM.
        source: The file or the name that the result came under.
        task: The service's identifier of the task, if the result holds one.
    """

    bits: np.ndarray
    dropped: int = 0
    failed: int = 0
    parameters: dict[str, Any] = field(default_factory=dict)
    unfinished: int = 0
    loaded: np.ndarray | None = field(default=None, repr=False)
    filling: np.ndarray | None = field(default=None, repr=False)
    atom_names: tuple[str, ...] = field(default=(), repr=False)
    program: Mapping[str, Any] | str | None = field(default=None, repr=False)
    source: str = ""
    task: str = ""

    @property
    def schedule(self) -> "qperceptron.rydberg.Schedule | None":
        """The atoms and pulses that were run, if the result holds them. Its atoms are the sites of `bits`."""
        if not isinstance(self.program, Mapping):
            return None
        # The one place where `io` uses a higher package. It loads on first use, so there is no cycle.
        return qperceptron.rydberg.from_braket(self.program)

    def without_defects(self) -> "Run":
        """The run with only those shots that were loaded as programmed."""
        if self.loaded is None:
            return self
        kept = (self.loaded == self.filling).all(1)
        return replace(
            self, bits=self.bits[kept], loaded=self.loaded[kept], dropped=self.dropped + int((~kept).sum())
        )


def without_shots(failed: int = 0) -> Run:
    """Stands for a run that failed or has not finished."""
    return Run(np.zeros((0, 0), np.uint8), failed=failed)


def from_images(before: np.ndarray, after: np.ndarray, filling: np.ndarray | None = None) -> Run:
    """A run from where atoms were seen, each of shape `(shots, sites)`. An atom that vanished was excited."""
    if filling is None:  # loading errors are rare enough for the majority to show the filling
        filling = before.mean(0) >= 0.5
    return Run((before & ~after).astype(np.uint8), loaded=before, filling=filling)


def as_characters(strings: Sequence[str], alphabet: str = "01") -> np.ndarray:
    """Strings of one length as rows of each character's index in `alphabet`. Spaces are skipped."""
    strings = [string.replace(" ", "") for string in strings]  # Qiskit puts them between registers
    length = len(strings[0])
    for string in strings:
        if not length or len(string) != length or string.strip(alphabet):
            kind = "zeros and ones" if alphabet == "01" else f"of the letters {alphabet}"
            raise ValueError(f"each string must be {length} {kind}, but one is {string!r}.")
    indices = (
        "".join(strings).encode().translate(bytes.maketrans(alphabet.encode(), bytes(range(len(alphabet)))))
    )
    return np.frombuffer(indices, np.uint8).reshape(-1, length).copy()


def repeated(rows: np.ndarray, counts: Mapping[str, Any]) -> np.ndarray:
    """Each of `rows` as often as the count in its place says."""
    for key, count in counts.items():
        is_number = isinstance(count, int | float | np.integer) and not isinstance(count, bool)
        if not is_number or count < 0 or count % 1:
            raise ValueError(f"the count of {key!r} must be a whole number of shots, got {count!r}.")
    total = int(sum(counts.values()))
    check_fits(4 * total * rows.shape[1], f"{total} shots", "Is that count right?")
    return np.repeat(rows, np.array(list(counts.values()), int), 0)


def from_strings(strings: Mapping[str, Any] | Sequence[str] | None, tool: str | None) -> Run:
    """A run from counts by bit string, or from one string for each shot, in the bit order of `tool`."""
    if not strings:
        return without_shots()
    if any(string.startswith("0x") for string in strings):
        raise ValueError(
            "hexadecimal keys do not say how many bits were measured. Save Qiskit's whole "
            "`result.to_dict()`, or its `get_counts()`."
        )
    bits = as_characters(list(strings))
    if tool is None and bits.shape[1] > 1:
        raise ValueError(
            "bit strings do not say which end is the first qubit. Name the tool that wrote them: "
            '`--tool braket`, `--tool pulser` or `--tool qiskit`, or `tool="..."` in Python.'
        )
    if tool == "qiskit":
        bits = bits[:, ::-1]
    return Run(repeated(bits, strings) if isinstance(strings, Mapping) else bits)
