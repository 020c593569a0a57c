"""Purities from perceptrons on two copies of a state, and a classifier of entanglement built on them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.validation import check_is_fitted

from qperceptron.learn.labels import as_labels, find_classes
from qperceptron.model.arrays import check_positive, in_double, map_in_batches
from qperceptron.model.states import count_inputs
from qperceptron.protocols.mixtures import NEGLIGIBLE_WEIGHT, Mixtures, as_mixtures
from qperceptron.protocols.overlaps import gram_matrix, swap_test

_DENSE_QUBITS = 3  # two copies of this many qubits are a small density matrix
_BATCH_ENTRIES = 1 << 20


def purity(states: Any, qubits: Sequence[int] | None = None) -> np.ndarray:
    """Tr(rho**2) of some qubits, by default all, from a swap test on two copies. Shape `(batch,)`.

    `states` are vectors, `ProductStates`, `DensityMatrices` or `Mixtures`. Up to three qubits, two copies of
    the reduced state run at once. Past that, every pair of its pure parts runs in turn.

    Examples:
        >>> purity([[0.6, 0, 0, 0.8]], [0]).round(12).tolist()
        [0.5392]
    """
    return _purity(as_mixtures(states), qubits)


@in_double
def _purity(mixtures: Mixtures, qubits: Sequence[int] | None) -> np.ndarray:
    weights, parts = mixtures.weights, mixtures.states
    n = count_inputs(parts[0])
    qubits = list(range(n)) if qubits is None else np.ravel(qubits).tolist()
    if not qubits or len(set(qubits)) < len(qubits) or not set(qubits) <= set(range(n)):
        raise ValueError(f"`qubits` must be different numbers from 0 to {n - 1}, got {qubits}.")
    if len(qubits) < n or n <= _DENSE_QUBITS:
        # Rows are the kept qubits; columns are the parts and the other qubits.
        tensors = (np.sqrt(weights)[..., None] * parts).reshape(*weights.shape, *[2] * n)
        roots = np.moveaxis(tensors, np.add(qubits, 2), range(1, len(qubits) + 1)).reshape(
            len(parts), 2 ** len(qubits), -1
        )
        if len(qubits) <= _DENSE_QUBITS:
            return _two_copies(roots @ roots.conj().swapaxes(1, 2))
        vectors, values, _ = np.linalg.svd(roots, full_matrices=False)
        weights, parts = values**2, vectors.swapaxes(1, 2)
    present = weights > NEGLIGIBLE_WEIGHT
    return np.array(
        [w[kept] @ gram_matrix(p[kept]) @ w[kept] for w, p, kept in zip(weights, parts, present, strict=True)]
    )


def _two_copies(reduced: np.ndarray) -> np.ndarray:
    size = reduced.shape[1] ** 2
    operator = np.asarray(swap_test(count_inputs(reduced)).effective_operators())[0, 0]

    def measure(rows: np.ndarray) -> np.ndarray:
        copies = np.einsum("bij,bkl->bikjl", reduced[rows], reduced[rows]).reshape(-1, size, size)
        return np.einsum("ij,bji->b", operator, copies).real

    return map_in_batches(measure, len(reduced), _BATCH_ENTRIES // size**2)


class InvariantClassifier(ClassifierMixin, BaseEstimator):
    """Classifies entanglement from sorted one-qubit purities, which no local unitary or reordering changes.

    A readout alone would call mixtures entangled, since their qubits are impure too. So a state gets an
    entangled class only if one of its qubits is less pure than the whole, which no separable state allows.
    Any other state gets the label `separable`, which means "not shown to be entangled".

    Args:
        separable: The label of separable states in the training data.
        margin: How much less pure a qubit must be. The default covers amplitudes in single precision.
    """

    def __init__(self, separable: Any = "separable", margin: float = 1e-6) -> None:
        self.separable = separable
        self.margin = margin

    def fit(self, X: Any, y: Any) -> "InvariantClassifier":
        features = _sorted_purities(as_mixtures(X))
        classes, indices = find_classes(as_labels(y, len(features)))
        if self.separable not in classes.tolist():
            raise ValueError(f"No label is {self.separable!r}. Set `separable` to one of {classes.tolist()}.")
        # Purities are exact, so the penalty is weakened. Its own setting changes name between releases.
        stretch = FunctionTransformer(partial(np.multiply, 10))
        readout = make_pipeline(StandardScaler(), stretch, LogisticRegression(max_iter=5000))
        self.readout_, self.classes_, self.n_qubits_ = (
            readout.fit(features, indices),
            classes,
            features.shape[1],
        )
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        check_positive(self.margin, "margin")
        mixtures = as_mixtures(X)
        features = _sorted_purities(mixtures)
        if features.shape[1] != self.n_qubits_:
            raise ValueError(
                f"The classifier takes {self.n_qubits_} qubits, but the states have {features.shape[1]}."
            )
        entangled = features[:, 0] < _purity(mixtures, None) - self.margin
        separable = self.classes_.tolist().index(self.separable)
        chances = self.readout_.predict_proba(features)
        chances[:, separable] = -1
        return self.classes_[np.where(entangled, chances.argmax(1), separable)]


def _sorted_purities(mixtures: Mixtures) -> np.ndarray:
    qubits = range(count_inputs(mixtures.states[0]))
    # Rounding keeps the scaler from blowing up the last digits of a constant.
    return np.sort(np.stack([_purity(mixtures, [qubit]) for qubit in qubits], 1), 1).round(10)
