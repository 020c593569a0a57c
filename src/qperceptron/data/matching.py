"""A later table's columns, matched to those that a model was trained on."""

from dataclasses import replace

import numpy as np

from qperceptron.data.columns import BIT_STRING, CATEGORY, FEATURE, IGNORED, LABEL, WEIGHT, Column, Role
from qperceptron.data.container import Layout
from qperceptron.data.histograms import find_weights
from qperceptron.data.names import LABEL_NAMES, identifies
from qperceptron.data.tables import USED, Sheet, set_label, set_remaining_roles

_UNUSED = Role(IGNORED, "the model does not use it")


def match_roles(sheet: Sheet, like: Layout, is_labelled: bool, needs_labels: bool) -> None:
    """Give every column a role: by name if both tables have a header, and else by position."""
    for column in sheet.having(*USED):  # the model decides how its own columns are read
        del sheet.roles[column]
    has_header = sheet.table.columns[0].name is not None
    match = _by_name if like.columns and has_header else _by_position
    used = match(sheet, like, is_labelled and not sheet.having(LABEL), needs_labels)
    if like.categories and len(used) != len(like.categories):
        raise ValueError(f"the model takes {len(like.categories)} columns, but the table has {len(used)}.")
    for k, column in enumerate(used):
        role = BIT_STRING if _n_bits(column, k, like) else FEATURE
        sheet.roles[column] = Role(CATEGORY if like.categories and like.categories[k] else role)
    sheet.roles |= dict.fromkeys(sheet.having(None), _UNUSED)


def _by_name(sheet: Sheet, like: Layout, is_labelled: bool, needs_labels: bool) -> list[Column]:
    columns = sheet.having(None)
    known = {str(each.name).casefold(): each for each in columns} | {str(each.name): each for each in columns}
    used: dict[Column, None] = {}
    for name in like.columns or ():
        if (column := known.get(name) or known.get(name.casefold())) is None or column in used:
            found = ", ".join(each.title for each in columns)
            raise ValueError(f"the model needs a column {name!r}, but the header has {found}.")
        used[column] = None
    sheet.table = replace(sheet.table, columns=[*used, *(k for k in sheet.table.columns if k not in used)])
    spare = [column for column in columns if column not in used and not identifies(column)]
    names = [like.label_name.casefold()] if like.label_name else LABEL_NAMES
    if is_labelled and (label := next((known[name] for name in names if known.get(name) in spare), None)):
        sheet.roles[label] = Role(LABEL)
    earlier = {title: role for title, role, _ in like.roles or ()}
    spare = [each for each in spare if each not in sheet.roles and earlier.get(each.title) != IGNORED]
    if needs_labels and not sheet.having(WEIGHT):  # a model of single shots can be scored on a histogram
        groups = np.unique(sheet.groups(), return_inverse=True)[1]
        numeric = [column for column in spare if not column.words]
        weights = {column: Role(WEIGHT) for column in spare if earlier.get(column.title) == WEIGHT}
        for column, role in (weights or find_weights([*used, *numeric], numeric, groups)).items():
            if role.name not in (WEIGHT, IGNORED):
                raise ValueError(f"{role.reason}. Pass --role {column.title}=weight, or ignored, or --label.")
            sheet.roles[column] = role
            spare.remove(column)
    if is_labelled and like.label_name is None and len(spare) == 1 and not sheet.having(LABEL):
        sheet.roles[spare[0]] = Role(LABEL)
    return list(used)


def _n_bits(column: Column, place: int, like: Layout) -> int:
    """The length of a column's bit strings, or 0."""
    if like.bit_strings is not None and place not in like.bit_strings:
        return 0
    first = column.first_bits
    is_damaged = like.width is not None and len(like.columns or ()) == 1 < like.width
    return len(first) if like.bit_strings or is_damaged or (len(first) > 1 and not first.strip("01")) else 0


def _by_position(sheet: Sheet, like: Layout, is_labelled: bool, needs_labels: bool) -> list[Column]:
    """The table may have the labels or not, and the columns that training left out or not."""
    for column in sheet.having(None):
        if identifies(column):
            sheet.roles[column] = _UNUSED
        elif (column.name or "").lower() in LABEL_NAMES[:2]:
            sheet.roles[column], is_labelled = Role(LABEL) if is_labelled else _UNUSED, False
    columns = sheet.having(None)
    readings = [
        roles
        for with_label in ((True, False) if is_labelled else (False,))
        for with_skipped in ((False, True) if like.skipped else (False,))
        if (roles := _reading(columns, like, with_label, with_skipped)) is not None
    ]
    if not readings:  # the rules may find counts or row numbers; else the model refuses the width
        set_label(sheet, is_labelled and needs_labels)
        if not like.categories:
            set_remaining_roles([sheet], like.bit_strings != [])
        return sheet.having(None, *USED)
    options = [[column for column in columns if column not in roles] for roles in readings]
    misfits = [_count_misfits(used, like) for used in options]
    best = [k for k, count in enumerate(misfits) if count == min(misfits)]
    roles, used = readings[best[0]], options[best[0]]
    if any(options[k] != used for k in best):
        raise ValueError("training left a column out, so these columns are ambiguous. Add a header.")
    is_spare = not needs_labels and list(roles) == columns[-1:] and not columns[-1].words
    if is_spare and len(columns[0].cells) > 2 and columns[0].counts_rows:
        raise ValueError(
            "it has more columns than the model takes, and the first seems to count the rows. Pass "
            "--role 1=ignored; or if it is data, name the labels' column with --label."
        )
    sheet.roles |= roles
    return used


def _count_misfits(used: list[Column], like: Layout) -> int:
    """The columns that hold words where the model takes numbers, or none of its categories."""
    pairs = zip(used, like.categories or [None] * len(used), strict=True)
    return sum(
        set(names).isdisjoint(column.as_categories()) if names else bool(column.words)
        for column, names in pairs
    )


def _reading(
    columns: list[Column], like: Layout, with_label: bool, with_skipped: bool
) -> dict[Column, Role] | None:
    """The roles of the columns that are not used, if the others fill a row of the model's."""
    skipped, had_label = like.skipped or [], like.label_index is not None
    size = len(columns) + len(skipped) * (not with_skipped) + had_label - with_label
    if size <= max([*skipped, like.label_index or 0]) or (like.label_index == -1 and size - 1 in skipped):
        return None
    trained = [FEATURE] * size
    for k in skipped:
        trained[k] = like.roles[k][1] if like.roles and k < len(like.roles) else IGNORED
    if like.label_index is None:
        trained.append(LABEL)
    else:
        trained[like.label_index] = LABEL
    names = [name for name in trained if name == FEATURE or (with_label if name == LABEL else with_skipped)]
    if len(names) != len(columns):
        return None
    used = [column for column, name in zip(columns, names, strict=True) if name == FEATURE]
    width = sum(_n_bits(column, k, like) or 1 for k, column in enumerate(used))
    if len(used) != len(like.categories) if like.categories else width != like.width:
        return None
    return {column: Role(name) for column, name in zip(columns, names, strict=True) if name != FEATURE}
