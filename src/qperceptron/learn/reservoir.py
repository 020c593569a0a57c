"""A fixed random perceptron as a scikit-learn transformer."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from qperceptron.learn import architectures, defaults
from qperceptron.learn.base import QPBase
from qperceptron.learn.observing import Observer, reads_only_outputs
from qperceptron.learn.samples import Samples


@dataclass(repr=False, eq=False)
class QPReservoir(ClassNamePrefixFeaturesOutMixin, TransformerMixin, QPBase):
    """What a random, untrained perceptron measures at each time, as features for any other model.

    Its settings are the first twelve of `QPClassifier`. `QPClassifier(reservoir=True)` adds a ridge readout.

    Examples:
        >>> QPReservoir(n_qubits=2, taus=[1, 2], measure="qubits").fit_transform([[0.5, 3], [2, 1]]).shape
        (2, 6)
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw the model, and learn the columns' scales."""
        self._check_settings()
        data = self._as_data(X, y, is_new=True)
        encoding, source = self._new_rows(data)
        count = len(source)
        encoder = self._fit_encoder(
            encoding,
            Samples(source, np.arange(count), np.zeros(count), np.ones(count)),
            hasattr(self.model, "carrier"),
        )
        problem = defaults.Problem(
            encoding, encoder.width, encoder.gives_products, count, 2, 1, None, reads_only_outputs(self.model)
        )
        plan = defaults.plan(problem, self.get_params(deep=False) | {"reservoir": True})
        with self._precision():
            model = architectures.starting_model(
                self.model, plan, encoder.width, None, np.random.default_rng(self.random_state)
            )
        Observer(plan.measure).check(model, encoder.width, noisy=False)
        self._remember(self._cast(model), encoder, plan.measure, data.layout)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """`expectations`, with one row of numbers for each row of `X`."""
        values = self.expectations(X)
        return values.reshape(len(values), -1)

    @property
    def _n_features_out(self) -> int:
        return int(np.prod(Observer(self.measure_).shape(self.model_)))
