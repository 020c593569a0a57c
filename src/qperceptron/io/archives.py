"""Our own files: an .npz archive whose array `header` is JSON, with the format's name and version."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from qperceptron.io.files import PathLike, atomic_write, read_arrays


@dataclass(frozen=True)
class Format:
    name: str
    description: str
    version: int  # the newest

    def write(self, path: PathLike, header: dict[str, Any], arrays: dict[str, Any]) -> None:
        text = json.dumps(header | {"format": self.name, "version": self.version}, default=np.generic.item)
        with atomic_write(path) as file:
            np.savez(file, allow_pickle=False, **arrays | {"header": np.array(text)})

    def read(self, path: PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The header and the arrays."""
        header = self._read_header(path)
        if header.get("version") not in range(1, self.version + 1):
            raise ValueError(
                f"{path} has format version {header.get('version')!r}, but this release reads up to version "
                f"{self.version}. Upgrade qperceptron."
            )
        return header, read_arrays(path, self.description)

    def holds(self, path: PathLike) -> bool:
        try:
            self._read_header(path)
        except ValueError:
            return False
        return True

    def _read_header(self, path: PathLike) -> dict[str, Any]:
        try:
            header = json.loads(str(read_arrays(path, self.description, ("header",))["header"]))
        except json.JSONDecodeError:
            header = None
        if not isinstance(header, dict) or header.get("format") != self.name:
            raise ValueError(f"{path} is not {self.description}: its header is of another format.")
        return header
