"""A scikit-learn classifier for quantum states, measured shots and tables."""

import warnings
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning

from qperceptron.learn.estimator import SETTINGS, QPEstimator
from qperceptron.learn.labels import as_labels, find_classes
from qperceptron.learn.readouts import Readout, check_kind
from qperceptron.learn.samples import as_weights


@dataclass(repr=False, eq=False)
class QPClassifier(ClassifierMixin, QPEstimator):
    __doc__ = f"""A perceptron and a linear readout of what it measures at each time, trained together.
    {SETTINGS}\
        readout: "softmax" with cross-entropy, or the papers' "tanh" or "softsign" with the square loss.
        class_weight: A weight for each label, or "balanced".

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        encoding_: The encoding used.
        layout_: The training data's columns and their roles, which later tables are matched to.
        model_: The trained model: a `Perceptron`, or for "features" a `Reuploading`.
        readout_: The trained `Readout`.
        loss_curve_: The mean training loss in each epoch, weight decay included.
        validation_curve_: The validation loss after each epoch; empty without validation.
        weight_decay_: The weight decay used.
        shots_used_: With `shots`, how many the training took.

    Examples:
        >>> from qperceptron.datasets import phases
        >>> classifier = QPClassifier(random_state=0).fit(*phases(["Z2", "Z3"], seed=0))
        >>> classifier.score(*phases(["Z2", "Z3"], seed=1))
        1.0
    """

    _: KW_ONLY
    readout: str = "softmax"
    class_weight: Any = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on the rows of `X`, with one label of any type for each.

        For "bits", `X` is zeros and ones `(rows, sites)`, or bit strings. For "states", it is state vectors
        `(rows, 2**N)`, product states `(rows, N, 2)`, density matrices `(rows, 2**N, 2**N)` or
        `MatrixProductStates`. Otherwise it is numbers `(rows, columns)`, in which NaN is a gap, or a
        DataFrame, which may hold categories too. The `Data` from `io.read_data` brings its own labels.
        """
        data, encoding, source = self._training_rows(X, y)
        labels = as_labels(data.y, len(source))
        if getattr(y, "ndim", 1) == 2 and encoding == "features":
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected.", DataConversionWarning, 2
            )
        classes, indices = self._known_classes(labels) if self._is_warm() else find_classes(labels)
        samples = self._samples(data, encoding, source, indices, sample_weight)
        totals = np.bincount(samples.targets, samples.weights, len(classes))
        weights = samples.weights * self._class_weights(classes, totals)[samples.targets]
        samples = self._tidied(encoding, replace(samples, weights=as_weights(weights, len(samples))))
        self._fit(data, encoding, samples, self.readout, len(classes))
        self.classes_ = classes
        return self

    def predict_from(self, values: Any) -> np.ndarray:
        best = self._scores(values, Readout.logits).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities, shape `(rows, classes)`, in the order of `classes_`."""
        return self.predict_proba_from(self.expectations(X))

    def predict_proba_from(self, values: Any) -> np.ndarray:
        """As `predict_from`, for the probabilities."""
        return softmax(self._scores(values, Readout.logits), axis=1)

    def decision_function(self, X: Any) -> np.ndarray:
        """With two classes, the log-odds of the second; else log-probabilities up to a constant."""
        logits = self._scores(self.expectations(X), Readout.logits)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def activations(self, X: Any) -> np.ndarray:
        """The readout's scores squashed into (-1, 1), shape `(rows, scores)`: the papers' output y."""
        return self._scores(self.expectations(X), Readout.activations)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of rows whose label is predicted."""
        predicted, y, sample_weight = self._scored(X, y, sample_weight)
        labels = as_labels(y, len(predicted))
        if not set(labels.tolist()) & set(self.classes_.tolist()):
            raise ValueError(
                f"No label in `y`, such as {labels.tolist()[0]!r}, is among {self.classes_.tolist()}."
            )
        return float(np.average(predicted == labels, weights=sample_weight))

    def _check_settings(self) -> None:
        super()._check_settings()
        check_kind(self.readout)

    def _known_classes(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        position = {label: k for k, label in enumerate(self.classes_.tolist())}
        if new := [label for label in labels.tolist() if label not in position]:
            raise ValueError(
                f"A warm start keeps the classes {self.classes_.tolist()}, but `y` has {new[0]!r}."
            )
        return self.classes_, np.array([position[label] for label in labels.tolist()])

    def _class_weights(self, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            return totals.mean() / np.where(totals > 0, totals, 1)
        given = {} if self.class_weight is None else self.class_weight
        if not isinstance(given, Mapping):
            raise ValueError(
                f'`class_weight` must be "balanced" or a dict of labels and weights, got {given!r}.'
            )
        if (unknown := set(given) - set(classes.tolist())) and set(classes.tolist()) - set(given):
            raise ValueError(
                f"`class_weight` names {unknown.pop()!r}, which is not among {classes.tolist()}."
            )
        return as_weights([given.get(label, 1) for label in classes.tolist()], len(classes))
