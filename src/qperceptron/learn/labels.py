"""Class labels of any type."""

from contextlib import suppress
from typing import Any

import numpy as np

from qperceptron.data.labels import MOST_CLASSES, is_quantity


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
    # Quantities may be asked for as classes, as long as they repeat.
    are_fractions = labels.dtype.kind == "f" and (labels % 1).any() and is_quantity(labels)
    if len(classes) > len(labels) // 2 and (are_fractions or len(classes) > MOST_CLASSES):
        raise ValueError(
            f"The {len(labels)} rows have {len(classes)} different labels, which looks like a continuous "
            "quantity or an identifier, not a class. For numbers, use `QPRegressor` or `--task regression`."
        )
    return classes, indices


def confusion(classes: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Counts by true class, down, and predicted class, across."""
    position = {name: k for k, name in enumerate(classes.tolist())}
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, tuple([position[label] for label in each.tolist()] for each in (truth, predicted)), 1)
    return counts
