"""Whole-or-nothing writes, and array archives that never unpickle."""

import json
import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from qperceptron.drafts import draft_of
from qperceptron.limits import check_fits

PathLike = str | os.PathLike[str]

_JSON_MEMORY_PER_BYTE = 12


def check_writable(path: PathLike) -> None:
    """Fail now, and not after a long computation, if `atomic_write` could not write here."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a folder or a device, not a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {Path(path).parent} does not exist.")
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: permission denied.")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` only once it is complete and on disk."""
    check_writable(path)
    target = Path(path).resolve()
    with draft_of(target, os.fspath(path)) as draft:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def check_new_folder(path: PathLike) -> None:
    """Fail now, and not after a long computation, if `atomic_folder` could not write here."""
    target = Path(path).resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise FileExistsError(f"{path} exists and is not an empty folder. Choose another name, or delete it.")
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise OSError(f"Cannot write {path}: the folder {Path(path).parent} is missing or not writable.")


@contextmanager
def atomic_folder(path: PathLike) -> Iterator[Path]:
    """A folder to fill, which becomes `path` only once it is complete and on disk."""
    check_new_folder(path)
    target = Path(path).resolve()
    with draft_of(target, os.fspath(path)) as draft:
        draft.mkdir()
        yield draft
        for written in draft.iterdir():
            with written.open("r+b") as file:
                os.fsync(file.fileno())
        if target.exists():
            target.rmdir()
        draft.rename(target)


def read_json(path: PathLike) -> Any:
    check_fits(_JSON_MEMORY_PER_BYTE * Path(path).stat().st_size, f"Reading {path}", "Split the file.")
    try:
        return json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}.") from None


def array_names(path: PathLike, kind: str) -> list[str]:
    """The names in an .npz archive. `kind` is what errors call the file."""
    with Path(path).open("rb") as file, blaming(f"{path} is damaged, or is not {kind}"):
        return [name.removesuffix(".npy") for name in zipfile.ZipFile(file).namelist()]


def read_arrays(path: PathLike, kind: str, names: tuple[str, ...] | None = None) -> dict[str, np.ndarray]:
    """The arrays of an .npz archive, or those among `names`. `kind` is what errors call the file."""
    with Path(path).open("rb") as file:
        with blaming(f"{path} is damaged, or is not {kind}"):
            archive = zipfile.ZipFile(file)
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        wanted = {name: member for name, member in members.items() if names is None or name in names}
        if not wanted:
            raise ValueError(f"{path} is not {kind}: it holds {', '.join(members) or 'nothing'}.")
        check_fits(sum(member.file_size for member in wanted.values()), f"Reading {path}", "Split the file.")
        arrays = {}
        for name, member in wanted.items():
            with (
                blaming(f"Cannot read `{name}` in {path}, which may be damaged"),
                archive.open(member) as stream,
            ):
                arrays[name] = np.lib.format.read_array(stream, allow_pickle=False)
                if stream.read(1):  # reaching the end also verifies the checksum
                    raise ValueError("it is longer than its shape")
        return arrays


@contextmanager
def blaming(message: str) -> Iterator[None]:
    """On damaged bytes, the libraries that read files raise a dozen kinds of exception. Make them one."""
    try:
        yield
    except Exception as error:
        hint = " Save text with `.astype(str)`: pickles are never read." if "pickle" in str(error) else ""
        raise ValueError(f"{message}: {str(error).rstrip('.')}.{hint}") from None
