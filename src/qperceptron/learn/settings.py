"""An estimator's settings: each is valid, and either acts or is refused."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from qperceptron.learn.training import check_optimizer
from qperceptron.model.arrays import check_count, check_positive
from qperceptron.rydberg.noise import Noise

GRADIENTS = ("exact", "shift", "spsa")
PATIENCE = 20
_SWITCHES = ("entangled", "reservoir", "warm_start", "parallel", "verbose", "project_states")
# Those of training by gradients, with their defaults.
_OF_GRADIENTS = {
    "optimizer": "adam",
    "learning_rate": None,
    "epochs": None,
    "batch_size": None,
    "validation_fraction": 0,
    "gradient": None,
    "checkpoint": None,
    "parallel": False,
}


def check_training(settings: Mapping[str, Any]) -> None:
    """Refuse a setting of training whose value is not allowed."""
    for name in "epochs", "batch_size", "patience", "shots":
        if settings[name] is not None:
            check_count(settings[name], name)
    for name in "learning_rate", "weight_decay", "validation_fraction":
        if settings[name] is not None:
            check_positive(settings[name], name, or_zero=name != "learning_rate")
    if (settings["validation_fraction"] or 0) >= 1:
        raise ValueError(f"`validation_fraction` must be below 1, got {settings['validation_fraction']}.")
    if settings["gradient"] not in (None, *GRADIENTS):
        raise ValueError(f"`gradient` must be one of {list(GRADIENTS)}, got {settings['gradient']!r}.")
    if settings["gradient"] == "shift" and settings["shots"] is None:
        raise ValueError('The gradient "shift" needs a number of `shots`.')
    if settings["noise"] not in (None, False):
        Noise.require(settings["noise"])


def check_all_act(settings: Mapping[str, Any], encoding: str) -> None:
    """Refuse a setting that a new fit would ignore or misread. A saved model may hold such settings."""
    for name in _SWITCHES:
        if not isinstance(value := settings.get(name, False), int | np.bool_ | np.integer):
            raise ValueError(f"`{name}` must be true or false, without quotes; got {value!r}.")
    check_optimizer(settings.get("optimizer", "adam"))
    for name, reason in _idle(settings, encoding):
        raise ValueError(f"`{name}` would have no effect: {reason}. Leave it out.")


def _idle(settings: Mapping[str, Any], encoding: str) -> Iterator[tuple[str, str]]:
    if settings["n_qubits"] is not None and encoding != "features":
        yield "n_qubits", f'with the encoding "{encoding}", the data decides the number of qubits'
    if settings["project_states"] and encoding != "states":
        yield "project_states", f'the encoding is "{encoding}", not "states"'
    if "optimizer" not in settings:  # `QPReservoir` is not trained
        return
    for name, default in _OF_GRADIENTS.items():
        if settings["reservoir"] and settings[name] not in (default, None):
            yield name, "a reservoir's readout is solved for in closed form"
    if settings["patience"] not in (PATIENCE, None) and not settings["validation_fraction"]:
        yield "patience", "it watches a validation loss, and `validation_fraction` is 0"
    if settings["learning_rate"] is not None and not isinstance(settings["optimizer"], str):
        yield "learning_rate", "an Optax optimiser brings its own"
    uses_shifts = settings["shots"] and settings["gradient"] in (None, "shift") and not settings["reservoir"]
    if uses_shifts and settings["engine"] != "auto":
        yield "engine", 'shift rules choose their own, unlike the gradients "spsa" and "exact"'
