"""Atoms, and the shaped pulses that drive them."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qperceptron import engines
from qperceptron.compiling import jit
from qperceptron.limits import check_fits
from qperceptron.model import splitting
from qperceptron.model.arrays import as_real, check_count, check_positive, is_traced, map_in_batches
from qperceptron.model.running import dense_vectors
from qperceptron.model.sampling import as_key, with_shot_noise
from qperceptron.rydberg import interactions, timeline, trajectories
from qperceptron.rydberg.noise import QUIET, Draw, Noise, shot_keys

TOLERANCE = 1e-4
NOISY_TOLERANCE = 2e-3  # the mean over draws is far less certain than this
WAVEFORMS = ("rabi", "phase", "detuning", "local_detuning")

_PHASE_PER_STEP = 4.0  # of the fastest process, in the first try at the default tolerance
_JITTER_MARGIN = 1.25  # atoms that move closer interact faster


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
            steps: A fixed count, from `choose_steps`. It saves the trial runs, and is needed under `jit`.
            engine: As in `Perceptron.expect`.
        """
        vectors = None if states is None else dense_vectors(states, self.n_atoms)
        final = self._converged(vectors, tolerance, steps, engines.choose(engine))[1]
        return final[0] if states is None else final

    def choose_steps(self, tolerance: float | None = None, *, noise: Noise = QUIET) -> int:
        """The count of steps that reaches `tolerance` from all atoms in |0>."""
        tolerance = tolerance or (NOISY_TOLERANCE if noise.varies else TOLERANCE)
        known = self._known()
        count = known._converged(None, tolerance, None, engines.choose())[0]
        if noise.jitter:
            count = splitting.rounded_up(_JITTER_MARGIN * count)
        if not noise.dissipates:
            return count
        needed = trajectories.steps_needed(
            noise, known.times[-1] - known.times[0], _rates(known)[0], tolerance
        )
        return 2 * splitting.rounded_up(max(count, float(needed)) / 2)

    def densities(
        self, noise: Noise = QUIET, *, key: Any = None, draws: int = 256, steps: int | None = None
    ) -> jax.Array:
        """Each site's chance of being read as 1, shape `(atoms,)`.

        With `noise`, it is the mean of `draws` shots' chances, and needs a seed or JAX `key`.
        """
        keys = shot_keys(noise, key, draws)
        if not noise.varies:
            mean = _read_densities(
                self.evolve(steps=steps), self._chances(noise, np.zeros(self.n_atoms, bool))
            )
        else:
            steps = steps or self.choose_steps(noise=noise)
            mean = mean_densities(self, keys[1:], noise, steps, engines.choose())
        return mean if noise.shots is None else (1 - with_shot_noise(1 - 2 * mean, noise.shots, keys[0])) / 2

    def sample(self, shots: int, noise: Noise = QUIET, *, key: Any) -> np.ndarray:
        """Measured bits, shape `(shots, atoms)`. Each shot has errors of its own."""
        check_count(shots, "shots")
        keys = jax.random.split(as_key(key), shots)
        Noise.require(noise)
        check_fits(64 * shots * self.n_atoms, f"{shots} shots", "Take fewer at a time.")
        if not noise.varies:
            chances = self._chances(noise, np.zeros(self.n_atoms, bool))
            return np.asarray(_measure_many(self.evolve(), chances, keys))
        steps = self.choose_steps(noise=noise)

        def measure(rows: np.ndarray) -> jax.Array:
            return _measure_each(*_shots(self, keys[rows], noise, steps, engines.choose()), keys[rows])

        return map_in_batches(measure, shots, trajectories.BATCH_BYTES // self.bytes_per_shot(steps))

    def split(self, count: int) -> splitting.Steps:
        """The evolution in `count` steps, up to the global phase of the detunings."""
        splitting.check_size(count, self.n_atoms * (1 if self.c3 is None else 5))
        edges = timeline.step_edges(self.times, self.corners, count)
        turns = timeline.field_turns(self.times, *self._fields(), edges)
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
        return replace(
            self,
            positions=self.positions + draw.displacements,
            rabi=self.rabi * draw.rabi_factors[None],
            detuning=self.detuning + draw.detuning_shifts[None],
            pattern=None if self.pattern is None else self.pattern * draw.local_factors,
            filling=self.filling * draw.active,
        )

    def total_detuning(self) -> jax.Array:
        """Global and local together, shape `(times, atoms or 1)`."""
        if self.local_detuning is None or self.pattern is None:
            return self.detuning
        return self.detuning + jnp.outer(self.local_detuning, self.pattern)

    def _fields(self) -> tuple[jax.Array, jax.Array]:
        """The coefficients of X, Y and Z at the start and at the end of each piece."""
        detuning, cos, sin = self.total_detuning(), jnp.cos(self.phase[:-1]), jnp.sin(self.phase[:-1])

        def at(side: slice) -> jax.Array:
            rabi = self.rabi[side]
            return jnp.stack(jnp.broadcast_arrays(rabi * cos, rabi * sin, detuning[side]), -1) / 2

        return at(slice(-1)), at(slice(-1) if self.held else slice(1, None))

    def _known(self) -> "Schedule":
        known = jax.lax.stop_gradient(self) if is_traced(self) else self
        if is_traced(known):
            raise ValueError("Under `jit` or `vmap`, pass `steps=`: get it from `choose_steps` beforehand.")
        return known

    def _converged(
        self, vectors: Any, tolerance: float, steps: int | None, engine: str
    ) -> tuple[int, jax.Array]:
        if steps is None:
            check_positive(tolerance, "tolerance")
            if self.times.dtype == jnp.float32:
                tolerance = max(tolerance, NOISY_TOLERANCE / 10)  # rounding allows no less
            known, starts = self._known(), jax.lax.stop_gradient(vectors)
            steps, final = timeline.converge(
                lambda count: _evolve(known, starts, count, engine), _first_try(known, tolerance), tolerance
            )
            if not is_traced((self, vectors)):
                return steps, final
        check_count(steps, "steps")
        return steps, _evolve(self, vectors, steps, engine)

    def _chances(self, noise: Noise, vacant: Any) -> jax.Array:
        """As `Noise.chances_of_one`. A site that is left empty reads 0."""
        return noise.chances_of_one(vacant) * jax.lax.stop_gradient(self.filling)[:, None]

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


@jit
def _rates(schedule: Schedule) -> jax.Array:
    """The fastest precession of a single atom, and the strongest interaction of a pair."""
    precession = 2 * jnp.linalg.norm(jnp.concatenate(schedule._fields()), axis=-1).max()
    pairs = abs(interactions.van_der_waals(schedule.positions, schedule.c6))
    if schedule.c3 is not None:
        pairs += 4 * abs(interactions.flip_flop(schedule.positions, schedule.c3, schedule.axis))
    return jnp.stack([precession, (pairs * jnp.outer(schedule.filling, schedule.filling)).max()])


def _first_try(schedule: Schedule, tolerance: float) -> float:
    times = np.asarray(schedule.times)
    count = float((times[-1] - times[0]) * np.sum(_rates(schedule))) / _PHASE_PER_STEP
    count *= (TOLERANCE / tolerance) ** (1 / splitting.ORDER)
    # Steps that meet at every corner converge fastest, so a few more are worth their cost.
    n_pieces = len(schedule.corners) - 1
    return count + n_pieces if n_pieces <= 8 * math.ceil(count) + 32 else count


def _ground(schedule: Schedule, n_states: int = 1) -> jax.Array:
    dtype = jnp.result_type(schedule.times, jnp.complex64)
    check_fits(
        (5 * n_states * dtype.itemsize) << schedule.n_atoms,
        f"Evolving {schedule.n_atoms} atoms",
        "Each atom doubles the need: use fewer.",
    )
    return jnp.zeros((1, 2**schedule.n_atoms), dtype).at[0, 0].set(1)


@partial(jit, static_argnums=(2, 3))
def _evolve(schedule: Schedule, states: jax.Array | None, count: int, engine: str) -> jax.Array:
    ground = _ground(schedule, 1 if states is None else len(states))
    states = ground if states is None else states.astype(ground.dtype)
    final = engines.ENGINES[engine].evolve(schedule.split(count).program(), states)[:, 0]
    starts, ends = schedule._fields()
    areas = jnp.diff(schedule.times) @ (starts + ends)[..., 2] / 2
    return final * jnp.exp(1j * (areas * schedule.filling).sum())


def _shot(
    schedule: Schedule, key: jax.Array, noise: Noise, count: int, engine: str
) -> tuple[jax.Array, jax.Array]:
    """One shot's final amplitudes and its chances of reading 1."""
    if noise.dissipates and count % 2:
        raise ValueError(f"With decay or dephasing, `steps` must be even, got {count}.")
    draw = noise.draw(jax.random.fold_in(key, 0), schedule.positions)
    steps = schedule.disturbed(draw).split(count)
    final = trajectories.run(steps, _ground(schedule), noise, jax.random.fold_in(key, 1), engine)
    return final[0], schedule._chances(noise, draw.vacant)


_shots = jit(jax.vmap(_shot, (None, 0, None, None, None)), static_argnums=(2, 3, 4))


@jit
def _read_densities(final: jax.Array, chances: jax.Array) -> jax.Array:
    return (trajectories.densities(final) * chances).sum(-1)


@partial(jit, static_argnums=(2, 3, 4))
def mean_densities(schedule: Schedule, keys: jax.Array, noise: Noise, count: int, engine: str) -> jax.Array:
    """Each site's chance of reading 1, as a mean over one shot for each key."""

    def read(key: jax.Array) -> jax.Array:
        return _read_densities(*_shot(schedule, key, noise, count, engine))

    return trajectories.mean_over(read, keys, schedule.bytes_per_shot(count))


def _measure(final: jax.Array, chances: jax.Array, key: jax.Array) -> jax.Array:
    n_atoms = len(chances)
    index = jax.random.choice(jax.random.fold_in(key, 2), len(final), p=abs(final) ** 2)
    bits = index >> jnp.arange(n_atoms)[::-1] & 1
    read = jax.random.bernoulli(jax.random.fold_in(key, 3), chances[jnp.arange(n_atoms), bits])
    return read.astype(jnp.uint8)


_measure_each, _measure_many = jit(jax.vmap(_measure)), jit(jax.vmap(_measure, (None, None, 0)))
