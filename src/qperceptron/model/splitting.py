"""Evolution under one-body fields and two-body bonds that do not commute, as rotations and diagonals.

The scheme is Blanes and Moan's sixth-order splitting in ten stages (J. Comput. Appl. Math. 142, 313).
The one-body part is followed exactly, and carries the time.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.engines import gates
from qperceptron.engines.program import Diagonal, Program, Rotation
from qperceptron.limits import check_fits
from qperceptron.model.arrays import is_traced

Terms = tuple[tuple[int, ...], ...]

ORDER = 6
UNPLANNED_STEPS = 32  # for each pulse, where the parameters are traced and nothing was planned

_A = [0.0502627644003922, 0.413514300428344, 0.0450798897943977, -0.188054853819569, 0.541960678450780]
_B = [0.148816447901042, -0.132385865767784, 0.067307604692185, 0.432666402578175]
# The shares of a step that fields and bonds take in turn. Fields go first and last.
FIELD_SHARES = np.array([*_A, 1 - 2 * sum(_A), *_A[::-1]])
BOND_SHARES = np.array([*_B, *[0.5 - sum(_B)] * 2, *_B[::-1]])

_ERROR_CONSTANT = 6e-8  # above the worst case found on random Hamiltonians
_SINGLE_PRECISION_TOLERANCE = 1e-5
_SINGLE_PRECISION_GATES = 80_000  # each adds its rounding; these many give an error of about 1e-4
_BYTES_PER_GATE = 100  # with its copies and its gradient
_HALF = 0.5**0.5
# Into the bases where XX and YY are diagonal, and back: Z to X, X to Y, Y to X, X to Z.
_BASIS_CHANGES = np.array(
    [[_HALF, 0, -_HALF, 0], [0.5, 0.5, 0.5, 0.5], [0.5, -0.5, -0.5, -0.5], [_HALF, 0, _HALF, 0]]
)


class Steps(eqx.Module):
    """Steps that each alternate gates and diagonals, and start and end with a gate."""

    gates: jax.Array  # (steps, stages + 1, states, times, qubits, 4)
    energies: jax.Array  # (steps or 1, stages or 1, terms)
    durations: jax.Array  # (steps, stages, times): of the diagonals
    terms: Terms = eqx.field(static=True)

    def program(self, n_outputs: int = 0) -> Program:
        """Each step's last gate is merged into the next one's first."""
        n_steps, n_stages, n_times = self.durations.shape
        merged = self.gates[:, :-1].at[1:, 0].set(gates.compose(self.gates[1:, 0], self.gates[:-1, -1]))
        energies = self.energies
        if energies.shape[:2] != (1, 1):
            energies = jnp.broadcast_to(energies, (n_steps, n_stages, len(self.terms)))
        body = (
            Rotation(merged.reshape(-1, *merged.shape[2:])),
            Diagonal(
                energies.reshape(-1, 1, 1, len(self.terms)),
                self.durations.reshape(-1, 1, n_times),
                self.terms,
            ),
        )
        return Program((body, (Rotation(self.gates[-1, -1:]),)), self.gates.shape[-2] - n_outputs, n_outputs)


def split(turns: jax.Array, lengths: jax.Array, energies: jax.Array, terms: Terms) -> Steps:
    """Steps of the given `lengths`, shape `(steps, times)`.

    Args:
        turns: What the fields do in each of their shares, shape `(steps, 11, states, times, qubits, 4)`.
        lengths: In us.
        energies: The coefficients of `terms`, shape `(steps or 1, 1 or 3, terms)`: as products of Z, and then
            as products of X and of Y.
        terms: The qubits of each product.
    """
    shares = BOND_SHARES
    if energies.shape[1] == 3:
        # Every stage becomes a first-order sweep through the three bases and its mirror image, which keeps
        # the order: Z X Y X Z.
        before = np.cumsum(FIELD_SHARES[:-1]) - np.cumsum(np.r_[0, BOND_SHARES[:-1]])
        after = BOND_SHARES - before
        shares = np.stack([before, before, BOND_SHARES, after, after], 1).ravel()
        energies = jnp.tile(energies[:, [0, 1, 2, 1, 0]], (1, len(BOND_SHARES), 1))
        changes = jnp.asarray(_BASIS_CHANGES, turns.dtype).reshape(1, 1, 4, 1, 1, 1, 4)
        changes = jnp.broadcast_to(changes, (*turns.shape[:2], 4, *turns.shape[2:]))
        turns = jnp.concatenate([turns[:, :, None], changes], 2).reshape(len(turns), -1, *turns.shape[2:])
        turns = turns[:, :-4]
    return Steps(turns, energies, lengths[:, None] * shares.astype(lengths.dtype)[None, :, None], terms)


def check_size(n_steps: int, n_gates: int) -> None:
    """Refuse a splitting with too many steps, each with `n_gates` gates in a stage."""
    check_fits(
        _BYTES_PER_GATE * n_steps * len(FIELD_SHARES) * (n_gates + 20),
        f"Splitting the evolution into {n_steps} steps",
        "Raise the tolerance, or use shorter pulses or weaker interactions. Are the units rad/us, us and um?",
    )


class Pulses(eqx.Module):
    """Layers U2 exp(-i tau H) U1, each with a constant H of one-body fields and two-body bonds."""

    first: jax.Array  # U1: (layers, states, qubits, 4)
    second: jax.Array
    fields: jax.Array  # (layers, qubits, 3): the coefficients of X, Y and Z
    energies: jax.Array  # (layers, 1 or 3, terms): as in `split`
    taus: jax.Array
    terms: Terms = eqx.field(static=True)

    def split(self, count: int) -> Steps:
        """`count` steps for each layer."""
        n_layers, n_states, n_qubits, _ = self.first.shape
        check_size(n_layers * count, n_states * len(self.taus) * n_qubits * self.energies.shape[1])
        self._check_rounding(count)
        spans = FIELD_SHARES.astype(self.taus.dtype)[:, None] * self.taus[None] / count
        turns = gates.from_field(self.fields[:, None, None] * spans[None, :, :, None, None])
        turns = jnp.broadcast_to(
            turns[:, None, :, None], (n_layers, count, *turns.shape[1:2], n_states, *turns.shape[2:])
        )
        turns = turns.at[:, 0, 0].set(gates.compose(turns[:, 0, 0], self.first[:, :, None]))
        turns = turns.at[:, -1, -1].set(gates.compose(self.second[:, :, None], turns[:, -1, -1]))
        lengths = jnp.broadcast_to(self.taus / count, (n_layers * count, len(self.taus)))
        energies = self.energies.repeat(count, 0) if n_layers > 1 else self.energies
        return split(turns.reshape(-1, *turns.shape[2:]), lengths, energies, self.terms)

    def _check_rounding(self, count: int) -> None:
        n_layers, n_qubits, _ = self.fields.shape
        n_stages = len(BOND_SHARES) * (1 if self.energies.shape[1] == 1 else 5)
        if (
            self.fields.dtype == jnp.float32
            and n_layers * count * n_stages * n_qubits > _SINGLE_PRECISION_GATES
        ):
            raise ValueError(
                f"Single precision cannot hold the tolerance over {n_layers * count} steps. "
                'Call `jax.config.update("jax_enable_x64", True)` first, or use shorter pulses.'
            )

    def steps_needed(self, tolerance: float) -> jax.Array:
        """An unrounded estimate, from above, of the steps that keep the error within `tolerance`."""
        if self.fields.dtype == jnp.float32:
            tolerance = max(tolerance, _SINGLE_PRECISION_TOLERANCE)
        phases = abs(self.taus).max() * self.rates()
        error = _ERROR_CONSTANT * (phases.sum(1) * phases.max(1) ** ORDER).sum()
        return (error / tolerance) ** (1 / ORDER)

    def rates(self) -> jax.Array:
        """A bound on each qubit's precession in rad/us, shape `(layers, qubits)`."""
        touches = np.array([[qubit in term for qubit in range(self.fields.shape[1])] for term in self.terms])
        return 2 * (jnp.linalg.norm(self.fields, axis=-1) + abs(self.energies).sum(1) @ touches)


