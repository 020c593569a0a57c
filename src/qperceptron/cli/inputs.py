"""Data files as the commands need them, with errors that name the file and the line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from qperceptron.cli.output import note
from qperceptron.io import Data, Layout, Part, read_data
from qperceptron.io.cells import label_key
from qperceptron.learn import QPClassifier
from qperceptron.learn.encodings import as_rows, encode, infer_encoding
from qperceptron.learn.labels import as_labels, find_classes, hold_out


@dataclass(frozen=True)
class Labelled:
    X: np.ndarray
    y: np.ndarray


@dataclass(frozen=True)
class TrainingData:
    train: Labelled
    test: Labelled | None
    encoding: str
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


def _labelled(path: Path, data: Data, part: Part) -> Labelled:
    with _naming(path, data, part):
        if part.y is None:
            raise ValueError(
                "There are no labels. Name a table's column with --label, or give an .npz file an array `y`."
            )
        return Labelled(np.asarray(as_rows(part.X)), as_labels(part.y, len(part.X)))


def read_training_data(
    paths: list[Path], encoding: str, label: str | None, test_fraction: float, seed: int
) -> TrainingData:
    files = [read_data(paths[0], label=label)]
    first = files[0]
    files += [read_data(path, label=label, like=first.layout) for path in paths[1:]]
    mains: list[Labelled] = []
    tests: list[Labelled] = []
    for path, data in zip(paths, files, strict=True):
        _check_class_names(path, data.layout, first.layout)
        if data.ignored:
            raise ValueError(f"{path} has the column {data.ignored[0]}, which {paths[0]} lacks.")
        _note_columns(path, data)
        for part, parts in (data.main, mains), (data.test, tests):
            if part is None:
                continue
            rows = _labelled(path, data, part)
            with _naming(path, data, part):
                if encoding == "auto":
                    encoding = infer_encoding(rows.X)
                if mains and rows.X.shape[1:] != mains[0].X.shape[1:]:
                    raise ValueError(
                        f"Rows have shape {rows.X.shape[1:]}, but earlier ones {mains[0].X.shape[1:]}."
                    )
                encode(rows.X, encoding)
            parts.append(rows)
    if not mains:
        raise ValueError(f"{paths[0]} has nothing to train on: it needs `X` or `X_train`.")

    train, test = _joined(mains), _joined(tests) if tests else None
    classes, indices = find_classes(train.y)
    if test is not None:
        test = Labelled(test.X, as_classes(test.y, classes))
    elif test_fraction:
        split = hold_out(indices, test_fraction, np.random.default_rng(seed))
        train, test = (Labelled(train.X[rows], train.y[rows]) for rows in split)
    return TrainingData(train, test, encoding, first.layout)


def _joined(parts: list[Labelled]) -> Labelled:
    labels = [part.y for part in parts]
    if len({each.dtype.kind for each in labels}) > 1 and any(each.dtype.kind == "U" for each in labels):
        spellings: dict[Any, str] = {}
        labels = [
            np.array([spellings.setdefault(label_key(one), str(one)) for one in each]) for each in labels
        ]
    return Labelled(np.concatenate([part.X for part in parts]), np.concatenate(labels))


def _check_class_names(path: Path, layout: Layout, earlier: Layout) -> None:
    if layout.class_names and earlier.class_names and layout.class_names != earlier.class_names:
        raise ValueError(
            f"The labels in {path} stand for {layout.class_names}, but those of the training data for "
            f"{earlier.class_names}."
        )


def _note_columns(path: Path, data: Data) -> None:
    name, index = data.layout.label_name, data.layout.label_index
    if index is not None:
        numbered = f"column {index + 1}" if index >= 0 else "the last column"
        note(f"Labels in {path}: {f'column {name!r}' if name else numbered}.")
    if data.ignored:
        note(f"Columns of {path} that the model does not use: {', '.join(data.ignored)}.")


def read_for_model(classifier: QPClassifier, path: Path, label: str | None, needs_labels: bool) -> Part:
    """The rows that a model is applied to: a file's test arrays if it has them."""
    n_inputs = classifier.model_.n_inputs
    layout = replace(classifier.layout_, width=n_inputs if classifier.encoding_ == "bits" else 2**n_inputs)
    data = read_data(path, label=label, like=layout)
    part = data.test or data.main
    assert part is not None
    if data.test and data.main:
        note(f"Using the test arrays of {path}.")
    _note_columns(path, data)
    with _naming(path, data, part):
        encode(part.X, classifier.encoding_, n_inputs)
    if not needs_labels:
        return Part(part.X, None)
    _check_class_names(path, data.layout, layout)
    labels = _labelled(path, data, part).y
    with _naming(path, data, part):
        return Part(part.X, as_classes(labels, classifier.classes_))


def as_classes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Labels as the model's own classes."""
    by_key = {label_key(known): k for k, known in enumerate(classes)}
    by_text = {str(known): k for k, known in enumerate(classes)}
    distinct, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    found = [by_text.get(str(label), by_key.get(label_key(label))) for label in distinct]
    if None in found:
        k = found.index(None)
        raise ValueError(
            f"The label {distinct.tolist()[k]!r} in row {first[k]} is not among the training data's classes, "
            f"{', '.join(map(repr, classes.tolist()))}."
        )
    return classes[np.array(found)[inverse]]
