"""Out-of-time-order correlators."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.analysis.ensembles import map_members
from qperceptron.compiling import jit
from qperceptron.engines.xla import apply_pauli
from qperceptron.model import Perceptron
from qperceptron.model.arrays import in_double
from qperceptron.model.observables import converted_word, parse

_BATCH_ENTRIES = 1 << 20


def otoc(model: Perceptron, fixed: str, evolved: str) -> jax.Array:
    """Tr(V W(t) V W(t)) / D after each layer, shape `(T, L)`, over inputs and outputs.

    V and W are the Pauli strings `fixed` and `evolved`, and W(t) = U^dagger W U.
    """
    return _otoc(model, converted_word(fixed), converted_word(evolved))


@partial(jit, static_argnums=(1, 2))
def _otoc(model: Perceptron, fixed: str, evolved: str) -> jax.Array:
    n_qubits = model.n_inputs + model.n_outputs
    v, w = parse(fixed, n_qubits), parse(evolved, n_qubits)
    layers = model.arrays()
    taus = layers.pop("taus")

    def unitary(layer: dict[str, jax.Array]) -> jax.Array:
        arrays = {name: array[None] for name, array in layer.items()}
        return replace(model, **arrays, taus=taus, n_layers=1, frozen=()).unitary()  # type: ignore[arg-type]

    def step(columns: jax.Array, layer: dict[str, jax.Array]) -> tuple[jax.Array, jax.Array]:
        # Row i of `columns` is U|i>, so `transposed` is W(t) transposed, and `product` is V W(t) transposed.
        columns = jnp.matmul(columns, unitary(layer).mT, precision="highest")
        transposed = jnp.matmul(apply_pauli(columns, w), columns.conj().mT, precision="highest")
        product = apply_pauli(transposed, v)
        return columns, (product * product.mT).sum((1, 2)).real / 2**n_qubits

    shape = jax.eval_shape(unitary, {name: array[0] for name, array in layers.items()})
    start = jnp.broadcast_to(jnp.eye(2**n_qubits, dtype=shape.dtype), shape.shape)
    return jax.lax.scan(step, start, layers)[1].T


@in_double
def mean_otoc(ensemble: Perceptron, fixed: str, evolved: str) -> tuple[np.ndarray, np.ndarray]:
    """The mean of `otoc` over a `random_ensemble`, and its standard error, each of shape `(L,)`."""

    def measure(members: Perceptron) -> jax.Array:
        return jax.vmap(otoc, (0, None, None))(members, fixed, evolved)[:, 0]

    values = map_members(measure, ensemble, _BATCH_ENTRIES >> 2 * (ensemble.n_inputs + 1))
    return values.mean(0), values.std(0) / np.sqrt(max(1, len(values) - 1))


def haar_otoc(n_qubits: int) -> float:
    """The correlator's mean over Haar-random unitaries on this many qubits, outputs included."""
    return -1 / (4**n_qubits - 1)
