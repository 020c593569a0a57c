"""Atoms, and the shaped pulses that drive them."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qperceptron import engines
from qperceptron.limits import check_fits
from qperceptron.model import splitting
from qperceptron.model.arrays import as_real, check_count, is_traced
from qperceptron.model.running import dense_vectors
from qperceptron.model.sampling import as_key, with_shot_noise
from qperceptron.rydberg import evolution, interactions, noisy_shots, timeline
from qperceptron.rydberg.evolution import TOLERANCE
from qperceptron.rydberg.noise import QUIET, Draw, Noise, shot_keys
from qperceptron.rydberg.noisy_shots import NOISY_TOLERANCE

WAVEFORMS = ("rabi", "phase", "detuning", "local_detuning")


class Schedule(eqx.Module):
    r"""Atoms under the full Rydberg Hamiltonian. It is an Equinox module: every number is differentiable.

    $H = \sum_i [\Omega_i (e^{i \phi_i} |1><0| + h.c.) / 2 - \delta_i n_i] + \sum_{i<j} C_6 n_i n_j / R^6$

    Make one with `from_arrays`, `rydberg.from_pulser` or `rydberg.from_braket`.

    Examples:
        A Rabi frequency of 1 MHz flips an atom in half a microsecond:

        >>> pulse = Schedule.from_arrays(positions=[[0, 0]], times=[0, 0.5], rabi=2 * np.pi)
        >>> round(float(pulse.densities()[0]), 4)
        1.0
    """

    positions: jax.Array  # (atoms, 2 or 3)
    times: jax.Array
    rabi: jax.Array  # (times, atoms or 1), like `detuning` and `phase`
    detuning: jax.Array
    phase: jax.Array
    c6: jax.Array
    filling: jax.Array
    corners: jax.Array  # the indices of the times where steps should meet
    local_detuning: jax.Array | None = None
    pattern: jax.Array | None = None
    c3: jax.Array | None = None
    axis: jax.Array | None = None
    held: bool = eqx.field(static=True, default=False)
    knots: jax.Array | None = None  # (times, WAVEFORMS): true where each is given. None means everywhere

    @classmethod
    def from_arrays(
        cls,
        *,
        positions: Any,
        times: Any,
        rabi: Any,
        detuning: Any = 0.0,
        phase: Any = 0.0,
        local_detuning: Any = None,
        pattern: Any = None,
        filling: Any = None,
        c6: Any = interactions.C6_RB70,
        c3: Any = None,
        axis: Any = (0.0, 0.0, 1.0),
        held: bool = False,
    ) -> "Schedule":
        """A checked schedule. A waveform is a number, one for each time, or `(times, atoms)` if it is local.

        Args:
            positions: In um, shape `(atoms, 2)` or `(atoms, 3)`.
            times: In us, never falling. Waveforms are linear between them; a repeated time is a jump.
            rabi: The waveform Omega, in rad/us.
            detuning: The waveform delta, in rad/us.
            phase: The waveform phi. It holds its value until the next time.
            local_detuning: One number for each time. Each atom's detuning gains `pattern` times this.
            pattern: Shape `(atoms,)`.
            filling: 0 for a site that is left empty, and else 1.
            c6: In rad/us um^6: a number, or `(atoms, atoms)` for several species.
            c3: In rad/us um^3, for two Rydberg levels. Atoms then exchange excitations, and C6 acts on |00>.
            axis: With `c3`, the direction of the magnetic field.
            held: Every waveform holds its value until the next time.
        """
        positions, times = as_real(positions, "positions"), as_real(times, "times")
        if positions.ndim != 2 or positions.shape[1] not in (2, 3) or not len(positions):
            raise ValueError(f"`positions` must have shape (atoms, 2) or (atoms, 3), got {positions.shape}.")
        if times.ndim != 1 or len(times) < 2:
            raise ValueError(f"`times` must be a list of at least two times, got shape {times.shape}.")
        if (local_detuning is None) != (pattern is None):
            raise ValueError("`local_detuning` and `pattern` go only together.")
        n_atoms, n_times = len(positions), len(times)

        def shaped(value: Any, name: str, *shapes: tuple[int, ...]) -> Any:
            array = None if value is None else as_real(value, name)
            if array is not None and array.shape not in shapes:
                raise ValueError(
                    f"With {n_atoms} atoms and {n_times} times, `{name}` must have one of the shapes "
                    f"{list(shapes)}, got {array.shape}."
                )
            return array

        def waveform(value: Any, name: str) -> jax.Array:
            array = shaped(value, name, (), (n_times,), (n_times, 1), (n_times, n_atoms))
            return array if array.ndim == 2 else jnp.broadcast_to(array, (n_times,))[:, None]

        schedule = cls(
            positions=positions,
            times=times,
            rabi=waveform(rabi, "rabi"),
            detuning=waveform(detuning, "detuning"),
            phase=waveform(phase, "phase"),
            c6=shaped(c6, "c6", (), (n_atoms, n_atoms)),
            filling=shaped(np.ones(n_atoms) if filling is None else filling, "filling", (n_atoms,)),
            corners=jnp.arange(n_times),
            local_detuning=shaped(local_detuning, "local_detuning", (n_times,)),
            pattern=shaped(pattern, "pattern", (n_atoms,)),
            c3=shaped(c3, "c3", ()),
            axis=None if c3 is None else shaped(axis, "axis", (3,)),
            held=held,
        )
        if not is_traced(schedule):
            _check_values(jax.tree.map(np.asarray, schedule))
        return schedule

    @property
    def n_atoms(self) -> int:
        return self.positions.shape[-2]

    def evolve(
        self,
        states: Any = None,
        *,
        tolerance: float = TOLERANCE,
        steps: int | None = None,
        engine: str = "auto",
    ) -> jax.Array:
        """Final amplitudes: `(2**atoms,)` from all atoms in |0>, or `(B, 2**atoms)` from `states`.

        Args:
            states: State vectors or `ProductStates`.
            tolerance: On the norm of the final state's error, as two runs with different steps estimate it.
            steps: The count to try, from `choose_steps`. If it is too few, more are taken. Under `jit` it is
                needed, and too few fail at run time.
            engine: As in `Perceptron.expect`.
        """
        vectors = None if states is None else dense_vectors(states, self.n_atoms)
        final = evolution.evolve(self, vectors, tolerance, steps, engines.choose(engine))
        return final[0] if states is None else final

    def choose_steps(self, tolerance: float | None = None, *, noise: Noise = QUIET) -> int:
        """A count of steps that reaches `tolerance` from all atoms in |0>, also after small changes.

        By default, the tolerance is that of `densities` with this `noise`.
        """
        tolerance, known = _tolerance(tolerance, noise), jax.lax.stop_gradient(self)
        evolution.check_settings(self, tolerance, None)
        if is_traced(known):
            raise ValueError("`choose_steps` needs the schedule's numbers: call it outside `jit` and `vmap`.")
        if not noise.varies:
            return evolution.choose_steps(known, tolerance)
        return noisy_shots.choose_steps(known, noise, tolerance)

    def densities(
        self,
        noise: Noise = QUIET,
        *,
        key: Any = None,
        draws: int = 256,
        tolerance: float | None = None,
        steps: int | None = None,
    ) -> jax.Array:
        """Each site's chance of being read as 1, shape `(atoms,)`.

        Args:
            noise: The result is then the mean chance over `draws` shots of one task. They share its fixed
                errors; `noise.over_tasks()` gives the mean over those too.
            key: A seed or a JAX key, needed with noise.
            draws: The number of shots that are simulated.
            tolerance: As in `evolve`. By default 1e-4, or with noise 2e-3, on the mean over shots.
            steps: As in `evolve`.
        """
        keys, tolerance = shot_keys(noise, key, draws), _tolerance(tolerance, noise)
        if noise.varies:
            mean = noisy_shots.densities(self, keys, noise, tolerance, steps)
        else:
            final = evolution.evolve(self, None, tolerance, steps, engines.choose(), with_phase=False)
            mean = noisy_shots.read_densities(final[0], self._detection(noise))
        return mean if noise.shots is None else (1 - with_shot_noise(1 - 2 * mean, noise.shots, keys[0])) / 2

    def sample(self, shots: int, noise: Noise = QUIET, *, key: Any) -> np.ndarray:
        """The measured bits of one task, shape `(shots, atoms)`."""
        check_count(shots, "shots")
        Noise.require(noise)
        check_fits(64 * shots * self.n_atoms, f"{shots} shots", "Take fewer at a time.")
        keys = jax.random.split(as_key(key), 1 + shots)
        if noise.varies:
            return noisy_shots.sample(self, keys, noise)
        return np.asarray(noisy_shots.measure_repeatedly(self.evolve(), self._detection(noise), keys[:-1]))

    def split(self, count: int) -> splitting.Steps:
        """The evolution in `count` steps, up to the global phase of the detunings."""
        splitting.check_size(count, self.n_atoms * (1 if self.c3 is None else 5))
        edges = timeline.step_edges(self.times, self.corners, count)
        turns = timeline.field_turns(self.times, *self.fields(), edges)
        turns = jnp.broadcast_to(turns, (*turns.shape[:2], self.n_atoms, 4))
        turns = jnp.where(
            self.filling[None, None, :, None] > 0, turns, np.eye(4, dtype=turns.dtype)[None, None, :1]
        )
        both = jnp.outer(self.filling, self.filling)
        exchange = (
            None if self.c3 is None else both * interactions.flip_flop(self.positions, self.c3, self.axis)
        )
        energies = interactions.pauli_energies(
            both * interactions.van_der_waals(self.positions, self.c6), exchange
        )
        return splitting.split(
            turns[:, :, None, None],
            jnp.diff(edges)[:, None],
            energies[None],
            interactions.pauli_terms(self.n_atoms),
        )

    def disturbed(self, draw: Draw) -> "Schedule":
        """The schedule that one shot really runs."""
        pattern = self.pattern
        if pattern is not None:
            errors = jnp.where(pattern != 0, draw.pattern_shifts, draw.leak * pattern.max())
            pattern = (pattern + errors) * draw.local_factors
        return replace(
            self,
            positions=self.positions + draw.displacements,
            rabi=self.rabi * draw.rabi_factors[None],
            detuning=self.detuning + draw.detuning_shifts[None],
            pattern=pattern,
            filling=self.filling * draw.active,
        )

    def total_detuning(self) -> jax.Array:
        """Global and local together, shape `(times, atoms or 1)`."""
        if self.local_detuning is None or self.pattern is None:
            return self.detuning
        return self.detuning + jnp.outer(self.local_detuning, self.pattern)

    def fields(self) -> tuple[jax.Array, jax.Array]:
        """The coefficients of X, Y and Z at the start and at the end of each piece."""
        detuning, cos, sin = self.total_detuning(), jnp.cos(self.phase[:-1]), jnp.sin(self.phase[:-1])

        def at(side: slice) -> jax.Array:
            rabi = self.rabi[side]
            return jnp.stack(jnp.broadcast_arrays(rabi * cos, rabi * sin, detuning[side]), -1) / 2

        return at(slice(-1)), at(slice(-1) if self.held else slice(1, None))

    def pair_rates(self) -> jax.Array:
        """How strongly each pair of atoms interacts, in rad/us: shape `(atoms, atoms)`."""
        pairs = abs(interactions.van_der_waals(self.positions, self.c6))
        if self.c3 is not None:
            pairs += 4 * abs(interactions.flip_flop(self.positions, self.c3, self.axis))
        return pairs * jnp.outer(self.filling, self.filling)

    def _detection(self, noise: Noise) -> jax.Array:
        return noisy_shots.chances_of_one(self, noise, np.zeros(self.n_atoms, bool))

    def bytes_per_shot(self, steps: int) -> int:
        return (128 << self.n_atoms) + 400 * self.n_atoms * (10 * steps + len(self.times))


def _check_values(schedule: Any) -> None:
    if (np.diff(schedule.times) < 0).any() or schedule.times[-1] == schedule.times[0]:
        raise ValueError("`times` must never fall, and must end after they start.")
    if not np.isin(schedule.filling, (0, 1)).all():
        raise ValueError(f"`filling` must hold only 0 and 1, got {schedule.filling.tolist()}.")
    if not np.array_equal(schedule.c6, schedule.c6.T):
        raise ValueError("`c6` must be symmetric.")
    if schedule.axis is not None and not schedule.axis.any():
        raise ValueError("`axis` must not be zero.")
    _, first, counts = np.unique(schedule.positions, axis=0, return_index=True, return_counts=True)
    if counts.max() > 1:
        raise ValueError(f"Atom {first[counts.argmax()]} shares its position with another.")


def _tolerance(given: float | None, noise: Noise) -> float:
    if given is not None:
        return given
    return NOISY_TOLERANCE if noise.varies else TOLERANCE
