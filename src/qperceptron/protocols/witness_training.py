"""Training a witness, as in paper 1 (section V.3) and then against its own worst product states."""

import warnings
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.datasets.mean_field import lowest_product_states
from qperceptron.learn import QPClassifier, train
from qperceptron.model import Perceptron
from qperceptron.model.arrays import check_count, in_double
from qperceptron.model.states import as_vectors, count_inputs
from qperceptron.protocols.witness import Witness, check_certifiable, score_operator

_PAPER_DRIVE = 50.0
_SEARCHES, _ROUNDS_REMEMBERED, _STEPS_PER_ROUND = 32, 12, 25
_WEIGHT_DECAY = 1e-4


def train_entanglement_classifier(
    states: Any, labels: Any, *, n_layers: int = 4, seed: int | np.random.Generator | None = None
) -> QPClassifier:
    """The paper's classifier: a fixed drive of 50, ten times from 0.01 to 0.1, softsign and the square loss.

    `labels` are "entangled" and "separable". This is not a witness: it can call product states entangled.
    """
    vectors, rng = as_vectors(states), np.random.default_rng(seed)
    if set(np.asarray(labels).tolist()) != {"entangled", "separable"}:
        raise ValueError('`labels` must hold both "entangled" and "separable", and nothing else.')
    taus = np.arange(1, 11) / 100
    start = in_double(Perceptron.random)(
        count_inputs(vectors), 1, n_layers, taus=taus, angle_scale=1, coupling_scale=5, seed=rng
    )
    start = replace(start, drive=np.full((n_layers, 1), _PAPER_DRIVE)).freeze("drive", "taus")
    classifier = QPClassifier(
        "states", model=start, readout="softsign", learning_rate=0.1, weight_decay=0.02, random_state=rng
    )
    return classifier.fit(vectors, labels)


@in_double
def train_witness(
    states: Any,
    labels: Any,
    *,
    n_layers: int = 4,
    rounds: int = 30,
    seed: int | np.random.Generator | None = None,
) -> Witness:
    """Train as in the paper, refine, and certify.

    Certifying raises the score until no separable state is negative, which can cost every detection. So each
    of the `rounds` first searches for the product states that score lowest, and trains the entangled states
    to score below them. The round that detects most is certified.
    """
    check_count(rounds, "rounds", least=0)
    vectors, rng = as_vectors(states), np.random.default_rng(seed)
    check_certifiable(count_inputs(vectors))
    classifier = train_entanglement_classifier(vectors, labels, n_layers=n_layers, seed=rng)
    entangled = vectors[np.asarray(labels) == "entangled"]
    network = classifier.model_, classifier.readout_.weights[..., 0]
    rivals, best = np.empty((0, vectors.shape[1])), ((-1.0, 0.0), network)
    for left in range(rounds, -1, -1):
        operator = np.asarray(score_operator(*network))
        worst, values = lowest_product_states(operator, _SEARCHES, seed=rng)
        margins = (values[0] - np.asarray(_scores(operator, entangled))) / np.ptp(
            np.linalg.eigvalsh(operator)
        )
        best = max(best, ((np.mean(margins > 0.005), margins.mean()), network), key=lambda each: each[0])
        if left:
            rivals = np.resize(
                np.concatenate([worst.to_dense(), rivals]), (_SEARCHES * _ROUNDS_REMEMBERED, len(operator))
            )
            data = entangled[None], rivals[None]
            rate = 0.005 + 0.04 * left / rounds
            network = train(network, _ranking_loss, data, learning_rate=rate, epochs=_STEPS_PER_ROUND).model
    witness = Witness(*best[1])
    if not witness.detects(entangled).any():
        warnings.warn(
            "The witness detects none of its training states. Try more layers or rounds.", stacklevel=3
        )
    return witness


def _scores(operator: Any, states: Any) -> jax.Array:
    return jnp.einsum("bi,ij,bj->b", states.conj(), operator, states).real


def _ranking_loss(network: Any, entangled: jax.Array, rivals: jax.Array) -> jax.Array:
    """The logarithm keeps states that no one witness can reach from outweighing the rest."""
    operator = score_operator(*network)
    floor = -jax.nn.logsumexp(-_scores(operator, rivals[0]))
    excess = jax.nn.softplus(_scores(operator, entangled[0]) - floor)
    return jnp.log1p(excess).mean() + _WEIGHT_DECAY * jnp.sum(network[1] ** 2)
