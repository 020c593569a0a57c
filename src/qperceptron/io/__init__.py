"""Read data files, and write files safely."""

from qperceptron.io.data import Data, Part, read_data
from qperceptron.io.files import atomic_write

__all__ = ["Data", "Part", "atomic_write", "read_data"]
