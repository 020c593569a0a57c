"""Data files as the commands need them, with errors that name the file and the line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from qperceptron.cli.output import note
from qperceptron.io import Data, Layout, Part, Run, read_data, read_shots
from qperceptron.io.tables import SURE_LABELS
from qperceptron.learn.encodings import OF_TABLES, as_rows, encode_inferred, infer_encoding
from qperceptron.learn.labels import (
    as_classes,
    as_labels,
    as_targets,
    find_classes,
    joined_labels,
    looks_measured,
)
from qperceptron.learn.samples import hold_out

TASKS = ("auto", "classification", "regression")


@dataclass(frozen=True)
class Request:
    """Which files to read, and how."""

    arguments: list[str]
    label: str | None = None
    tool: str | None = None
    encoding: str = "auto"
    task: str = "auto"
    test_fraction: float = 0.2
    seed: int = 0


@dataclass(frozen=True)
class Labelled:
    X: np.ndarray
    y: np.ndarray


@dataclass(frozen=True)
class TrainingData:
    train: Labelled
    test: Labelled | None
    encoding: str
    is_regression: bool
    layout: Layout


@contextmanager
def _naming(path: Path, data: Data, part: Part) -> Iterator[None]:
    """Say which file an error is about, and turn the library's row numbers into a table's lines."""
    try:
        yield
    except ValueError as error:
        message, lines = str(error), data.lines
        if lines:
            message = re.sub(r"\brow (\d+)", lambda match: f"line {lines[int(match[1])]}", message)
        raise ValueError(f"{path}{' (test arrays)' * (part is data.test)}: {message}") from None


def read_runs(path: Path, tool: str | None) -> list[Run]:
    runs = read_shots(path, tool=tool)
    kept, dropped, failed = (
        sum(counts)
        for counts in zip(*((len(run.bits), run.dropped, run.failed) for run in runs), strict=True)
    )
    note(
        f"{path}: {kept} shots in {len(runs)} run(s); "
        f"dropped {dropped} that were loaded wrongly and {failed} that failed."
        + f" {runs[0].unfinished} more run(s) have no result."
        * bool(runs[0].unfinished)
    )
    return runs


def split_argument(argument: str, folder: Path = Path()) -> tuple[str, str]:
    """The label that NAME=FILE gives all of a file's rows, or "", and the file."""
    is_plain = "=" not in argument or (folder / argument).exists()
    return ("", argument) if is_plain else argument.partition("=")[::2]


def _read(
    argument: str, request: Request, like: Layout | None, needs_labels: bool = True
) -> tuple[Path, Data]:
    name, path = split_argument(argument)
    if Path(path).suffix.lower() == ".json":
        data = _shots_as_data(path, read_runs(Path(path), request.tool), None if name else request.label)
    else:
        data = read_data(
            path,
            label=None if name else request.label,
            like=like,
            labelled=not name,
            needs_labels=needs_labels,
        )
    if name:
        main, test = (part and Part(part.X, np.full(len(part.X), name)) for part in (data.main, data.test))
        data = replace(data, main=main, test=test)
    _note_columns(path, data)
    return Path(path), data


def _shots_as_data(path: str, runs: list[Run], parameter: str | None) -> Data:
    if len({run.bits.shape[1] for run in runs}) > 1:
        raise ValueError(f"The runs in {path} differ in their number of sites.")
    bits = np.concatenate([run.bits for run in runs])
    if not len(bits):
        raise ValueError(f"No shot in {path} was loaded as programmed.")
    if parameter is None:
        return Data(Part(bits, None), encoding="bits")
    if any(parameter not in run.parameters for run in runs):
        raise ValueError(
            f"Not every run in {path} has a parameter {parameter!r}. "
            f"The first has {list(runs[0].parameters)}."
        )
    labels = np.repeat([run.parameters[parameter] for run in runs], [len(run.bits) for run in runs])
    return Data(Part(bits, labels), encoding="bits")


def _labels(part: Part) -> np.ndarray:
    if part.y is None:
        raise ValueError(
            "There are no labels. Name a table's column with --label, give an .npz file an array `y`, "
            "or write NAME=FILE."
        )
    return part.y if part.y.ndim > 1 else as_labels(part.y, len(part.X))


