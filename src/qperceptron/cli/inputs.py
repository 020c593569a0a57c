"""Data files as the commands need them, with errors that name the file and the line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qperceptron.cli.output import note
from qperceptron.io import Data, Part, read_data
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
    columns: tuple[str, ...] | None
    class_names: tuple[str, ...] | None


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
                "There are no labels. A table needs a label column, and an .npz file an array `y`."
            )
        return Labelled(np.asarray(as_rows(part.X)), as_labels(part.y, len(part.X)))


def read_training_data(
    paths: list[Path], encoding: str, label: str | None, test_fraction: float, seed: int
) -> TrainingData:
    files = [read_data(paths[0], label=label)]
    first = files[0]
    files += [read_data(path, label=label, columns=first.columns) for path in paths[1:]]
    if first.label_column:
        note(f"Labels: column {first.label_column}.")
    mains: list[Labelled] = []
    tests: list[Labelled] = []
    for path, data in zip(paths, files, strict=True):
        if data.class_names != first.class_names:
            raise ValueError(
                f"{path} and {paths[0]} have different `classes`, so their labels may not match."
            )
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
    return TrainingData(train, test, encoding, first.columns, first.class_names)


def _joined(parts: list[Labelled]) -> Labelled:
    return Labelled(np.concatenate([part.X for part in parts]), np.concatenate([part.y for part in parts]))


def read_for_model(classifier: QPClassifier, path: Path, label: str | None, needs_labels: bool) -> Part:
    """The rows that a model is applied to: a file's test arrays if it has them."""
    n_inputs = classifier.model_.n_inputs
    columns = tuple(classifier.feature_names_in_) if hasattr(classifier, "feature_names_in_") else None
    data = read_data(
        path, label=label, columns=columns, width=n_inputs if classifier.encoding_ == "bits" else 2**n_inputs
    )
    part = data.test or data.main
    assert part is not None
    if data.test and data.main:
        note(f"Using the test arrays of {path}.")
    with _naming(path, data, part):
        encode(part.X, classifier.encoding_, n_inputs)
    if needs_labels:
        if data.label_column:
            note(f"Labels: column {data.label_column}.")
        labels = _labelled(path, data, part).y
        with _naming(path, data, part):
            return Part(part.X, as_classes(labels, classifier.classes_))
    if data.label_column:
        note(f"Leaving out column {data.label_column}, taken as labels.")
    return Part(part.X, None)


def as_classes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Labels as the model's own classes. A table holds only text, so 1, 1.0 and "1" are the same label."""
    position = {key: k for k, known in enumerate(classes.tolist()) for key in (str(known), known)}
    distinct, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    found = [position.get(label, position.get(str(label))) for label in distinct.tolist()]
    if None in found:
        k = found.index(None)
        raise ValueError(
            f"The label {distinct.tolist()[k]!r} in row {first[k]} is not among the training data's classes, "
            f"{', '.join(map(repr, classes.tolist()))}."
        )
    return classes[np.array(found)[inverse]]
