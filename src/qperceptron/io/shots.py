"""Measured shots, from the results of Braket, Bloqade, Pulser and Qiskit."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qperceptron.io import aquila_results, qiskit_results
from qperceptron.io.files import read_json
from qperceptron.io.runs import TOOLS, Run, from_strings, without_shots

# Each key that bit strings stand under, and the tool that it shows, if only one uses it.
_STRINGS_KEYS = {
    "counts": None,
    "counter": None,
    "bitstrings": None,
    "memory": None,
    "measurement_counts": "braket",
    "measurementCounts": "braket",
}
_WITHOUT_RESULT = ("failed", "error", "cancelled", "canceled", "queued", "pending", "running")


def read_shots(source: Any, *, tool: str | None = None, keep_defects: bool = False) -> list[Run]:
    """The finished runs of a result, in its order. `docs/hardware.md` gives the formats.

    Args:
        source: The path of a JSON file, its content, or a result from Braket's, Pulser's or Qiskit's SDK.
            A list of results, or a dict of named ones, gives the runs of all.
        tool: "braket", "pulser" or "qiskit". Bare bit strings need it, since Qiskit puts the first qubit
            last. A result that shows where it is from is always read in its own order.
        keep_defects: Keep the shots in which a site was loaded wrongly, as most are in a large array.
            `run.loaded` then marks the empty sites.

    Examples:
        >>> read_shots({"01": 2, "11": 1}, tool="qiskit")[0].bits.tolist()
        [[1, 0], [1, 0], [1, 1]]
        >>> read_shots({"rg": 2, "eg": 1}, keep_defects=True)[0].loaded.tolist()
        [[True, True], [True, True], [False, True]]
    """
    runs = read_results(source, tool=tool)
    finished = [run for run in runs if len(run.bits)]
    if not finished:
        reason = f"all {n} shots failed" if (n := sum(run.failed for run in runs)) else "it has no shots"
        raise ValueError(f"{_path(source) or 'The result'} holds no finished run: {reason}.")
    finished = [replace(run, unfinished=len(runs) - len(finished)) for run in finished]
    return finished if keep_defects else [run.without_defects() for run in finished]


def read_results(source: Any, *, tool: str | None = None) -> list[Run]:
    """As `read_shots`, with nothing left out: a run that failed or has not finished has no shots."""
    if tool not in (None, *TOOLS):
        raise ValueError(f"`tool` must be one of {list(TOOLS)}, got {tool!r}.")
    path = _path(source)
    content, name = read_json(source) if path else source, path or "The result"
    try:
        return _named(_runs(content, tool), path)
    except (KeyError, IndexError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"{name} is damaged, or is not a result file: {reason}.") from None
    except MemoryError:
        raise
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def is_program(content: Any) -> bool:
    """Whether a file's JSON is a program of Braket or Pulser."""
    return isinstance(content, Mapping) and ("hamiltonian" in content or "operations" in content)


def _path(source: Any) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else ""


def _named(runs: Iterable[Run], name: str) -> list[Run]:
    """The runs, with `name` in front of their sources. Several without a name of their own are numbered."""
    runs = list(runs)
    if not name:
        return runs
    named = []
    for number, run in enumerate(runs, 1):
        plain = f"{name} run {number}" if len(runs) > 1 else name
        named.append(replace(run, source=f"{name}/{run.source}" if run.source else plain))
    return named


def _runs(content: Any, tool: str | None) -> Iterator[Run]:
    if content is None:  # what the SDKs give for a task that failed
        yield without_shots()
    elif isinstance(content, Run):
        yield content
    elif hasattr(content, "hex_outcomes"):  # Qiskit's `Counts`
        yield from_strings(content, "qiskit")
    elif isinstance(content, Mapping):
        yield from _from_mapping(content, tool)
    elif hasattr(content, "task_metadata"):
        yield _from_braket(_plain_braket_result(content))
    elif hasattr(content, "get_result_tags"):  # Pulser's `Results`, which cannot always be saved as JSON
        tags = [tag for tag in content.get_result_tags() if tag.startswith("bitstrings")]
        observed = [(content.get_result_times(tag), getattr(content, tag)) for tag in sorted(tags)]
        yield _from_pulser(observed, content.atom_order)
    elif hasattr(content, "backend_name"):  # Qiskit's `Result`
        yield from qiskit_results.from_experiments(content.to_dict())
    elif hasattr(content, "join_data"):  # a Qiskit sampler's result for one circuit
        yield from qiskit_results.from_registers((own.array, own.num_bits) for own in content.data.values())
    elif hasattr(content, "num_bits"):  # one register of that
        yield from qiskit_results.from_registers([(content.array, content.num_bits)])
    elif isinstance(content, Iterable) and not isinstance(content, str | bytes):
        yield from _from_list(list(content), tool)
    elif callable(getattr(content, "result", None)):
        raise ValueError("this is a job or a task. Pass its `result()`.")
    else:
        raise ValueError("a result must be a JSON object or a vendor's result, or a list of them.")


