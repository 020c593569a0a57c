"""The settings that follow from the data. `docs/training.md` says how they were chosen."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

_MANY_INPUTS = 14  # from here on, each step is costly enough to economise
_ROWS_PER_INPUT_FOR_TWO_OUTPUTS = 50
_WORK = 10**9  # amplitudes times layers, over all steps: some seconds on two cores


@dataclass(frozen=True)
class Plan:
    """Every setting of a training run. All but `steps` have the name of a classifier's setting."""

    n_layers: int
    n_outputs: int
    taus: Any
    weight_decay: float
    batch_size: int
    learning_rate: float
    steps: int  # decides the epochs, if those are not set
    epochs: int | None = None
    optimizer: Any = "adam"
    validation_fraction: float = 0.0
    patience: int | None = None


def plan(encoding: str, n_inputs: int, n_classes: int, n_rows: int, settings: dict[str, Any]) -> Plan:
    """The defaults for this data, overridden by the `settings` that are not None."""
    economise = n_inputs >= _MANY_INPUTS
    # Shots are noisy, so a larger model pays only with enough of them.
    rich = n_classes > 2 or (n_rows >= _ROWS_PER_INPUT_FOR_TWO_OUTPUTS * n_inputs and not economise)
    n_outputs = 1 + rich + (n_classes > 4 and not economise)
    n_layers = 2 if encoding == "bits" or economise else 3
    n_times = max(2 if n_inputs + n_outputs >= _MANY_INPUTS else 4, min(10, math.ceil(n_classes / n_outputs)))
    batch_size = 16 if n_inputs + n_outputs > _MANY_INPUTS else 32
    affordable = _WORK // (batch_size * n_times * n_layers << n_inputs + n_outputs)
    defaults = Plan(
        n_layers=n_layers,
        n_outputs=n_outputs,
        taus=np.arange(1, n_times + 1) / n_times,
        weight_decay=2.0 if encoding == "bits" else 0.2,
        batch_size=batch_size,
        learning_rate=0.05 if settings["optimizer"] == "adam" else 0.3,
        steps=max(300 if economise else 400, min(affordable, 10 * n_rows // batch_size, 4000)),
    )
    return replace(
        defaults, **{name: settings[name] for name in vars(defaults) if settings.get(name) is not None}
    )
