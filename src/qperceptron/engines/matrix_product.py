"""The engine for deep circuits and entangled inputs of any length.

JAX writes each pulse as a sum of product operators. The host applies them to a matrix product state, with
bonds that follow the tolerance. The gradient is a backward sweep of the costate, so no singular value is ever
differentiated; JAX differentiates the operators. A gradient needs larger bonds than its value, so under a
`max_bond` its own bond grows until two agree.
"""

from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from qperceptron.engines import bands, chains
from qperceptron.engines.bands import TILE, Layers
from qperceptron.engines.callbacks import on_host
from qperceptron.engines.derivatives import linear_map, refuse_other_derivatives, when_differentiated
from qperceptron.engines.program import PauliString, Program

MAX_TILES = 16
_DIGITS = 12
_DRIVE_WEIGHT = 1.8  # folded into a measurement, a drive needs this many times the terms that a field does
_RIGOROUS_QUBITS = 21
_SHORT_CHAIN = 32  # sites. Random probes see all branches of an entangled input up to here
_GENERIC_BOND = 9  # a state with smaller bonds may be special, so that its changes need larger ones
_SINGLE_PRECISION_WEIGHT = 1e-11  # rounding alone gives about this much
_BOND_GROWTH = 1.5  # from one estimate of a gradient to the next


class _Truncation(NamedTuple):
    budget: float  # of weight, for each pulse
    max_bond: int | None
    careful: bool = False  # probe with leading states, not random ones


class _Settings(NamedTuple):
    strings: tuple[PauliString, ...]
    tolerance: float
    truncation: _Truncation


class _Operators(NamedTuple):
    matrices: Any  # (operators, terms, qubits, 2, 2)
    counts: Any  # of the terms in use

    def each(self) -> list[np.ndarray]:
        counts = np.asarray(self.counts).astype(int)
        return [
            matrices[:count].astype(complex)
            for matrices, count in zip(np.asarray(self.matrices), counts, strict=True)
        ]


def tiles_needed(couplings: Any, detuning: Any, drive: Any, tau: Any) -> Any:
    """For each layer and output. Entangled inputs can reach the largest field, so that decides."""
    field = abs(couplings).sum(-1) + abs(detuning)
    return bands.tiles_needed((field**2 + (_DRIVE_WEIGHT * drive) ** 2) ** 0.5 * abs(tau), _DIGITS)


def weight_allowed(tolerance: float, n_qubits: int) -> float:
    """The weight to cut. A value moves by at most twice its root, and typically by twice itself."""
    return (tolerance / 2) ** 2 if n_qubits <= _RIGOROUS_QUBITS else tolerance**1.5


def folds(strings: tuple[PauliString, ...], n_inputs: int) -> bool:
    """Whether the last layer goes into the measurement, which saves the largest bonds."""
    return all(bands.output_axis(string, n_inputs) is not None for string in strings)


def expect(
    program: Program,
    tensors: jax.Array,
    strings: tuple[PauliString, ...],
    tolerance: float,
    max_bond: int | None,
) -> tuple[jax.Array, jax.Array]:
    """The strings' means `(states, times, strings)`, and the weight that was cut `(states, times)`.

    `tensors` has shape `(states, inputs, bond, 2, bond)`, padded with zeros.
    """
    layers = Layers.of(program)
    weight = weight_allowed(tolerance, program.n_qubits)
    weight = max(weight, _SINGLE_PRECISION_WEIGHT * (tensors.dtype == jnp.complex64))
    truncation = _Truncation(weight / layers.drive.size, max_bond)
    most = tiles_needed(layers.couplings, layers.detuning, layers.drive, abs(layers.taus).max()).max()
    taus = eqx.error_if(
        layers.taus,
        ~(most <= MAX_TILES) | bands.is_drive_too_strong(layers, tolerance),
        "The matrix-product engine cannot reach the tolerance: "
        "the drive or the sum of |couplings|, times tau, is too large, or NaN.",
    )

    def run(index: jax.Array) -> tuple[jax.Array, jax.Array]:
        state, time = jnp.divmod(index, len(taus))
        own = layers._replace(
            rotations=layers.rotations[state % len(layers.rotations)],
            last=layers.last[state % len(layers.last)],
            taus=taus[time],
        )
        return _measure(_Settings(strings, tolerance, truncation), own, tensors[state])

    values, lost = jax.lax.map(run, jnp.arange(len(tensors) * len(taus)))
    return values.reshape(len(tensors), len(taus), -1), jax.lax.stop_gradient(lost).reshape(len(tensors), -1)


