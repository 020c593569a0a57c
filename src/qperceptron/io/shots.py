"""Measured shots, from the result files of Braket, Bloqade, Pulser and Qiskit."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from qperceptron.io.cells import bits_of, number
from qperceptron.io.files import read_json
from qperceptron.limits import check_fits

TOOLS = ("pulser", "qiskit")
_STATUSES = ("Success", "Partial Success", "Failure")
_COUNTS_KEYS = ("counts", "counter", "bitstrings")


@dataclass(frozen=True)
class Run:
    """The shots of one program.

    Attributes:
        bits: Shape `(shots, sites)`. 1 is the Rydberg state; a site that was left empty is 0.
        dropped: The number of shots left out, because their loading was not the programmed filling.
        failed: The number of shots that the device marked as failed.
        parameters: The run's swept values and other notes.
        unfinished: The number of runs in the same file that have no result, and so were left out.
    """

    bits: np.ndarray
    dropped: int = 0
    failed: int = 0
    parameters: dict[str, Any] = field(default_factory=dict)
    unfinished: int = 0


def read_shots(source: Any, *, tool: str | None = None) -> list[Run]:
    """The runs in a result file, in its order. `docs/hardware.md` gives the formats.

    Args:
        source: The path of a JSON file, its content, or a result from Braket's or Pulser's SDK.
        tool: "pulser" or "qiskit". Counts by bit string need it, since the two order their bits differently.

    Examples:
        >>> read_shots({"01": 2, "11": 1}, tool="qiskit")[0].bits.tolist()
        [[1, 0], [1, 0], [1, 1]]
    """
    if tool not in (None, *TOOLS):
        raise ValueError(
            f"`tool` must be one of {list(TOOLS)}, got {tool!r}. Braket and Bloqade files need none."
        )
    is_path = isinstance(source, str | os.PathLike)
    content, name = (read_json(source), os.fspath(source)) if is_path else (source, "The result")
    try:
        runs = [
            run
            for entry in (content if isinstance(content, list) else [content])
            for run in _runs(entry, tool)
        ]
    except (KeyError, IndexError, TypeError, AttributeError, OverflowError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"{name} is damaged, or is not a result file: {reason}.") from None
    except MemoryError:
        raise
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    if not (finished := [run for run in runs if run is not None]):
        raise ValueError(f"{name} holds no finished run.")
    return [replace(run, unfinished=len(runs) - len(finished)) for run in finished]


def _runs(content: Any, tool: str | None) -> Iterator[Run | None]:
    """None stands for a run without a result."""
    if hasattr(content, "measurements"):
        shots = [
            (_succeeded(shot.status.value), shot.pre_sequence, shot.post_sequence)
            for shot in content.measurements
        ]
        action = getattr(content.additional_metadata, "action", None)
        yield _from_images(shots, action and action.setup.ahs_register.filling)
    elif hasattr(content, "to_abstract_repr"):
        yield from _runs(json.loads(content.to_abstract_repr()), tool)
    elif not isinstance(content, Mapping) or not content:
        raise ValueError("a result must be a JSON object that is not empty, or a list of them.")
    elif "measurements" in content:
        yield _braket(content)
    elif "tagmap" in content:  # Pulser's `Results`, whose last bit strings are the final ones
        yield Run(_from_counts(content["results"][content["tagmap"]["bitstrings"]][-1], "pulser"))
    elif len(content) == 1 and next(iter(content)).startswith("bloqade."):
        yield from _bloqade(content)
    elif key := next((key for key in _COUNTS_KEYS if key in content), None):
        notes = {name: value for name, value in content.items() if isinstance(value, str | int | float)}
        yield None if content[key] is None else Run(_from_counts(content[key], tool), parameters=notes)
    elif all(isinstance(key, str) and not key.strip("01 ") for key in content):
        yield Run(_from_counts(content, tool))
    elif "hamiltonian" in content or "operations" in content:
        raise ValueError("this is a program, not the result of running one.")
    else:
        raise ValueError("this is neither a Braket analog result, a Bloqade batch, nor counts by bit string.")


def _braket(content: Mapping[str, Any]) -> Run:
    if not content["measurements"] or not isinstance(content["measurements"][0], Mapping):
        raise ValueError("this Braket result has no shots of an analog program.")
    shots = [
        (
            _succeeded(shot["shotMetadata"]["shotStatus"]),
            *map(shot["shotResult"].get, ("preSequence", "postSequence")),
        )
        for shot in content["measurements"]
    ]
    action = (content.get("additionalMetadata") or {}).get("action")
    return _from_images(shots, action and action["setup"]["ahs_register"]["filling"])


def _succeeded(status: Any) -> bool:
    if status not in _STATUSES:
        raise ValueError(f"a shot has the status {status!r}, but Braket's are {list(_STATUSES)}.")
    return status == _STATUSES[0]


def _bloqade(content: Mapping[str, Any]) -> Iterator[Run | None]:
    (batch,) = content.values()
    for _, wrapped in batch["tasks"]:
        (task,) = wrapped.values()
        outputs = (task.get("task_result_ir") or {}).get("shot_outputs")
        if not outputs:
            yield None
            continue
        shots = [
            (shot["shot_status"] == "Completed", shot["pre_sequence"], shot["post_sequence"])
            for shot in outputs
        ]
        # Real files give a wrong `locations_per_cluster`, so only the mapping is trusted.
        copies: dict[Any, dict[int, int]] = defaultdict(dict)
        for site in (task.get("parallel_decoder") or {}).get("mapping", ()):
            copies[tuple(site["cluster_index"])][site["cluster_location_index"]] = site[
                "global_location_index"
            ]
        sites = [[copy[k] for k in range(len(copy))] for copy in copies.values()]
        if len(set(map(len, sites))) > 1:
            raise ValueError("the copies of the register differ in size.")
        filling = task.get("task_ir", {}).get("lattice", {}).get("filling")
        swept = {name: _as_number(value) for name, value in (task.get("metadata") or {}).items()}
        yield _from_images(shots, filling, sites, swept)


def _as_number(value: Any) -> Any:
    parsed = number(value) if isinstance(value, str) else None
    return value if parsed is None or parsed.imag else parsed.real


def _from_images(shots: list[Any], filling: Any, copies: Any = (), parameters: Any = None) -> Run:
    """A shot is a success flag and the images before and after. An atom that vanished was excited."""
    good = [(before, after) for succeeded, before, after in shots if succeeded]
    if not good:
        raise ValueError(f"all {len(shots)} shots of a run failed.")
    lengths = {len(image) for pair in good for image in pair} | ({len(filling)} if filling else set())
    if len(lengths) > 1 or not min(lengths):
        raise ValueError(
            f"the shots of a run differ in their number of sites, or have none: {sorted(lengths)}."
        )
    images = np.array(good)
    if images.ndim != 3 or not np.isin(images, (0, 1)).all():
        raise ValueError("a shot holds something other than 0 and 1.")
    before, after = np.moveaxis(images == 1, 1, 0)
    # Where the file lacks the program, loading errors are rare enough for the majority to show the filling.
    wanted = np.array(filling) == 1 if filling else before.mean(0) >= 0.5
    sites = np.array(copies or [range(len(wanted))])
    kept = (before == wanted)[:, sites].all(2)
    bits = (before & ~after)[:, sites][kept].astype(np.uint8)
    return Run(bits, int((~kept).sum()), (len(shots) - len(good)) * len(sites), parameters or {})


def _from_counts(counts: Mapping[str, Any], tool: str | None) -> np.ndarray:
    if tool is None:
        raise ValueError(
            "counts by bit string do not say which end is the first atom. Name the tool that wrote them: "
            '`--tool pulser` or `--tool qiskit`, or `tool="..."` in Python.'
        )
    for key, count in counts.items():
        if (
            isinstance(count, bool)
            or not isinstance(count, int | float | np.integer)
            or count < 0
            or count % 1
        ):
            raise ValueError(f"the count of {key!r} must be a whole number of shots, got {count!r}.")
    if not (total := int(sum(counts.values()))):
        raise ValueError("a run has no shots.")
    bits = bits_of(np.array([key.replace(" ", "") for key in counts]))  # Qiskit puts spaces between registers
    check_fits(2 * total * bits.shape[1], f"{total} shots", "Is that count right?")
    return np.repeat(bits[:, :: -1 if tool == "qiskit" else 1], np.array(list(counts.values()), int), 0)
