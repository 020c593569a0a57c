"""From expectation values to classes: a linear map, an activation and its loss."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

KINDS = ("softmax", "tanh", "softsign")


class Readout(eqx.Module):
    """Scores that are linear in a perceptron's expectation values.

    "softmax" is trained with cross-entropy. "tanh" and "softsign" are the papers' readouts, trained with the
    square loss against each class's code of -1s and +1s. "linear" is for regression, and `n_classes` then
    counts the targets. Values in NumPy give scores in NumPy.
    """

    weights: jax.Array  # (times, outputs, scores)
    bias: jax.Array  # (scores,)
    kind: str = eqx.field(static=True)
    n_classes: int = eqx.field(static=True)

    @classmethod
    def random(
        cls,
        kind: str,
        n_times: int,
        n_outputs: int,
        n_classes: int,
        *,
        seed: int | np.random.Generator | None = None,
    ) -> "Readout":
        """Weights that are N(0, 0.1^2), and no bias."""
        n_scores = cls.count_scores(kind, n_classes)
        weights = np.random.default_rng(seed).normal(0, 0.1, (n_times, n_outputs, n_scores))
        return cls(jnp.asarray(weights), jnp.zeros(n_scores), kind, n_classes)

    @staticmethod
    def count_scores(kind: str, n_classes: int) -> int:
        return n_classes if kind == "linear" else class_codes(kind, n_classes).shape[1]

    def scores(self, values: Any) -> Any:
        """Expectation values `(rows, times, outputs)` to scores `(rows, scores)`."""
        if isinstance(values, np.ndarray) and isinstance(self.weights, np.ndarray):
            return np.tensordot(values, self.weights, 2) + self.bias[None]
        return jnp.tensordot(values, self.weights, 2, precision="highest") + self.bias[None]

    def activations(self, values: Any) -> Any:
        """The scores squashed into (-1, 1): the papers' output y."""
        scores = self.scores(values)
        return (
            scores / (1 + abs(scores))
            if self.kind == "softsign"
            else scores.__array_namespace__().tanh(scores)
        )

    def logits(self, values: Any) -> Any:
        """Log-probabilities of the classes, up to a constant in each row.

        The square loss is least where an activation is 2 p - 1, with p the chance that its code is +1.
        The inverse of tanh turns that into half the log-odds.
        """
        scores = self.scores(values)
        if self.kind == "softsign":
            xp = scores.__array_namespace__()
            scores = xp.sign(scores) * xp.log1p(2 * abs(scores)) / 2
        return scores @ self._codes().T

    def loss(self, values: jax.Array, targets: Any) -> jax.Array:
        """The mean loss. `targets`, shape `(rows, classes)`, are one-hot labels or weights of classes."""
        if self.kind == "softmax":
            by_class = -jax.nn.log_softmax(self.logits(values))
        else:
            by_class = ((self.activations(values)[:, None] - self._codes()[None]) ** 2).mean(-1)
        return (targets * by_class).sum(-1).mean()

    def weighted_loss(self, values: jax.Array, targets: jax.Array, weights: jax.Array) -> jax.Array:
        """The same for classes' indices, or half the square loss for rows of numbers."""
        if self.kind == "linear":
            return (weights * ((self.scores(values) - targets) ** 2).sum(-1)).mean() / 2
        return self.loss(values, weights[:, None] * (targets[:, None] == np.arange(self.n_classes)[None]))

    def wanted_scores(self, targets: np.ndarray) -> np.ndarray:
        return targets if self.kind == "linear" else self._codes()[targets]

    def _codes(self) -> np.ndarray:
        return class_codes(self.kind, self.n_classes).astype(self.weights.dtype)


def check_kind(kind: str) -> None:
    if kind not in KINDS:
        raise ValueError(f"`readout` must be one of {list(KINDS)}, got {kind!r}.")


def class_codes(kind: str, n_classes: int) -> np.ndarray:
    """Each class's direction among the scores, shape `(classes, scores)`.

    Two classes share one score. The papers' readouts put four classes in the quadrants of two scores.
    Otherwise each class has its own.
    """
    check_kind(kind)
    if n_classes == 2:
        return np.array([[-1.0], [1.0]])
    if n_classes == 4 and kind != "softmax":
        return np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]])
    return 2 * np.eye(n_classes) - 1
