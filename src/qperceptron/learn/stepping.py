"""One compiled step of training: the gradient, on one device or several, and the update."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, PartitionSpec

from qperceptron.compiling import jit
from qperceptron.learn.batches import count_rows, take
from qperceptron.model import Perceptron
from qperceptron.model.splitting import map_splittable

_ROUNDING = 1e-13
_SPSA_NUDGE = 0.1
_SPSA_DECAY = 0.101  # Spall's exponent


@dataclass(frozen=True)
class Recipe:
    """All that a step is compiled for. Equal recipes share their code, even between runs."""

    structure: Any  # of the parameters, the optimiser's state, and the arrays in the loss and the penalty
    fixed: tuple[Any, tuple[Any, ...]]  # the other leaves of the model, the loss and the penalty
    optimizer: optax.GradientTransformation
    stochastic: bool
    spsa: bool
    devices: tuple[Any, ...]
    counts: tuple[int | None, ...] = ()  # of splitting steps

    def objective(self, parameters: Any, constants: Any, batch: Any, key: Any) -> jax.Array:
        """The mean loss of a batch."""
        model, loss, _ = self._whole(parameters, constants)
        return loss(model, *batch, **({"key": key} if self.stochastic else {}))

    def penalty(self, parameters: Any, constants: Any, step: jax.Array) -> Any:
        model, _, penalty = self._whole(parameters, constants)
        return 0 if penalty is None else penalty(model, step)

    def _whole(self, parameters: Any, constants: Any) -> tuple[Any, Any, Any]:
        model, loss, penalty = eqx.combine(constants, self.fixed[0].unflatten(self.fixed[1]))
        counts = iter(self.counts)
        model = map_splittable(lambda node: replace(node, steps=next(counts)), eqx.combine(parameters, model))
        return model, loss, penalty


def plan_counts(model: Any) -> tuple[int | None, ...]:
    """Enough splitting steps for each model's present parameters, and for SPSA's nudges to them."""
    counts: list[int | None] = []
    map_splittable(lambda node: counts.append(node.steps or node.planned(1.15).steps), model)
    return tuple(counts)


@lru_cache(maxsize=64)
def compiled_loss(recipe: Recipe) -> Callable[..., jax.Array]:
    def evaluate(moving: Any, constants: Any, batch: Any, seed: Any) -> jax.Array:
        (parameters, _), constants = recipe.structure.unflatten([*moving, *constants])
        return recipe.objective(parameters, constants, batch, jax.random.key(seed))

    return jit(evaluate)


@lru_cache(maxsize=64)
def compiled_step(recipe: Recipe) -> Callable[..., tuple[list[jax.Array], jax.Array]]:
    """A function of flat lists, since rebuilding modules would cost more than a small step does."""

    def step(
        moving: Any, constants: Any, clock: Any, seed: Any, batch: Any
    ) -> tuple[list[jax.Array], jax.Array]:
        (parameters, state), constants = recipe.structure.unflatten([*moving, *constants])
        count, rate, coupling_rate = clock
        key = jax.random.fold_in(jax.random.key(seed), count.astype(int))

        def objective(parameters: Any, key: jax.Array = key) -> jax.Array:
            return _shared_out(recipe, parameters, constants, batch, key) + recipe.penalty(
                parameters, constants, count
            )

        if recipe.spsa:
            value, gradient = _spsa(objective, parameters, _SPSA_NUDGE / (1 + count) ** _SPSA_DECAY, key)
        else:
            value, gradient = jax.value_and_grad(objective)(parameters)
            gradient = _without_rounding(gradient)
        # Line searches, as in L-BFGS, need the extra arguments.
        updates, state = optax.with_extra_args_support(recipe.optimizer).update(
            gradient, state, parameters, value=value, grad=gradient, value_fn=objective
        )
        updates = jax.tree.map(
            lambda update: (rate * update).astype(update.dtype), _restrained(updates, coupling_rate)
        )
        moved = eqx.apply_updates(parameters, updates), state
        return [new.astype(old.dtype) for new, old in zip(jax.tree.leaves(moved), moving, strict=True)], value

    return jit(step)


def _shared_out(recipe: Recipe, parameters: Any, constants: Any, batch: Any, key: jax.Array) -> jax.Array:
    """The batch's loss, with its rows divided among the devices. Those left over run on all of them."""
    n_devices, count = len(recipe.devices), count_rows(batch)
    even = count - count % n_devices if n_devices else 0
    if not n_devices:
        return recipe.objective(parameters, constants, batch, key)

    def share(parameters: Any, constants: Any, key: jax.Array, own: Any, spare: Any) -> jax.Array:
        total, key = jnp.zeros(()), jax.random.fold_in(key, jax.lax.axis_index("rows"))
        for rows, weight in (own, even), (spare, count - even):
            if weight:
                total += weight / count * recipe.objective(parameters, constants, rows, key)
        return jax.lax.pmean(total, "rows")

    whole, split = PartitionSpec(), PartitionSpec("rows")
    mesh = Mesh(np.array(recipe.devices), ("rows",))
    return jax.shard_map(
        share, mesh=mesh, in_specs=(whole, whole, whole, split, whole), out_specs=whole, check_vma=False
    )(parameters, constants, key, take(batch, slice(even)), take(batch, slice(even, None)))


def _without_rounding(gradient: Any) -> Any:
    """Adam would magnify the rounding along angles that have no effect, and runs would then drift apart."""
    floor = _ROUNDING * abs(ravel_pytree(gradient)[0]).max()
    return jax.tree.map(lambda slopes: jnp.where(abs(slopes) < floor, 0, slopes), gradient)


def _spsa(
    objective: Callable[..., jax.Array], parameters: Any, nudge: jax.Array, key: jax.Array
) -> tuple[jax.Array, Any]:
    """Two values, at opposite random nudges of every parameter, give a slope along all of them."""
    flat, unravel = ravel_pytree(parameters)
    keys = jax.random.split(key, 3)
    signs = _restrained(unravel(jax.random.rademacher(keys[0], flat.shape, flat.dtype)), 1)
    direction = ravel_pytree(signs)[0]
    moves = jnp.stack([nudge, -nudge]).astype(flat.dtype)
    plus, minus = jax.lax.map(
        lambda work: objective(unravel(flat + work[0] * direction), work[1]), (moves, keys[1:])
    )
    return (plus + minus) / 2, unravel(((plus - minus) / (2 * nudge) * direction).astype(flat.dtype))


def _restrained(updates: Any, coupling_rate: Any) -> Any:
    """Zero for frozen entries. A zero gradient is not enough: an optimiser may add weight decay or noise."""

    def restrain(node: Any) -> Any:
        if not isinstance(node, Perceptron):
            return node
        node = replace(node, couplings=(coupling_rate * node.couplings).astype(node.couplings.dtype))
        return jax.tree.map(lambda update, free: jnp.where(free, update, 0), node, node.trainable())

    return jax.tree.map(restrain, updates, is_leaf=lambda node: isinstance(node, Perceptron))
