"""How an estimator's model and readout are trained: the objective, the schedule and the weight decay."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.compiling import jit
from qperceptron.data.container import fold_numbers
from qperceptron.learn import batches, shots
from qperceptron.learn.defaults import Plan
from qperceptron.learn.observing import Model, Observer, core, perceptrons
from qperceptron.learn.readouts import Readout
from qperceptron.learn.samples import Samples
from qperceptron.learn.training import TrainResult, train
from qperceptron.model import Reuploading

Network = tuple[Model, Readout]

_FOLDS = 4
_LEAST_RUNGS = 3  # the first weight decay, and one to either side or two to one side
_VALIDATED_ROWS = 300  # enough to tell two weight decays apart; further folds are skipped


class _Loss(eqx.Module):
    observer: Observer

    def __call__(
        self, network: Network, rows: Any, targets: jax.Array, weights: jax.Array, key: Any = 0
    ) -> jax.Array:
        model, readout = network
        return readout.weighted_loss(self.observer(model, rows, key), targets, weights)


_evaluate = jit(_Loss.__call__)


class _Penalty(eqx.Module):
    """Its numbers are arrays, so a new weight decay needs no new compilation."""

    decay: np.ndarray
    first_step: np.ndarray
    anchors: list[np.ndarray]
    shares: np.ndarray  # of the angles and of the readout, where the map of features has 1
    max_phase: float | None = eqx.field(static=True)

    def __call__(self, network: Network, step: jax.Array) -> jax.Array:
        model, readout = network
        inner = perceptrons(model)
        squares = self.shares[1] * jnp.sum(readout.weights**2)
        for each, anchor in zip(inner, self.anchors, strict=True):
            squares += self.shares[0] * jnp.sum((each.angles - anchor) ** 2)
        if isinstance(model, Reuploading):
            squares += jnp.sum(model.weights**2)
        total = jnp.where(step >= self.first_step, self.decay, 0) * squares
        if self.max_phase is None:
            return total
        for each in inner:
            for rates in jnp.asarray(each.couplings), jnp.asarray(each.drive) / 2:
                total += jnp.sum(jnp.maximum(jnp.abs(rates) * each.taus.max() - self.max_phase, 0) ** 2)
        return total


@dataclass
class Fitter:
    """Runs of training that share their settings. It counts the shots of all of them."""

    plan: Plan
    observer: Observer
    convert: Callable[[Any], Any]
    anchors: list[np.ndarray]  # where weight decay pulls each perceptron's angles
    rng: np.random.Generator
    options: dict[str, Any] = field(default_factory=dict)  # of `train`
    shots_used: int = 0
    _steps_ahead: int = 0  # that the search for a weight decay and the last run are still expected to take

    def fit(self, network: Network, samples: Samples, decay: float, **changes: Any) -> TrainResult[Network]:
        """One run, with `changes` to the plan."""
        plan, dtype, validation = replace(self.plan, **changes), network[1].weights.dtype, None
        if plan.validation_fraction:
            samples, held = samples.split(plan.validation_fraction, self.rng)
            validation = held.data(self.convert, dtype)
        data = (samples.evened().filled(plan.batch_size) if plan.fixed_batches else samples).data(
            self.convert, dtype
        )
        n_batches = math.ceil(len(data[1]) / plan.batch_size)
        epochs = plan.epochs or math.ceil(plan.steps / n_batches)

        def half_cosine(step: int) -> float:
            return plan.learning_rate * (1 + math.cos(math.pi * step / (epochs * n_batches))) / 2

        noise = getattr(core(network[0]), "noise", None)
        self._steps_ahead = max(0, self._steps_ahead - epochs * n_batches)
        result = train(
            network,
            _Loss(self.observer),
            data,
            penalty=_Penalty(
                np.asarray(decay / samples.size, dtype),
                # Decay from the start would bury a faint first signal, such as a GHZ state's phase.
                np.asarray(epochs * n_batches // 4),
                self.anchors,
                np.asarray(plan.decay_shares, dtype),
                plan.max_phase,
            ),
            optimizer=plan.optimizer,
            learning_rate=half_cosine,
            epochs=epochs,
            batch_size=plan.batch_size,
            validation=validation,
            patience=None if validation is None else plan.patience,
            stochastic=self.observer.shots is not None or bool(noise and (noise.varies or noise.shots)),
            gradient="spsa" if plan.gradient == "spsa" else "autodiff",
            coupling_rate=plan.coupling_rate,
            seed=self.rng,
            later_steps=self._steps_ahead,
            **self.options,
        )
        stepped = result.steps * math.ceil(len(data[1]) / n_batches) * self._circuits(network[0])
        self._count(network[0], stepped + (len(validation[1]) * len(result.losses) if validation else 0))
        return result

    def choose_decay(self, network: Network, samples: Samples) -> float:
        """Walk along the plan's weight decays while the loss on held-out folds falls."""
        ladder, best = self.plan.decays, self.plan.decays.index(self.plan.weight_decay)
        if len(ladder) == 1 or len(samples) < 2 * _FOLDS:
            return ladder[best]
        last_steps = self._count_steps(len(samples), self.plan.steps)
        samples = samples[self.rng.permutation(len(samples))[: self.plan.search_rows]]
        folds = fold_numbers(samples.targets, _FOLDS, self.rng)
        used = range(min(_FOLDS, math.ceil(_FOLDS * _VALIDATED_ROWS / len(samples))))
        losses: dict[int, float] = {}
        fold_steps = self._count_steps(len(samples) - len(samples) // _FOLDS, self.plan.search_steps)
        self._steps_ahead = last_steps + _LEAST_RUNGS * len(used) * fold_steps

        def loss(rung: int) -> float:
            if rung not in losses:
                losses[rung] = sum(
                    self._held_out_loss(network, samples, folds == k, ladder[rung]) for k in used
                )
            return losses[rung]

        for direction in -1, 1:
            while 0 <= best + direction < len(ladder) and loss(best + direction) < loss(best):
                best += direction
            if ladder[best] != self.plan.weight_decay:
                break
        self._steps_ahead = 0
        return ladder[best]

    def _count_steps(self, n_rows: int, without_epochs: int) -> int:
        return (self.plan.epochs or 0) * math.ceil(n_rows / self.plan.batch_size) or without_epochs

    def _held_out_loss(self, network: Network, samples: Samples, is_held: np.ndarray, decay: float) -> float:
        trained = self.fit(
            network, samples[~is_held], decay, steps=self.plan.search_steps, validation_fraction=0
        ).model
        data = samples[is_held].filled(self.plan.batch_size).data(self.convert, network[1].weights.dtype)
        parts = batches.chunks(len(data[1]), self.plan.batch_size)
        self._count(network[0], len(data[1]))
        return float(
            np.mean([_evaluate(_Loss(self.observer), trained, *batches.take(data, rows)) for rows in parts])
        )

    def _circuits(self, model: Model) -> int:
        """For each row and time of a step."""
        if self.observer.shift:
            return shots.count_circuits(core(model), isinstance(model, Reuploading))
        return 2 if self.plan.gradient == "spsa" else 1

    def _count(self, model: Model, circuits: int) -> None:
        self.shots_used += circuits * self.observer.shape(model)[0] * (self.observer.shots or 0)
