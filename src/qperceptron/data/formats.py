"""Each kind of file, opened by its library: to a table, or to arrays."""

import bz2
import csv
import gzip
import lzma
import sys
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from qperceptron.data.container import Data, Layout, Origin
from qperceptron.data.frames import as_column, frame_as_table
from qperceptron.data.grid import Table, as_table, split_text
from qperceptron.extras import require
from qperceptron.io.cells import bits_of
from qperceptron.io.files import array_names, blaming, read_arrays
from qperceptron.limits import check_fits, free_memory

_MEMORY_PER_BYTE = 30  # of a table's text
_WANTED = "`X` and `y`, or `X_train`, `y_train`, `X_test` and `y_test`"
_ALIASES = {"x": "X", "y": "y", "data": "X", "features": "X", "states": "X"}
_ALIASES |= {"label": "y", "labels": "y", "target": "y"}


def open_file(path: str, like: Layout, has_header: bool | None) -> Table | Data:
    """The file's ending decides its kind. Anything unknown is text."""
    suffix = Path(path).suffix.lower()
    size = 0 if path == "-" else Path(path).stat().st_size
    if suffix in _ARRAY_READERS:
        check_fits(size, f"Reading {path}", "Split the file.")
        return _from_arrays(path, _ARRAY_READERS[suffix](path))
    check_fits(_MEMORY_PER_BYTE * size, f"Reading {path}", "Save it as .npz, or split it.")
    if suffix in (".parquet", ".pq", ".feather"):
        require("pyarrow", "tables")
        pandas = require("pandas", "tables")
        with Path(path).open("rb") as file, blaming(f"Cannot read {path}"):
            return frame_as_table(
                (pandas.read_feather if suffix == ".feather" else pandas.read_parquet)(file)
            )
    sheets = _read_workbook(path) if suffix in (".xlsx", ".xlsm", ".xls", ".ods") else {}
    text = "" if sheets else _read_text(path, suffix)
    try:
        if not sheets:
            return as_table(*split_text(text, like), like, has_header)
        name = max(sheets, key=lambda name: sheets[name].size)
        rows = [
            (line, [unicodedata.normalize("NFC", cell).strip() for cell in row])
            for line, row in enumerate(sheets[name].tolist(), 1)
        ]
        table = as_table([row for row in rows if any(row[1])], ",", like, has_header)
        notes = (f"read {name!r}, the largest of its {len(sheets)} sheets.",) if len(sheets) > 1 else ()
        return replace(table, notes=table.notes + notes)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX") and name[-1] != "/"]
    if len(names) != 1:
        raise ValueError(f"it must hold one table, but holds {names}")
    return archive.open(names[0])


_UNPACKERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


