"""The settings that follow from the data. `docs/training.md` lists them."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from qperceptron.learn.observing import UNCOUPLED

_MANY_INPUTS = 14  # from here on, each step is costly enough to economise
_ROWS_PER_INPUT_FOR_TWO_OUTPUTS = 50
_PAST_STATE_VECTORS = 20
_FEW_ATOMS = 6  # up to here, further starts cost little beside the noisy training that follows
_WORK = 10**9  # amplitudes times layers, over all steps: some seconds on two cores
_DECAYS = (0.15, 0.8, 3.0, 7.0, 15.0, 30.0, 60.0, 150.0)


class Problem(NamedTuple):
    """What the defaults depend on."""

    encoding: str
    width: int  # features, or input qubits
    are_products: bool
    n_rows: int
    n_classes: int  # 0 in regression
    n_scores: int
    route: str | None
    only_outputs: bool
    max_duration: float = np.inf  # the device's, in us


@dataclass(frozen=True)
class Plan:
    """Every setting of a training run. Those down to `entangled` have the name of an estimator's setting."""

    n_layers: int
    n_outputs: int
    taus: Any
    weight_decay: float
    batch_size: int
    n_qubits: int = 0
    measure: str = "outputs"
    learning_rate: float = 0.05
    epochs: int | None = None
    optimizer: Any = "adam"
    gradient: str = "exact"
    validation_fraction: float = 0.0
    patience: int | None = None
    entangled: bool = True

    encoding: str = ""
    route: str | None = None
    steps: int = 400  # decides the epochs, if those are not set
    decays: tuple[float, ...] = ()  # validation chooses among them, starting at `weight_decay`
    decay_shares: tuple[float, float] = (1.0, 1.0)
    search_steps: int = 0
    search_rows: int = 0
    starts: int = 1  # the run with the lowest loss is kept
    fixed_batches: bool = False
    angle_scale: float = 0.1
    upload_scale: float = 0.0
    coupling_rate: float = 1.0
    max_phase: float | None = None  # of a coupling times tau, which a device limits


def plan(problem: Problem, settings: dict[str, Any]) -> Plan:
    """The defaults for this problem, overridden by the `settings` that are not None."""
    is_shallow = settings.get("n_layers") in (None, 1)
    if problem.route is not None:
        chosen = _for_device(problem)
    elif problem.encoding == "features":
        chosen = _for_features(problem)
    elif problem.are_products and problem.width >= (_MANY_INPUTS if is_shallow else _PAST_STATE_VECTORS):
        chosen = _for_wide_products(problem, is_shallow)
    else:
        chosen = _for_states(problem)
    if settings.get("reservoir"):
        chosen = _as_reservoir(chosen, problem)
    if problem.only_outputs:
        chosen = replace(chosen, measure="outputs")
    if not settings.get("entangled", True) and chosen.measure == "outputs":
        # Otherwise nothing would reach the readout.
        is_wide = problem.are_products and problem.width >= _MANY_INPUTS and settings.get("model") is None
        chosen = replace(chosen, measure=UNCOUPLED if is_wide else "qubits")
    if settings.get("shots"):
        chosen = replace(chosen, gradient="shift", decays=(), steps=min(chosen.steps, 100))
    if settings.get("optimizer", "adam") != "adam":
        chosen = replace(chosen, learning_rate=0.3)
    if settings.get("gradient") == "spsa":
        chosen = replace(chosen, learning_rate=0.03, decays=(), steps=3000)
    given: dict[str, Any] = {name: settings[name] for name in vars(chosen) if settings.get(name) is not None}
    chosen = replace(replace(chosen, **given), encoding=problem.encoding, route=problem.route)
    return (
        replace(chosen, decays=(chosen.weight_decay,))
        if "weight_decay" in given or not chosen.decays
        else chosen
    )


def _even_times(count: int) -> np.ndarray:
    return np.arange(1, count + 1) / count


