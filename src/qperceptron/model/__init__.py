"""The perceptron, the states that it takes and the observables that it measures."""

from qperceptron.model.observables import PauliSum
from qperceptron.model.perceptron import Perceptron
from qperceptron.model.states import DensityMatrices, ProductStates, States, SymmetricStates

__all__ = ["DensityMatrices", "PauliSum", "Perceptron", "ProductStates", "States", "SymmetricStates"]