def _read_text(path: str, suffix: str) -> str:
    from bs4 import UnicodeDammit  # files of arrays start sooner without it

    with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file, blaming(f"Cannot read {path}"):
        stream = _UNPACKERS[suffix](file) if suffix in _UNPACKERS else file
        content = stream.read(free_memory() // _MEMORY_PER_BYTE + 1)
    check_fits(_MEMORY_PER_BYTE * len(content), f"Reading {path}", "Save it as .npz, or split it.")
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text:
        raise ValueError(
            f"{path} is not a text table: it holds zero bytes. Other files are known by their endings: "
            f"{', '.join([*_ARRAY_READERS, '.xlsx', '.parquet', '.feather', '.json', *_UNPACKERS])}."
        )
    return unicodedata.normalize("NFC", text)


def _read_workbook(path: str) -> dict[str, np.ndarray]:
    require("openpyxl", "tables")
    pandas = require("pandas", "tables")
    with Path(path).open("rb") as file, blaming(f"Cannot read {path}"):
        sheets = pandas.read_excel(file, None, header=None, dtype=str, na_filter=False)
    return {name: sheet.to_numpy(object, na_value="") for name, sheet in sheets.items()}


def _our_names(path: str, names: Iterable[str]) -> dict[str, str]:
    """For each array that is wanted, its name in the file: `x_train` and `trainX` are both `X_train`."""
    names = list(names)
    found: dict[str, str] = {}
    for name in sorted(names, key=lambda name: name.partition("_")[0] not in ("X", "y")):
        plain = name.lower().replace("_", "")
        part = next((part for part in ("train", "test") if part in plain), "")
        if alias := _ALIASES.get(plain.replace(part, "")):
            found.setdefault(f"{alias}_{part}" if part else alias, name)
    found |= {name: name for name in ("classes", "counts") if name in names}
    if not any(ours.startswith("X") for ours in found):
        if len(others := [name for name in names if name not in found.values()]) != 1:
            raise ValueError(f"{path} must hold {_WANTED}, but it holds {', '.join(names) or 'nothing'}.")
        found["X"] = others[0]
    return found


def _read_npz(path: str) -> dict[str, np.ndarray]:
    names = _our_names(path, array_names(path, f"an .npz file with {_WANTED}"))
    arrays = read_arrays(path, "an .npz file", tuple(names.values()))
    return {ours: arrays[theirs] for ours, theirs in names.items()}


def _read_npy(path: str) -> dict[str, np.ndarray]:
    with Path(path).open("rb") as file, blaming(f"Cannot read {path}"):
        return {"array": np.lib.format.read_array(file, allow_pickle=False)}


def _read_mat(path: str) -> dict[str, np.ndarray]:
    from scipy.io import loadmat

    with blaming(f"Cannot read {path} as a MATLAB file, saved with -v7"):
        content = {name: array for name, array in loadmat(path).items() if not name.startswith("__")}
    arrays = {ours: np.asarray(content[theirs]) for ours, theirs in _our_names(path, content).items()}
    for name, array in arrays.items():
        if array.dtype.kind in "OU":  # cells of text, or rows of characters padded with spaces
            arrays[name] = np.array(["".join(map(str, np.ravel(cell))).strip() for cell in array.ravel()])
        elif not name.startswith("X") and array.shape[:1] == (1,):  # MATLAB has no vectors, only rows
            arrays[name] = array.T
    return arrays


def _read_hdf5(path: str) -> dict[str, np.ndarray]:
    h5py = require("h5py", "tables")
    with blaming(f"Cannot read {path}"):
        file = h5py.File(path, "r")
    with file:
        paths: list[str] = []
        file.visit(paths.append)
        sets = {each.replace("/", "_"): file[each] for each in paths if isinstance(file[each], h5py.Dataset)}
        wanted = {ours: sets[theirs] for ours, theirs in _our_names(path, sets).items()}
        check_fits(sum(each.nbytes for each in wanted.values()), f"Reading {path}", "Split the file.")
        with blaming(f"Cannot read {path}"):
            arrays = {name: np.asarray(each) for name, each in wanted.items()}
            return {
                name: each.astype(bytes) if each.dtype == object else each for name, each in arrays.items()
            }


_ARRAY_READERS = {
    ".npz": _read_npz,
    ".npy": _read_npy,
    ".mat": _read_mat,
    ".h5": _read_hdf5,
    ".hdf5": _read_hdf5,
}


def _from_arrays(path: str, arrays: Mapping[str, np.ndarray]) -> Table | Data:
    arrays = {
        name: np.strings.decode(array, "utf-8", "backslashreplace") if array.dtype.kind == "S" else array
        for name, array in arrays.items()
    }
    if (array := arrays.get("array")) is not None:
        if array.dtype.names and array.ndim == 1 and array.size:
            records: Any = array
            return Table([as_column(records[name], name, k) for k, name in enumerate(array.dtype.names, 1)])
        if array.ndim == 2 and array.size:  # it has no other place for labels than a column
            return frame_as_table(array)
        arrays = {"X": array}
    if "X" in arrays and {"X_train", "X_test"} & set(arrays):
        raise ValueError(f"{path} holds both `X` and a train or test array. Keep only {_WANTED}.")
    main, test = _part(path, arrays, "" if "X" in arrays else "_train"), _part(path, arrays, "_test")
    if main is None and test is not None:
        main = test[:0]
    assert main is not None
    names = list(map(str, arrays["classes"].ravel())) if "classes" in arrays else None
    counts: Any = arrays.get("counts", np.empty(0)).ravel()
    if "X" in arrays and len(counts) == len(main) and np.isin(main.X, (0, 1)).all():
        if counts.dtype.kind not in "iuf" or not ((counts >= 0) & (counts % 1 == 0)).all():
            raise ValueError(f"`counts` in {path} must hold whole numbers of shots.")
        main = replace(main, weights=counts.astype(float), encoding="bits")
    return replace(main, test=test, layout=Layout(class_names=names))


def _part(path: str, arrays: Mapping[str, np.ndarray], suffix: str) -> Data | None:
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
    origin = Origin(f"{path} (test arrays)" if suffix == "_test" else path, len(X))
    data = Data(X, y if y is None or y[0].size > 1 else y.ravel(), origins=(origin,))
    with data.naming_rows():
        if data.y is not None and data.y.dtype.kind == "f" and not (known := np.isfinite(data.y)).all():
            raise ValueError(f"The label in row {np.argwhere(~known)[0, 0]} is missing.")
        return replace(data, X=bits_of(X.ravel())) if X.dtype.kind == "U" and X.size == len(X) else data
