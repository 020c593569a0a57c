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


class Ranges(eqx.Module):
    """What each column held in the training rows. Beyond that, an angle would turn on and wrap around."""

    lowest: np.ndarray
    highest: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, rows: Selection, weights: np.ndarray) -> "Ranges":
        """Gaps, which are NaN, do not count. A column of nothing else holds 0."""
        shares, parts = weights / weights.sum(), list(chunks(len(rows)))
        lowest = np.fmin.reduce([np.fmin.reduce(rows[part]) for part in parts]).astype(float)
        highest = np.fmax.reduce([np.fmax.reduce(rows[part]) for part in parts]).astype(float)
        total = sum(shares[part] @ np.nan_to_num(rows[part]) for part in parts)
        filled = sum(shares[part] @ ~np.isnan(rows[part]) for part in parts)
        return cls(np.nan_to_num(lowest), np.nan_to_num(highest), total / np.where(filled, filled, 1))

    def filled(self, values: np.ndarray) -> np.ndarray:
        """With each gap at its column's mean."""
        gaps = np.isnan(values)
        return np.where(gaps, self.mean[None], values) if gaps.any() else values

    def clipped(self, values: np.ndarray) -> np.ndarray:
        return values.clip(self.lowest[None], self.highest[None])

    def count_outside(self, values: np.ndarray, margin: float = 0) -> int:
        """The rows with a value that lies further out than `margin` times its column's range."""
        slack = margin * (self.highest - self.lowest)
        return int(((values < self.lowest - slack) | (values > self.highest + slack)).any(1).sum())
