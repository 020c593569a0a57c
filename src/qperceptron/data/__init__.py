"""Rows of data, from files and DataFrames, in one container."""

from qperceptron.data.container import Data, DataWarning, Layout, Part
from qperceptron.data.reading import read_data

__all__ = ["Data", "DataWarning", "Layout", "Part", "read_data"]
