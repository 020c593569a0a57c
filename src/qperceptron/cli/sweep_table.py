"""A sweep's table of results. `docs/model-file.md` gives the format."""

import csv
import io
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import SoftFileLock, Timeout

from qperceptron.io.files import atomic_write

_RESULTS = ("metric", "test_score", "train_score", "loss", "error")
_WRITING_SHARE = 0.05  # of the time. A long table is written less often
_SHORT_TABLE = 1000
_LOCK_SECONDS = 60


class Writer:
    """Adds rows to a table, in the order of `runs` and after those of other plans."""

    def __init__(self, path: Path, runs: list[str]) -> None:
        self._path, self._order = path, {name: k for k, name in enumerate(runs)}
        self._rows: dict[str, dict[str, str]] = {}
        self._next_write = 0.0

    def add(self, row: dict[str, str]) -> None:
        self._rows[row["run"]] = row
        if time.monotonic() >= self._next_write:
            self.flush()

    def flush(self) -> None:
        if not self._rows:
            return
        start = time.monotonic()
        with _locked(self._path):
            rows = read_table(self._path) | self._rows  # a user or another sweep may have changed it
            _write_table(self._path, sorted(rows.values(), key=lambda row: self._order.get(row["run"], -1)))
        self._rows = {}
        if len(rows) > _SHORT_TABLE:
            self._next_write = start + (time.monotonic() - start) / _WRITING_SHARE


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Other sweeps wait their turn. The lock is a file's existence, which network disks respect too."""
    target = path.resolve()
    lock = target.with_name(f".qperceptron-{target.name}.lock")
    try:
        with SoftFileLock(lock, timeout=_LOCK_SECONDS):
            yield
    except Timeout:
        raise OSError(f"Another sweep keeps {path} locked. If none is running, delete {lock}.") from None
    except OSError as error:  # a full disk names no file
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def read_table(path: Path) -> dict[str, dict[str, str]]:
    if not path.exists() or not path.stat().st_size:
        return {}
    try:
        return _parse(path.read_text(encoding="utf-8-sig"))
    except (ValueError, csv.Error) as error:
        reason = "it is not UTF-8 text" if isinstance(error, UnicodeDecodeError) else error
        raise ValueError(
            f"{path} is not a sweep's table: {reason}. Mend it, or choose another name."
        ) from None


def _parse(text: str) -> dict[str, dict[str, str]]:
    """The table is written anew after each run, so whatever that would lose is refused."""
    reader = csv.DictReader(io.StringIO(text, newline=""))
    names = list(reader.fieldnames or ())
    if missing := [name for name in ("run", "seed", *_RESULTS) if name not in names]:
        raise ValueError(f"split at commas, its first line has no column {missing[0]!r}")
    if len(set(names)) < len(names):
        raise ValueError("two of its columns have the same name, or none")
    rows: dict[str, dict[str, str]] = {}
    for row in reader:
        if None not in row and not "".join(filter(None, row.values())).strip():
            continue
        if None in row or None in row.values():
            raise ValueError(f"line {reader.line_num} does not have {len(names)} cells")
        if rows.setdefault(row["run"], row) is not row:
            raise ValueError(f"line {reader.line_num} repeats the run {row['run']!r}")
    return rows


def _write_table(path: Path, rows: list[dict[str, str]]) -> None:
    last = ["seed", *_RESULTS]
    columns = [name for name in dict.fromkeys(name for row in rows for name in row) if name not in last]
    text = io.StringIO()
    writer = csv.DictWriter(text, columns + last, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    with atomic_write(path) as file:
        file.write(text.getvalue().encode())