def operators(layers: Layers, strings: tuple[PauliString, ...]) -> tuple[_Operators, _Operators]:
    """For one state and time: each output's pulse in each layer, and each string's observable."""
    n_layers, n_outputs, n_inputs = layers.couplings.shape
    dtype, identity = layers.last.dtype, jnp.eye(2, dtype=layers.last.dtype)
    tiles = jax.lax.stop_gradient(
        tiles_needed(layers.couplings, layers.detuning, layers.drive, layers.taus)
    ).astype(int)

    def expanded(make: Any, layer: Any, output: Any) -> tuple[jax.Array, jax.Array]:
        nodes, weights = bands.rule(tiles[layer, output], 0, MAX_TILES * TILE, layers.taus.dtype)
        frequencies, matrices = make(
            nodes, weights, layers.detuning[layer, output], layers.drive[layer, output], layers.taus
        )
        phases = jnp.exp(-1j * jnp.outer(frequencies, layers.couplings[layer, output]))
        return jnp.stack([phases, phases.conj()], -1)[..., None] * identity[None, None], matrices

    def joined(on_inputs: jax.Array, matrices: jax.Array, output: Any) -> jax.Array:
        is_own = (jnp.arange(n_outputs) == output)[None, :, None, None]
        return jnp.concatenate([on_inputs, jnp.where(is_own, matrices[:, None], identity[None, None])], 1)

    def pulse(layer: jax.Array, output: jax.Array) -> jax.Array:
        before = jnp.where(output == 0, layers.rotations[layer], identity[None])
        return _times(joined(*expanded(bands.pulse_terms, layer, output), output), before[None])

    def folded(output: jax.Array, axis: jax.Array) -> jax.Array:
        on_inputs, turns = expanded(bands.folded_terms, -1, output)
        vector = bands.measured_axes(layers.last[n_inputs + output])[axis]
        matrices = jnp.einsum(
            "kqr,r,qij->kij", turns, vector, bands.PAULIS.astype(dtype), precision="highest"
        )
        return _conjugated(joined(on_inputs, matrices, output), layers.rotations[-1][None])

    if folds(strings, n_inputs):
        n_layers, (outputs, axes) = (
            n_layers - 1,
            np.array([bands.output_axis(each, n_inputs) for each in strings]).T,
        )
        observables = _Operators(jax.vmap(folded)(outputs, axes), TILE * tiles[-1, outputs])
    else:
        table = np.stack([np.eye(2), *bands.PAULIS[[2, 0, 1]]]).astype(dtype)
        letters = [
            [2 * (q in each.flips) + (q in each.signs) for q in range(len(layers.last))] for each in strings
        ]
        observables = _Operators(
            _conjugated(table[np.array(letters)][:, None], layers.last[None, None]),
            jnp.ones(len(strings), int),
        )
    indices: Any = np.divmod(np.arange(n_layers * n_outputs), n_outputs)
    return _Operators(jax.vmap(pulse)(*indices), TILE * tiles[indices]), observables


def _times(left: Any, right: Any) -> jax.Array:
    return (left[..., :, :, None] * right[..., None, :, :]).sum(-2)


def _conjugated(operator: Any, gates: jax.Array) -> jax.Array:
    return _times(gates.conj().swapaxes(-1, -2), _times(operator, gates))


