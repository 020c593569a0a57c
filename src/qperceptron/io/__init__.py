"""Read data files, and write files safely."""

from qperceptron.io.data import Data, Part, read_data
from qperceptron.io.files import atomic_write
from qperceptron.io.runs import Run
from qperceptron.io.shots import read_shots
from qperceptron.io.tables import Layout

__all__ = ["Data", "Layout", "Part", "Run", "atomic_write", "read_data", "read_shots"]
