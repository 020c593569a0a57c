"""Gradient training of any pytree that holds perceptrons."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from qperceptron.io.files import PathLike
from qperceptron.learn import batches, stepping
from qperceptron.learn.checkpoints import Checkpoint
from qperceptron.learn.forecast import Forecast
from qperceptron.model.arrays import check_count, check_positive
from qperceptron.model.states import converted_states

Model = TypeVar("Model")
Loss = Callable[..., jax.Array]

# Their steps are scaled afterwards, so a new learning rate needs no new compilation.
OPTIMIZERS = {
    "adam": optax.adam(1.0),
    "adagrad": optax.adagrad(1.0, initial_accumulator_value=0.0),
    "sgd": optax.sgd(1.0),
}
SECONDS_BETWEEN_CHECKPOINTS = 3.0


@dataclass(frozen=True)
class TrainResult(Generic[Model]):
    """The model after `best_epoch`, which is the last without validation, and each epoch's mean loss."""

    model: Model
    losses: np.ndarray
    validation_losses: np.ndarray
    best_epoch: int
    steps: int

    def followed_by(self, later: "TrainResult[Model]") -> "TrainResult[Model]":
        """Two runs in a row, as one."""
        return TrainResult(
            later.model,
            np.r_[self.losses, later.losses],
            np.r_[self.validation_losses, later.validation_losses],
            len(self.losses) + later.best_epoch,
            self.steps + later.steps,
        )


class _State(NamedTuple):
    """All that changes in a run. It is replaced whole, so an interrupt never finds it half done."""

    moving: Any  # the parameters, and the optimiser's state
    best: Any
    start: Any
    first_step: Any  # its loss, and how far it moved each array: a fingerprint of the loss and the optimiser
    step: int
    best_epoch: int
    total: float  # of this epoch's losses so far
    losses: Any
    validation_losses: Any

    def converted(self, tree: Callable[[Any], Any], other: Callable[[Any], Any]) -> "_State":
        """With `tree` applied to the fields that hold parameters, and `other` to the rest."""
        moving, best, start, *rest = self
        return _State(tree(moving), tree(best), tree(start), *map(other, rest))


