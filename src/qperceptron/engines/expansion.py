"""The engine for product inputs of any length: one layer with any number of outputs, or two with one.

The last pulse is folded into the measurement, and the first of two becomes a sum of product states. A value
is then a sum of products over the inputs. Terms come in tiles, and their number grows at run time until two
counts agree, so nothing is planned and one compilation serves all parameters.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.engines import bands, gates
from qperceptron.engines.bands import TILE, Layers
from qperceptron.engines.derivatives import linear_map
from qperceptron.engines.program import PauliString, Program

MAX_TILES = {1: bands.MAX_TILES, 2: 16}  # by the number of layers: two cost the cube of the count

_SPREADS = 2.5  # of the field, that the first count of terms resolves
_BATCH_FACTORS = 1 << 20
_LOOP_FACTORS = 1024  # in one pass of a loop: enough to hide its overhead


class _States(NamedTuple):
    qubits: jax.Array  # after the first rotation: (states, qubits, 2)
    between: jax.Array  # the last rotation before a pulse: (states, qubits, 2, 2)
    axes: jax.Array  # (states, outputs, 3, 3): see `bands.measured_axes`


def obstacles(n_inputs: int, n_outputs: int, n_layers: int, strings: tuple[PauliString, ...]) -> list[str]:
    reasons = {
        "it runs one layer, or two with one output": n_layers > 2 or (n_layers == 2 and n_outputs > 1),
        "it measures single outputs only": any(
            bands.output_axis(string, n_inputs) is None for string in strings
        ),
    }
    return [reason for reason, holds in reasons.items() if holds]


def expect(
    program: Program, amplitudes: jax.Array, strings: tuple[PauliString, ...], tolerance: float
) -> jax.Array:
    """From `amplitudes` `(states, inputs, 2)` to the means, shape `(states, times, strings)`."""
    layers, (count, n_inputs, _) = Layers.of(program), amplitudes.shape
    n_layers, n_outputs = layers.drive.shape
    outputs = jnp.broadcast_to(jnp.array([1, 0], amplitudes.dtype), (count, n_outputs, 2))
    states = _States(
        (layers.rotations[:, 0] * jnp.concatenate([amplitudes, outputs], 1)[:, :, None]).sum(-1),
        layers.rotations[:, -1],
        bands.measured_axes(layers.last[:, n_inputs:]),
    )
    tolerance = max(tolerance, 30 * float(np.finfo(layers.taus.dtype).eps) * (10 + n_inputs) ** 0.5)
    fields = layers._replace(rotations=None, last=None)  # type: ignore[arg-type]

    def run(rows: Any) -> jax.Array:
        own = jax.tree.map(lambda array: array if len(array) == 1 else array[rows], states)
        return _converged(
            n_layers, tolerance, (fields, own), _first_count(*jax.lax.stop_gradient((fields, own)))
        )

    per_state = len(layers.taus) * n_outputs * n_inputs * TILE ** (2 * n_layers - 1)
    n_batches = -(-count // max(1, _BATCH_FACTORS // per_state))
    values = jax.lax.map(run, np.resize(np.arange(count), (n_batches, -(-count // n_batches))))
    values = values.reshape(-1, *values.shape[2:])[:count]
    chosen = np.array([bands.output_axis(string, n_inputs) for string in strings])
    return values[:, :, chosen[:, 0], chosen[:, 1]]


def _bloch(qubits: jax.Array) -> jax.Array:
    zero, one = qubits[..., 0], qubits[..., 1]
    coherence = 2 * zero.conj() * one
    return jnp.stack([coherence.real, coherence.imag, (zero * zero.conj() - one * one.conj()).real], -1)


def _first_count(layers: Layers, states: _States) -> jax.Array:
    """From each field's mean and spread. Few states come near the worst case, the sum of |J|."""
    n_inputs, area = layers.couplings.shape[2], jnp.zeros(())
    qubits = states.qubits[:, :n_inputs]
    for layer, couplings in enumerate(layers.couplings):
        if layer:
            qubits = (states.between[:, :n_inputs] * qubits[:, :, None]).sum(-1)
        z = _bloch(qubits)[..., 2]
        spread = jnp.sqrt((jnp.ones_like(z) if layer else abs(1 - z**2)) @ couplings.T**2)
        field = abs(z @ couplings.T - layers.detuning[layer][None]) + _SPREADS * spread
        field += 2 * abs(couplings).max()  # a gradient flips one input, even of a bit string
        area = jnp.maximum(area, jnp.hypot(field, layers.drive[layer][None]).max())
    tiles = bands.tiles_needed(jnp.nan_to_num(area * abs(layers.taus).max()), digits=8)
    return jnp.clip(tiles, 1, bands.MAX_TILES).astype(int)


