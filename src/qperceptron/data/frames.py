"""DataFrames, by the same rules as files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qperceptron.data.columns import CATEGORY, LABEL, Column, Role
from qperceptron.data.container import Data, Layout
from qperceptron.data.grid import Table
from qperceptron.data.matching import match_roles
from qperceptron.data.tables import Sheet, as_data, find_categories, set_remaining_roles, set_roles


def has_names(frame: Any) -> bool:
    return any(isinstance(name, str) for name in getattr(frame, "columns", ()))


def is_table(X: Any) -> bool:
    """Whether `X` is more than numbers: a DataFrame with names or text, or an array that was made of one."""
    if hasattr(X, "columns"):
        return has_names(X) or np.asarray(X).dtype == object
    is_mixed = isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 2 and X.shape[1] > 1
    return is_mixed and any(isinstance(cell, str) for cell in X.flat)


def has_columns_of(X: Any, like: Layout) -> bool:
    """Whether bare rows hold a training table's own columns, where those differ from the model's values."""
    if not (like.categories or like.skipped) or not (isinstance(X, Sequence) or hasattr(X, "ndim")):
        return False
    shape, n_columns = np.shape(X)[1:], sum(role != LABEL for _, role, _ in like.roles or ())
    return shape == (len(like.categories or ()),) or (shape == (n_columns,) and n_columns != like.width)


def as_column(values: Any, name: str | None, position: int) -> Column:
    array = np.asarray(values)
    if array.dtype.kind == "m":
        array = array / np.timedelta64(1, "s")
    return Column(
        name, position, array if array.dtype.kind in "biufc" else [str(cell).strip() for cell in array]
    )


def frame_as_table(frame: Any) -> Table:
    """From a DataFrame, or from an array with two axes."""
    if not has_names(frame):
        return Table([as_column(values, None, k) for k, values in enumerate(np.asarray(frame).T, 1)])
    if len(set(frame.columns)) < len(frame.columns):
        raise ValueError("two columns have the same name.")
    return Table([as_column(frame[name], str(name), k) for k, name in enumerate(frame.columns, 1)])


def from_frame(
    frame: Any, y: Any, roles: Mapping[str, str], like: Layout | None = None, reads_bits: bool = True
) -> Data:
    """The frame's columns by their roles, or matched to those of `like`. `y` only tells histograms apart."""
    sheet = Sheet("`X`", frame_as_table(frame))
    with sheet.blamed():
        if not len(frame):
            raise ValueError("there are no rows.")
        if LABEL in roles.values():
            raise ValueError("pass the labels as `y`, not as a column with a role.")
        set_roles(sheet, {str(key): role for key, role in roles.items()}, is_strict=True)
        if y is not None and np.shape(labels := np.asarray(y, object)) == (len(frame),):
            sheet.labels = list(map(str, labels))
        if like is not None:
            match_roles(sheet, like, is_labelled=False, needs_labels=y is not None)
    if like is None:
        for column, dtype in zip(sheet.table.columns, getattr(frame, "dtypes", ()), strict=False):
            if str(dtype) == "category" and not column.words and not column.is_binary:
                sheet.roles.setdefault(column, Role(CATEGORY))
        set_remaining_roles([sheet], reads_bits)
    with sheet.blamed():
        return replace(as_data(sheet, like or Layout(categories=find_categories([sheet]))), origins=())
