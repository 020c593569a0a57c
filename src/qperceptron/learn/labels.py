"""Class labels of any type."""

from contextlib import suppress
from typing import Any

import numpy as np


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


def hold_out(indices: np.ndarray, fraction: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on and those held out: the same share of each class, but never its last row."""
    held = np.zeros(len(indices), bool)
    for index in np.unique(indices):
        rows = np.flatnonzero(indices == index)
        held[rng.choice(rows, min(len(rows) - 1, int(np.ceil(fraction * len(rows)))), replace=False)] = True
    if not held.any():
        raise ValueError("No row can be held out, since every class has only one.")
    return np.flatnonzero(~held), np.flatnonzero(held)
