"""Several files of any kind, read as one `Data`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from qperceptron.data import labels, tables
from qperceptron.data.columns import LABEL
from qperceptron.data.container import Data, Layout, Origin
from qperceptron.data.formats import open_file
from qperceptron.data.grid import Table
from qperceptron.data.matching import match_roles
from qperceptron.data.tables import Sheet
from qperceptron.io.files import PathLike
from qperceptron.io.runs import Run
from qperceptron.io.shots import read_shots

Source = PathLike | Mapping[str, PathLike]


def read_data(
    path: Source,
    *more: Source,
    label: str | None = None,
    roles: Mapping[str, str] | None = None,
    header: bool | None = None,
    tool: str | None = None,
    keep_defects: bool = False,
    like: Layout | None = None,
    classes: np.ndarray | None = None,
    labelled: bool = True,
    needs_labels: bool = True,
    prefer_test: bool = False,
) -> Data:
    """Read files of arrays, tables or measured shots, and join their rows. `docs/data.md` gives the formats.

    Args:
        path: A file, or "-" for standard input. "NAME=FILE" or `{NAME: FILE}` labels all its rows NAME.
        more: Further files.
        label: A table's label column, by name or by number from 1; for shots, a swept parameter.
        roles: For some columns, by name or number, one of "label", "feature", "category", "bit string",
            "weight" and "ignored". The other columns get theirs by the rules.
        header: Whether a table's first row names its columns. By default, its cells decide.
        tool: As in `read_shots`.
        keep_defects: As in `read_shots`.
        like: A model's `layout_`. Columns are then matched to it, and labels are optional.
        classes: A model's `classes_`, which the labels must be among.
        labelled: If False, no column of a table holds labels, unless it is called `label`.
        needs_labels: If False, a label column may be blank or faulty.
        prefer_test: Of a file with test arrays, take only those.
    """
    like = like or Layout()
    options = {str(key): role for key, role in (roles or {}).items()} | ({label: LABEL} if label else {})
    hints = replace(like, label_name=label or like.label_name)
    files: list[Sheet | Data] = []
    stay_text = False  # labels that were given as text are never taken for numbers
    for name, file in _named_files([path, *more]):
        if Path(file).suffix.lower() == ".json":
            runs = read_shots(file, tool=tool, keep_defects=keep_defects)
            content: Table | Data = _shots_as_data(file, runs, None if name else label)
        else:
            content = open_file(file, hints, header)
            if isinstance(content, Data) and (roles or (label and not name)):
                raise ValueError(
                    f"Label columns and roles apply to tables only. In {file}, `y` holds the labels."
                )
        if isinstance(content, Data):
            if prefer_test and content.test is not None:
                notes = (f"Using the test arrays of {file}.",) if len(content) else ()
                content = replace(content.test, layout=content.layout, notes=notes)
            content = _labelled_as(content, name)
            stay_text |= content.y is not None and content.y.dtype.kind == "U"
        stay_text |= name is not None
        files.append(Sheet(file, content, name) if isinstance(content, Table) else content)

    sheets = [file for file in files if isinstance(file, Sheet)]
    is_new = like.width is None and like.columns is None
    _put_in_one_order(sheets)
    for sheet in sheets:
        is_labelled = labelled and sheet.name is None
        with sheet.blamed():
            tables.set_roles(sheet, options, is_strict=len(sheets) == 1 or sheet is sheets[0] or bool(label))
            if is_new:
                first = next(iter(sheets[0].having(LABEL)), None)
                tables.set_label(sheet, is_labelled, first.name if first else None)
            else:
                match_roles(sheet, like, is_labelled, needs_labels)
            if needs_labels:
                tables.drop_unlabelled(sheet)
    if is_new and sheets:
        tables.set_remaining_roles(sheets, reads_bits=like.bit_strings != [])
        like = replace(like, categories=tables.find_categories(sheets))
    parts = []
    for each in files:
        if isinstance(each, Sheet):
            with each.blamed():
                each = _labelled_as(tables.as_data(each, like, needs_labels), each.name)
        parts.append(each)
    _check_class_names(parts, like.class_names if needs_labels else None)
    data = join(parts)
    if classes is not None:
        return data.with_labels_as(classes)
    if sheets and data.y is not None and data.y.dtype.kind == "U":
        return replace(data, y=labels.spelled_alike(data.y) if stay_text else labels.from_text(data.y))
    return data


def split_argument(argument: str, folder: Path = Path()) -> tuple[str | None, str]:
    """The NAME and the FILE of NAME=FILE. Either may hold `=`, so the file that exists decides."""
    cuts = [(argument[:k] or None, argument[k + 1 :]) for k, letter in enumerate(argument) if letter == "="]
    options = [(None, argument), *cuts]
    return next((each for each in options if os.path.exists(folder / each[1])), options[-1])  # noqa: PTH110


def _named_files(sources: Sequence[Source]) -> Iterator[tuple[str | None, str]]:
    for source in sources:
        if isinstance(source, Mapping):
            yield from ((str(name), os.fspath(file)) for name, file in source.items())
        else:
            yield split_argument(source) if isinstance(source, str) else (None, os.fspath(source))


def _labelled_as(data: Data, name: str | None) -> Data:
    if name is None:
        return data
    return replace(data, y=np.full(len(data), name), test=data.test and _labelled_as(data.test, name))


def _put_in_one_order(sheets: list[Sheet]) -> None:
    """A header that reorders an earlier file's is matched to it, also where columns go by position."""
    orders: dict[frozenset[str | None], dict[str | None, int]] = {}
    for sheet in sheets:
        names = [column.name for column in sheet.table.columns]
        for earlier in orders.values():
            if len(set(names) ^ set(earlier)) <= 1 and len(set(names)) == len(names):  # labels may be absent
                columns = sorted(sheet.table.columns, key=lambda each: earlier.get(each.name, len(names)))
                sheet.table = replace(sheet.table, columns=columns)
                break
        else:
            orders[frozenset(names)] = {name: k for k, name in enumerate(names)}


