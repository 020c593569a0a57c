"""The model file: an .npz archive with a JSON header. `docs/model-file.md` gives the format."""

import json
from typing import Any

import numpy as np

from qperceptron.io.files import PathLike, atomic_write, read_arrays
from qperceptron.model import Perceptron
from qperceptron.model.arrays import check_count
from qperceptron.model.perceptron import PARAMETERS

FORMAT = "qperceptron-model"
VERSION = 1
_KIND = "a qperceptron model file"


def write(path: PathLike, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION, **header}, default=np.generic.item)
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, header=np.array(text), **arrays)


def _read_header(path: PathLike) -> dict[str, Any]:
    try:
        header = json.loads(str(read_arrays(path, _KIND, ("header",))["header"]))
    except json.JSONDecodeError:
        header = None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise ValueError(f"{path} is not {_KIND}: its header is of another format.")
    return header


def is_model_file(path: PathLike) -> bool:
    try:
        _read_header(path)
    except ValueError:
        return False
    return True


def read(path: PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays."""
    header = _read_header(path)
    if header.get("version") != VERSION:
        raise ValueError(
            f"{path} has format version {header.get('version')!r}, but this release reads version {VERSION}. "
            "Upgrade qperceptron."
        )
    return header, read_arrays(path, _KIND)


def pack_perceptron(model: Perceptron, prefix: str) -> dict[str, np.ndarray]:
    """Its parameters as stored, so ties survive, with the masks of trainable entries."""
    arrays = {f"{prefix}/sizes": np.array([model.n_inputs, model.n_outputs, model.n_layers])}
    for name in PARAMETERS:
        arrays[f"{prefix}/{name}"] = np.asarray(getattr(model, name))
        arrays[f"{prefix}/trainable/{name}"] = getattr(model.trainable(), name)
    return arrays


def unpack_perceptron(arrays: dict[str, np.ndarray], prefix: str) -> Perceptron:
    n_inputs, n_outputs, n_layers = sizes = arrays[f"{prefix}/sizes"].tolist()
    for size in sizes:
        check_count(size, f"{prefix}/sizes")
    stored: dict[str, Any] = {name: finite(arrays, f"{prefix}/{name}") for name in PARAMETERS}
    model = Perceptron(**stored, n_inputs=n_inputs, n_outputs=n_outputs, n_layers=n_layers)
    model.check_shapes()
    return model.freeze(**{name: ~arrays[f"{prefix}/trainable/{name}"] for name in PARAMETERS})


def finite(arrays: dict[str, np.ndarray], name: str) -> Any:
    if arrays[name].dtype not in (np.float32, np.float64) or not np.isfinite(arrays[name]).all():
        raise ValueError(f"`{name}` must hold finite floating-point numbers")
    return arrays[name]


def pack_classes(classes: np.ndarray) -> np.ndarray:
    """Arrays of Python objects would need pickle, so they become one JSON text."""
    if classes.dtype != object:
        return classes

    def plain(label: Any) -> Any:
        if isinstance(label, np.number | np.bool_):
            return label.item()
        raise ValueError(f"Cannot save the label {label!r}: use text, numbers, booleans, or tuples of them.")

    return np.array(json.dumps(classes.tolist(), default=plain))


def unpack_classes(packed: np.ndarray) -> np.ndarray:
    def hashable(label: Any) -> Any:
        return tuple(map(hashable, label)) if isinstance(label, list) else label

    return packed if packed.ndim else np.fromiter(map(hashable, json.loads(str(packed))), object)
