"""Training, readouts, the estimators and their model file."""

from typing import Any

from qperceptron.io.files import PathLike
from qperceptron.learn import modelfile, shots
from qperceptron.learn.baselines import baseline_accuracies
from qperceptron.learn.classifier import QPClassifier
from qperceptron.learn.readouts import Readout
from qperceptron.learn.regressor import QPRegressor
from qperceptron.learn.reservoir import QPReservoir
from qperceptron.learn.training import TrainResult, train

__all__ = [
    "QPClassifier",
    "QPRegressor",
    "QPReservoir",
    "Readout",
    "TrainResult",
    "baseline_accuracies",
    "load",
    "shots",
    "train",
]


def load(path: PathLike) -> Any:
    """Read the estimator that `save` or `qperceptron train` wrote. No code in the file is ever run."""
    return modelfile.read(path, {"QPClassifier": QPClassifier, "QPRegressor": QPRegressor})
