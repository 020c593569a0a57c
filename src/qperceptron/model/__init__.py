"""The perceptron, the states that it takes and the observables that it measures."""

from qperceptron.model.observables import PauliSum
from qperceptron.model.perceptron import Perceptron
from qperceptron.model.reuploading import Reuploading
from qperceptron.model.stack import Stack
from qperceptron.model.states import (
    DensityMatrices,
    MatrixProductStates,
    ProductStates,
    States,
    SymmetricStates,
)

__all__ = [
    "DensityMatrices",
    "MatrixProductStates",
    "PauliSum",
    "Perceptron",
    "ProductStates",
    "Reuploading",
    "Stack",
    "States",
    "SymmetricStates",
]
