"""Classical models to compare a perceptron with."""

from typing import Any

import numpy as np

from qperceptron.learn.encodings import OF_TABLES, encode
from qperceptron.learn.labels import as_labels, find_classes
from qperceptron.model import DensityMatrices, MatrixProductStates, ProductStates, States
from qperceptron.model.states import count_inputs

_MAX_PAIRED = 48  # qubits. Beyond, the pairs outnumber any data
_MAX_ROWS, _MAX_SVM_ROWS = 100_000, 5000
_COUNT = "the number of excitations"


def baseline_accuracies(
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    encoding: str,
    *,
    svm: bool = False,
    regression: bool = False,
) -> dict[str, float]:
    """Test accuracy of logistic regression, or R2 of ridge regression, on standardised features.

    The features of states are each qubit's Bloch vector, without and with every <Z_i Z_j>; of long chains,
    first the number of excitations alone. `svm` adds a support vector machine with an RBF kernel. Large sets
    are sampled evenly: 100,000 training rows, or 5,000 for the SVM.
    """
    # These are slow to import, and `predict` does not need them.
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.linear_model import LogisticRegression, RidgeCV
    from sklearn.metrics import r2_score
    from sklearn.multioutput import MultiOutputRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC, SVR

    known, new = encode(X_train, encoding), encode(X_test, encoding)
    if regression:
        targets, truth = (np.asarray(y, float).reshape(len(y), -1) for y in (y_train, y_test))
    else:
        (classes, targets), truth = find_classes(as_labels(y_train, len(known))), as_labels(y_test, len(new))
    rows = _sampled(len(known), _MAX_ROWS)
    train, test, targets = _features(known[rows], encoding), _features(new, encoding), targets[rows]

    def score(model: Any, name: str, limit: int) -> float:
        rows = _sampled(len(targets), limit)
        predicted = (
            make_pipeline(StandardScaler(), model).fit(train[name][rows], targets[rows]).predict(test[name])
        )
        return float(r2_score(truth, predicted) if regression else np.mean(classes[predicted] == truth))

    linear = RidgeCV(np.geomspace(1e-3, 1e4, 15)) if regression else LogisticRegression(max_iter=5000)
    scores = {
        f"{'ridge' if regression else 'logistic'} regression on {name}": score(linear, name, _MAX_ROWS)
        for name in train
    }
    if svm:
        name = next(name for name in train if name != _COUNT)
        machine = (
            TransformedTargetRegressor(MultiOutputRegressor(SVR()), transformer=StandardScaler())
            if regression
            else SVC()
        )
        scores[f"RBF SVM on {name}"] = score(machine, name, _MAX_SVM_ROWS)
    return scores


def _sampled(count: int, limit: int) -> Any:
    return slice(None) if count <= limit else np.random.default_rng(0).permutation(count)[:limit]


def _features(rows: Any, encoding: str) -> dict[str, np.ndarray]:
    if encoding in OF_TABLES:
        return {"the columns": rows}
    singles, pairs = moments(rows.to_dense() if isinstance(rows, MatrixProductStates) else rows)
    z = singles[:, -count_inputs(rows) :]
    features = {"the bits": z} if encoding == "bits" else {"each qubit's <X>, <Y>, <Z>": singles}
    if z.shape[1] > _MAX_PAIRED:
        return {_COUNT: z.sum(1, keepdims=True)} | features
    name = "the bits and their pairs" if encoding == "bits" else "those and every <ZZ>"
    return features | {name: np.hstack([*features.values(), pairs])}


def moments(states: States) -> tuple[np.ndarray, np.ndarray]:
    """For each state, the qubits' Bloch vectors `(3 N,)`, and <Z_i Z_j> for i < j, unless N is large."""
    n = count_inputs(states)
    first, second = np.triu_indices(n if n <= _MAX_PAIRED else 0, 1)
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
