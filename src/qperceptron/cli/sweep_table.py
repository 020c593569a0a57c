"""A sweep's table of results. `docs/model-file.md` gives the format."""

import csv
import io
import time
from pathlib import Path

from qperceptron.io.files import atomic_write

_RESULTS = ("metric", "test_score", "train_score", "loss", "error")
_WRITING_SHARE = 0.05  # of the time. A long table is written less often
_SHORT_TABLE = 1000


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
        rows = read_table(self._path) | self._rows  # it may have been edited meanwhile
        _write_table(self._path, sorted(rows.values(), key=lambda row: self._order.get(row["run"], -1)))
        self._rows = {}
        if len(rows) > _SHORT_TABLE:
            self._next_write = start + (time.monotonic() - start) / _WRITING_SHARE


def read_table(path: Path) -> dict[str, dict[str, str]]:
    if not path.exists() or not path.stat().st_size:
        return {}
    try:
        reader = csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig"), newline=""))
        rows = [row for row in reader if any(row.values())]
    except (ValueError, csv.Error):
        rows, reader = [], csv.DictReader([])
    is_whole = all(None not in row and None not in row.values() for row in rows)
    if not set(reader.fieldnames or ()) >= {"run", "seed", *_RESULTS} or not is_whole:
        raise ValueError(
            f"{path} exists and is not a sweep's table. Choose another name, or delete it first."
        )
    return {row["run"]: row for row in rows}


def _write_table(path: Path, rows: list[dict[str, str]]) -> None:
    last = ["seed", *_RESULTS]
    columns = [name for name in dict.fromkeys(name for row in rows for name in row) if name not in last]
    text = io.StringIO()
    writer = csv.DictWriter(text, columns + last, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    with atomic_write(path) as file:
        file.write(text.getvalue().encode())
