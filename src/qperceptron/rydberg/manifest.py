"""Which exported program belongs to which row of data, and fingerprints that recognise a program."""

import csv
import hashlib
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any

import jax
import numpy as np

from qperceptron.io.files import PathLike

FILE_NAME = "manifest.csv"  # not JSON, so that `*.json` still finds only programs
EMPTY = "empty"
TAG_LENGTH = 6  # of a program's fingerprint, in its name

_GATE = re.compile(r"^\s*(\w+)(?:\(([-+.\deE]+)\))?\s+q\[(\d+)\](?:,\s*q\[(\d+)\])?;", re.MULTILINE)


@dataclass(frozen=True)
class Entry:
    """The program for one row of data at one evolution time.

    Attributes:
        row: The row's number, from 1.
        time: The evolution time's number, from 1.
        program: The program's file name. Rows with equal programs share it.
        target: As in `export`.
        sites: For each bit of a shot, the name of its atom or classical bit, or "empty"; separated by spaces.
        program_fingerprint: Recognises the program inside a result.
        row_fingerprint: Recognises the row inside a data file.
        model_fingerprint: Recognises the model that was exported.
    """

    row: int
    time: int
    program: str
    target: str
    sites: str
    program_fingerprint: str
    row_fingerprint: str
    model_fingerprint: str


def list_programs(
    texts: Sequence[str], target: str, model: str, rows: Sequence[str]
) -> tuple[list[Entry], dict[str, str]]:
    """The manifest, and the text of each different program by its file name.

    `texts` has a program for each row and time, the times running fastest. `model` and `rows` are
    fingerprints. A program is named after the first row that needs it. The name ends in the start of its
    fingerprint, so that two exports share a name only if they share the program.
    """
    n_times = len(texts) // len(rows)
    described = {text: _describe(text, target) for text in dict.fromkeys(texts)}
    entries, names, programs = [], {}, {}
    for (row, time), text in zip(np.ndindex(len(rows), n_times), texts, strict=True):
        key, sites = described[text]
        if key not in names:
            name = _numbered("row", row, len(rows))
            if n_times > 1:
                name += _numbered("-time", time, n_times)
            names[key] = f"{name}-{key[:TAG_LENGTH]}.{'qasm' if 'qasm' in target else 'json'}"
            programs[names[key]] = text
        entries.append(Entry(row + 1, time + 1, names[key], target, sites, key, rows[row], model))
    return entries, programs


def _numbered(stem: str, index: int, count: int) -> str:
    return f"{stem}{index + 1:0{len(str(count))}}"


def _describe(text: str, target: str) -> tuple[str, str]:
    """A program's fingerprint, and its sites."""
    if target == "braket":
        program = json.loads(text)
        filling = program["setup"]["ahs_register"]["filling"]
        sites = [f"q{k}" if filled else EMPTY for k, filled in enumerate(filling)]
        return program_fingerprint(program), " ".join(sites)
    if target == "pulser":
        return _digest([text.encode()]), " ".join(atom["name"] for atom in json.loads(text)["register"])
    return program_fingerprint(text), " ".join(f"c{k}" for k in range(text.count("= measure")))


def as_csv(entries: Iterable[Entry]) -> bytes:
    """The content of the manifest's file."""
    text = io.StringIO()
    csv.writer(text).writerows([[each.name for each in fields(Entry)], *map(astuple, entries)])
    return text.getvalue().encode()


def read_manifest(folder: PathLike) -> list[Entry]:
    """The manifest of a saved export."""
    path = Path(folder) / FILE_NAME
    if not path.is_file():
        raise FileNotFoundError(
            f"There is no {path}, which says what row each program is for. Name the export's folder "
            "(`--programs DIR`). If it is lost or has no manifest, export the same rows again."
        )
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            _, *lines = filter(any, csv.reader(file))
        entries = [Entry(int(row), int(time), *rest) for row, time, *rest in lines]
        entries.sort(key=lambda entry: (entry.row, entry.time))
        places = [(entry.row - 1, entry.time - 1) for entry in entries]
        is_whole = entries[-1].row * entries[-1].time == len(entries)
        is_whole = is_whole and places == list(np.ndindex(entries[-1].row, entries[-1].time))
    except (IndexError, TypeError, ValueError, csv.Error):
        is_whole = False
    if not is_whole:
        raise ValueError(f"{path} is damaged. Export the same rows again, to a new folder.")
    return entries


def model_fingerprint(model: Any) -> str:
    """A fingerprint of a model's parameters."""
    return _digest(map(_rounded, jax.tree.leaves(model)))


def row_fingerprints(inputs: Any, offsets: Any = None) -> list[str]:
    """A fingerprint of what each row gives to the model. `inputs` are an array, or checked states."""
    arrays = [np.asarray(array) for array in jax.tree.leaves((inputs, offsets))]
    return [_digest(_rounded(array[row]) for array in arrays) for row in range(len(arrays[0]))]


def program_fingerprint(program: str | Mapping[str, Any]) -> str:
    """A fingerprint of an OpenQASM circuit or of a Braket analog program, however a service rewrote its text.

    The spelling of numbers does not count, nor the order of gates on different qubits, nor where the
    register stands as a whole.
    """
    if isinstance(program, str):
        by_qubit = [
            (int(qubit), name.replace("cnot", "cx"), round(float(angle or 0), 9) + 0.0, first, second)
            for name, angle, first, second in _GATE.findall(program)
            for qubit in filter(None, (first, second))
            if name != "measure"
        ]
        by_qubit.sort(key=lambda gate: gate[0])
        return _digest([repr(by_qubit).encode()])
    register, hamiltonian = program["setup"]["ahs_register"], program["hamiltonian"]
    sites = np.array(register["sites"], float)
    parts = [1e3 * (sites - sites.min(0)), register["filling"]]
    waveforms = [
        (drive[name], unit)
        for drive in hamiltonian["drivingFields"]
        for name, unit in (("amplitude", 1e6), ("phase", 1), ("detuning", 1e6))
    ]
    for local in hamiltonian.get("localDetuning") or hamiltonian.get("shiftingFields") or ():
        waveforms.append((local["magnitude"], 1e6))
        parts.append(np.array(local["magnitude"]["pattern"], float))
    for waveform, unit in waveforms:
        series = waveform["time_series"]
        parts += [1e6 * np.array(series["times"], float), np.array(series["values"], float) / unit]
    return _digest(map(_rounded, parts))


def _rounded(values: Any) -> bytes:
    """Rounding hides the last digits, which differ between machines. Adding zero turns -0.0 into 0.0."""
    return (np.asarray(values, complex).round(7) + 0j).tobytes()


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"|".join(parts)).hexdigest()[:16]
