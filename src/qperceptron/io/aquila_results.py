"""Results of Aquila and its emulators, as Braket, QuEra and Bloqade save them."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qperceptron.io.runs import Run, as_characters, from_images, repeated, without_shots

BATCH_KEYS = ("remote_batch", "local_batch", "hardware_task_shot_results")  # Bloqade's older files

_SUCCESSES = ("Success", "Completed")
_FAILURES = ("Partial Success", "Failure", "MissingPreSequence", "MissingPostSequence", "MissingMeasurement")


def from_shots(
    shots: Sequence[Mapping[str, Any]] | None,
    program: Mapping[str, Any] | None = None,
    copies: Sequence[Sequence[int]] = (),
) -> Run:
    """A run from each shot's status and images. Each of `copies` lists the sites of one copy of the atoms."""
    good = [images for images in map(_images, shots or ()) if images is not None]
    if not good:
        return without_shots(failed=len(shots or ()))
    filling = program["setup"]["ahs_register"]["filling"] if program else None
    lengths = {len(image) for pair in good for image in pair} | ({len(filling)} if filling else set())
    if len(lengths) > 1 or not min(lengths):
        raise ValueError(
            f"the shots of a run differ in their number of sites, or have none: {sorted(lengths)}."
        )
    images = np.array(good)
    if images.ndim != 3 or not np.isin(images, (0, 1)).all():
        raise ValueError("a shot holds something other than 0 and 1.")
    sites = np.array(copies or [range(images.shape[2])])
    before, after = (image[:, sites].reshape(-1, sites.shape[1]) for image in np.moveaxis(images == 1, 1, 0))
    run = from_images(before, after, np.array(filling)[sites[0]] == 1 if filling else None)
    if program and "hamiltonian" in program:
        run = replace(run, program=_of_sites(program, sites[0]) if copies else program)
    return replace(run, failed=(len(shots or ()) - len(good)) * len(sites))


def _images(shot: Mapping[str, Any]) -> tuple[Any, Any] | None:
    """The images before and after, or None if the shot failed."""
    if "pre_sequence" in shot:
        status = shot.get("shot_status", shot.get("status", "Success"))
        images = shot["pre_sequence"], shot["post_sequence"]
    else:
        status = shot["shotMetadata"]["shotStatus"]
        images = shot["shotResult"].get("preSequence"), shot["shotResult"].get("postSequence")
    if status not in _SUCCESSES + _FAILURES:
        raise ValueError(f"a shot has the status {status!r}, which is none of {[*_SUCCESSES, *_FAILURES]}.")
    return images if status in _SUCCESSES and all(image is not None for image in images) else None


def from_letters(counts: Mapping[str, Any]) -> Run:
    """A run from Braket's `get_counts()`, whose letters are e for empty, r for Rydberg and g for ground."""
    states = repeated(as_characters(list(counts), "erg"), counts)
    return from_images(states > 0, states == 2) if len(states) else without_shots()


def from_batch(content: Mapping[str, Any]) -> Iterator[Run]:
    """A run for each task of a batch that Bloqade saved."""
    if "hardware_task_shot_results" in content:
        tasks = content["hardware_task_shot_results"].values()
    else:
        tasks = (task for _, task in _unwrapped(content)["tasks"])
    return map(from_task, tasks)


def from_task(task: Mapping[str, Any]) -> Run:
    """The run of one of Bloqade's tasks."""
    task = _unwrapped(task)
    task = {**task, **_unwrapped(task.get("task_data") or task.get("hardware_task"))}
    result = task.get("task_result_ir")
    run = from_shots(
        _unwrapped(json.loads(result) if isinstance(result, str) else result).get("shot_outputs"),
        _as_braket_program(_unwrapped(task.get("task_ir"))),
        _copies(_unwrapped(task.get("parallel_decoder")).get("mapping", ())),
    )
    swept = {name: _as_number(value) for name, value in (task.get("metadata") or {}).items()}
    return replace(run, parameters=swept, task=str(task.get("task_id") or ""))


def _unwrapped(content: Mapping[str, Any] | None) -> Mapping[str, Any]:
    """Bloqade saves an object under one key, which names its class and differs between versions."""
    if content and len(content) == 1 and isinstance(inner := next(iter(content.values())), Mapping):
        return content if "lattice" in content else inner
    return content or {}


def _copies(mapping: Sequence[Mapping[str, Any]]) -> list[list[int]]:
    # Real files give a wrong `locations_per_cluster`, so only the mapping is trusted.
    copies: dict[Any, dict[int, int]] = defaultdict(dict)
    for site in mapping:
        copies[tuple(site["cluster_index"])][site["cluster_location_index"]] = site["global_location_index"]
    if len(set(map(len, copies.values()))) > 1:
        raise ValueError("the copies of the register differ in size.")
    return [[copy[k] for k in range(len(copy))] for copy in copies.values()]


def _as_number(value: Any) -> Any:
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _as_braket_program(task: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """QuEra's form of a program in Braket's. Both use SI units."""
    if "lattice" not in task:
        return task.get("program")
    program: dict[str, Any] = {"setup": {"ahs_register": task["lattice"]}}
    if "effective_hamiltonian" not in task:
        return program
    rydberg = task["effective_hamiltonian"]["rydberg"]
    names = {"amplitude": "rabi_frequency_amplitude", "phase": "rabi_frequency_phase", "detuning": "detuning"}
    drive = {
        name: {"time_series": rydberg[own].get("global") or rydberg[own]["global_"], "pattern": "uniform"}
        for name, own in names.items()
    }
    local_fields = []
    if local := rydberg["detuning"].get("local"):
        series = {"times": local["times"], "values": local["values"]}
        local_fields = [{"magnitude": {"time_series": series, "pattern": local["lattice_site_coefficients"]}}]
    return program | {"hamiltonian": {"drivingFields": [drive], "localDetuning": local_fields}}


def _of_sites(program: Mapping[str, Any], sites: np.ndarray) -> dict[str, Any]:
    """The program for some of its sites."""

    def chosen(values: Sequence[Any]) -> list[Any]:
        return [values[site] for site in sites]

    register, hamiltonian = program["setup"]["ahs_register"], program["hamiltonian"]
    local_fields = [
        {"magnitude": local["magnitude"] | {"pattern": chosen(local["magnitude"]["pattern"])}}
        for local in hamiltonian.get("localDetuning", ())
    ]
    return {
        "setup": {"ahs_register": {name: chosen(register[name]) for name in ("sites", "filling")}},
        "hamiltonian": hamiltonian | {"localDetuning": local_fields},
    }