def read_training_data(request: Request) -> TrainingData:
    if request.task not in TASKS:
        raise ValueError(f"The task must be one of {list(TASKS)}, got {request.task!r}.")
    files = [
        _read(
            request.arguments[0], request, Layout(bit_strings=[]) if request.encoding in OF_TABLES else None
        )
    ]
    first_path, first = files[0]
    mains: list[Labelled] = []
    tests: list[Labelled] = []
    encoding, layout = first.encoding if request.encoding == "auto" else request.encoding, first.layout
    if encoding is None:
        part = first.main or first.test
        assert part is not None
        with _naming(first_path, first, part):
            encoding = infer_encoding(part.X)
    if encoding not in OF_TABLES:
        layout = replace(layout, bit_strings=None)
    files += _read_each(request.arguments[1:], request, layout)
    for path, data in files:
        _check_class_names(path, data.layout, layout)
        extra = [name for name in data.ignored if name not in first.ignored]
        if extra := [name for name in extra if name.strip("'").lower() not in SURE_LABELS]:
            raise ValueError(f"{path} has the column {extra[0]}, which {first_path} lacks.")
        for part, parts in (data.main, mains), (data.test, tests):
            if part is None:
                continue
            with _naming(path, data, part):
                rows = Labelled(np.asarray(as_rows(part.X)), _labels(part))
                if mains and rows.X.shape[1:] != mains[0].X.shape[1:]:
                    raise ValueError(
                        f"Rows have shape {rows.X.shape[1:]}, but earlier ones {mains[0].X.shape[1:]}."
                    )
                encode_inferred(rows.X, encoding, request.encoding == "auto")
                if request.task == "regression":
                    as_targets(rows.y)
            parts.append(rows)
    if not mains:
        raise ValueError(f"{first_path} has nothing to train on: it needs `X` or `X_train`.")

    train, test = _joined(mains), _joined(tests) if tests else None
    is_regression = looks_measured(train.y) if request.task == "auto" else request.task == "regression"
    if is_regression:
        train, test = Labelled(train.X, as_targets(train.y)), test and Labelled(test.X, as_targets(test.y))
        strata = np.zeros(len(train.y))
    else:
        classes, strata = find_classes(as_labels(train.y, len(train.X)))
        test = test and Labelled(test.X, as_classes(test.y, classes))
    if test is None and request.test_fraction:
        split = hold_out(strata, request.test_fraction, np.random.default_rng(request.seed))
        train, test = (Labelled(train.X[rows], train.y[rows]) for rows in split)
    return TrainingData(train, test, encoding, is_regression, layout)


def _read_each(
    arguments: list[str], request: Request, like: Layout, needs_labels: bool = True
) -> Iterator[tuple[Path, Data]]:
    """Where columns go by position, a header that reorders an earlier file's is still matched to it."""
    orders: dict[frozenset[str], list[str]] = {}
    for argument in arguments:
        path, data = _read(argument, request, like, needs_labels)
        names = data.layout.columns or []
        if (order := orders.setdefault(frozenset(names), names)) != names:
            named = replace(like, columns=order, label_name=data.layout.label_name)
            path, data = _read(argument, request, named, needs_labels)
        yield path, data


def _joined(parts: list[Labelled]) -> Labelled:
    return Labelled(np.concatenate([part.X for part in parts]), joined_labels([part.y for part in parts]))


def _check_class_names(path: Path, layout: Layout, earlier: Layout) -> None:
    if layout.class_names and earlier.class_names and layout.class_names != earlier.class_names:
        raise ValueError(
            f"The labels in {path} stand for {layout.class_names}, but those of the training data for "
            f"{earlier.class_names}."
        )


def _note_columns(path: str, data: Data) -> None:
    name, index = data.layout.label_name, data.layout.label_index
    if index is not None:
        numbered = f"column {index + 1}" if index >= 0 else "the last column"
        note(f"Labels in {path}: {f'column {name!r}' if name else numbered}.")
    if data.ignored:
        note(f"Columns of {path} that the model does not use: {', '.join(data.ignored)}.")


def _check_spare_column(labels: np.ndarray, classes: np.ndarray) -> None:
    """Without a header, only its values show that a column of numbers holds labels."""
    if labels.dtype.kind != "U":
        try:
            as_classes(labels, classes)
        except ValueError as error:
            raise ValueError(f"It has a column more than the model takes, and no header. {error}") from None


def read_for_model(estimator: Any, request: Request, needs_labels: bool) -> Part:
    """The rows that a model is applied to: of each file, its test arrays if it has them."""
    encoder, parts = estimator.encoder_, []
    layout = replace(
        estimator.layout_, width=2**encoder.width if encoder.encoding == "states" else encoder.n_columns
    )
    if encoder.encoding in OF_TABLES and layout.bit_strings is None:
        layout = replace(layout, bit_strings=[])
    for path, data in _read_each(request.arguments, request, layout, needs_labels):
        part = data.test or data.main
        assert part is not None
        if data.test and data.main:
            note(f"Using the test arrays of {path}.")
        _check_class_names(path, data.layout if needs_labels else layout, layout)
        with _naming(path, data, part):
            encoder.check(part.X, "the model")
            if not needs_labels and data.lines and part.y is not None and hasattr(estimator, "classes_"):
                _check_spare_column(part.y, estimator.classes_)
            labels = _labels(part) if needs_labels else np.empty(0)
            if needs_labels:
                labels = (
                    as_classes(labels, estimator.classes_)
                    if hasattr(estimator, "classes_")
                    else as_targets(labels)
                )
            parts.append(Labelled(np.asarray(as_rows(part.X)), labels))
    if len({part.X.shape[1:] for part in parts}) > 1:
        raise ValueError("The files hold their states in different forms. Give them one at a time.")
    return Part(np.concatenate([part.X for part in parts]), np.concatenate([part.y for part in parts]))
