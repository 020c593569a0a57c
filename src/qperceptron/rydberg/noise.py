"""What goes wrong on real atoms."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from qperceptron.model.arrays import Array, check_count, check_positive
from qperceptron.model.sampling import as_key

_CHANCES = ("loading_error", "preparation_error", "false_positive", "false_negative")
_AFTER_EVOLUTION = ("false_positive", "false_negative")
# Each width that is fixed within a task, and its counterpart that changes from shot to shot.
_TASK_WIDTHS = {
    "task_jitter": "jitter",
    "task_rabi_error": "rabi_error",
    "task_detuning_offset": "detuning_offset",
    "task_detuning_spread": "detuning_spread",
}


class Draw(NamedTuple):
    """The errors of one shot, for each atom."""

    displacements: jax.Array
    rabi_factors: jax.Array
    detuning_shifts: jax.Array
    local_factors: jax.Array
    pattern_shifts: jax.Array
    leak: float
    active: jax.Array  # takes part in the evolution
    vacant: jax.Array


@jax.tree_util.register_static
@dataclass(frozen=True, kw_only=True)
class Noise:
    """A noise model. Widths are standard deviations.

    Errors are drawn afresh for each shot, except those named `task_`, which all shots of one task share.

    Args:
        decay: The rate of |1> to |0>, 1 / T1, in 1/us.
        dephasing: The rate at which coherence is lost on top of decay, in 1/us.
        jitter: Of each coordinate of each atom, in um.
        rabi_error: Relative, of each atom's Rabi frequency.
        detuning_offset: Of a detuning that all atoms share, in rad/us.
        detuning_spread: Of each atom's own detuning, in rad/us.
        local_error: Relative, of the local detuning's waveform.
        pattern_error: Relative, of each atom's share in the local detuning.
        loading_error: The chance that a site is empty in a shot that is kept. It then reads as 1.
        preparation_error: The chance that an atom takes no part. It then reads as 0.
        false_positive: The chance that 0 is read as 1.
        false_negative: The chance that 1 is read as 0.
        shared_rabi_error: Relative, of a Rabi frequency that all atoms share.
        pattern_spread: Absolute, of each share in the local detuning that is not zero.
        local_crosstalk: An atom with no share in the local detuning gets this much of the largest share.
        local_dephasing: An atom's further rate of dephasing, as a fraction of its local detuning.
        task_jitter: Like `jitter`.
        task_rabi_error: Like `rabi_error`.
        task_detuning_offset: Like `detuning_offset`.
        task_detuning_spread: Like `detuning_spread`.
        shots: Each mean is taken over this many shots. None gives the limit of many.
    """

    decay: float = 0.0
    dephasing: float = 0.0
    jitter: float = 0.0
    rabi_error: float = 0.0
    detuning_offset: float = 0.0
    detuning_spread: float = 0.0
    local_error: float = 0.0
    pattern_error: float = 0.0
    loading_error: float = 0.0
    preparation_error: float = 0.0
    false_positive: float = 0.0
    false_negative: float = 0.0
    shared_rabi_error: float = 0.0
    pattern_spread: float = 0.0
    local_crosstalk: float = 0.0
    local_dephasing: float = 0.0
    task_jitter: float = 0.0
    task_rabi_error: float = 0.0
    task_detuning_offset: float = 0.0
    task_detuning_spread: float = 0.0
    shots: int | None = None

    def __post_init__(self) -> None:
        for name, value in self._sizes().items():
            check_positive(value, name, or_zero=True)
            if name in _CHANCES and value > 1:
                raise ValueError(f"`{name}` is a probability, and must be at most 1; got {value}.")
        if self.shots is not None:
            check_count(self.shots, "shots")

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> "Noise":
        """From the fields in a file."""
        known = [each.name for each in fields(cls)]
        if unknown := [name for name in content if name not in known]:
            raise ValueError(f"Noise has no field {unknown[0]!r}. Its fields are {', '.join(known)}.")
        return cls(**content)

    def scaled(self, factor: float) -> "Noise":
        """With every rate, width and chance multiplied by `factor`.

        Examples:
            >>> Noise(decay=0.5, shots=100).scaled(0.5) == Noise(decay=0.25, shots=100)
            True
        """
        return replace(self, **{name: factor * value for name, value in self._sizes().items()})

    def over_tasks(self) -> "Noise":
        """The noise as many tasks show it together: each shot then has fixed errors of its own.

        Examples:
            >>> Noise(jitter=3, task_jitter=4).over_tasks() == Noise(jitter=5)
            True
        """
        widths: dict[str, Any] = {
            name: math.hypot(getattr(self, name), getattr(self, fixed))
            for fixed, name in _TASK_WIDTHS.items()
        }
        return replace(self.within_task(), **widths)

    def within_task(self) -> "Noise":
        """Without the errors that are fixed within a task."""
        return replace(self, **dict.fromkeys(_TASK_WIDTHS, 0))

    def of_task(self) -> "Noise":
        """Only the errors that are fixed within a task."""
        return Noise(**{name: getattr(self, name) for name in _TASK_WIDTHS})

    @property
    def dissipates(self) -> bool:
        return bool(self.decay or self.dephasing or self.local_dephasing)

    @property
    def varies(self) -> bool:
        """Whether there is any error before detection."""
        return any(value for name, value in self._sizes().items() if name not in _AFTER_EVOLUTION)

    @property
    def detuning_width(self) -> float:
        """Of one atom's detuning over all shots and tasks, in rad/us."""
        total = self.over_tasks()
        return math.hypot(total.detuning_offset, total.detuning_spread)

    def draw(self, key: jax.Array, positions: Any) -> Draw:
        """The errors of one shot of a random task, for atoms at `positions`, shape `(atoms, dimensions)`."""
        (n_atoms, dimensions), total = positions.shape, self.over_tasks()
        # Saved models predict with these draws, so their keys and shapes must stay as they are.
        widths, chances = jax.random.split(key)
        normal = jax.random.normal(widths, (5 + dimensions, n_atoms), positions.dtype)
        uniform = jax.random.uniform(chances, (2, n_atoms))
        further = jax.random.normal(jax.random.fold_in(key, 2), (1 + n_atoms,), positions.dtype)
        shared = normal[3:5, 0]
        vacant = uniform[0] < self.loading_error
        return Draw(
            displacements=total.jitter * normal[5:].T,
            rabi_factors=1 + total.rabi_error * normal[0] + self.shared_rabi_error * further[0],
            detuning_shifts=total.detuning_offset * shared[0] + total.detuning_spread * normal[1],
            local_factors=(1 + self.local_error * shared[1]) * (1 + self.pattern_error * normal[2]),
            pattern_shifts=self.pattern_spread * further[1:],
            leak=self.local_crosstalk,
            active=~vacant & (uniform[1] >= self.preparation_error),
            vacant=vacant,
        )

    def chances_of_one(self, vacant: Array) -> jax.Array:
        """For each atom, the chance of reading 1 if it is in |0> and if it is in |1>: shape `(atoms, 2)`."""
        seen = 1 - self.false_negative
        return jnp.stack([jnp.where(vacant, seen, self.false_positive), jnp.full(vacant.shape, seen)], -1)

    def _sizes(self) -> dict[str, Any]:
        """Every rate, width and chance."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name != "shots"}

    @staticmethod
    def require(noise: Any) -> None:
        if not isinstance(noise, Noise):
            raise ValueError(f"`noise` must be a `Noise`, such as `AQUILA.noise`, got {noise!r}.")


QUIET = Noise()


def shot_keys(noise: Noise, key: Any, draws: int) -> jax.Array:
    """A key for the finite shots, and then one for each draw: only one if all draws would be the same."""
    Noise.require(noise)
    check_count(draws, "draws")
    is_random = noise.varies or noise.shots is not None
    return jax.random.split(as_key(key if is_random else 0), 1 + (draws if noise.varies else 1))
