"""Quantum perceptrons: exact simulation and fast training."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qperceptron import analysis, data, datasets, io, learn, protocols, rydberg
    from qperceptron.learn import QPClassifier, QPRegressor, QPReservoir, load
    from qperceptron.limits import TooLargeError
    from qperceptron.model import (
        DensityMatrices,
        MatrixProductStates,
        PauliSum,
        Perceptron,
        ProductStates,
        Reuploading,
        Stack,
        SymmetricStates,
    )

__all__ = [
    "DensityMatrices",
    "MatrixProductStates",
    "PauliSum",
    "Perceptron",
    "ProductStates",
    "QPClassifier",
    "QPRegressor",
    "QPReservoir",
    "Reuploading",
    "Stack",
    "SymmetricStates",
    "TooLargeError",
    "analysis",
    "data",
    "datasets",
    "io",
    "learn",
    "load",
    "protocols",
    "rydberg",
]

# Names load on first use, so that the command line can answer without importing JAX.
_HOMES = {
    "DensityMatrices": "model",
    "MatrixProductStates": "model",
    "PauliSum": "model",
    "Perceptron": "model",
    "ProductStates": "model",
    "QPClassifier": "learn",
    "QPRegressor": "learn",
    "QPReservoir": "learn",
    "Reuploading": "model",
    "Stack": "model",
    "SymmetricStates": "model",
    "TooLargeError": "limits",
    "load": "learn",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
