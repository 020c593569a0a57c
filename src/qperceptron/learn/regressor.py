"""A scikit-learn regressor for quantum states, measured shots and tables."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array

from qperceptron.learn.batches import Selection
from qperceptron.learn.estimator import SETTINGS, QPEstimator
from qperceptron.learn.labels import require_labels
from qperceptron.learn.readouts import Readout
from qperceptron.learn.scaling import Scaling


@dataclass(repr=False, eq=False)
class QPRegressor(MultiOutputMixin, RegressorMixin, QPEstimator):
    __doc__ = f"""A perceptron and a linear readout, trained with the square loss on standardised targets.

    Its outputs are bounded, so it does not extrapolate far beyond the training targets. The attributes are
    those of `QPClassifier`, without `classes_`.
    {SETTINGS}
    Examples:
        >>> x = np.linspace(-2, 2, 60)[:, None]
        >>> QPRegressor(weight_decay=0.1, random_state=0).fit(x, x**2).score(x, x**2) > 0.99
        True
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on `X`, as `QPClassifier` takes it. `y` has shape `(rows,)` or `(rows, targets)`."""
        data, encoding, source = self._training_rows(X, y)
        require_labels(data.y)
        y = check_array(data.y, ensure_2d=False, dtype=float, input_name="y")
        if len(y) != len(source):
            raise ValueError(
                f"`y` must hold targets for each of the {len(source)} rows, got shape {y.shape}."
            )
        samples = self._samples(data, encoding, source, y.reshape(len(y), -1), sample_weight)
        samples = self._tidied(encoding, samples)
        if self._is_warm() and y[:1].size != self.readout_.n_classes:
            raise ValueError(
                f"A warm start keeps the {self.readout_.n_classes} targets, but `y` has shape {y.shape}."
            )
        rows = Selection(samples.targets, np.arange(len(samples)))
        if self._is_warm():
            scaling: Scaling = self.target_scaling_  # type: ignore[has-type]
        else:
            scaling = Scaling.standard(rows, samples.weights)
        self._fit(
            data, encoding, replace(samples, targets=scaling.apply(samples.targets)), "linear", y[:1].size
        )
        self.target_scaling_, self.target_shape_ = scaling, y.shape[1:]
        return self

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R2: the share of the targets' variance that the predictions explain."""
        from sklearn.metrics import r2_score  # slow to import, and `predict` does not need it

        predicted, y, sample_weight = self._scored(X, y, sample_weight)
        return float(r2_score(y, predicted, sample_weight=sample_weight))

    def predict_from(self, values: Any) -> np.ndarray:
        scores = self._scores(values, Readout.scores)
        return self.target_scaling_.undo(scores).reshape(-1, *self.target_shape_)