def train(
    model: Model,
    loss: Loss,
    data: Sequence[Any] = (),
    *,
    penalty: Loss | None = None,
    optimizer: str | optax.GradientTransformation = "adam",
    learning_rate: float | Callable[[int], float] = 0.05,
    epochs: int = 200,
    batch_size: int | None = None,
    validation: Sequence[Any] | None = None,
    patience: int | None = None,
    stochastic: bool = False,
    gradient: str = "autodiff",
    coupling_rate: float = 1.0,
    checkpoint: PathLike | Checkpoint | None = None,
    devices: Sequence[Any] | None = None,
    seed: int | np.random.Generator | None = None,
    progress: bool = False,
    later_steps: int = 0,
) -> TrainResult[Model]:
    """Minimise `loss(model, *batch)`, a mean over the batch's rows. Frozen parameters do not move.

    Args:
        model: A `Perceptron`, or any pytree. Its floating-point arrays are trained.
        loss: A function that JAX can trace.
        data: Arrays or batches of states, with equal numbers of rows. Empty if the loss takes only the model.
        penalty: A function of the model and the step, added to the training loss only.
        optimizer: "adam", "adagrad", "sgd" (plain gradient descent), or an Optax optimiser.
        learning_rate: A number, or a function of the step. An Optax optimiser brings its own instead.
        epochs: Passes over the data.
        batch_size: Most rows in a step; by default, all. Batches are shuffled and equal in size: the last
            is filled up with rows from the first.
        validation: Like `data`. The model with the lowest loss on it is returned.
        patience: Stop after this many epochs without a new lowest validation loss.
        stochastic: Pass the loss a keyword `key`, for noise and shots. Each step has a new one.
        gradient: "autodiff", or "spsa", which takes two values of the loss in a step and no derivative.
        coupling_rate: A factor on the steps of couplings. About 1 / sqrt(inputs) keeps training stable.
        checkpoint: A file that is written every few seconds, at the end and on an interrupt. If it exists,
            the run resumes from it, and ends as an unbroken run would.
        devices: JAX devices that divide each batch's rows, such as `jax.devices()`. With several processes,
            each calls this with the same data and seed.
        seed: For the shuffling and the keys.
        progress: Show a progress bar on standard error. A long run logs its estimated time in any case.
        later_steps: The steps of any runs that follow this one, which that estimate includes.

    Examples:
        >>> from qperceptron import Perceptron
        >>> def energy(model):
        ...     return model.expect(np.eye(4)[:1]).mean()
        >>> result = train(Perceptron.random(2, seed=0), energy, epochs=100)
        >>> round(float(energy(result.model)), 2)
        -1.0
    """
    transformation, rate = _resolve_optimizer(optimizer, learning_rate)
    check_count(epochs, "epochs", least=0)
    for name, count in ("batch_size", batch_size), ("patience", patience):
        if count is not None:
            check_count(count, name)
    if patience is not None and validation is None:
        raise ValueError("`patience` needs `validation` data to watch.")

    if gradient not in ("autodiff", "spsa"):
        raise ValueError(f'`gradient` must be "autodiff" or "spsa", got {gradient!r}.')
    check_positive(coupling_rate, "coupling_rate")
    if checkpoint is not None and not isinstance(checkpoint, Checkpoint):
        checkpoint = Checkpoint(checkpoint)
    if seed is None and devices and jax.process_count() > 1:
        raise ValueError("Several processes need one `seed`, to shuffle alike.")

    if isinstance(data, tuple | list):
        data = tuple(map(converted_states, data))
    if isinstance(validation, tuple | list):
        validation = tuple(map(converted_states, validation))
    count = batches.count_rows(data)
    n_batches = -(-count // (batch_size or count))
    rng = np.random.default_rng(checkpoint.seed if seed is None and checkpoint else seed)
    run = _Run(
        model, loss, penalty, transformation, stochastic, gradient == "spsa", tuple(devices or ()), rng
    )
    state = _State(run.start, run.start, run.start, [], 0, 0, 0.0, [], [])
    if checkpoint is not None:
        identity = {
            "data": batches.digest(data),
            "validation": validation and batches.digest(validation),
            "shapes": [list(array.shape) for array in run.start],
            "batches": n_batches,
            "learning_rate": float(rate(0)),
            "method": [
                optimizer if isinstance(optimizer, str) else "custom",
                gradient,
                stochastic,
                coupling_rate,
            ],
            "seed": batches.digest([np.frombuffer(repr(rng.bit_generator.state).encode(), np.uint8)]),
        }
        state = run.restored(checkpoint.resume(identity, run.named(state)))
        batch = batches.take(data, slice(-(-count // n_batches)))
        first_step = run.fingerprint(state.start, (0, rate(0), coupling_rate), batch)
        checkpoint.require_same_step(state.first_step, first_step)
        state = state._replace(first_step=first_step)
        if state.step > epochs * n_batches:
            raise ValueError(f"The checkpoint {checkpoint.path} is already past {epochs} epochs.")

    def is_done(state: _State) -> bool:
        stale = patience is not None and len(state.losses) - state.best_epoch >= patience
        return stale or state.step >= epochs * n_batches

    rows = batches.shuffled_rows(count, n_batches, rng)
    for _ in islice(rows, state.step):
        pass
    whole = run.placed(batches.take(data, slice(None))) if n_batches == 1 and devices else None
    saved_step, saved_at = state.step if state.step else -1, time.monotonic()
    forecast = Forecast(epochs * n_batches - state.step + later_steps, progress)
    with _progress_bar(progress) as bar:
        task = bar.add_task("", total=epochs)
        try:
            while not is_done(state):
                batch = batches.take(data, next(rows)) if whole is None else whole
                clock = state.step, rate(state.step), coupling_rate
                with forecast.step():
                    moving, value = run.step(state.moving, clock, batch)
                if whole is None and n_batches == 1:
                    with jax.default_device(moving[0].device):  # the first step has chosen the CPU or a card
                        whole = run.placed(batch)
                if not math.isfinite(value):
                    raise ValueError(
                        f"The loss became {value} in epoch {len(state.losses) + 1}. Lower the learning rate."
                    )
                later = state._replace(moving=moving, step=state.step + 1, total=state.total + value)
                if later.step % n_batches == 0:
                    score = None if validation is None else run.mean_loss(moving, validation, batch_size)
                    later = _end_epoch(later, n_batches, score)
                    status = f"loss {later.losses[-1]:.4f}" + (
                        "" if score is None else f", validation {score:.4f}"
                    )
                    bar.update(task, completed=len(later.losses), description=status)
                state = later
                if checkpoint is not None and time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS:
                    checkpoint.save(run.named(state))
                    saved_step, saved_at = state.step, time.monotonic()
        finally:
            if checkpoint is not None and state.step != saved_step:
                checkpoint.save(run.named(state))
    curves = np.array(state.losses), np.array(state.validation_losses)
    return TrainResult(run.model(state.best), *curves, state.best_epoch, state.step)


def _end_epoch(state: _State, n_batches: int, score: float | None) -> _State:
    losses, scores = [*state.losses, state.total / n_batches], state.validation_losses
    if score is None or not state.best_epoch or score < scores[state.best_epoch - 1]:
        state = state._replace(best=state.moving, best_epoch=len(losses))
    return state._replace(
        total=0.0, losses=losses, validation_losses=scores if score is None else [*scores, score]
    )


class _Run:
    """A model, its loss and its optimiser, as the flat lists of arrays that compiled steps take."""

    def __init__(
        self,
        model: Any,
        loss: Loss,
        penalty: Loss | None,
        optimizer: Any,
        stochastic: bool,
        spsa: bool,
        devices: tuple[Any, ...],
        rng: np.random.Generator,
    ) -> None:
        parameters, self._rest = eqx.partition(model, eqx.is_inexact_array)
        parameters = jax.tree.map(jnp.asarray, parameters)
        moving = parameters, optimizer.init(parameters)
        constants, fixed = eqx.partition((self._rest, loss, penalty), eqx.is_array)
        others, fixed_structure = jax.tree.flatten(fixed)
        structure = jax.tree.structure((moving, constants))
        self._recipe = stepping.Recipe(
            structure, (fixed_structure, tuple(others)), optimizer, stochastic, spsa, devices
        )
        self._sharding = (
            NamedSharding(Mesh(np.array(devices), ("rows",)), PartitionSpec()) if devices else None
        )
        leaves, self._structure = jax.tree.flatten(moving)
        self.start = self.placed([np.asarray(leaf) for leaf in leaves])
        self._constants = self.placed(jax.tree.leaves(constants))
        self._seed = np.uint32(rng.integers(2**32) if stochastic or spsa else 0)
        self._plan(self.start)

    def placed(self, tree: Any) -> Any:
        """On the device, or whole on each of them."""
        if self._sharding is None:
            return jax.device_put(tree)
        return jax.tree.map(
            lambda array: jax.make_array_from_process_local_data(
                self._sharding, np.asarray(array), np.shape(array)
            ),
            tree,
        )

    def model(self, moving: Any) -> Any:
        parameters = jax.tree.unflatten(self._structure, moving)[0]
        return eqx.combine(jax.tree.map(lambda array: array.addressable_data(0), parameters), self._rest)

    def step(self, moving: Any, clock: tuple[int, float, float], batch: Any) -> tuple[Any, float]:
        if any(self._recipe.counts):
            self._plan(moving)
        moving, value = self._step(moving, self._constants, np.array(clock, float), self._seed, batch)
        return moving, float(value)

    def fingerprint(self, moving: Any, clock: tuple[int, float, float], batch: Any) -> list[float]:
        moved, value = self.step(moving, clock, batch)
        pairs = (
            (np.asarray(new.addressable_data(0), float), old.addressable_data(0))
            for new, old in zip(moved, moving, strict=True)
        )
        return [value, *(float(np.linalg.norm(new - np.asarray(old))) for new, old in pairs)]

    def mean_loss(self, moving: Any, data: Sequence[Any], batch_size: int | None) -> float:
        self._plan(moving)
        count, evaluate = batches.count_rows(data), stepping.compiled_loss(replace(self._recipe, devices=()))
        local = [[array.addressable_data(0) for array in arrays] for arrays in (moving, self._constants)]
        parts = list(batches.chunks(count, batch_size or count))
        values = [float(evaluate(*local, batches.take(data, rows), self._seed)) for rows in parts]
        return float(np.average(values, weights=[rows.stop - rows.start for rows in parts]))

    def named(self, state: _State) -> _State:
        """With the arrays in their structure, which names them in a checkpoint."""
        return state.converted(lambda leaves: jax.tree.unflatten(self._structure, leaves), np.asarray)

    def restored(self, named: _State) -> _State:
        return named.converted(lambda tree: self.placed(jax.tree.leaves(tree)), np.ndarray.tolist)

    def _plan(self, moving: Any) -> None:
        self._recipe = replace(self._recipe, counts=stepping.plan_counts(self.model(moving)))
        self._step = stepping.compiled_step(self._recipe)


def check_optimizer(optimizer: Any) -> None:
    if not isinstance(optimizer, optax.GradientTransformation) and optimizer not in list(OPTIMIZERS):
        raise ValueError(
            f"`optimizer` must be one of {list(OPTIMIZERS)} or an Optax optimiser, got {optimizer!r}."
        )


def _resolve_optimizer(optimizer: Any, learning_rate: Any) -> tuple[Any, Callable[[int], float]]:
    check_optimizer(optimizer)
    if not isinstance(optimizer, str):
        return optimizer, lambda _: 1.0
    if callable(learning_rate):
        return OPTIMIZERS[optimizer], learning_rate
    check_positive(learning_rate, "learning_rate")
    return OPTIMIZERS[optimizer], lambda _: learning_rate


def _progress_bar(show: bool) -> Progress:
    columns = (
        "Training",
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.description}"),
        TimeRemainingColumn(),
    )
    return Progress(*columns, console=Console(stderr=True), disable=not show, transient=True)
