"""Gradient training of any pytree that holds perceptrons."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from qperceptron.model import Perceptron
from qperceptron.model.arrays import check_count, check_positive

Model = TypeVar("Model")
Loss = Callable[..., jax.Array]

# Their steps are scaled afterwards, so a new learning rate needs no new compilation.
OPTIMIZERS = {
    "adam": optax.adam(1.0),
    "adagrad": optax.adagrad(1.0, initial_accumulator_value=0.0),
    "sgd": optax.sgd(1.0),
}


@dataclass(frozen=True)
class TrainResult(Generic[Model]):
    """The model after `best_epoch`, which is the last without validation, and each epoch's mean loss."""

    model: Model
    losses: np.ndarray
    validation_losses: np.ndarray
    best_epoch: int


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
    seed: int | np.random.Generator | None = None,
    progress: bool = False,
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
        seed: For the shuffling.
        progress: Show a progress bar on standard error.

    Examples:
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

    model = jax.tree.map(lambda leaf: jnp.asarray(leaf) if eqx.is_inexact_array(leaf) else leaf, model)
    state = transformation.init(eqx.filter(model, eqx.is_inexact_array))
    epoch_batches = _shuffled_batches(data, batch_size, np.random.default_rng(seed))
    losses: list[float] = []
    validation_losses: list[float] = []
    best, best_epoch, step = model, 0, 0
    with _progress_bar(progress) as bar:
        task = bar.add_task("", total=epochs)
        for epoch, batches in zip(range(1, epochs + 1), epoch_batches, strict=False):
            values = []
            for batch in batches:
                clock = np.asarray(step), np.asarray(rate(step), float)
                model, state, value = _step(model, state, clock, batch, loss, penalty, transformation)
                values.append(float(value))
                step += 1
                if not math.isfinite(values[-1]):
                    raise ValueError(
                        f"The loss became {values[-1]} in epoch {epoch}. Lower the learning rate."
                    )
            losses.append(float(np.mean(values)))
            status = f"loss {losses[-1]:.4f}"
            if validation is not None:
                validation_losses.append(_mean_loss(model, loss, validation, batch_size))
                status += f", validation {validation_losses[-1]:.4f}"
            if (
                validation is None
                or not best_epoch
                or validation_losses[-1] < validation_losses[best_epoch - 1]
            ):
                best, best_epoch = model, epoch
            bar.update(task, advance=1, description=status)
            if patience is not None and epoch - best_epoch >= patience:
                break
    return TrainResult(best, np.array(losses), np.array(validation_losses), best_epoch)


def _resolve_optimizer(optimizer: Any, learning_rate: Any) -> tuple[Any, Callable[[int], float]]:
    if isinstance(optimizer, optax.GradientTransformation):
        return optimizer, lambda _: 1.0
    if not isinstance(optimizer, str) or optimizer not in OPTIMIZERS:
        raise ValueError(
            f"`optimizer` must be one of {list(OPTIMIZERS)} or an Optax optimiser, got {optimizer!r}."
        )
    if callable(learning_rate):
        return OPTIMIZERS[optimizer], learning_rate
    check_positive(learning_rate, "learning_rate")
    return OPTIMIZERS[optimizer], lambda _: learning_rate


@eqx.filter_jit
def _step(
    model: Any, state: Any, clock: Any, batch: Any, loss: Loss, penalty: Loss | None, optimizer: Any
) -> tuple[Any, Any, Any]:
    step, rate = clock
    parameters, rest = eqx.partition(model, eqx.is_inexact_array)

    def objective(parameters: Any) -> jax.Array:
        whole = eqx.combine(parameters, rest)
        return loss(whole, *batch) + (0 if penalty is None else penalty(whole, step))

    value, gradient = jax.value_and_grad(objective)(parameters)
    # Line searches, as in L-BFGS, need the extra arguments.
    updates, state = optax.with_extra_args_support(optimizer).update(
        gradient, state, parameters, value=value, grad=gradient, value_fn=objective
    )
    updates = jax.tree.map(lambda update: (rate * update).astype(update.dtype), updates)
    updates = jax.tree.map(_hold_frozen, updates, is_leaf=lambda node: isinstance(node, Perceptron))
    return eqx.apply_updates(model, updates), state, value


def _hold_frozen(updates: Any) -> Any:
    """A zero gradient is not enough: an optimiser may add weight decay or noise."""
    if not isinstance(updates, Perceptron):
        return updates
    return jax.tree.map(lambda update, free: jnp.where(free, update, 0), updates, updates.trainable())


@eqx.filter_jit
def _evaluate(model: Any, loss: Loss, batch: Any) -> jax.Array:
    return loss(model, *batch)


def _mean_loss(model: Any, loss: Loss, data: Sequence[Any], batch_size: int | None) -> float:
    count = _count_rows(data)
    size = batch_size or count
    starts = range(0, count, size)
    values = [float(_evaluate(model, loss, _take(data, slice(start, start + size)))) for start in starts]
    return float(np.average(values, weights=[min(size, count - start) for start in starts]))


def _shuffled_batches(data: Sequence[Any], batch_size: int | None, rng: np.random.Generator) -> Iterator[Any]:
    """For each epoch, its batches."""
    count = _count_rows(data)
    n_batches = -(-count // (batch_size or count))
    whole = jax.device_put(tuple(data)) if n_batches == 1 else None
    while True:
        if whole is not None:
            yield [whole]
        else:
            order = np.resize(rng.permutation(count), (n_batches, -(-count // n_batches)))
            yield (_take(data, rows) for rows in order)


def _take(data: Sequence[Any], rows: Any) -> tuple[Any, ...]:
    return jax.tree.map(lambda array: array[rows], tuple(data))


def _count_rows(data: Sequence[Any]) -> int:
    arrays = jax.tree.leaves(data)
    if not isinstance(data, tuple | list) or not all(getattr(array, "ndim", 0) for array in arrays):
        raise ValueError("Data must be a tuple of arrays or batches of states, such as `(states, labels)`.")
    counts = {len(array) for array in arrays} or {1}
    if len(counts) > 1 or 0 in counts:
        raise ValueError(
            f"All data must have the same number of rows, and at least one; got {sorted(counts)}."
        )
    return counts.pop()


def _progress_bar(show: bool) -> Progress:
    columns = (
        "Training",
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.description}"),
        TimeRemainingColumn(),
    )
    return Progress(*columns, console=Console(stderr=True), disable=not show, transient=True)
