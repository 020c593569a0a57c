"""From the results of exported programs to what a readout sees, each at the rows that it was made for."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qperceptron.io import Run
from qperceptron.io.files import PathLike, read_json
from qperceptron.io.shots import is_program, read_results
from qperceptron.learn.observing import Model, Observer, core
from qperceptron.rydberg import Export
from qperceptron.rydberg.manifest import (
    EMPTY,
    TAG_LENGTH,
    Entry,
    model_fingerprint,
    program_fingerprint,
    read_manifest,
)

_NAME = re.compile(
    rf"(?<![a-z])row(\d+)(?:-time(\d+))?(?:-([0-9a-f]{{{TAG_LENGTH}}}))?(?![0-9a-z])", re.IGNORECASE
)
_MOST_NAMED = 20
_IF_FOREIGN = "Leave it out, or name the export that it belongs to (`--programs`)."
_ONLY_TOOL = {"pulser": "pulser", "braket-qasm": "braket"}  # that can run a target's programs


@dataclass(frozen=True)
class Readback:
    """What was measured for the rows that have a result at every evolution time.

    Attributes:
        rows: The indices of those rows, from 0.
        values: For `predict_from`, shape `(len(rows), times, values)`.
        shots: For each of those rows, the shots that were used, over all times.
        sources: For each of those rows, the names of its results.
        n_rows: The number of rows, with or without a result.
        gaps: Sentences that name the other rows, by their numbers from 1. Empty if there are none.
        notes: Sentences on results that were left out or pooled.
    """

    rows: np.ndarray
    values: np.ndarray
    shots: np.ndarray
    sources: list[list[str]]
    n_rows: int
    gaps: list[str]
    notes: list[str]


def read_back(
    model: Model,
    observer: Observer,
    results: Any,
    programs: Export | PathLike,
    rows: Sequence[str] | None,
    tool: str | None,
    fingerprint: str = "",
) -> Readback:
    """See `QPEstimator.read_back`.

    `rows` are fingerprints, or None for the exported rows. `fingerprint` is that of the model together with
    its encoder, as an estimator's export holds it.
    """
    entries = programs.manifest if isinstance(programs, Export) else read_manifest(programs)
    where = "this export" if isinstance(programs, Export) else f"the export {os.fspath(programs)!r}"
    if entries[0].model_fingerprint not in (fingerprint, model_fingerprint(core(model))):
        raise ValueError(f"Another model made {where}. Name the export that this model made (`--programs`).")
    n_times, n_bits = observer.shape(model)[0], observer.n_measured(model)
    exported = [entries[start : start + n_times] for start in range(0, len(entries), n_times)]
    by_fingerprint = {row[0].row_fingerprint: row for row in exported}
    wanted = exported if rows is None else [by_fingerprint.get(row, []) for row in rows]
    if not any(wanted):
        raise ValueError(f"No row of this data is in {where}. Give the data that was exported.")

    own_tool = _ONLY_TOOL.get(entries[0].target)
    if own_tool and tool not in (None, own_tool):
        raise ValueError(f"The programs of {where} are for {own_tool}, so their results are not {tool}'s.")
    given = _all_runs(results, tool or own_tool, {entry.program for entry in entries})
    runs, notes = _runs_by_program(given, _Finder(entries, where))
    counts = {name: _count_strings(own, n_bits) for name, own in runs.items()}
    found = [k for k, row in enumerate(wanted) if row and all(entry.program in runs for entry in row)]
    gaps = _gaps(wanted, runs, where)
    if not found:
        raise ValueError(" ".join(["No row has all of its results.", *notes, *gaps]))
    by_row = np.array([[counts[entry.program] for entry in wanted[k]] for k in found])
    return Readback(
        rows=np.array(found),
        values=np.asarray(observer.from_frequencies(by_row / by_row.sum(2, keepdims=True))),
        shots=by_row.sum((1, 2)),
        sources=[[run.source for entry in wanted[k] for run in runs[entry.program]] for k in found],
        n_rows=len(wanted),
        gaps=gaps,
        notes=notes,
    )


def _all_runs(results: Any, tool: str | None, programs: Collection[str]) -> Iterator[Run]:
    """The runs of results, files and folders. `programs` are the names of the export's own files."""
    if isinstance(results, list | tuple | set | Iterator):
        for result in results:
            yield from _all_runs(result, tool, programs)
    elif isinstance(results, str | os.PathLike) and Path(results).is_dir():
        for path in sorted(Path(results).rglob("*.json")):
            is_hidden = any(part.startswith(".") for part in path.relative_to(results).parts)
            if not is_hidden and not (path.name in programs and is_program(read_json(path))):
                yield from read_results(path, tool=tool)
    elif isinstance(results, Mapping) and results and all(map(_is_json_path, results.values())):
        yield from read_results({name: read_json(path) for name, path in results.items()}, tool=tool)
    else:
        yield from read_results(results, tool=tool)


def _is_json_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and Path(value).suffix == ".json"


