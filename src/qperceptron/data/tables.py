"""Tables as `Data`: every column gets a role, by the rules or as in a model's training data."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from qperceptron.data.columns import (
    BIT_STRING,
    CATEGORY,
    DOUBTFUL,
    FEATURE,
    IGNORED,
    LABEL,
    ROLES,
    WEIGHT,
    Column,
    Role,
    find_decimal_mark,
)
from qperceptron.data.container import Data, Layout, Origin
from qperceptron.data.grid import Table
from qperceptron.data.histograms import as_counts
from qperceptron.data.labels import from_text
from qperceptron.data.names import LABEL_NAMES
from qperceptron.data.roles import find_label, guess_roles
from qperceptron.limits import check_fits

USED = FEATURE, CATEGORY, BIT_STRING
_MOST_CATEGORIES = 50  # of a column. Rarer ones get no column of their own


@dataclass
class Sheet:
    """A table on its way to `Data`, with the roles that its columns have so far."""

    source: str
    table: Table
    name: str | None = None  # the label of all its rows, from NAME=FILE
    roles: dict[Column, Role] = field(default_factory=dict)
    labels: Sequence[str] = ()  # if they were given beside the table

    def having(self, *names: str | None) -> list[Column]:
        """The columns with one of these roles. None stands for no role yet."""
        return [each for each in self.table.columns if self.roles.get(each, (None,))[0] in names]

    def groups(self) -> Sequence[str]:
        """Each row's label, as far as it is known."""
        labels = self.having(LABEL)
        return (
            labels[0].text if labels else self.labels or [self.name or ""] * len(self.table.columns[0].cells)
        )

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except ValueError as error:
            raise ValueError(f"{self.source}: {error}") from None


def set_roles(sheet: Sheet, options: Mapping[str, str], is_strict: bool) -> None:
    """Follow the user's choices. If `is_strict`, each must find its column."""
    columns = sheet.table.columns
    for name, count in Counter(column.name for column in columns).items():
        if name and count > 1:
            raise ValueError(f"{count} columns have the name {name!r}.")
    known = {str(each.position): each for each in columns} | {each.name: each for each in columns}
    for key, role in options.items():
        if role not in ROLES:
            raise ValueError(f"the role of {key!r} must be one of {list(ROLES)}, got {role!r}.")
        if key in known:
            is_replaced = role == LABEL and sheet.name is not None
            sheet.roles[known[key]] = Role(IGNORED, "NAME= gives the labels") if is_replaced else Role(role)
        elif is_strict and not (role == LABEL and sheet.name):
            raise ValueError(
                f"there is no column {key!r}. The columns are {', '.join(each.title for each in columns)}, "
                "and can also be given by their numbers from 1."
            )
    for role in LABEL, WEIGHT:
        if len(sheet.having(role)) > 1:
            raise ValueError(f"only one column can be the {role}.")


def set_label(sheet: Sheet, is_labelled: bool, usual: str | None = None) -> None:
    """Choose the label column. If the labels come from elsewhere, such a column would give them away."""
    free = sheet.having(None)
    if is_labelled and free and not sheet.having(LABEL) and (label := find_label(free, usual)):
        sheet.roles[label] = Role(LABEL)
    names = {column: (column.name or "").lower() for column in free}
    for column, name in names.items() if sheet.name is not None else ():
        if name in LABEL_NAMES and not (name == "y" and "x" in names.values()):
            sheet.roles[column] = Role(IGNORED, "NAME= gives the labels")


def drop_unlabelled(sheet: Sheet) -> None:
    for label in sheet.having(LABEL):
        missing = label.lacks_label()
        if missing.all():
            label.refuse(label.text[0], "the label is missing, as in every row")
        if missing.any():
            first = label.place(label.text[int(missing.argmax())])
            note = f"left out {missing.sum()} row(s) that have no label; the first is {first}."
            kept = {column: column.select(np.flatnonzero(~missing)) for column in sheet.table.columns}
            sheet.table = replace(sheet.table, columns=[*kept.values()], notes=(*sheet.table.notes, note))
            sheet.roles = {kept[column]: role for column, role in sheet.roles.items()}


