"""The model file. `docs/model-file.md` gives the format."""

import os
from dataclasses import asdict
from typing import Any

import numpy as np

from qperceptron.data import Layout
from qperceptron.io.archives import Format
from qperceptron.io.files import PathLike
from qperceptron.learn import packing
from qperceptron.learn.encodings import ENCODINGS, Encoder
from qperceptron.learn.observing import MEASURES, UNCOUPLED, Observer
from qperceptron.learn.readouts import Readout
from qperceptron.rydberg import Device, Noise

FORMAT = Format("qperceptron-model", "a qperceptron model file", 3)


def save(estimator: Any, path: PathLike) -> None:
    settings = estimator.get_params(deep=False)
    arrays: packing.Arrays = {}
    is_classifier = hasattr(estimator, "classes_")
    header = {
        "estimator": "QPClassifier" if is_classifier else "QPRegressor",
        "model": packing.pack(estimator.model_, "model", arrays),
        "start": packing.pack(settings.pop("model"), "start", arrays),
        "settings": settings | _plain_settings(estimator),
        "encoding": estimator.encoding_,
        "encoder": packing.pack(estimator.encoder_, "encoder", arrays),
        "measure": estimator.measure_,
        "readout": estimator.readout_.kind,
        "layout": asdict(estimator.layout_),
        "device": packing.pack(estimator.device_, "device", arrays),
        "weight_decay": estimator.weight_decay_,
        "shots_used": estimator.shots_used_,
    }
    arrays |= {
        "readout/weights": estimator.readout_.weights,
        "readout/bias": estimator.readout_.bias,
        "loss_curve": estimator.loss_curve_,
        "validation_curve": estimator.validation_curve_,
        "row_hashes": estimator.row_hashes_,
    }
    if is_classifier:
        arrays["classes"] = packing.pack_classes(estimator.classes_)
    else:
        header["target_scaling"] = packing.pack(estimator.target_scaling_, "target_scaling", arrays)
        header["target_shape"] = estimator.target_shape_
    FORMAT.write(path, header, arrays)


def plain_method(taus: Any, optimizer: Any) -> dict[str, Any]:
    return {
        "taus": None if taus is None else np.asarray(taus, float).tolist(),
        "optimizer": optimizer if isinstance(optimizer, str) else "custom",
    }


def _plain_settings(estimator: Any) -> dict[str, Any]:
    """The settings that JSON cannot hold as they are."""
    device, weights = estimator.device, getattr(estimator, "class_weight", None)
    plain = plain_method(estimator.taus, estimator.optimizer) | {
        "random_state": estimator.random_state
        if isinstance(estimator.random_state, int | np.integer)
        else None,
        "checkpoint": estimator.checkpoint and os.fspath(estimator.checkpoint),
        "roles": estimator.roles and {str(name): role for name, role in estimator.roles.items()},
        "noise": estimator.noise and asdict(estimator.noise),
        "device": device
        if isinstance(device, str | None) or not estimator.device_
        else estimator.device_.to_dict(),
    }
    if weights is not None and not isinstance(weights, str):
        plain["class_weight"] = list(weights.items())
    return plain


def read(path: PathLike, estimators: dict[str, Any]) -> Any:
    """The saved estimator, whose class is among `estimators`."""
    header, arrays = FORMAT.read(path)
    try:
        return _restore(
            _from_version_1(header, arrays) if header["version"] == 1 else header, arrays, estimators
        )
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"The model file {path} is damaged: {reason}.") from None


def _from_version_1(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Version 1 held a plain perceptron for bits or states."""
    perceptron, n_inputs = {"type": "Perceptron"}, int(arrays["model/sizes"][0])
    are_bits = header["encoding"] == "bits"
    encoder = {
        "type": "Encoder",
        "encoding": header["encoding"],
        "n_columns": n_inputs if are_bits else 2**n_inputs,
        "width": n_inputs,
        "gives_products": are_bits,
        "for_native": False,
        "scaling": None,
    }
    decay = header["settings"]["weight_decay"]
    return header | {
        "model": perceptron,
        "start": perceptron if "start/sizes" in arrays else None,
        "encoder": encoder,
        "measure": "outputs",
        "device": None,
        "weight_decay": (2.0 if are_bits else 0.2) if decay is None else decay,
        "shots_used": 0,
    }


def _restore(header: dict[str, Any], arrays: dict[str, np.ndarray], estimators: dict[str, Any]) -> Any:
    if (
        header["estimator"] not in estimators
        or header["encoding"] not in ENCODINGS
        or header["measure"] not in (*MEASURES, UNCOUPLED)
    ):
        raise ValueError(f"it holds a {header['estimator']} with the encoding {header['encoding']!r}")
    settings = dict(header["settings"])
    for name, convert in ("noise", lambda given: Noise(**given)), ("device", Device.from_dict):
        if isinstance(settings.get(name), dict):
            settings[name] = convert(settings[name])
    if isinstance(settings.get("class_weight"), list):
        settings["class_weight"] = dict(packing.as_tuples(settings["class_weight"]))
    estimator = estimators[header["estimator"]](
        **settings, model=packing.unpack(header["start"], "start", arrays)
    )
    estimator._check_settings()
    for name in "model", "encoder", "device", *["target_scaling"] * ("target_shape" in header):
        setattr(estimator, f"{name}_", packing.unpack(header[name], name, arrays))
    for name, kind in ("measure", str), ("weight_decay", float), ("shots_used", int):
        setattr(estimator, f"{name}_", kind(header[name]))
    estimator.row_hashes_ = arrays["row_hashes"] if header["version"] >= 3 else np.empty(0, np.uint64)
    estimator.loss_curve_, estimator.validation_curve_ = arrays["loss_curve"], arrays["validation_curve"]
    if header["estimator"] == "QPClassifier":
        estimator.classes_ = packing.unpack_classes(arrays["classes"])
        count = len(estimator.classes_)
    else:
        estimator.target_shape_, count = tuple(header["target_shape"]), len(estimator.target_scaling_.centre)

    weights, bias = packing.finite(arrays, "readout/weights"), packing.finite(arrays, "readout/bias")
    estimator.readout_ = Readout(weights, bias, header["readout"], count)
    observer, n_scores = Observer(estimator.measure_), Readout.count_scores(header["readout"], count)
    if not isinstance(estimator.encoder_, Encoder):
        raise ValueError("it has no encoder")
    estimator.layout_ = estimator.encoder_.completed(Layout(**header["layout"]))
    if not isinstance(estimator.device_, Device | None):
        raise ValueError("its device is not one")
    observer.check(estimator.model_, estimator.encoder_.width, noisy=False)
    if (weights.shape, bias.shape) != ((*observer.shape(estimator.model_), n_scores), (n_scores,)):
        raise ValueError("its readout does not fit its model and classes")
    estimator.describe()  # it reads the sizes and settings that nothing above has
    return estimator
