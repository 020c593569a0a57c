"""Models as a JSON description and named arrays. Only the types listed here are ever built from a file."""

import json
from dataclasses import asdict, fields
from typing import Any

import jax
import numpy as np

from qperceptron.learn.encodings import Encoder
from qperceptron.learn.scaling import Ranges, Scaling
from qperceptron.model import Perceptron, Reuploading, Stack
from qperceptron.model.arrays import check_count
from qperceptron.model.perceptron import PARAMETERS
from qperceptron.rydberg import Device, NativePerceptron, Noise, RydbergPerceptron

# Their fields' names are part of the file format.
_TYPES = {
    kind.__name__: kind
    for kind in (Reuploading, Stack, RydbergPerceptron, NativePerceptron, Encoder, Ranges, Scaling)
}

Arrays = dict[str, np.ndarray]


def pack(node: Any, prefix: str, arrays: Arrays) -> Any:
    """Add the node's arrays to `arrays`, and return its description."""
    if isinstance(node, np.ndarray | jax.Array):
        arrays[prefix] = np.asarray(node)
        return {"type": "array"}
    if isinstance(node, tuple):
        return [pack(each, f"{prefix}/{k}", arrays) for k, each in enumerate(node)]
    if isinstance(node, Perceptron):
        return _pack_perceptron(node, prefix, arrays)
    if isinstance(node, Device | Noise):
        return {"type": type(node).__name__, **(node.to_dict() if isinstance(node, Device) else asdict(node))}
    if type(node) in _TYPES.values():
        parts = {
            field.name: pack(getattr(node, field.name), f"{prefix}/{field.name}", arrays)
            for field in fields(node)
        }
        return {"type": type(node).__name__, **parts}
    if not isinstance(node, str | int | float | np.generic | None):
        raise ValueError(f"A {type(node).__name__} cannot be saved.")
    return node


def unpack(description: Any, prefix: str, arrays: Arrays) -> Any:
    if isinstance(description, list):
        return tuple(unpack(each, f"{prefix}/{k}", arrays) for k, each in enumerate(description))
    if not isinstance(description, dict):
        return description
    parts = dict(description)
    match parts.pop("type"):
        case "array":
            return finite(arrays, prefix)
        case "Perceptron":
            return _unpack_perceptron(parts, prefix, arrays)
        case "Device":
            return Device.from_dict(parts)
        case "Noise":
            return Noise(**parts)
        case name:
            return _TYPES[name](
                **{key: unpack(each, f"{prefix}/{key}", arrays) for key, each in parts.items()}
            )


def _pack_perceptron(model: Perceptron, prefix: str, arrays: Arrays) -> dict[str, Any]:
    """Its parameters as stored, so ties survive, with the masks of trainable entries."""
    arrays[f"{prefix}/sizes"] = np.array([model.n_inputs, model.n_outputs, model.n_layers])
    for name in PARAMETERS:
        if getattr(model, name) is not None:
            arrays[f"{prefix}/{name}"] = np.asarray(getattr(model, name))
            arrays[f"{prefix}/trainable/{name}"] = getattr(model.trainable(), name)
    return {"type": "Perceptron", "tolerance": model.tolerance, "steps": model.steps}


def _unpack_perceptron(settings: dict[str, Any], prefix: str, arrays: Arrays) -> Perceptron:
    n_inputs, n_outputs, n_layers = sizes = arrays[f"{prefix}/sizes"].tolist()
    for size in sizes:
        check_count(size, f"{prefix}/sizes")
    names = [name for name in PARAMETERS if name != "input_drive" or f"{prefix}/{name}" in arrays]
    stored: dict[str, Any] = {name: finite(arrays, f"{prefix}/{name}") for name in names}
    model = Perceptron(**stored, n_inputs=n_inputs, n_outputs=n_outputs, n_layers=n_layers, **settings)
    model.check_shapes()
    return model.freeze(**{name: ~arrays[f"{prefix}/trainable/{name}"] for name in names})


def finite(arrays: Arrays, name: str) -> Any:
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


def as_tuples(value: Any) -> Any:
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


def unpack_classes(packed: np.ndarray) -> np.ndarray:
    return packed if packed.ndim else np.fromiter(as_tuples(json.loads(str(packed))), object)
