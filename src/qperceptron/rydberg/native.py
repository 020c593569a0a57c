"""The device-native model: trainable positions and global pulses that keep a device's limits throughout."""

import math
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qperceptron import engines
from qperceptron.compiling import jit
from qperceptron.model.arrays import Array, as_real, check_count, check_positive, is_traced
from qperceptron.model.sampling import with_shot_noise
from qperceptron.rydberg import trajectories
from qperceptron.rydberg.compliance import DeviceError, geometry, on_grid, refuse
from qperceptron.rydberg.devices import Device, get_device
from qperceptron.rydberg.noise import QUIET, Noise, shot_keys
from qperceptron.rydberg.noisy_shots import NOISY_TOLERANCE, mean_densities
from qperceptron.rydberg.schedule import Schedule

MAX_ATOMS = 14  # each training step simulates them all, hundreds of layers deep
CARRIERS = ("filling", "pattern", "distance")

_SHIFTS = 40.0, 1.5  # rad/us between neighbours, at the least and the greatest gap
_STRETCH = 0.3  # of the least gap: how far a value of 1 moves its atom
_DETUNING = 25.0  # rad/us
_PIECE = 0.1  # us
# Four steps a piece keep <Z> within 1e-4, or with noise 2e-3, up to this drive and total rate, in rad/us.
_RESOLVED_RABI, _RESOLVED_RATE = 20.0, 140.0
_PATTERN_FLOOR = 0.2  # some devices refuse a weaker share
_MARGIN = 0.999  # keeps rounded values inside the limits


