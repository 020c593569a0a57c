"""`sweep`: read the plan, run what the table lacks, and add a row as each run ends."""

import hashlib
import itertools
import json
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from qperceptron.cli import sweep_table
from qperceptron.cli.inputs import Request, TrainingData, read_training_data
from qperceptron.cli.output import note, print_table
from qperceptron.cli.training import make_estimator
from qperceptron.data.reading import split_argument
from qperceptron.io.cells import as_cell
from qperceptron.io.files import check_writable
from qperceptron.learn import QPClassifier, workers
from qperceptron.learn.batches import digest
from qperceptron.learn.settings import check_all_act
from qperceptron.rydberg import Device, Noise, get_device

MAX_RUNS = 100_000
_READING = {
    "data": list,
    "label": str,
    "roles": dict,
    "header": bool,
    "tool": str,
    "keep_defects": bool,
    "project_states": bool,
    "encoding": str,
    "task": str,
    "test_fraction": float,
    "seeds": list,
}
_NOT_SETTINGS = (
    "encoding",
    "roles",
    "project_states",
    "random_state",
    "model",
    "checkpoint",
    "warm_start",
    "parallel",
    "verbose",
)


@dataclass(frozen=True)
class _Plan:
    request: Request
    runs: list[dict[str, Any]]  # each one's settings, with `random_state` last
    devices: dict[str, Device]

    def loaded(self, settings: dict[str, Any]) -> dict[str, Any]:
        """With a device in place of its file, which workers may lack and which may be edited."""
        return settings | ({"device": self.devices[settings["device"]]} if "device" in settings else {})


def sweep(path: Path, table: Path, jobs: int | None, scheduler: str | None) -> None:
    plan = _read_plan(path)
    check_writable(table)
    rows = sweep_table.read_table(table)
    data = read_training_data(plan.request)
    if data.test is None:
        raise ValueError("A sweep needs held-out rows: raise `test_fraction`.")
    if data.train.weights is not None:
        raise ValueError("A sweep takes no weights but counts of shots. Give that column the role `ignored`.")
    arrays = data.train.X, data.train.y, data.test.X, data.test.y
    fingerprint = [digest(arrays[:2]), digest(arrays[2:]), data.encoding, data.is_regression]
    runs = {_name(fingerprint, plan.loaded(settings)): settings for settings in plan.runs}
    waiting = {
        name: _checked(data, plan.loaded(settings) | {"project_states": plan.request.project_states})
        for name, settings in runs.items()
        if name not in rows or rows[name].get("error")
    }
    where = f" The others wait for the workers of {scheduler}." if scheduler and waiting else ""
    note(f"{len(runs)} runs, of which {len(runs) - len(waiting)} are finished.{where}")
    writer = sweep_table.Writer(table, list(runs))
    try:
        for count, (name, result) in enumerate(
            workers.run(waiting, arrays, jobs=jobs, scheduler=scheduler), 1
        ):
            *settings, (_, seed) = runs[name].items()
            cells = {
                key: as_cell(value) if isinstance(value, str) else json.dumps(value)
                for key, value in settings
            }
            results = {key: as_cell(value) for key, value in result.items()}
            rows[name] = {"run": name, **cells, "seed": str(seed), **results}
            writer.add(rows[name])
            note(f"[{count}/{len(waiting)}] {name}: {result.get('error') or result['test_score']}")
    finally:
        writer.flush()
    _print_summary([rows[name] for name in runs], plan)
    note(f"The table is {table}.")
    if failed := [rows[name]["error"] for name in runs if rows[name].get("error")]:
        raise ValueError(
            f"{len(failed)} runs failed, and will be tried again next time. The first: {failed[0]}"
        )


def _name(fingerprint: Any, settings: dict[str, Any]) -> str:
    """It depends on the data too, so new data is never taken for finished. The letter keeps it text."""
    text = json.dumps([fingerprint, settings], sort_keys=True, default=Device.to_dict)
    return "r" + hashlib.sha256(text.encode()).hexdigest()[:12]


def _checked(data: TrainingData, settings: dict[str, Any]) -> Any:
    if isinstance(noise := settings.get("noise"), dict):
        settings = settings | {"noise": Noise.from_dict(noise)}
    estimator = make_estimator(data, settings)
    estimator._check_settings()
    check_all_act(estimator.get_params(deep=False), data.encoding)
    return estimator


def _read_plan(path: Path) -> _Plan:
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        json.dumps(content)  # TOML also has dates
        return _parse(content, path.parent)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from None


def _parse(content: dict[str, Any], folder: Path) -> _Plan:
    fixed, grid = content.pop("settings", {}), content.pop("grid", {})
    content["data"] = [content["data"]] if isinstance(content.get("data"), str) else content.get("data")
    for key, value in content.items():
        if key not in _READING:
            raise ValueError(
                f"there is no key {key!r}. The keys are {', '.join(_READING)}, [settings] and [grid]."
            )
        if not isinstance(value, int | float if _READING[key] is float else _READING[key]) or value == []:
            raise ValueError(f"`{key}` must be given, as a {_READING[key].__name__}; got {value!r}.")
    if not isinstance(fixed, dict) or not isinstance(grid, dict):
        raise ValueError("`settings` and `grid` must be tables: [settings] and [grid].")
    known = [name for name in QPClassifier().get_params() if name not in _NOT_SETTINGS]
    for name in [*fixed, *grid]:
        if name not in known or (name in fixed and name in grid):
            raise ValueError(f"{name!r} is unknown, or given twice. The settings are {', '.join(known)}.")
    grid["random_state"] = content.pop("seeds", [0])
    if not all(type(seed) is int and seed >= 0 for seed in grid["random_state"]):
        raise ValueError("`seeds` must be a list of whole numbers, none negative.")
    for name, values in grid.items():
        if not isinstance(values, list) or not values:
            raise ValueError(f"`{name}` in [grid] must be a list of values to try, got {values!r}.")
    if (count := np.prod([len(values) for values in grid.values()], dtype=float)) > MAX_RUNS:
        raise ValueError(f"the grid has {count:.0f} runs, and at most {MAX_RUNS} are allowed.")
    if not 0 <= content.get("test_fraction", 0) <= 0.9:
        raise ValueError("`test_fraction` must lie from 0 to 0.9.")
    # Paths count from the plan's folder.
    files = [
        f"{name}={folder / path}" if name else str(folder / path)
        for name, path in (split_argument(each, folder) for each in content.pop("data"))
    ]
    runs = [fixed | dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    names = {run["device"] for run in runs if "device" in run}
    devices = {name: get_device(folder / name if (folder / name).is_file() else name) for name in names}
    return _Plan(replace(Request(files), **content), runs, devices)


def _print_summary(rows: list[dict[str, str]], plan: _Plan) -> None:
    varied = [
        name
        for name in plan.runs[0]
        if name != "random_state" and len({repr(run[name]) for run in plan.runs}) > 1
    ]
    groups: dict[tuple[str, ...], list[float]] = {}
    for row in rows:
        if not row.get("error"):
            groups.setdefault(tuple(row[name] for name in varied), []).append(float(row["test_score"]))
    lines = (
        [*values, f"{np.mean(scores):.4f}", f"{min(scores):.4f} to {max(scores):.4f}"]
        for values, scores in groups.items()
    )
    print_table([*varied, "Mean held-out score", "Range over seeds"], lines)