class _Finder:
    """Finds the program of a run: the one that it holds, or else the one that it is named after."""

    def __init__(self, entries: Sequence[Entry], where: str) -> None:
        self._where, self._example = where, entries[0].program
        self._by_fingerprint = {entry.program_fingerprint: entry for entry in entries}
        self._by_name: dict[tuple[int, int, str], Entry] = {}
        for entry in entries:
            for row, time, tag in _names_in(entry.program):
                self._by_name[row, time, tag] = self._by_name[row, time, ""] = entry

    def __call__(self, run: Run) -> Entry:
        name = run.source or "A result"
        entry = self._by_held_program(run, name) if run.program else self._by_source(run, name)
        sites = tuple(entry.sites.split())
        if run.bits.shape[1] != len(sites):
            raise ValueError(
                f"{name} has {run.bits.shape[1]} sites, but {entry.program} has {len(sites)}, "
                "so it is the result of another program."
            )
        is_filled_alike = run.filling is None or run.filling.tolist() == [site != EMPTY for site in sites]
        if not is_filled_alike or run.atom_names not in ((), sites):
            raise ValueError(
                f"{name} has its atoms on other sites than {entry.program}, "
                "so it is the result of another program."
            )
        return entry

    def _by_held_program(self, run: Run, name: str) -> Entry:
        assert run.program is not None
        try:
            return self._by_fingerprint[program_fingerprint(run.program)]
        except (KeyError, TypeError, ValueError):
            message = f"{name} is the result of a program that is not in {self._where}. {_IF_FOREIGN}"
            if isinstance(run.program, str):
                message += " If the circuit was rewritten to run, save its counts under its name instead."
            raise ValueError(message) from None

    def _by_source(self, run: Run, name: str) -> Entry:
        names = _names_in(Path(run.source).name)
        if not names:  # Braket calls every file results.json, so a folder with a whole name serves too
            names = {(row, time, tag) for row, time, tag in _names_in(run.source) if tag}
        if len(names) != 1:
            raise ValueError(
                f"{name} does not hold its program, and is not named after one, so its row is unknown. Save "
                f"each result under its program's name, such as {Path(self._example).stem}.json. "
                "In Python, pass a dict from `export.names` to results."
            )
        if (entry := self._by_name.get(names.pop())) is None:
            raise ValueError(f"{name} is named after a program that is not in {self._where}. {_IF_FOREIGN}")
        return entry


def _names_in(text: str) -> set[tuple[int, int, str]]:
    """The row, the time and the tag of each program's name in the text."""
    return {(int(row), int(time or 0), tag.lower()) for row, time, tag in _NAME.findall(text)}


def _runs_by_program(runs: Iterable[Run], find: _Finder) -> tuple[dict[str, list[Run]], list[str]]:
    """The usable runs under each program's name, and notes on the others."""
    by_program: dict[str, list[Run]] = defaultdict(list)
    failed, copies, untagged, seen, n_left_out = [], [], [], set(), 0
    for run in runs:
        name = run.source or "one without a name"
        run = run.without_defects()
        n_left_out += run.dropped + run.failed
        if not len(run.bits):
            failed.append(name)
            continue
        program = find(run).program
        if not run.program and not any(tag for _, _, tag in _names_in(run.source)):
            untagged.append(name)
        if (identity := (program, run.task, run.bits.tobytes())) in seen:
            copies.append(name)
        else:
            seen.add(identity)
            by_program[program].append(run)
    pooled = [program for program, own in by_program.items() if len(own) > 1]
    kinds = {
        "Results without a usable shot": failed,
        "Results that are copies of others, and count once": copies,
        "Results named without their program's tag, which could be another export's": untagged,
        "Programs with several results, whose shots are pooled": pooled,
    }
    notes = [f"{kind}: {_listed(names)}." for kind, names in kinds.items() if names]
    if n_left_out:
        notes.append(f"Left out {n_left_out} shot(s) that failed or were loaded wrongly.")
    return dict(by_program), notes


def _count_strings(runs: Sequence[Run], n_bits: int) -> np.ndarray:
    """How often each string of the last `n_bits` sites was measured."""
    bits = np.concatenate([run.bits[:, -n_bits:] for run in runs])
    return np.bincount(bits @ (1 << np.arange(n_bits)[::-1]), minlength=2**n_bits)


def _gaps(wanted: Sequence[Sequence[Entry]], runs: Mapping[str, Any], where: str) -> list[str]:
    missing = [
        (number, entry.program)
        for number, row in enumerate(wanted, 1)
        for entry in row
        if entry.program not in runs
    ]
    gaps = []
    if missing:
        numbers, programs = zip(*missing, strict=True)
        gaps.append(f"No result for row(s) {_listed(numbers)}: run {_listed(programs)}.")
    if others := [number for number, row in enumerate(wanted, 1) if not row]:
        gaps.append(f"Not in {where}: row(s) {_listed(others)}.")
    return gaps


def _listed(items: Iterable[Any]) -> str:
    names = list(dict.fromkeys(map(str, items)))
    text = ", ".join(names[:_MOST_NAMED])
    return text if len(names) <= _MOST_NAMED else f"{text} and {len(names) - _MOST_NAMED} more"
