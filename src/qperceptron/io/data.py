"""Labelled data from .npz archives and text tables."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from qperceptron.io.files import PathLike, read_arrays
from qperceptron.io.tables import Layout, read_table

_ARRAYS = ("X", "y", "X_train", "y_train", "X_test", "y_test", "classes")
_WANTED = "`X` and `y`, or `X_train`, `y_train`, `X_test` and `y_test`"


@dataclass(frozen=True)
class Part:
    """Rows, and their labels if the file has any."""

    X: np.ndarray
    y: np.ndarray | None


@dataclass(frozen=True)
class Data:
    """A file's rows. `test` holds those that the file itself sets aside."""

    main: Part | None
    test: Part | None = None
    layout: Layout = field(default_factory=Layout)
    lines: tuple[int, ...] | None = None  # a table's line number for each row
    ignored: tuple[str, ...] = ()  # a table's columns that were not read
    encoding: str | None = None  # if the file's format decides it


def read_data(
    path: PathLike,
    *,
    label: str | None = None,
    like: Layout | None = None,
    labelled: bool = True,
    needs_labels: bool = True,
) -> Data:
    """Read an .npz archive or a text table. `docs/data.md` gives the formats.

    Args:
        path: The file. Anything that does not end in ".npz" is read as a table.
        label: A table's label column, by name or by number from 1.
        like: The layout of earlier data. Columns are then matched to it, and labels are optional.
        labelled: If False, every column of a table is data, unless it is called `label`.
        needs_labels: If False, a label column may be blank or faulty, and need not be read.
    """
    if Path(path).suffix.lower() != ".npz":
        table = read_table(path, label, like or Layout(), labelled, needs_labels)
        return Data(Part(table.values, table.labels), None, table.layout, table.lines, table.ignored)
    if label is not None:
        raise ValueError(f"A label column applies to tables only. In {path}, the labels are the array `y`.")
    arrays = read_arrays(path, f"an .npz file with {_WANTED}", _ARRAYS)
    if "X" in arrays and {"X_train", "X_test"} & set(arrays):
        raise ValueError(f"{path} holds both `X` and a train or test array. Keep only {_WANTED}.")
    main, test = _part(path, arrays, "" if "X" in arrays else "_train"), _part(path, arrays, "_test")
    if main is None and test is None:
        raise ValueError(f"{path} must hold {_WANTED}.")
    names = list(map(str, arrays["classes"].ravel())) if "classes" in arrays else None
    return Data(main, test, Layout(class_names=names))


def _part(path: PathLike, arrays: dict[str, np.ndarray], suffix: str) -> Part | None:
    X, y = arrays.get(f"X{suffix}"), arrays.get(f"y{suffix}")
    if X is None and y is not None:
        raise ValueError(f"{path} has `y{suffix}` but no `X{suffix}`. It must hold {_WANTED}.")
    if X is None:
        return None
    if not X.ndim or not X.size:
        raise ValueError(f"`X{suffix}` in {path} has no rows: its shape is {X.shape}.")
    if y is not None and (y.ndim not in (1, 2) or len(y) != len(X) or not y.size):
        raise ValueError(
            f"`y{suffix}` in {path} must hold one label for each of {len(X)} rows, got shape {y.shape}."
        )
    if y is not None and y.dtype.kind == "S":
        y = np.strings.decode(y, "utf-8", "backslashreplace")
    return Part(X, y if y is None or y[0].size > 1 else y.ravel())
