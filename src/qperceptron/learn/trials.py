"""A model and its baselines, tried on rows that they were not trained on."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import clone, is_classifier

from qperceptron.data import Data
from qperceptron.data.container import fold_numbers
from qperceptron.learn.baselines import Comparison, compare
from qperceptron.learn.encodings import encode
from qperceptron.learn.estimator import QPEstimator
from qperceptron.learn.labels import confusion
from qperceptron.learn.observing import core
from qperceptron.learn.scores import balanced_accuracy

OURS = "quantum perceptron"


@dataclass(frozen=True)
class Trial:
    """The true labels of some rows, and what each model predicted. Without `classes`, it is regression."""

    truth: np.ndarray
    predictions: dict[str, np.ndarray]
    classes: np.ndarray | None

    @classmethod
    def of(cls, estimator: QPEstimator, test: Data) -> "Trial":
        return cls(test.labels, {OURS: estimator.predict(test)}, getattr(estimator, "classes_", None))

    def beside(self, baselines: Comparison) -> "Trial":
        return replace(self, predictions=self.predictions | baselines.predictions)

    def confusion(self, name: str = OURS) -> np.ndarray:
        assert self.classes is not None
        return confusion(self.classes, self.truth, self.predictions[name])

    def score(self, name: str = OURS) -> float:
        """The accuracy, or R2."""
        if self.classes is not None:
            return float(self.confusion(name).trace() / len(self.truth))
        from sklearn.metrics import r2_score

        return float(r2_score(self.truth, self.predictions[name]))

    def balanced_score(self, name: str = OURS) -> float:
        return balanced_accuracy(self.confusion(name))


def try_baselines(estimator: QPEstimator, train: Data, test: Data) -> Comparison:
    """The classical models, on the estimator's terms. A failure of theirs is only noted."""
    try:
        known, new = train.X, test.X
        if estimator.project_states:
            known, new = (encode(rows, "states", project=True) for rows in (known, new))
        return compare(
            known,
            train.labels,
            new,
            test.labels,
            estimator.encoding_,
            regression=not hasattr(estimator, "classes_"),
            sample_weight=train.weights,
            class_weight=getattr(estimator, "class_weight", None),
        )
    except Exception as error:  # the model is trained, and its own score must not be lost
        return Comparison(skipped={"baselines": str(error) or type(error).__name__})


def cross_validate(estimator: QPEstimator, data: Data, n_folds: int, seed: int) -> tuple[Trial, list[str]]:
    """Predict every row by copies of the estimator and of the baselines that never saw it.

    Returns the pooled predictions, and the baselines' notes.
    """
    rarest = np.unique(data.labels, return_counts=True)[1].min() if is_classifier(estimator) else len(data)
    if n_folds > len(data) or rarest < 2:
        raise ValueError(f"{n_folds} folds need at least as many rows, and two of every class.")
    folds = fold_numbers(data.labels, n_folds, np.random.default_rng(seed))
    trials, notes = [], []
    for fold in range(n_folds):
        train, test = data[folds != fold], data[folds == fold]
        model = clone(estimator).fit(train)
        baselines = try_baselines(model, train, test)
        trials.append(Trial.of(model, test).beside(baselines))
        notes += baselines.notes()
    names = [name for name in trials[0].predictions if all(name in trial.predictions for trial in trials)]
    pooled = {name: np.concatenate([trial.predictions[name] for trial in trials]) for name in names}
    return Trial(np.concatenate([trial.truth for trial in trials]), pooled, trials[0].classes), list(
        dict.fromkeys(notes)
    )


def shots_assumed(estimator: QPEstimator) -> int | None:
    """The shots behind each value that a prediction reads. None stands for exact expectation values."""
    return getattr(getattr(core(estimator.model_), "noise", None), "shots", None)
