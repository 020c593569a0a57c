"""The one container for rows of data, and the record of how a file held them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from qperceptron.data.labels import TASKS, as_classes, as_targets, is_quantity
from qperceptron.limits import check_fits

_MOST_NAMED = 8  # columns of one role, in a description


class DataWarning(UserWarning):
    """Data was used, but not all of it as it was given."""


@dataclass(frozen=True)
class Layout:
    """How a file held its data. A model keeps its training data's, so that later files are read alike."""

    width: int | None = None  # values in a row
    columns: list[str] | None = None  # the header's names for the columns that give them
    label_name: str | None = None
    label_index: int | None = None  # -1 if it is the last column
    class_names: list[str] | None = None  # what the labels 0, 1, ... stand for
    bit_strings: list[int] | None = None  # which of the columns hold them; None if each file shows it
    skipped: list[int] | None = None  # the places of columns that give neither values nor labels
    decimal_mark: str | None = None
    categories: list[list[str] | None] | None = None  # for each of the columns, its categories if it has any
    roles: list[list[str]] | None = None  # for every column of the table: its name or number, role and reason

    def describe(self) -> str:
        """A line for each role, with the columns that have it."""
        by_role: dict[str, list[str]] = {}
        for title, role, reason in self.roles or ():
            by_role.setdefault(role, []).append(f"{title} ({reason})" if reason else title)
        lines = []
        for role, titles in by_role.items():
            if role == "feature" and len(titles) > _MOST_NAMED:
                titles = [*titles[: _MOST_NAMED - 1], "...", f"{titles[-1]} ({len(titles)} in all)"]
            lines.append(f"{role}: {', '.join(titles)}")
        return "\n".join(lines)


class Origin(NamedTuple):
    """The file that some consecutive rows came from."""

    name: str
    n_rows: int
    lines: Sequence[int] | None = None  # a table's line number for each row


@dataclass(frozen=True)
class Data:
    """Rows with their labels. The estimators take it in place of `X` and `y`; indexing selects rows.

    Attributes:
        X: A row for each sample. In a table, an empty cell is NaN, and each category has a column of 0 and 1.
        y: The labels, if there are any.
        weights: Beside bits, the number of shots that each row stands for. Otherwise its weight in training.
        test: The rows that the files themselves set aside.
        layout: The columns and their roles.
        encoding: The encoding, if the files decide it.
        origins: Where the rows came from.
        notes: What was left out or assumed in reading, as sentences for the user.
    """

    X: Any
    y: np.ndarray | None = None
    weights: np.ndarray | None = None
    test: "Data | None" = None
    layout: Layout = field(default_factory=Layout)
    encoding: str | None = None
    origins: tuple[Origin, ...] = ()
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Any) -> "Data":
        y, weights = (None if each is None else each[rows] for each in (self.y, self.weights))
        return Data(self.X[rows], y, weights, layout=self.layout, encoding=self.encoding)

    @property
    def main(self) -> "Data | None":
        """These rows, or None if the file has only test arrays."""
        return self if len(self) else None

    @property
    def lines(self) -> tuple[int, ...] | None:
        """A table's line number for each row."""
        return tuple(line for origin in self.origins for line in origin.lines or ()) or None

    @property
    def ignored(self) -> tuple[str, ...]:
        """A table's columns that were left out."""
        return tuple(title for title, role, _ in self.layout.roles or () if role == "ignored")

    @property
    def labels(self) -> np.ndarray:
        """`y`, or an error that says how to give labels."""
        if self.y is None:
            raise ValueError(
                "There are no labels. Name a table's column with --label, give the file an array `y`, "
                "or write NAME=FILE."
            )
        return self.y

    @property
    def is_histogram(self) -> bool:
        """Whether each row stands for a number of equal shots."""
        return self.weights is not None and self.encoding == "bits"

    def check_read_like(self, layout: Layout) -> None:
        """Refuse a table whose columns or categories are not those of `layout`."""
        names = [[name.casefold() for name in each.columns or ()] for each in (self.layout, layout)]
        if (all(names) and names[0] != names[1]) or (
            self.layout.roles and self.layout.categories != layout.categories
        ):
            raise ValueError(
                "This table's columns are not the model's. Read it with `read_data(..., like=model.layout_)`."
            )

    def by_shot(self) -> "Data":
        """A histogram with one row for each shot, so that splits go by shot. Other data is unchanged."""
        if not self.is_histogram:
            return self
        return replace(self[self.shot_rows()], weights=None, test=self.test, notes=self.notes)

    def shot_rows(self) -> np.ndarray:
        """Each row's number, as often as a histogram counts it."""
        if self.weights is None or not self.is_histogram:
            return np.arange(len(self))
        total = int(self.weights.sum())
        check_fits(total * (200 + 10 * self.X[0].size), f"{total} shots", "Are those counts right?")
        return np.repeat(np.arange(len(self)), self.weights.astype(int))

    def for_task(self, task: str = "auto") -> tuple["Data", bool]:
        """The data with its labels as classes or as numbers to estimate, and whether that is regression."""
        if task not in TASKS:
            raise ValueError(f"The task must be one of {list(TASKS)}, got {task!r}.")
        is_regression = is_quantity(self.labels) if task == "auto" else task == "regression"
        return self.with_labels_as(None if is_regression else np.unique(self.labels)), is_regression

    def with_labels_as(self, classes: np.ndarray | None) -> "Data":
        """With the labels spelled as these classes, or without classes as numbers."""
        test = self.test and self.test.with_labels_as(classes)
        if not len(self):
            return replace(self, test=test)
        with self.naming_rows():
            y = as_targets(self.labels) if classes is None else as_classes(self.labels, classes)
        return replace(self, y=y, test=test)

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Say which file an error is about, and turn its row number into a table's line."""
        try:
            yield
        except ValueError as error:
            if not self.origins or isinstance(error, MemoryError):
                raise
            found = re.search(r"\brow (\d+)", message := str(error))
            row = int(found[1]) if found else 0
            for origin in self.origins:
                if row < origin.n_rows:
                    break
                row -= origin.n_rows
            if found:
                message = message.replace(
                    found[0], f"line {origin.lines[row]}" if origin.lines else f"row {row}"
                )
            raise ValueError(f"{origin.name}: {message}") from None


Part = Data  # `Data.main` and `Data.test`


def hold_out(strata: np.ndarray, fraction: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on and those held out: the same share of each class, but never its last row."""
    held = np.zeros(len(strata), bool)
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        held[rng.choice(rows, min(len(rows) - 1, int(np.ceil(fraction * len(rows)))), replace=False)] = True
    if not held.any():
        raise ValueError("No row can be held out, since every class has only one.")
    return np.flatnonzero(~held), np.flatnonzero(held)


def fold_numbers(targets: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """A number below `count` for each row. Each fold gets its share of every class or range."""
    shuffled = rng.permutation(len(targets))
    order = shuffled[np.argsort(targets[shuffled].reshape(len(targets), -1)[:, 0], kind="stable")]
    return np.argsort(order) % count
