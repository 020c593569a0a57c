"""A perceptron whose pulses run on real atoms: with cross-talk, noise, or both."""

from dataclasses import replace
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qperceptron import engines
from qperceptron.compiling import jit
from qperceptron.engines import gates
from qperceptron.engines.program import Diagonal
from qperceptron.model import Perceptron, States, lowering, running
from qperceptron.model.observables import Measurement
from qperceptron.model.sampling import with_shot_noise
from qperceptron.model.splitting import ORDER, Pulses, Splittable
from qperceptron.model.states import SymmetricStates, as_states
from qperceptron.rydberg import interactions, trajectories
from qperceptron.rydberg.mapping import factor_signs, map_arrays
from qperceptron.rydberg.noise import QUIET, Draw, Noise, shot_keys
from qperceptron.rydberg.noisy_shots import NOISY_TOLERANCE
from qperceptron.rydberg.placement import place, same_kind

_TOLERANCE = 1e-6
_PLANNING_DRAWS = 32
_OVERESTIMATE = 1.25  # of the steps that a mean over shots needs, since each shot's is a worst case
_FLIP = (0.0, 0.0, 0.0, -1.0)  # -iX


class RydbergPerceptron(Splittable):
    """A perceptron under the full Rydberg Hamiltonian, with ideal rotations between its pulses.

    It is an Equinox module, and trains like a `Perceptron`. With cross-talk, its `positions` are trained in
    place of the couplings: shape `(layers, atoms, 2)`, or `(1, atoms, 2)` if couplings are tied across
    layers. Make one with `from_perceptron`.
    """

    model: Perceptron
    positions: jax.Array | None
    signs: tuple[tuple[int, ...], ...] = eqx.field(static=True)  # -1 where X goes before and after a pulse
    species: interactions.Species = eqx.field(static=True)
    compensate: bool = eqx.field(static=True)
    noise: Noise = eqx.field(static=True)

    @classmethod
    def from_perceptron(
        cls,
        model: Perceptron,
        *,
        noise: Noise = QUIET,
        crosstalk: bool = True,
        compensate: bool = True,
        species: interactions.Species = "Rb70",
    ) -> "RydbergPerceptron":
        """Put a perceptron on atoms.

        Args:
            model: Its couplings are placed by `place`, in a fixed layout for each layer.
            noise: It acts during the pulses and in the final measurement.
            crosstalk: If False, only the wanted pairs interact, and jitter moves each pair on its own.
            compensate: Detune each atom to cancel the one-body part of its cross-talk.
            species: As in `place`.
        """
        Noise.require(noise)
        interactions.c6_matrix(species, 1, 1)
        species = species if isinstance(species, str) else tuple(np.resize(species, 3).tolist())
        if not crosstalk:
            return cls(model, None, (), species, compensate, noise)
        couplings = np.asarray(model.arrays()["couplings"])[: len(model.couplings)]
        signs = tuple(tuple(factor_signs(layer).astype(int).tolist()) for layer in couplings)
        positions = np.array([place(layer, species=species).positions[0] for layer in couplings])
        return cls(
            model.freeze("couplings"),
            jnp.asarray(positions, couplings.dtype),
            signs,
            species,
            compensate,
            noise,
        )

    @property
    def n_inputs(self) -> int:
        return self.model.n_inputs

    def ideal(self) -> Perceptron:
        """The perceptron with the couplings that these atoms give, and no cross-talk or noise."""
        if self.positions is None:
            return self.model
        signs, n = np.array(self.signs), self.n_inputs
        sizes = self._shifts(self.positions)[:, n:, :n] / 4
        return replace(
            self.model.unfreeze("couplings"), couplings=sizes * signs[:, n:, None] * signs[:, None, :n]
        )

    def expect(
        self, states: Any, *, key: Any = None, draws: int = 64, offsets: Any = None, engine: str = "auto"
    ) -> jax.Array:
        """<Z> of each output as it is measured, shape `(B, T, M)`.

        Args:
            states: State vectors or `ProductStates`.
            key: A seed or a JAX key, needed with noise.
            draws: The number of shots' errors that the mean is taken over. All states share them.
            offsets: As in `Perceptron.expect`.
            engine: As in `Perceptron.expect`.
        """
        states = as_atom_states(states, self.n_inputs)
        offsets = self.model.check_offsets(offsets, states)
        ready = self if self._is_exact() else self._with_steps()
        if not self._is_exact():
            states = running.dense_vectors(states, self.n_inputs)
        return _expect(ready, states, offsets, shot_keys(self.noise, key, draws), engines.choose(engine))

    def steps_needed(self) -> jax.Array | None:
        return None if self._is_exact() else _steps_needed(self)

    def _is_exact(self) -> bool:
        """Whether the pulses are conditional rotations, beside diagonals that commute with them."""
        outputs_talk = self.positions is not None and self.model.n_outputs > 1
        return self.model.input_drive is None and not outputs_talk and not self._loss()

    def _loss(self) -> float:
        """The sum of the rates of dissipation. These atoms have no local detuning to add to it."""
        return self.noise.decay + self.noise.dephasing

    def _tolerance(self) -> float:
        return NOISY_TOLERANCE if self.noise.varies else _TOLERANCE

    def _shifts(self, positions: jax.Array) -> jax.Array:
        c6 = interactions.c6_matrix(self.species, self.n_inputs, self.model.n_outputs).astype(positions.dtype)
        return jax.vmap(interactions.van_der_waals, (0, None))(positions, c6)

    def _draw(self, noise: Noise, key: jax.Array) -> Draw:
        return noise.draw(key, jnp.zeros((self.n_inputs + self.model.n_outputs, 2), self.model.taus.dtype))

    def _pulses(self, draw: Draw, offsets: jax.Array | None = None) -> Pulses:
        """What one shot runs."""
        arrays, n = self.ideal().arrays(), self.n_inputs
        n_layers, n_atoms = self.model.n_layers, len(draw.active)
        first, second = lowering.rotations(arrays["angles"], offsets)
        if self.positions is None:
            wanted = map_arrays(arrays)
            shifts = jnp.pad(
                _jittered(wanted.interactions, draw, self.species), ((0, 0), (n, 0), (0, n_atoms - n))
            )
            shifts, detuning = shifts + shifts.swapaxes(1, 2), wanted.detuning
        else:
            signs = np.array(self.signs)
            arrays |= {"couplings": abs(arrays["couplings"]), "detuning": arrays["detuning"] * signs[:, n:]}
            flips = jnp.asarray(np.where(signs[:, None, :, None] < 0, _FLIP, gates.IDENTITY), first.dtype)
            first, second = gates.compose(flips, first), gates.compose(second, gates.undone(flips))
            wanted = map_arrays(arrays)
            crosstalk = self._shifts(self.positions) * same_kind(n, n_atoms - n)[None]
            detuning = wanted.detuning + self.compensate * crosstalk.sum(2) / 2
            shifts = self._shifts(self.positions + draw.displacements[None])
        shifts = jnp.broadcast_to(
            shifts * jnp.outer(draw.active, draw.active)[None], (n_layers, n_atoms, n_atoms)
        )
        x = wanted.rabi * draw.rabi_factors[None] / 2
        z = (detuning + draw.detuning_shifts[None]) / 2 - shifts.sum(2) / 4
        pairs = np.triu_indices(n_atoms, 1)
        return Pulses(
            first,
            second,
            fields=jnp.stack([x, jnp.zeros_like(x), z], -1),
            energies=shifts[:, None, *pairs] / 4,
            taus=arrays["taus"],
            terms=interactions.pauli_terms(n_atoms)[1 + n_atoms :],
        )