def _describe_runs(source: str, runs: list[Run]) -> str:
    kept, dropped = sum(len(run.bits) for run in runs), sum(run.dropped for run in runs)
    note = (
        f"{source}: {kept} shots in {len(runs)} run(s); dropped {dropped} that were loaded wrongly and "
        f"{sum(run.failed for run in runs)} that failed."
    )
    if dropped > kept:
        note += " --keep-defects keeps wrongly loaded shots, with each empty site as 0."
    return f"{note} {runs[0].unfinished} more run(s) have no result." if runs[0].unfinished else note


def _shots_as_data(path: str, runs: list[Run], parameter: str | None) -> Data:
    if len({run.bits.shape[1] for run in runs}) > 1:
        raise ValueError(f"The runs in {path} differ in their number of sites.")
    bits, y = np.concatenate([run.bits for run in runs]), None
    if not len(bits):
        raise ValueError(f"No shot in {path} was loaded as programmed. See --keep-defects.")
    if parameter is not None:
        if any(parameter not in run.parameters for run in runs):
            raise ValueError(
                f"Not every run in {path} has a parameter {parameter!r}. "
                f"The first has {list(runs[0].parameters)}."
            )
        y = np.repeat([run.parameters[parameter] for run in runs], [len(run.bits) for run in runs])
    return Data(
        bits, y, encoding="bits", origins=(Origin(path, len(bits)),), notes=(_describe_runs(path, runs),)
    )


def _check_class_names(parts: list[Data], names: list[str] | None) -> None:
    for part in parts:
        own = part.layout.class_names
        if own and own != (names := names or own):
            raise ValueError(
                f"The labels in {(part or part.test or part).origins[0].name} stand for {own}, but those "
                f"of the training data for {names}."
            )


def join(parts: list[Data]) -> Data:
    """The rows of all parts, with the first one's layout. There are labels only if every part has them."""
    if len(parts) == 1:
        return parts[0]
    filled = [part for part in parts if len(part)] or parts[:1]
    for part in filled:
        if part.X.shape[1:] != filled[0].X.shape[1:]:
            raise ValueError(
                f"{part.origins[0].name}: Rows have shape {part.X.shape[1:]}, but earlier ones "
                f"{filled[0].X.shape[1:]}."
            )
    y = weights = None
    if len(known := [part.y for part in filled if part.y is not None]) == len(filled):
        y = np.concatenate(known)
        if len({each.dtype.kind for each in known}) > 1 and y.dtype.kind == "U":
            y = labels.spelled_alike(y)
    if any(part.weights is not None for part in filled):
        weights = np.concatenate([np.ones(len(p)) if p.weights is None else p.weights for p in filled])
    tests = [part.test for part in parts if part.test is not None]
    return Data(
        np.concatenate([part.X for part in filled]),
        y,
        weights,
        join(tests) if tests else None,
        parts[0].layout,
        next((part.encoding for part in parts if part.encoding), None),
        tuple(origin for part in filled for origin in part.origins),
        tuple(note for part in parts for note in part.notes),
    )