class NativePerceptron(eqx.Module):
    """Atoms in rows under global pulses, with the outputs in the middle. It is an Equinox module.

    Its parameters are unbounded; `schedule` squashes them into the device's limits and onto its grids, so
    what is trained is what runs. It imitates a perceptron, but is not one. Make one with `random`.
    """

    gaps: Array  # (atoms,): along its row, to the neighbour nearer the middle; or the row's offset
    row_gaps: Array
    rabi: Array  # at the inner times
    detuning: Array
    local_detuning: Array
    n_inputs: int = eqx.field(static=True)
    carrier: str = eqx.field(static=True)
    device: Device = eqx.field(static=True, repr=False)
    noise: Noise = eqx.field(static=True, repr=False)

    @classmethod
    def random(
        cls,
        n_inputs: int,
        n_outputs: int = 1,
        *,
        device: Any = "aquila",
        carrier: str | None = None,
        duration: float = 1.0,
        noise: Noise = QUIET,
        seed: int | np.random.Generator | None = None,
    ) -> "NativePerceptron":
        """A starting point for training.

        Args:
            n_inputs: One atom for each value in a row of data.
            n_outputs: The atoms that are measured.
            device: As in `get_device`.
            carrier: How values from 0 to 1 reach the atoms. "filling" takes bits, and leaves a site empty for
                0. "pattern" sets the atom's share of the local detuning, and "distance" moves it outwards. By
                default, "pattern" if the device has local detuning, and else "distance".
            duration: Of the pulses, in us. It is rounded down to whole pieces of about 0.1 us, at least two.
            noise: What `expect` averages over.
            seed: For the parameters.
        """
        device, rng = get_device(device), np.random.default_rng(seed)
        check_count(n_inputs, "n_inputs")
        check_count(n_outputs, "n_outputs")
        check_positive(duration, "duration")
        Noise.require(noise)
        carrier = carrier or ("pattern" if device.local_detuning else "distance")
        if carrier not in CARRIERS:
            raise ValueError(f"`carrier` must be one of {list(CARRIERS)}, got {carrier!r}.")
        if carrier == "pattern" and not device.local_detuning:
            raise DeviceError(f'{device.name} has no local detuning: use the carrier "distance".')
        if (n_atoms := n_inputs + n_outputs) > MAX_ATOMS:
            raise ValueError(
                f"A native model has an atom for each of {n_inputs} values and {n_outputs} outputs, "
                f"but at most {MAX_ATOMS} can be trained. Select or combine columns first."
            )
        if duration > device.max_duration:
            raise DeviceError(
                f"The duration (tau) is {duration:g} us, but {device.name} allows {device.max_duration:g}."
            )
        n_pieces = max(2, math.floor(duration / _piece(device) + 1e-9))
        model = cls(
            gaps=jnp.asarray(rng.normal(-0.5, 0.3, n_atoms)),
            row_gaps=jnp.asarray(rng.normal(-0.5, 0.3, len(_grid(n_inputs, n_outputs)[2].T))),
            rabi=jnp.asarray(rng.normal(0, 0.5, n_pieces - 1)),
            detuning=jnp.asarray(rng.normal(0, 0.2, n_pieces + 1)),
            local_detuning=jnp.asarray(rng.normal(0, 0.5, n_pieces - 1)),
            n_inputs=n_inputs,
            carrier=carrier,
            device=device,
            noise=noise,
        )
        refuse(list(geometry(np.asarray(_widest(model), float), device, 1e-6)), device)
        return model

    @property
    def n_outputs(self) -> int:
        return len(self.gaps) - self.n_inputs

    def schedule(self, values: Any) -> Schedule:
        """What the device runs for one row of values. Atoms are numbered inputs first."""
        device, values = self.device, jnp.asarray(values, self.gaps.dtype)
        values = jnp.pad(values, (0, self.n_outputs))
        is_input = np.arange(len(values)) < self.n_inputs
        least_rabi, reach, least_local = 2 * device.min_mean_rabi, _reach(device), 2 * device.min_mean_local
        rabi = _between(self.rabi, least_rabi, _MARGIN * device.max_rabi)
        local = _between(
            self.local_detuning,
            least_local / _PATTERN_FLOOR,
            min(reach, _MARGIN * abs(device.local_detuning)),
        )
        has_pattern = self.carrier == "pattern"
        return Schedule(
            positions=self._positions(values * (self.carrier == "distance")),
            times=jnp.arange(len(self.detuning), dtype=values.dtype) * _piece(device),
            rabi=_rounded(jnp.pad(rabi, 1), device.rabi_step)[:, None],
            detuning=_rounded(reach * jnp.tanh(self.detuning), device.detuning_step)[:, None],
            phase=jnp.zeros((len(self.detuning), 1), values.dtype),
            c6=jnp.asarray(device.c6, values.dtype),
            filling=jnp.where(is_input & (self.carrier == "filling"), values, 1),
            corners=jnp.arange(len(self.detuning)),
            local_detuning=_rounded(jnp.pad(local, 1), device.detuning_step)
            * math.copysign(1, device.local_detuning)
            if has_pattern
            else None,
            pattern=is_input * (_PATTERN_FLOOR + (1 - _PATTERN_FLOOR) * values) if has_pattern else None,
        )

    def expect(
        self, values: Any, *, key: Any = None, draws: int = 64, coarse: bool = False, engine: str = "auto"
    ) -> jax.Array:
        """<Z> of each output as it is measured, shape `(B, 1, M)`.

        Args:
            values: Shape `(B, N)`, from 0 to 1.
            key: A seed or a JAX key, needed with noise.
            draws: The number of shots' errors that the mean is taken over.
            coarse: For training: half the steps, which may add 2e-3 to the error, or 0.02 with noise. Each
                row then has draws of its own.
            engine: As in `Perceptron.expect`.
        """
        return _expect(
            self, self.check(values), shot_keys(self.noise, key, draws), coarse, engines.choose(engine)
        )

    def check(self, values: Any) -> jax.Array:
        """`values` as an array, if the carrier can take them."""
        values = as_real(values, "values")
        if values.ndim != 2 or values.shape[1] != self.n_inputs or not len(values):
            raise ValueError(f"`values` must have shape (rows, {self.n_inputs}), got {values.shape}.")
        if is_traced(values):  # beyond this range, atoms could be too fast for the count of steps
            return eqx.error_if(
                values, ~(abs(values - 0.5) <= 0.5001).all(), "`values` must lie from 0 to 1."
            )
        host, are_bits = np.asarray(values), self.carrier == "filling"
        if len(wrong := np.argwhere((host != 0) & (host != 1) if are_bits else (host < 0) | (host > 1))):
            wanted = "be 0 or 1" if are_bits else "lie from 0 to 1"
            raise ValueError(f"`values` must {wanted}, but row {wrong[0, 0]} has {host[tuple(wrong[0])]:g}.")
        return values

    def _positions(self, moves: jax.Array) -> jax.Array:
        device = self.device
        along, anchors, across = _grid(self.n_inputs, self.n_outputs)
        least, greatest = ((device.c6 / shift) ** (1 / 6) for shift in _SHIFTS)
        floor = max(device.min_spacing, device.local_spacing, device.row_spacing) + 2 * device.position_step
        least, greatest = max(least, floor), max(greatest, floor)
        gaps = jnp.where(anchors, least / 2 * jnp.tanh(self.gaps), _between(self.gaps, least, greatest))
        x = along @ (gaps + _STRETCH * least * moves)
        return _rounded(
            jnp.stack([x, across @ _between(self.row_gaps, least, greatest)], 1), device.position_step
        )