def as_atom_states(states: Any, n_inputs: int) -> States:
    """Checked states for a model on atoms, whose inputs are never alike."""
    if isinstance(states, SymmetricStates):
        raise ValueError(
            "A model on atoms takes no `SymmetricStates`: give state vectors of 2**inputs amplitudes."
        )
    return as_states(states, n_inputs)


def as_perceptron(model: Perceptron | RydbergPerceptron) -> Perceptron:
    return model.ideal() if isinstance(model, RydbergPerceptron) else model


def _jittered(shifts: jax.Array, draw: Draw, species: interactions.Species) -> jax.Array:
    """V of shape `(layers, outputs, inputs)`, with each pair on its own along x."""
    n_inputs, moves = shifts.shape[2], draw.displacements[:, 0]
    c6 = abs(float(interactions.c6_matrix(species, 1, 1)[0, 1]))
    inverse_distances = ((shifts / c6) ** 2 + 1e-30) ** (1 / 12)
    return (
        shifts / (1 + inverse_distances * (moves[None, None, :n_inputs] - moves[None, n_inputs:, None])) ** 6
    )


@jit
def _steps_needed(atoms: RydbergPerceptron) -> jax.Array:
    """With dissipation, this counts pairs of steps."""
    pulses, tolerance = atoms._pulses(atoms._draw(QUIET, jax.random.key(0))), atoms._tolerance()
    needed = pulses.steps_needed(tolerance)
    if atoms.noise.varies:
        keys = jax.random.split(jax.random.key(0), _PLANNING_DRAWS)
        each = jax.vmap(lambda key: atoms._pulses(atoms._draw(atoms.noise, key)).steps_needed(tolerance))(
            keys
        )
        needed = jnp.maximum(needed, (each**ORDER).mean() ** (1 / ORDER) / _OVERESTIMATE)
    if not atoms._loss():
        return needed
    duration, rate = abs(pulses.taus).max(), pulses.rates().max()
    return jnp.maximum(needed, trajectories.steps_needed(atoms._loss(), duration, rate, tolerance)) / 2


