"""Training, readouts, the estimator and its model file."""

from qperceptron.learn.baselines import baseline_accuracies
from qperceptron.learn.classifier import QPClassifier, load
from qperceptron.learn.readouts import Readout
from qperceptron.learn.training import TrainResult, train

__all__ = ["QPClassifier", "Readout", "TrainResult", "baseline_accuracies", "load", "train"]