def set_remaining_roles(sheets: list[Sheet], reads_bits: bool) -> None:
    """By the rules, which see the rows of all files together."""
    first, own = sheets[0], [sheet.having(None, WEIGHT, *USED) for sheet in sheets]
    wanted = [column.name for column in own[0]]
    for sheet, columns in zip(sheets, own, strict=True):
        names = [column.name for column in columns]
        if len(names) != len(wanted) or (any(names) and any(wanted) and names != wanted):
            found, others = (", ".join(each.title for each in these) for these in (columns, own[0]))
            raise ValueError(f"{sheet.source} has the columns {found}, but {first.source} has {others}.")
    columns = [_joined(parts) for parts in zip(*own, strict=True)]
    sizes = [len(sheet.groups()) for sheet in sheets]
    labels = from_text(np.concatenate([sheet.groups() for sheet in sheets]))
    ranks, files = np.unique(labels, return_inverse=True)[1], np.repeat(np.arange(len(sheets)), sizes)
    given = {column: first.roles.get(part) for column, part in zip(columns, own[0], strict=True)}
    guessed = guess_roles(given, ranks, files, reads_bits, is_named=all(sheet.name for sheet in sheets))
    roles = dict(zip(columns, guessed, strict=True))
    if doubts := [column for column in columns if roles[column].name == DOUBTFUL]:
        key = doubts[0].name or str(doubts[0].position)
        raise ValueError(
            f"{', '.join(sheet.source for sheet in sheets)}: {'; '.join(roles[k].reason for k in doubts)}. "
            "Give each such column a role: feature, category, weight or ignored, as in "
            f"--role {key!r}=ignored, or in Python roles={{{key!r}: 'ignored'}}."
        )
    for sheet, columns in zip(sheets, own, strict=True):
        sheet.roles |= dict(zip(columns, roles.values(), strict=True))


def _joined(parts: Sequence[Column]) -> Column:
    if len(parts) == 1:
        return parts[0]
    lines = [*chain(*(part.lines or range(1, len(part.cells) + 1) for part in parts))]
    return replace(parts[0], cells=[*chain(*(part.text for part in parts))], lines=lines)


def find_categories(sheets: list[Sheet]) -> list[list[str] | None] | None:
    """For each used column, its commonest categories if it has that role."""
    found: list[list[str] | None] = []
    for parts in zip(*(sheet.having(*USED) for sheet in sheets), strict=True):
        is_category = sheets[0].roles[parts[0]].name == CATEGORY
        counts = Counter(sorted(_joined(parts).as_categories()) if is_category else ())
        found.append(sorted(name for name, _ in counts.most_common(_MOST_CATEGORIES)) or None)
    return found if any(found) else None


def as_data(sheet: Sheet, like: Layout, needs_labels: bool = True) -> Data:
    """The table's values, with `like`'s categories. The labels stay text."""
    used, layout = sheet.having(*USED), _layout(sheet, like)
    if not used:
        roles = layout.describe().replace("\n", "; ")
        raise ValueError(f"it has only one column, or none with data: {roles}. See --role.")
    notes, categories = list(sheet.table.notes), like.categories or [None] * len(used)
    n_rows, width = len(used[0].cells), sum(len(names) if names else 1 for names in categories)
    check_fits(16 * n_rows * width, f"The values of {sheet.source}", "Ignore some columns.")
    blocks = []
    for column, names in zip(used, categories, strict=True):
        if names:
            blocks.append(np.array(column.as_categories())[:, None] == np.array(names)[None])
            if unknown := np.count_nonzero(~blocks[-1].any(1)):
                notes.append(f"{unknown} row(s) have a new or rare category in column {column.title}.")
        elif sheet.roles[column].name == BIT_STRING:
            blocks.append(column.as_bits())
        else:
            blocks.append(column.as_features())
    X, y, weights, encoding = np.column_stack(blocks), None, None, "features" if like.categories else None
    for label in sheet.having(LABEL):
        with nullcontext() if needs_labels else suppress(ValueError):
            y = None if label.lacks_label().any() else label.as_labels()
    for column in sheet.having(WEIGHT):
        weights = column.as_weights()
        if np.isin(X, (0, 1)).all() and not encoding:
            weights, assumed = as_counts(weights, np.array(sheet.groups()))
            encoding, notes = "bits", notes + assumed
    origins, sentences = (
        (Origin(sheet.source, n_rows, used[0].lines),),
        (f"{sheet.source}: {n}" for n in notes),
    )
    return Data(X, y, weights, None, replace(layout, width=X.shape[1]), encoding, origins, tuple(sentences))


def _layout(sheet: Sheet, like: Layout) -> Layout:
    columns, used, label = sheet.table.columns, sheet.having(*USED), next(iter(sheet.having(LABEL)), None)
    numeric = [each for each in sheet.having(FEATURE, WEIGHT, LABEL) if not each.words]
    pairs = zip(used, like.categories or (), strict=False)
    roles = sheet.roles | {column: Role(CATEGORY, f"{len(names)} values") for column, names in pairs if names}
    separator = sheet.table.separator
    return Layout(
        columns=None if columns[0].name is None else [str(column.name) for column in used],
        label_name=label.name if label else None,
        label_index=None if label is None else -1 if label is columns[-1] else columns.index(label),
        bit_strings=[k for k, column in enumerate(used) if roles[column].name == BIT_STRING],
        skipped=[columns.index(column) for column in sheet.having(IGNORED, WEIGHT)],
        decimal_mark=find_decimal_mark(numeric, separator, like.decimal_mark) if separator else None,
        categories=like.categories,
        roles=[[column.title, *roles[column]] for column in columns],
    )