@partial(jit, static_argnums=4)
def _expect(
    atoms: RydbergPerceptron, states: States, offsets: Any, keys: jax.Array, engine: str
) -> jax.Array:
    noise, n = atoms.noise, atoms.n_inputs
    atoms = atoms if atoms._is_exact() else atoms._checked()

    def one_shot(key: jax.Array) -> jax.Array:
        draw = atoms._draw(noise, jax.random.fold_in(key, 0))
        pulses = atoms._pulses(draw, offsets)
        if atoms._is_exact():
            z = _run_exact(pulses, n, states, engine)
            weights = jnp.stack([1 + z, 1 - z], -1) / 2
        else:
            weights = _run_split(pulses, atoms, states, jax.random.fold_in(key, 1), engine)
        chances = noise.chances_of_one(draw.vacant)
        chances = jnp.where(draw.active[:, None], chances, chances[:, :1])[n:]
        return 1 - 2 * (weights * chances[None, None]).sum(-1)

    per_draw = len(states) * len(atoms.model.taus) << n + atoms.model.n_outputs
    mean = trajectories.mean_over(one_shot, keys[1:], 128 * per_draw)
    return mean if noise.shots is None else with_shot_noise(mean, noise.shots, keys[0])


def _run_exact(pulses: Pulses, n: int, states: States, engine: str) -> jax.Array:
    n_layers, n_atoms, _ = pulses.fields.shape
    bonds = jnp.zeros((n_layers, n_atoms, n_atoms), pulses.energies.dtype)
    bonds = bonds.at[:, *np.triu_indices(n_atoms, 1)].set(pulses.energies[:, 0])
    x, z = pulses.fields[..., 0], pulses.fields[..., 2]
    pulse = lowering.pulse(
        {
            "couplings": bonds[:, :n, n:].swapaxes(1, 2),
            "detuning": -z[:, n:],
            "drive": x[:, n:],
            "taus": pulses.taus,
        }
    )
    among_inputs = jnp.concatenate([z[:, :n], bonds[:, *np.triu_indices(n, 1)]], 1)
    diagonal = Diagonal(among_inputs[:, None, None], pulse.time, interactions.pauli_terms(n)[1:])
    program = lowering.exact(pulses.first, pulses.second, pulse, diagonal)
    return running.expect(program, states, Measurement.of(None, n, n_atoms - n), engine)


def _run_split(
    pulses: Pulses, atoms: RydbergPerceptron, states: Any, key: jax.Array, engine: str
) -> jax.Array:
    """Each output's weight in |0> and |1>, shape `(B, T, M, 2)`."""
    assert atoms.steps is not None
    count = 2 * atoms.steps if atoms._loss() else atoms.steps
    states = jnp.pad(states[..., None], ((0, 0), (0, 0), (0, 2**atoms.model.n_outputs - 1))).reshape(
        len(states), -1
    )
    states = states.astype(jnp.result_type(pulses.taus, jnp.complex64))

    def one_time(tau: jax.Array, key: jax.Array) -> jax.Array:
        final = trajectories.run(
            replace(pulses, taus=tau[None]).split(count), states, atoms.noise, key, engine
        )
        return trajectories.densities(final)[:, atoms.n_inputs :]

    return jax.vmap(one_time, out_axes=1)(pulses.taus, jax.random.split(key, len(pulses.taus)))