def _for_states(problem: Problem) -> Plan:
    n_inputs, n_rows, n_classes = problem.width, problem.n_rows, problem.n_classes or problem.n_scores + 1
    economise = n_inputs >= _MANY_INPUTS
    # Shots are noisy, so a larger model pays only with enough of them.
    rich = n_classes > 2 or (n_rows >= _ROWS_PER_INPUT_FOR_TWO_OUTPUTS * n_inputs and not economise)
    n_outputs = 1 + rich + (n_classes > 4 and not economise)
    n_layers = 2 if problem.encoding == "bits" or economise else 3
    n_times = max(2 if n_inputs + n_outputs >= _MANY_INPUTS else 4, min(10, math.ceil(n_classes / n_outputs)))
    batch_size = 16 if n_inputs + n_outputs > _MANY_INPUTS else 32
    affordable = _WORK // (batch_size * n_times * n_layers << n_inputs + n_outputs)
    return Plan(
        n_layers=n_layers,
        n_outputs=n_outputs,
        taus=_even_times(n_times),
        weight_decay=2.0 if problem.encoding == "bits" else 0.2,
        batch_size=batch_size,
        steps=max(300 if economise else 400, min(affordable, 10 * n_rows // batch_size, 4000)),
        coupling_rate=min(1, (_MANY_INPUTS / n_inputs) ** 0.5),
    )


def _for_wide_products(problem: Problem, is_shallow: bool) -> Plan:
    """One layer, whose cost is linear in the inputs, with many outputs in place of depth."""
    return Plan(
        n_layers=1,
        n_outputs=max(8, problem.n_scores) if is_shallow else 1,
        taus=_even_times(2),
        weight_decay=2.0 if problem.encoding == "bits" else 0.2,
        batch_size=32,
        steps=max(400, min(10 * problem.n_rows // 32, 1500)),
        coupling_rate=problem.width**-0.5,
    )


def _for_features(problem: Problem) -> Plan:
    several, many = problem.n_scores > 1, problem.n_scores > 4
    batch_size = 64 if problem.n_rows <= 20_000 else 256
    return Plan(
        n_qubits=4 + many,
        n_layers=3 if several else 2,
        n_outputs=1 if several else 3,
        taus=1.5 * _even_times(3) if many else _even_times(1),
        measure="probabilities" if several else "outputs",
        weight_decay=3.0 if several and not many else 7.0,
        decays=_DECAYS,
        batch_size=batch_size,
        steps=max(600, min(50 * problem.n_rows // batch_size, 3000)),
        search_steps=250 if several else 180,
        search_rows=4000,
        fixed_batches=True,
        angle_scale=1.0,
        upload_scale=0.3,
        decay_shares=(0.0, 0.1 if several else 0.03),
    )


def _for_device(problem: Problem) -> Plan:
    is_native = problem.route == "native"
    return Plan(
        n_layers=2 if problem.route == "shelving" else 1,
        n_outputs=min(problem.n_scores, 3) if is_native else 1,
        taus=np.full(1, min(1.0, problem.max_duration))
        if is_native
        else _even_times(1 if problem.n_scores == 1 else 3),
        weight_decay=0.2,
        batch_size=32,
        learning_rate=0.1,
        steps=300,
        starts=4 if is_native and problem.width <= _FEW_ATOMS else 1,
        fixed_batches=problem.encoding == "features",
        max_phase={"bits": 1.5, "shelving": 1.0}.get(str(problem.route)),
    )


def _as_reservoir(chosen: Plan, problem: Problem) -> Plan:
    """Nothing is trained, so the model can be larger."""
    if problem.encoding == "features":
        return replace(
            chosen,
            n_qubits=5,
            n_outputs=1,
            n_layers=2,
            taus=2 * _even_times(8),
            measure="probabilities",
            angle_scale=1.0,
            upload_scale=0.15,
        )
    if problem.are_products and problem.width >= _MANY_INPUTS:
        return replace(chosen, n_outputs=64, taus=_even_times(4))
    return replace(chosen, n_outputs=2, taus=2 * _even_times(10), measure="qubits", angle_scale=1.0)