def _product(cos: jax.Array, sin: jax.Array, total: jax.Array, gap: jax.Array) -> jax.Array:
    """The product over the first axis of cos total - i sin gap, whose other axes broadcast.

    XLA vectorises only real arithmetic, and would recompute the tables unless a loop stood between.
    """
    shape = np.broadcast_shapes(cos.shape[1:], total.shape[1:])
    lanes = min(len(cos), -(-_LOOP_FACTORS // math.prod(shape)))

    def in_lanes(table: jax.Array, neutral: int) -> jax.Array:
        padding = jnp.full((-len(table) % lanes, *table.shape[1:]), neutral, table.dtype)
        return jnp.concatenate([table, padding]).reshape(-1, lanes, *table.shape[1:])

    def multiply(product: tuple[jax.Array, jax.Array], tables: Any) -> tuple[Any, None]:
        cos, sin, total, gap, *imaginary = tables
        c, d = cos * total, -sin * gap
        if imaginary:
            c, d = c + sin * imaginary[1], d + cos * imaginary[0]
        return (product[0] * c - product[1] * d, product[0] * d + product[1] * c), None

    tables = [in_lanes(cos, 1), in_lanes(sin, 0), in_lanes(total.real, 1), in_lanes(gap.real, 0)]
    tables += [in_lanes(total.imag, 0), in_lanes(gap.imag, 0)] if jnp.iscomplexobj(total) else []
    ones = jnp.ones((lanes, *shape), cos.dtype)
    product = jax.lax.scan(jax.checkpoint(multiply, prevent_cse=False), (ones, 0 * ones), tables)[0]
    return jax.lax.scan(lambda total, lane: (total * lane, None), 0j + ones[0], jax.lax.complex(*product))[0]


def _terms(
    make: Callable[..., Any], layers: Layers, layer: int, tiles: jax.Array, tile: jax.Array
) -> tuple[Any, ...]:
    """One tile's cosines and sines of k J, shape `(inputs, times, outputs, terms)`, and its matrices."""
    nodes, weights = bands.rule(tiles, tile * TILE, TILE, layers.taus.dtype)
    each = jax.vmap(jax.vmap(partial(make, nodes, weights), (0, 0, None)), (None, None, 0))
    frequencies, matrices = each(layers.detuning[layer], layers.drive[layer], layers.taus)
    angles = layers.couplings[layer].T[:, None, :, None] * frequencies[None]
    return *gates.cos_and_sin(angles), matrices


def _one_layer(problem: tuple[Layers, _States], tiles: jax.Array, tile: jax.Array) -> jax.Array:
    layers, states = problem
    cos, sin, matrices = _terms(bands.folded_terms, layers, 0, tiles, tile)
    vectors = _bloch(states.qubits)
    norms = (states.qubits * states.qubits.conj()).real.sum(-1)
    total, gap = (array[:, : len(cos)].T[..., None] for array in (norms, vectors[..., 2]))
    means = _product(cos.reshape(len(cos), 1, -1), sin.reshape(len(cos), 1, -1), total, gap)
    means = means.reshape(-1, *cos.shape[1:])
    turned = jnp.einsum("btmk,tmkqr,bmq->btmr", means, matrices, vectors[:, len(cos) :], precision="highest")
    return (turned.real[:, :, :, None] * states.axes[:, None]).sum(-1)


def _two_layers(problem: tuple[Layers, _States], tiles: jax.Array, tile: jax.Array) -> jax.Array:
    """Axes are inputs, states, times, and the terms of the measurement, the bra and the ket."""
    layers, states = problem

    def branches(tile: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        cos, sin, matrices = _terms(bands.pulse_terms, layers, 0, tiles, tile)
        phase = jax.lax.complex(cos, -sin)[:, None, :, 0]
        zero, one = (states.qubits[:, :-1, k].T[:, :, None, None] for k in (0, 1))
        gate = jnp.moveaxis(states.between[:, :-1], 0, 1)[:, :, None, None]
        zero, one = (gate[..., k, 0] * zero * phase + gate[..., k, 1] * one * phase.conj() for k in (0, 1))
        output = jnp.einsum("tkij,bj->btki", matrices[:, 0], states.qubits[:, -1], precision="highest")
        return zero, one, (states.between[:, -1, None, None] * output[..., None, :]).sum(-1)

    # As a loop, the branches compile once, and are not computed again for each pair.
    both = jax.lax.map(branches, jnp.stack([tile % tiles, tile // tiles % tiles]))
    bra, ket = ([part[side] for part in both] for side in (0, 1))
    zero, one = (
        left.conj()[..., None] * right[..., None, :] for left, right in zip(bra[:2], ket[:2], strict=True)
    )
    total, gap = (pairs.reshape(*pairs.shape[:3], 1, -1) for pairs in (zero + one, zero - one))
    cos, sin, matrices = _terms(bands.folded_terms, layers, 1, tiles, tile // tiles**2)
    means = _product(cos[:, None, :, 0, :, None], sin[:, None, :, 0, :, None], total, gap)
    means = means.reshape(*means.shape[:3], TILE, TILE)
    paulis = bands.PAULIS.astype(means.dtype)
    vectors = jnp.einsum("btai,qij,btcj->btacq", bra[2].conj(), paulis, ket[2], precision="highest")
    turned = jnp.einsum("btkac,tkqr,btacq->btr", means, matrices[:, 0], vectors, precision="highest")
    return (turned.real[:, :, None, None] * states.axes[:, None]).sum(-1)


_TILE_SUMS = {1: _one_layer, 2: _two_layers}


def _search(n_layers: int, tolerance: float, problem: Any, first: jax.Array) -> tuple[Any, Any]:
    """The values of the first count that agrees with the one before it, and that count."""
    layers, states = problem
    nothing = jnp.zeros((len(states.qubits), len(layers.taus), layers.drive.shape[1], 3), layers.taus.dtype)

    def refine(carry: Any) -> Any:
        earlier, _, _, tiles = carry
        values = jax.lax.fori_loop(
            0,
            tiles ** (2 * n_layers - 1),
            lambda k, total: total + _TILE_SUMS[n_layers](problem, tiles, k),
            nothing,
        )
        return values, abs(values - earlier).max(), tiles, tiles + jnp.maximum(1, tiles // 4)

    values, gap, tiles, _ = jax.lax.while_loop(
        lambda carry: (carry[1] > tolerance) & (carry[3] <= MAX_TILES[n_layers]),
        refine,
        (nothing + jnp.inf, jnp.array(jnp.inf, nothing.dtype), 0 * first, first),
    )
    # The count is guarded too, since a gradient needs no value.
    values, tiles = eqx.error_if(
        (values, tiles),
        ~(gap <= tolerance) | bands.is_drive_too_strong(layers, tolerance),
        "The product expansion cannot reach the tolerance: the fields times tau are too large, or are NaN. "
        "Couplings of about 1 / sqrt(N) would fit.",
    )
    return values, (problem, tiles)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _converged(n_layers: int, tolerance: float, problem: Any, first: jax.Array) -> jax.Array:
    return _search(n_layers, tolerance, problem, first)[0]


@_converged.defjvp
def _converged_with_tangent(n_layers: int, tolerance: float, primals: Any, tangents: Any) -> Any:
    values, saved = _search(n_layers, tolerance, *primals)
    return values, linear_map(values, saved, tangents[0], pull_back=partial(_pull_back, n_layers))


def _pull_back(n_layers: int, saved: Any, cotangent: Any) -> Any:
    """The gradient of a sum is the sum of the tiles' gradients, so memory holds one tile at a time."""
    problem, tiles = saved

    def add(tile: jax.Array, total: Any) -> Any:
        (gradient,) = jax.vjp(lambda problem: _TILE_SUMS[n_layers](problem, tiles, tile), problem)[1](
            cotangent
        )
        return jax.tree.map(jnp.add, total, gradient)

    return jax.lax.fori_loop(0, tiles ** (2 * n_layers - 1), add, jax.tree.map(jnp.zeros_like, problem))