def _from_list(entries: list[Any], tool: str | None) -> Iterable[Run]:
    """The entries are the shots of one run, or else results."""
    first = entries[0] if entries else None
    if isinstance(first, str):
        return [from_strings(entries, tool)]
    if isinstance(first, list | np.ndarray) and len(first) and isinstance(first[0], int | np.integer):
        if tool != "braket":
            raise ValueError('rows of bits are read as the `measurements` of Braket, with `tool="braket"`.')
        return [_from_braket({"measurements": entries})]
    if hasattr(first, "pre_sequence"):
        return [aquila_results.from_shots(list(map(vars, entries)))]
    if isinstance(first, Mapping) and ("pre_sequence" in first or "shotResult" in first):
        return [aquila_results.from_shots(entries)]
    return [run for entry in entries for run in _runs(entry, tool)]


def _from_mapping(content: Mapping[str, Any], tool: str | None) -> Iterable[Run]:
    first = next(iter(content), "")
    if "measurements" in content or "measurementProbabilities" in content:
        return [_from_braket(content)]
    if "shot_outputs" in content:
        return [aquila_results.from_shots(content["shot_outputs"])]
    if "task_result_ir" in content:
        return [aquila_results.from_task(content)]
    if "tagmap" in content:
        keys = [key for tag, key in sorted(content["tagmap"].items()) if tag.startswith("bitstrings")]
        observed = [(content["times"][key], content["results"][key]) for key in keys]
        return [_from_pulser(observed, content["atom_order"])]
    if any(key in content for key in aquila_results.BATCH_KEYS) or str(first).startswith("bloqade."):
        return aquila_results.from_batch(content)
    if "__type__" in content:
        return qiskit_results.from_encoded(content)
    if isinstance(results := content.get("results"), list) and results and "data" in results[0]:
        return qiskit_results.from_experiments(content)
    if key := next((key for key in _STRINGS_KEYS if key in content), None):
        notes = {name: value for name, value in content.items() if isinstance(value, str | int | float)}
        runs = _runs(content[key], _STRINGS_KEYS[key] or tool)
        return [replace(run, parameters=notes) for run in runs]
    if [key for key, value in content.items() if isinstance(value, Mapping)] == [
        "result"
    ] and "status" in content:
        return _runs(content["result"], tool)  # the record of a job, as Pasqal's cloud gives it
    if is_program(content):
        raise ValueError("this is a program, not the result of running one.")
    status = str(content.get("status", content.get("task_status"))).lower()
    if status in _WITHOUT_RESULT or content.get("success") is False:
        return [without_shots()]
    if content and not any(isinstance(value, str | int | float | np.number) for value in content.values()):
        return [run for name, own in content.items() for run in _named(_runs(own, tool), str(name))]
    if not all(isinstance(key, str) for key in content):
        raise ValueError("counts by number do not say how many bits were measured. Use bit strings as keys.")
    if content and not "".join(content).strip("erg"):
        return [aquila_results.from_letters(content)]
    if not "".join(content).strip("01 ") or first.startswith("0x"):
        return [from_strings(content, tool)]
    raise ValueError(
        "this is neither a result of Braket, Bloqade, Pulser or Qiskit, nor counts by bit string."
    )


def _plain_braket_result(result: Any) -> dict[str, Any]:
    """A result of Braket's SDK, analog or of a circuit, as its file would hold it."""
    shots = result.measurements
    if isinstance(shots, np.ndarray):
        shots = shots.tolist()
    elif shots:
        shots = list(map(vars, shots))
    action = getattr(result.additional_metadata, "action", None)
    return {
        "measurements": shots,
        "taskMetadata": {"id": result.task_metadata.id},
        "additionalMetadata": {"action": action and json.loads(action.json())},
    }


def _from_braket(content: Mapping[str, Any]) -> Run:
    """An analog result has images of each shot. A circuit's has bits, in the order of its measurements."""
    task = content.get("taskMetadata") or content.get("task_metadata") or {}
    program = (content.get("additionalMetadata") or content.get("additional_metadata") or {}).get("action")
    shots, shares = content.get("measurements"), content.get("measurementProbabilities")
    if shots and isinstance(shots[0], Mapping):
        run = aquila_results.from_shots(shots, program)
    else:
        if shots:
            run = from_strings(["".join(map(str, shot)) for shot in shots], "braket")
        else:  # some devices return only each string's share of the shots
            counts = {string: round(share * task["shots"]) for string, share in (shares or {}).items()}
            run = from_strings(counts, "braket")
        run = replace(run, program=(program or {}).get("source"))
    return replace(run, task=str(task.get("id") or ""))


def _from_pulser(
    observed: Iterable[tuple[Sequence[float], Sequence[Mapping[str, int]]]], atoms: Iterable[Any]
) -> Run:
    """The final counts, among each observable's times and counts. Times are shares of the duration."""
    latest = None
    for times, counts in observed:
        if np.isclose(times[-1], 1):
            return replace(from_strings(counts[-1], "pulser"), atom_names=tuple(map(str, atoms)))
        latest = max(times[-1], latest or 0)
    found = "no bit strings" if latest is None else f"bit strings only up to {latest:.0%} of the sequence"
    raise ValueError(
        f"this Pulser result has {found}. For the final ones, run with `BitStrings(evaluation_times=[1.0])`, "
        "or take `sample_final_state()` of a `QutipEmulator`'s result."
    )
