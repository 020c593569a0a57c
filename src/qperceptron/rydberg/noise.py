"""What goes wrong on real atoms."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from qperceptron.model.arrays import check_count, check_positive
from qperceptron.model.sampling import as_key

_CHANCES = ("loading_error", "preparation_error", "false_positive", "false_negative")


class Draw(NamedTuple):
    """The errors of one shot, for each atom."""

    displacements: jax.Array
    rabi_factors: jax.Array
    detuning_shifts: jax.Array
    local_factors: jax.Array
    active: jax.Array  # takes part in the evolution
    vacant: jax.Array


@jax.tree_util.register_static
@dataclass(frozen=True, kw_only=True)
class Noise:
    """A noise model. Widths are standard deviations, and every error is drawn afresh for each shot.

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
    shots: int | None = None

    def __post_init__(self) -> None:
        for field in fields(self)[:-1]:
            check_positive(value := getattr(self, field.name), field.name, or_zero=True)
            if field.name in _CHANCES and value > 1:
                raise ValueError(f"`{field.name}` is a probability, and must be at most 1; got {value}.")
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
        return replace(
            self, **{field.name: factor * getattr(self, field.name) for field in fields(self)[:-1]}
        )

    @property
    def dissipates(self) -> bool:
        return bool(self.decay or self.dephasing)

    @property
    def varies(self) -> bool:
        """Whether the state before detection differs from shot to shot."""
        return any(getattr(self, field.name) for field in fields(self)[:-3])

    def draw(self, key: jax.Array, positions: Any) -> Draw:
        """The errors of one shot, for atoms at `positions`, shape `(atoms, dimensions)`."""
        n_atoms, dimensions = positions.shape
        widths, chances = jax.random.split(key)
        normal = jax.random.normal(widths, (5 + dimensions, n_atoms), positions.dtype)
        uniform = jax.random.uniform(chances, (2, n_atoms))
        shared = normal[3:5, 0]
        vacant = uniform[0] < self.loading_error
        return Draw(
            displacements=self.jitter * normal[5:].T,
            rabi_factors=1 + self.rabi_error * normal[0],
            detuning_shifts=self.detuning_offset * shared[0] + self.detuning_spread * normal[1],
            local_factors=(1 + self.local_error * shared[1]) * (1 + self.pattern_error * normal[2]),
            active=~vacant & (uniform[1] >= self.preparation_error),
            vacant=vacant,
        )

    def chances_of_one(self, vacant: jax.Array) -> jax.Array:
        """For each atom, the chance of reading 1 if it is in |0> and if it is in |1>: shape `(atoms, 2)`."""
        seen = 1 - self.false_negative
        return jnp.stack([jnp.where(vacant, seen, self.false_positive), jnp.full(vacant.shape, seen)], -1)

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