def _grid(n_inputs: int, n_outputs: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Matrices that sum gaps into x and into y, and between them which atoms stand in the middle of a row."""
    slots = sorted(
        ((row, k) for row in range(-2, 3) for k in range(-2, 3)),
        key=lambda s: (s[0] ** 2 + s[1] ** 2, abs(s[0])),
    )
    row, column = np.roll(slots[: n_inputs + n_outputs], -n_outputs, 0).T

    def outwards(own: np.ndarray, others: np.ndarray) -> np.ndarray:
        return (
            np.sign(own[:, None])
            * (own[:, None] * others[None] > 0)
            * (abs(others[None]) <= abs(own[:, None]))
        )

    along = (row[:, None] == row[None]) * (outwards(column, column) + (column == 0)[None])
    return along.astype(np.int8), column == 0, outwards(row, np.unique(row[row != 0])).astype(np.int8)


@jit
def _widest(model: NativePerceptron) -> jax.Array:
    saturated = jax.tree.map(lambda array: jnp.full_like(array, 50), model)
    return saturated.schedule(jnp.ones(model.n_inputs)).positions


def _reach(device: Device) -> float:
    return min(_DETUNING, _MARGIN * device.max_detuning)


def _piece(device: Device) -> float:
    """The time between two values of a waveform: long enough for any swing."""
    swings = (
        device.max_rabi / device.rabi_slew,
        2 * _reach(device) / device.detuning_slew,
        _reach(device) / device.local_slew,
    )
    return math.ceil(max(_PIECE, device.min_time_step, *swings) / device.time_step - 1e-9) * device.time_step


def _pairs_per_piece(device: Device, noise: Noise) -> int:
    """Half of the coarse steps in a piece: enough for any parameters, and for errors of twice their width."""
    noise, least = noise.over_tasks(), (device.c6 / _SHIFTS[0]) ** (1 / 6)
    shift = device.c6 / max(least - 2 * math.sqrt(2) * noise.jitter, least / 2) ** 6
    rabi = device.max_rabi * (1 + 2 * math.hypot(noise.rabi_error, noise.shared_rabi_error))
    local = _DETUNING * (1 + 2 * math.hypot(noise.local_error, noise.pattern_error, noise.pattern_spread))
    precession = math.hypot(rabi, _DETUNING + local + 2 * noise.detuning_width)
    loss = noise.decay + noise.dephasing + noise.local_dephasing * local
    speed = max(
        1,
        rabi / _RESOLVED_RABI,
        (shift + precession) / _RESOLVED_RATE,
        trajectories.steps_needed(loss, _PIECE, precession, NOISY_TOLERANCE) / 4,
    )
    return math.ceil(speed * _piece(device) / _PIECE - 1e-9)


def _between(raw: Array, lowest: float, highest: float) -> jax.Array:
    return lowest + (highest - lowest) * jax.nn.sigmoid(raw)


def _rounded(values: jax.Array, step: float) -> jax.Array:
    """On the grid, with the gradient of the unrounded values."""
    fixed = jax.lax.stop_gradient(values)
    return on_grid(fixed, step) + (values - fixed)


@partial(jit, static_argnums=(3, 4))
def _expect(
    model: NativePerceptron, values: jax.Array, keys: jax.Array, coarse: bool, engine: str
) -> jax.Array:
    count = (2 if coarse else 4) * _pairs_per_piece(model.device, model.noise) * (len(model.detuning) - 1)

    def one_row(work: tuple[jax.Array, jax.Array]) -> jax.Array:
        own = jax.vmap(jax.random.fold_in, (0, None))(keys[1:], work[1] * coarse)
        return mean_densities(model.schedule(work[0]), own, model.noise, count, engine)[model.n_inputs :]

    per_row = model.schedule(values[0]).bytes_per_shot(count) * (len(keys) - 1)
    batch = min(len(values), 1 << max(0, (4 * trajectories.BATCH_BYTES // per_row).bit_length() - 1))
    z = 1 - 2 * jax.lax.map(one_row, (values, jnp.arange(len(values))), batch_size=batch)[:, None]
    return z if model.noise.shots is None else with_shot_noise(z, model.noise.shots, keys[0])
