"""How a classifier's perceptron and readout are trained: the objective, the batches and the schedule."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.learn.defaults import Plan
from qperceptron.learn.encodings import distinct_shots
from qperceptron.learn.labels import hold_out
from qperceptron.learn.readouts import Readout
from qperceptron.learn.training import TrainResult, train
from qperceptron.model import Perceptron, States

Network = tuple[Perceptron, Readout]


class _Loss(eqx.Module):
    engine: str = eqx.field(static=True)

    def __call__(self, network: Network, states: States, targets: jax.Array) -> jax.Array:
        model, readout = network
        return readout.loss(model.expect(states, engine=self.engine), targets)


class _Penalty(eqx.Module):
    """Its numbers are arrays, so a new weight decay needs no new compilation."""

    decay: np.ndarray
    anchor: np.ndarray
    first_step: np.ndarray

    def __call__(self, network: Network, step: jax.Array) -> jax.Array:
        model, readout = network
        return jnp.where(step >= self.first_step, self.decay, 0) * (
            jnp.sum((model.angles - self.anchor) ** 2) + jnp.sum(readout.weights**2)
        )


def fit_network(
    network: Network,
    states: States,
    class_indices: np.ndarray,
    plan: Plan,
    *,
    anchor: np.ndarray,
    are_shots: bool,
    engine: str,
    rng: np.random.Generator,
    progress: bool,
) -> TrainResult[Network]:
    """Train as `plan` says. Weight decay pulls the angles towards `anchor`."""
    targets = np.eye(network[1].n_classes)[class_indices]
    data, validation = (states, targets), None
    if plan.validation_fraction:
        kept, held = hold_out(class_indices, plan.validation_fraction, rng)
        data, validation = (states[kept], targets[kept]), (states[held], targets[held])
    decay = np.asarray(plan.weight_decay / len(data[1]), anchor.dtype)
    if are_shots:
        data = _merge_repeats(*data, limit=plan.batch_size)
    n_batches = math.ceil(len(data[1]) / plan.batch_size)
    epochs = plan.epochs or math.ceil(plan.steps / n_batches)

    def half_cosine(step: int) -> float:
        return plan.learning_rate * (1 + math.cos(math.pi * step / (epochs * n_batches))) / 2

    return train(
        network,
        _Loss(engine),
        data,
        # Where the first signal is faint, as in a GHZ state's phase, decay from the start would bury it.
        penalty=_Penalty(decay, anchor, first_step=np.asarray(epochs * n_batches // 4)),
        optimizer=plan.optimizer,
        learning_rate=half_cosine,
        epochs=epochs,
        batch_size=plan.batch_size,
        validation=validation,
        patience=None if validation is None else plan.patience,
        seed=rng,
        progress=progress,
    )


def _merge_repeats(shots: Any, targets: np.ndarray, limit: int) -> tuple[Any, np.ndarray]:
    """If the different shots fit in one batch, give each once, with its classes' counts: the same loss."""
    distinct, inverse = distinct_shots(shots)
    if len(distinct) > limit:
        return shots, targets
    counts = np.zeros((len(distinct), targets.shape[1]))
    np.add.at(counts, inverse, targets)
    return distinct, counts * len(distinct) / len(targets)
