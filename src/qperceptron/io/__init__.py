"""Read data files, and write files safely."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qperceptron.io.files import atomic_write
from qperceptron.io.runs import Run
from qperceptron.io.shots import read_shots

if TYPE_CHECKING:
    from qperceptron.data import Data, Layout, Part, read_data

__all__ = ["Data", "Layout", "Part", "Run", "atomic_write", "read_data", "read_shots"]


def __getattr__(name: str) -> Any:
    """The names of `qperceptron.data` load on first use, since that package imports this one."""
    if name in __all__:
        return getattr(import_module("qperceptron.data"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
