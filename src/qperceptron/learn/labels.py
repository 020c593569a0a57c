"""Class labels of any type."""

from contextlib import suppress
from typing import Any

import numpy as np

from qperceptron.io.cells import label_key, number


def require_labels(y: Any) -> None:
    if y is None:
        raise ValueError("There are no labels: training requires y to be passed, but the target y is None.")


def as_labels(y: Any, n_rows: int) -> np.ndarray:
    """One label for each row. NumPy would turn [1, "a"] into text and tuples into columns; here they stay."""
    require_labels(y)
    if isinstance(y, list | tuple) and (
        len(set(map(type, y))) > 1 or any(isinstance(label, tuple) for label in y)
    ):
        labels = np.fromiter(y, object, len(y))
    else:
        labels = np.asarray(y)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"`y` must hold one label for each of the {n_rows} rows, got shape {labels.shape}.")
    labels = labels.ravel()
    missing = list(map(_is_missing, labels)) if labels.dtype == object else labels != labels
    if labels.dtype.kind == "f":
        missing = ~np.isfinite(labels)
    if np.any(missing):
        raise ValueError(
            f"The label in row {np.argmax(missing)} is missing: it is {labels[np.argmax(missing)]}."
        )
    return labels


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas' NA has no truth value
        return True


def find_classes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes, sorted if they can be, and each label's index among them."""
    if labels.dtype == object:
        distinct = list(dict.fromkeys(labels))
        with suppress(TypeError):
            distinct = sorted(distinct)
        position = {label: k for k, label in enumerate(distinct)}
        classes, indices = np.fromiter(distinct, object), np.array([position[label] for label in labels])
    else:
        classes, indices = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"Training needs at least two classes, but there is one class: {classes.tolist()[0]!r}."
        )
    if len(classes) > max(20, len(labels) // 2) or is_continuous(labels):
        raise ValueError(
            f"The {len(labels)} rows have {len(classes)} different labels, which looks like a continuous "
            "quantity or an identifier, not a class. For numbers, use `QPRegressor` or `--task regression`."
        )
    return classes, indices


def is_continuous(labels: np.ndarray) -> bool:
    """Whether labels are fractions that seldom repeat. A few settings, such as 0.5 and 2.4, are classes."""
    if labels.dtype.kind != "f" or not (labels % 1).any():
        return False
    count = len(np.unique(labels))
    return count > 20 or count > max(2, len(labels) // 2)


def looks_measured(labels: np.ndarray) -> bool:
    """Whether labels from a file are quantities to estimate, not classes."""
    if labels.dtype.kind not in "iuf" or labels.ndim > 1:
        return labels.ndim > 1
    count = len(np.unique(labels))
    return (
        is_continuous(labels)
        or count > 50
        or count > max(20, len(labels) // 10)
        or count > max(10, len(labels) // 2)
    )


def as_targets(labels: np.ndarray) -> np.ndarray:
    """Labels from a file as finite real numbers."""
    flat = labels.ravel()
    if labels.dtype.kind not in "biuf":
        flat = np.array(
            [np.nan if (value := number(str(label))) is None or value.imag else value.real for label in flat]
        )
    if len(wrong := np.flatnonzero(~np.isfinite(flat))):
        raise ValueError(
            f"The target in row {wrong[0] // labels[0].size} is not a number: "
            f"{labels.flat[wrong[0]].item()!r}."
        )
    return flat.astype(float).reshape(labels.shape)


def joined_labels(parts: list[np.ndarray]) -> np.ndarray:
    """The labels of several files. If some are text, each class takes its first spelling."""
    if len({each.dtype.kind for each in parts}) > 1 and any(each.dtype.kind == "U" for each in parts):
        spellings: dict[Any, str] = {}
        parts = [np.array([spellings.setdefault(label_key(one), str(one)) for one in each]) for each in parts]
    return np.concatenate(parts)


def as_classes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Labels from a file as a model's own classes."""
    by_key = {label_key(known): k for k, known in enumerate(classes)}
    by_text = {str(known): k for k, known in enumerate(classes)}
    distinct, first, inverse = np.unique(
        as_labels(labels, len(labels)), return_index=True, return_inverse=True
    )
    found = [by_text.get(str(label), by_key.get(label_key(label))) for label in distinct]
    if None in found:
        k = found.index(None)
        raise ValueError(
            f"The label {distinct.tolist()[k]!r} in row {first[k]} is not among the training data's classes, "
            f"{', '.join(map(repr, classes.tolist()))}."
        )
    return classes[np.array(found)[inverse]]


def confusion(classes: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Counts by true class, down, and predicted class, across."""
    position = {name: k for k, name in enumerate(classes.tolist())}
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, tuple([position[label] for label in each.tolist()] for each in (truth, predicted)), 1)
    return counts


def standard_error(accuracy: float, n_rows: int) -> float:
    return (accuracy * (1 - accuracy) / n_rows) ** 0.5
