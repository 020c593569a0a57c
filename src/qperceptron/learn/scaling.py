"""Columns brought to a common scale."""

from typing import Any

import equinox as eqx
import numpy as np

from qperceptron.learn.batches import Selection, chunks

_FLAT = 1e-12  # of a column's size: a smaller spread is rounding


class Scaling(eqx.Module):
    """(x - centre) / width for each column."""

    centre: np.ndarray
    width: np.ndarray

    @classmethod
    def standard(cls, rows: Selection, weights: np.ndarray) -> "Scaling":
        """To a mean of 0 and a standard deviation of 1."""
        shares = weights / weights.sum()
        unit = cls.unit_range(rows)  # keeps huge values from overflowing
        mean: Any = sum(shares[part] @ unit.apply(rows[part]) for part in chunks(len(rows)))
        variance = sum(shares[part] @ (unit.apply(rows[part]) - mean) ** 2 for part in chunks(len(rows)))
        return cls(unit.undo(mean), unit.width * np.where(variance > _FLAT**2, np.sqrt(variance), 1))

    @classmethod
    def unit_range(cls, rows: Selection) -> "Scaling":
        """To the range from 0 to 1."""
        lowest = np.min([rows[part].min(0) for part in chunks(len(rows))], 0).astype(float)
        highest = np.max([rows[part].max(0) for part in chunks(len(rows))], 0).astype(float)
        return cls(
            lowest,
            np.where(highest - lowest > _FLAT * abs(highest), highest - lowest, np.maximum(abs(highest), 1)),
        )

    def apply(self, values: np.ndarray) -> np.ndarray:
        return (values - self.centre) / self.width

    def undo(self, values: np.ndarray) -> np.ndarray:
        return values * self.width + self.centre
