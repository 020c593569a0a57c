"""Classical models to compare a perceptron with."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from qperceptron.learn.encodings import encode
from qperceptron.learn.labels import as_labels, find_classes
from qperceptron.model import DensityMatrices, ProductStates, States
from qperceptron.model.states import count_inputs


def baseline_accuracies(
    X_train: Any, y_train: Any, X_test: Any, y_test: Any, encoding: str
) -> dict[str, float]:
    """Test accuracy of logistic regression on each qubit's Bloch vector, without and with every <Z_i Z_j>."""
    train, test = (moments(encode(X, encoding)) for X in (X_train, X_test))
    singles = "the bits" if encoding == "bits" else "each qubit's <X>, <Y>, <Z>"
    pairs = "the bits and their pairs" if encoding == "bits" else "those and every <ZZ>"
    classes, indices = find_classes(as_labels(y_train, len(train[0])))
    accuracies = {}
    for name, kinds in (singles, 1), (pairs, 2):
        model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=5000))
        predicted = classes[model.fit(np.hstack(train[:kinds]), indices).predict(np.hstack(test[:kinds]))]
        accuracies[f"logistic regression on {name}"] = float(
            np.mean(predicted == as_labels(y_test, len(predicted)))
        )
    return accuracies


def moments(states: States) -> tuple[np.ndarray, np.ndarray]:
    """For each state, the qubits' Bloch vectors `(3 N,)`, and <Z_i Z_j> for i < j."""
    n = count_inputs(states)
    first, second = np.triu_indices(n, 1)
    if isinstance(states, ProductStates):
        zero, one = np.moveaxis(np.asarray(states.amplitudes, complex), -1, 0)
        coherence, z = zero.conj() * one, abs(zero) ** 2 - abs(one) ** 2
        pairs = z[:, first] * z[:, second]
    else:
        index = np.arange(2**n)
        signs = [1 - 2 * (index >> n - 1 - qubit & 1).astype(np.int8) for qubit in range(n)]

        def entries(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            if isinstance(states, DensityMatrices):
                return np.asarray(states.matrices)[:, rows, columns]
            return np.asarray(states)[:, rows] * np.asarray(states)[:, columns].conj()

        populations = entries(index, index).real
        coherence = np.stack([entries(index[sign < 0], index[sign > 0]).sum(1) for sign in signs], 1)
        z = np.stack([populations @ sign for sign in signs], 1)
        pairs = np.zeros((len(states), len(first)))
        for k, (i, j) in enumerate(zip(first, second, strict=True)):
            pairs[:, k] = populations @ (signs[i] * signs[j])
    # Rounding keeps the scaler from blowing up the last digits of a constant.
    return np.hstack([2 * coherence.real, 2 * coherence.imag, z]).round(10), pairs.round(10)
