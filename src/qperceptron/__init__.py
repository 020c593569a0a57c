"""Quantum perceptrons: exact simulation and fast training."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qperceptron import analysis, datasets, io, learn, protocols, rydberg
    from qperceptron.learn import QPClassifier, load
    from qperceptron.limits import TooLargeError
    from qperceptron.model import DensityMatrices, PauliSum, Perceptron, ProductStates, SymmetricStates

__all__ = [
    "DensityMatrices",
    "PauliSum",
    "Perceptron",
    "ProductStates",
    "QPClassifier",
    "SymmetricStates",
    "TooLargeError",
    "analysis",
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
    "PauliSum": "model",
    "Perceptron": "model",
    "ProductStates": "model",
    "QPClassifier": "learn",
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