class _Evolution(NamedTuple):
    states: list[chains.Chain]  # before each pulse, and after the last
    kept: float  # the last state's squared norm over the first's
    lost: float  # the weight that was cut
    truncation: _Truncation  # the one that worked, for the costate


def _evolve(truncation: _Truncation, pulses: _Operators, chain: chains.Chain) -> _Evolution:
    n_qubits, precision = pulses.matrices.shape[2], np.finfo(pulses.matrices.dtype)
    start = chain + [np.eye(2, 1, dtype=complex)[None]] * (n_qubits - len(chain))
    # The norm shows what a sketch missed, which the singular values cannot.
    rounding = len(pulses.counts) * (10.0 ** (1 - _DIGITS) + 10 * n_qubits * float(precision.eps))
    is_branched = len(chain) > _SHORT_CHAIN and max(map(len, chain)) > 1
    for careful in (True,) if is_branched else (False, True):
        states, lost, truncation = [start], 0.0, truncation._replace(careful=careful)
        for pulse in pulses.each():
            state, cut = chains.apply(pulse, states[-1], *truncation)
            states, lost = [*states, state], lost + cut
        kept = chains.squared_norm(states[-1]) / chains.squared_norm(start)
        missing = 1 - kept
        if missing <= 2 * max(lost, truncation.budget * len(pulses.counts)) + rounding:
            return _Evolution(states, kept, max(lost, missing - rounding), truncation)
    if truncation.max_bond is None:
        raise ValueError(
            f"The matrix-product engine lost {missing:.1e} of the state. Make the input right-canonical."
        )
    return _Evolution(states, kept, missing, truncation)


def _values(
    truncation: _Truncation, pulses: _Operators, observables: _Operators, tensors: Any
) -> tuple[np.ndarray, np.ndarray]:
    real = np.finfo(tensors.dtype).dtype
    states, kept, lost, _ = _evolve(truncation, pulses, chains.unpadded(np.asarray(tensors))[0])
    values = [chains.bracket(states[-1], each, states[-1]).real / kept for each in observables.each()]
    return np.array(values, real), np.array(lost, real)


def _gradients(
    truncation: _Truncation,
    pulses: _Operators,
    observables: _Operators,
    tensors: Any,
    cotangent: Any,
    bond: Any,
) -> tuple[np.ndarray, ...]:
    """Along the operators and the tensors, with bonds of at most `bond`, unless that is 0."""
    truncation = truncation._replace(max_bond=int(bond) or None)
    steps, observed, weights = pulses.each(), observables.each(), np.asarray(cotangent, float)
    chain, used = chains.unpadded(np.asarray(tensors))
    states, _, _, truncation = _evolve(truncation, pulses, chain)
    of_pulses, of_observables, of_tensors = (
        np.zeros(each.shape, each.dtype) for each in (pulses.matrices, observables.matrices, tensors)
    )
    for k, each in enumerate(observed):
        of_observables[k, : len(each)] = weights[k] * chains.slopes(states[-1], each, states[-1])[0]
        each[:, -1] *= weights[k]
    # The loss moves by Re <costate|change>, and the costate is this operator on the state.
    operator, costate = np.concatenate([*observed, *map(_adjoint, observed)]), states.pop()
    is_capped = max(map(len, costate)) == truncation.max_bond
    reached = costate
    for k in reversed(range(len(steps))):
        # A costate needs far larger bonds than the state, but only its part along the state's changes counts.
        before = states.pop()
        if is_capped and max(map(len, reached)) >= _GENERIC_BOND:
            costate = chains.tangent(operator, costate, reached)
        elif k or not chains.pairs_are_cheaper(costate, steps[0], before, truncation.max_bond):
            costate, _ = chains.apply(operator, costate, *truncation)
        else:
            of_pulses[0, : len(steps[0])], slopes = chains.slopes_behind(operator, costate, steps[0], before)
            break
        of_pulses[k, : len(steps[k])], slopes = chains.slopes(costate, steps[k], before, of_ket=k == 0)
        operator, reached = _adjoint(steps[k]), before
    if not steps:
        slopes = chains.slopes(costate, operator, costate, of_ket=True)[1]
    for site, slope in enumerate(slopes[: len(chain)]):
        of_tensors[site][np.ix_(used[site], np.arange(2), used[site + 1])] = slope
    return of_pulses, of_observables, of_tensors


