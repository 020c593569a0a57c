"""Measurements and gradients as hardware would take them, from finitely many shots.

An angle's slope is the gap between two circuits with that angle moved by +pi/4 and -pi/4. That rule is wrong
for a coupling, a detuning or a drive, whose term P does not commute with the rest of the pulse. For those,
the pulse is cut at a uniformly random time, and exp(-+i pi P / 4) goes in the cut: tau times the gap between
the two is then unbiased (Banchi and Crooks, Quantum 5, 386).
"""

from dataclasses import replace
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qperceptron import engines
from qperceptron.compiling import jit
from qperceptron.model import Perceptron, lowering, running, sampling
from qperceptron.model.arrays import check_count
from qperceptron.model.states import z_signs

_FIELDS = ("couplings", "detuning", "drive")
_BATCH_AMPLITUDES = 1 << 20


def measure(model: Perceptron, states: Any, *, shots: int, key: Any, offsets: Any = None) -> jax.Array:
    """<Z> of each output from `shots` shots, shape `(B, T, M)`. Under `grad`, slopes are measured too.

    Args:
        model: A perceptron without an input drive. Frozen parameters cost no shots.
        states: State vectors or `ProductStates`. They get no gradient.
        shots: For each circuit, state and time.
        key: A seed or a JAX key. Every state and circuit draws its own shots from it.
        offsets: As in `Perceptron.expect`.

    Examples:
        >>> abs(measure(Perceptron.random(2), np.eye(4), shots=1, key=0))[0].tolist()
        [[1.0]]
    """
    return frequencies(model, states, model.n_outputs, shots, key, offsets) @ z_signs(model.n_outputs)


def frequencies(
    model: Perceptron, states: Any, n_qubits: int, shots: int, key: Any, offsets: Any = None
) -> jax.Array:
    """As `measure`, for the bit strings of the last `n_qubits` qubits: shape `(B, T, 2**n_qubits)`."""
    check_count(shots, "shots")
    if model.input_drive is not None:
        raise ValueError('Driven inputs have no shift rule here: train with `gradient="spsa"`.')
    vectors = jax.lax.stop_gradient(running.dense_vectors(states, model.n_inputs))
    offsets = model.check_offsets(offsets, vectors)
    experiment = _Experiment(n_qubits, shots, *_shifted_entries(model, offsets is not None))
    return _measured(experiment, model.arrays(), offsets, vectors, sampling.as_key(key))


def count_circuits(model: Perceptron, with_offsets: bool = False) -> int:
    """The circuits that a value and its gradient run for each state and time. Each takes `shots` shots."""
    return 1 + 2 * sum(map(len, _shifted_entries(model, with_offsets)))


def _shifted_entries(model: Perceptron, with_offsets: bool) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The flat indices of the angles and fields that need a slope. A tied one needs all its uses."""
    with jax.ensure_compile_time_eval():
        free = {name: np.array(mask) for name, mask in model.trainable().unfreeze().arrays().items()}
    free["angles"][:, 0] |= with_offsets
    fields = np.concatenate([free[name].ravel() for name in _FIELDS]) | free["taus"].any()
    return tuple(np.flatnonzero(free["angles"]).tolist()), tuple(np.flatnonzero(fields).tolist())


class _Experiment(eqx.Module):
    n_qubits: int
    shots: int
    angles: tuple[int, ...]
    fields: tuple[int, ...]

    def read(self, program: Any, states: jax.Array, key: jax.Array) -> jax.Array:
        final = running.evolve(program, states, engines.choose())
        chances = (final.real**2 + final.imag**2).reshape(*final.shape[:2], -1, 2**self.n_qubits).sum(2)
        return sampling.frequencies(chances, self.shots, key)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
@partial(jit, static_argnums=0)
def _measured(
    experiment: _Experiment, arrays: Any, offsets: Any, states: jax.Array, key: jax.Array
) -> jax.Array:
    program = lowering.exact(*lowering.rotations(arrays["angles"], offsets), lowering.pulse(arrays))
    return experiment.read(program, states, jax.random.fold_in(key, 0))


def _forward(experiment: _Experiment, *arguments: Any) -> tuple[jax.Array, Any]:
    return _measured(experiment, *arguments), arguments


@partial(jit, static_argnums=0)
def _backward(experiment: _Experiment, arguments: Any, cotangent: jax.Array) -> tuple[Any, ...]:
    arrays, offsets, states, key = arguments
    angles, taus, pulse = arrays["angles"], arrays["taus"], lowering.pulse(arrays)
    fields = jnp.concatenate([arrays[name].ravel() for name in _FIELDS])

    def by_name(flat: jax.Array) -> dict[str, jax.Array]:
        parts = jnp.split(flat, np.cumsum([arrays[name].size for name in _FIELDS[:-1]]))
        return {name: part.reshape(arrays[name].shape) for name, part in zip(_FIELDS, parts, strict=True)}

    def with_angle_moved(direction: jax.Array, _: jax.Array) -> Any:
        return lowering.exact(*lowering.rotations(angles + direction.reshape(angles.shape), offsets), pulse)

    def with_kick(direction: jax.Array, key: jax.Array) -> Any:
        cut = jax.random.uniform(key, (), taus.dtype) * pulse.time
        kick = lowering.pulse(by_name(direction) | {"taus": jnp.ones(1, taus.dtype)})
        rest = replace(pulse, time=pulse.time - cut)
        return lowering.exact(*lowering.rotations(angles, offsets), replace(pulse, time=cut), kick, rest)

    def gaps(program: Any, entries: tuple[int, ...], size: int, key: jax.Array) -> jax.Array:
        """For each entry, state and time, the cotangent times the gap between the two circuits."""

        def gap(entry: jax.Array) -> jax.Array:
            keys = jax.random.split(jax.random.fold_in(key, entry), 3)
            directions = jnp.outer(jnp.array([np.pi / 4, -np.pi / 4], taus.dtype), jnp.arange(size) == entry)
            read = jax.vmap(lambda direction, own: experiment.read(program(direction, keys[0]), states, own))
            plus, minus = read(directions, keys[1:])
            return (cotangent * (plus - minus)).sum(-1)

        everything = jnp.zeros((size, *cotangent.shape[:2]), taus.dtype)
        if not entries:
            return everything
        per_entry = 2 * states.size * len(taus) << len(pulse.targets)
        n_batches = -(-len(entries) // max(1, _BATCH_AMPLITUDES // per_entry))
        indices = np.resize(entries, (n_batches, -(-len(entries) // n_batches)))
        values = jax.lax.map(jax.vmap(gap), indices).reshape(-1, *cotangent.shape[:2])
        return everything.at[np.array(entries)].set(values[: len(entries)].astype(taus.dtype))

    of_angles = gaps(with_angle_moved, experiment.angles, angles.size, jax.random.fold_in(key, 1))
    of_angles = of_angles.sum(2).T.reshape(-1, *angles.shape)
    of_fields = gaps(with_kick, experiment.fields, fields.size, jax.random.fold_in(key, 2)).sum(1)
    # Only the products of fields and times matter, so the same circuits give the slopes of both.
    slopes = by_name(of_fields @ taus) | {"angles": of_angles.sum(0), "taus": fields @ of_fields}
    return slopes, None if offsets is None else of_angles[:, :, 0], None, None


_measured.defvjp(_forward, _backward)
