"""Labels from files: when two are the same, and whether they are classes or quantities."""

import re
from decimal import Decimal

import numpy as np

from qperceptron.io.cells import TRUTHS, number

TASKS = ("auto", "classification", "regression")
MOST_CLASSES = 20
_PLAIN_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)([.,][0-9]*)?|[.,][0-9]+)(e[+-]?[0-9]+)?", re.IGNORECASE)


def is_quantity(labels: np.ndarray) -> bool:
    """The one decision about the task: numbers are quantities if they take many values, or seldom repeat."""
    if labels.ndim > 1:
        return True
    most_classes = min(MOST_CLASSES, max(3, len(labels) // 2))
    return labels.dtype.kind in "iuf" and len(np.unique(labels)) > most_classes


def _key(label: object) -> str | Decimal:
    """What makes labels the same. A table holds only text, so 1, 1.0, "1" and TRUE are one label."""
    text = str(label).replace("\N{MINUS SIGN}", "-")
    if text.lower() in TRUTHS:
        return Decimal(TRUTHS[text.lower()])
    return Decimal(text.replace(",", ".")) if _PLAIN_NUMBER.fullmatch(text) else text


def from_text(cells: np.ndarray) -> np.ndarray:
    """Numbers or booleans if every label is plainly one. Else text, as for "01", or 1.1 beside 1.10."""
    distinct, inverse = np.unique(cells, return_inverse=True)
    keys = list(map(_key, distinct))
    if all(cell.lower() in TRUTHS for cell in distinct):
        return np.array(keys, bool)[inverse]
    if all(isinstance(key, Decimal) and abs(key) < 2**53 for key in keys):
        numbers = np.array(keys, float)[inverse]
        if not (numbers % 1).any():
            return numbers.astype(int)
        fractions = [key for key in map(float, keys) if key % 1]
        if len(set(fractions)) == len(fractions) or is_quantity(numbers):
            return numbers
    return spelled_alike(cells)


def spelled_alike(cells: np.ndarray) -> np.ndarray:
    """Labels as text, in which each whole number takes its first spelling."""
    distinct, first, inverse = np.unique(cells, return_index=True, return_inverse=True)
    spellings: dict[Decimal, str] = {}
    for k in np.argsort(first):
        if isinstance(key := _key(distinct[k]), Decimal) and key == key.to_integral_value():
            distinct[k] = spellings.setdefault(key, distinct[k])
    return distinct[inverse]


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


def as_classes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Labels from a file as a model's own classes."""
    if labels.ndim > 1:
        raise ValueError(f"Classes need one label for each row, but `y` has shape {labels.shape}.")
    by_key = {_key(known): k for k, known in enumerate(classes)}
    by_text = {str(known): k for k, known in enumerate(classes)}
    distinct, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    found = [by_text.get(str(label), by_key.get(_key(label))) for label in distinct]
    if None in found:
        k = found.index(None)
        raise ValueError(
            f"The label {distinct.tolist()[k]!r} in row {first[k]} is not among the training data's classes, "
            f"{', '.join(map(repr, classes.tolist()))}."
        )
    return classes[np.array(found)[inverse]]