def _adjoint(operator: np.ndarray) -> np.ndarray:
    return operator.conj().swapaxes(-1, -2)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _measure(settings: _Settings, layers: Layers, tensors: jax.Array) -> Any:
    """For one state and time: the strings' means, and the weight that was cut."""
    real = np.finfo(tensors.dtype).dtype
    shapes = jax.ShapeDtypeStruct((len(settings.strings),), real), jax.ShapeDtypeStruct((), real)
    values, lost = on_host(
        partial(_values, settings.truncation), shapes, *operators(layers, settings.strings), tensors
    )
    return values, lost


@_measure.defjvp
def _measure_with_tangent(settings: _Settings, primals: Any, tangents: Any) -> Any:
    values, lost = _measure(settings, *primals)
    moved = linear_map(values, (*primals, lost), tuple(tangents), pull_back=partial(_pull_back, settings))
    return (values, lost), (moved, jnp.zeros_like(lost))


def _pull_back(settings: _Settings, saved: Any, cotangent: jax.Array) -> tuple[Layers, jax.Array]:
    (layers, tensors, lost), cotangent = when_differentiated(refuse_other_derivatives, (saved, cotangent))
    max_bond = settings.truncation.max_bond
    (pulses, observables), to_layers = jax.vjp(partial(operators, strings=settings.strings), layers)
    like = pulses.matrices, observables.matrices, tensors
    shapes = tuple(jax.ShapeDtypeStruct(array.shape, array.dtype) for array in like)

    def gradient(bond: jax.Array) -> tuple[Layers, jax.Array]:
        *of_operators, of_tensors = on_host(
            partial(_gradients, settings.truncation),
            shapes,
            pulses,
            observables,
            tensors,
            cotangent,
            bond,
        )
        of_counts = (np.zeros(each.counts.shape, jax.dtypes.float0) for each in (pulses, observables))
        return to_layers(tuple(map(_Operators, of_operators, of_counts)))[0], of_tensors

    if max_bond is None:
        return gradient(jnp.array(0))
    # Below this, rounding and the budget for cuts decide, not the bond.
    floor = max(settings.tolerance, settings.truncation.budget**0.5) * abs(cotangent).sum()
    return _settled(gradient, (layers, tensors), max_bond, jnp.sqrt(lost), floor)


def _settled(gradient: Any, like: Any, max_bond: int, relative: jax.Array, floor: jax.Array) -> Any:
    """The first `gradient(bond)` from `max_bond` on that agrees with the one at a smaller bond.

    They may differ by `floor`, or by `relative` times the largest slope along the pulses' fields.
    """

    def refine(carry: Any) -> Any:
        earlier, bond, _ = carry
        found = of_layers, _ = gradient(bond)
        gap = abs(ravel_pytree(jax.tree.map(jnp.subtract, found, earlier))[0]).max()
        size = abs(ravel_pytree((of_layers.couplings, of_layers.detuning, of_layers.drive))[0]).max()
        is_open = (bond == first) | (gap > jnp.maximum(floor, relative * size))
        return found, jnp.where(bond < max_bond, max_bond, (_BOND_GROWTH * bond).astype(int) + 1), is_open

    first = max(1, int(max_bond / _BOND_GROWTH))
    start = jax.tree.map(jnp.zeros_like, like), jnp.array(first, int), jnp.array(True)
    return jax.lax.while_loop(lambda carry: carry[2], refine, start)[0]
