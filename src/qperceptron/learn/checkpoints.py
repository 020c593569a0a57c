"""Checkpoints: an .npz archive from which training resumes. `docs/model-file.md` gives the format."""

import json
import secrets
from pathlib import Path
from typing import Any

import jax
import numpy as np

from qperceptron.io.archives import Format
from qperceptron.io.files import PathLike, check_writable

FORMAT = Format("qperceptron-checkpoint", "a qperceptron checkpoint", 1)


class Checkpoint:
    """The progress of one or more runs of `train` in a row, which are its stages.

    `settings` are whatever else must be the same for a later run to resume.
    """

    def __init__(self, path: PathLike, settings: Any = None) -> None:
        check_writable(path)
        self.path, self._stage = path, -1
        settings = json.loads(json.dumps(settings, default=repr))
        self._header: dict[str, Any] = {"seed": secrets.randbits(63), "settings": settings, "stages": []}
        self._arrays: dict[str, np.ndarray] = {}
        if Path(path).exists() and Path(path).stat().st_size:
            self._header, self._arrays = FORMAT.read(path)
            if not self._header.keys() >= {"seed", "settings", "stages"}:
                raise ValueError(f"The checkpoint {path} is damaged: its header is incomplete.")
            self._compare(self._header["settings"] or {}, settings or {})

    @property
    def seed(self) -> int:
        """For a run that was given none. It stays the same when the run resumes."""
        return self._header["seed"]

    def resume(self, identity: dict[str, Any], state: Any) -> Any:
        """Start the next stage. Return its saved arrays in the structure of `state`, or else `state`."""
        self._stage += 1
        if self._stage == len(self._header["stages"]):
            self._header["stages"].append(identity)
            return state
        self._compare(self._header["stages"][self._stage], identity)
        try:
            return jax.tree.map_with_path(lambda path, _: self._arrays[self._name(path)], state)
        except KeyError as error:
            raise ValueError(
                f"The checkpoint {self.path} is of another model or optimiser: it lacks {error}."
            ) from None

    def require_same_step(self, saved: list[float], taken: list[float]) -> None:
        """Compare a loss and the sizes of moves. Another machine may round them differently."""
        if saved and not (
            np.isclose(saved[0], taken[0], rtol=1e-4, atol=1e-6)
            and np.allclose(saved[1:], taken[1:], rtol=0.1, atol=1e-6)
        ):
            self._refuse(["the loss, the optimiser or what is frozen"])

    def save(self, state: Any) -> None:
        """Record the current stage. Later ones started from its earlier end, so they go."""
        arrays = {self._name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(state)}
        kept = {
            name: array
            for name, array in self._arrays.items()
            if name.split("/")[0] in map(str, range(self._stage))
        }
        self._arrays = kept | arrays
        del self._header["stages"][self._stage + 1 :]
        if jax.process_index() == 0:
            FORMAT.write(self.path, self._header, self._arrays)

    def _name(self, path: Any) -> str:
        return f"{self._stage}/{jax.tree_util.keystr(path, simple=True, separator='/')}"

    def _compare(self, saved: dict[str, Any], given: dict[str, Any]) -> None:
        if changed := [name for name in saved if saved[name] != given.get(name)]:
            self._refuse(changed)

    def _refuse(self, changed: list[str]) -> None:
        raise ValueError(
            f"The checkpoint {self.path} is of another run: it differs in {', '.join(changed)}. "
            "Choose another file, or delete it to start afresh."
        )