def rounded_up(count: float) -> int:
    """The next count with only three leading binary digits, so that few different ones get compiled."""
    if not math.isfinite(count):
        raise ValueError("The Hamiltonian holds NaN or infinity.")
    count = max(math.ceil(count), 1)
    unit = 1 << max(count.bit_length() - 3, 0)
    return -(-count // unit) * unit


class Splittable(eqx.Module):
    """A model whose pulses may need splitting. `steps` is their count for each pulse, if it is fixed."""

    steps: int | None = eqx.field(static=True, default=None, repr=False, kw_only=True)

    def steps_needed(self) -> jax.Array | None:
        """None if the pulses are exact."""
        raise NotImplementedError

    def planned(self, headroom: float = 1.5) -> Any:
        """This model with its count of steps fixed, so that `jit` can trace it.

        The count stays enough until the parameters have grown by about the factor `headroom`.
        """
        needed = self.steps_needed()
        return self if needed is None else replace(self, steps=rounded_up(headroom * float(needed)))

    def _with_steps(self) -> Any:
        """Outside `jit` the parameters are known, even under `grad`, so the count can follow them."""
        if self.steps is not None:
            return self
        known = jax.lax.stop_gradient(self)
        return replace(self, steps=UNPLANNED_STEPS if is_traced(known) else known.planned(1.001).steps)

    def _checked(self) -> Any:
        """This model, which fails at run time if its steps are too few."""
        message = (
            f"{self.steps} steps for each pulse do not reach the tolerance. Under `jit` the count is fixed: "
            "call `model.planned()` outside it, and again when the parameters have grown."
        )
        needed: Any = jax.lax.stop_gradient(self).steps_needed()
        return eqx.error_if(self, needed > self.steps, message)


def map_splittable(function: Callable[[Any], Any], tree: Any) -> Any:
    def is_splittable(node: Any) -> bool:
        return isinstance(node, Splittable)

    return jax.tree.map(
        lambda node: function(node) if is_splittable(node) else node, tree, is_leaf=is_splittable
    )


def planned_for_now(tree: Any) -> Any:
    """With steps that suit the present parameters, wherever their count is not fixed yet."""
    return map_splittable(lambda node: node if node.steps else node.planned(1.01), tree)
