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
    square loss against each class's code of -1s and +1s.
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
        n_scores = class_codes(kind, n_classes).shape[1]
        weights = np.random.default_rng(seed).normal(0, 0.1, (n_times, n_outputs, n_scores))
        return cls(jnp.asarray(weights), jnp.zeros(n_scores), kind, n_classes)

    def scores(self, values: jax.Array) -> jax.Array:
        """Expectation values `(rows, times, outputs)` to scores `(rows, scores)`."""
        return jnp.tensordot(values, self.weights, 2, precision="highest") + self.bias[None]

    def activations(self, values: jax.Array) -> jax.Array:
        """The scores squashed into (-1, 1): the papers' output y."""
        return (jax.nn.soft_sign if self.kind == "softsign" else jnp.tanh)(self.scores(values))

    def logits(self, values: jax.Array) -> jax.Array:
        """Log-probabilities of the classes, up to a constant in each row.

        The square loss is least where an activation is 2 p - 1, with p the chance that its code is +1.
        The inverse of tanh turns that into half the log-odds.
        """
        scores = self.scores(values)
        if self.kind == "softsign":
            scores = jnp.sign(scores) * jnp.log1p(2 * jnp.abs(scores)) / 2
        return scores @ self._codes().T

    def loss(self, values: jax.Array, targets: Any) -> jax.Array:
        """The mean loss. `targets`, shape `(rows, classes)`, are one-hot labels or weights of classes."""
        if self.kind == "softmax":
            by_class = -jax.nn.log_softmax(self.logits(values))
        else:
            by_class = ((self.activations(values)[:, None] - self._codes()[None]) ** 2).mean(-1)
        return (targets * by_class).sum(-1).mean()

    def _codes(self) -> np.ndarray:
        return class_codes(self.kind, self.n_classes).astype(self.weights.dtype)


def class_codes(kind: str, n_classes: int) -> np.ndarray:
    """Each class's direction among the scores, shape `(classes, scores)`.

    Two classes share one score. The papers' readouts put four classes in the quadrants of two scores.
    Otherwise each class has its own.
    """
    if kind not in KINDS:
        raise ValueError(f"`readout` must be one of {list(KINDS)}, got {kind!r}.")
    if n_classes == 2:
        return np.array([[-1.0], [1.0]])
    if n_classes == 4 and kind != "softmax":
        return np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]])
    return 2 * np.eye(n_classes) - 1
