"""A shelving sequence under noise, from its first pulse to its last, with the levels h, g and r of each atom.

Its pulses are square and on single atoms. An interaction only shifts the driven atom's levels, so each
stretch of constant pulses is exact. Decay and dephasing act in between, in a random trajectory for each shot.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np

from qperceptron.compiling import jit
from qperceptron.model.arrays import in_double
from qperceptron.rydberg import interactions, trajectories
from qperceptron.rydberg.noise import Draw, Noise
from qperceptron.rydberg.noisy_shots import NOISY_TOLERANCE
from qperceptron.rydberg.pulser_format import import_pulser

_H, _G, _R = range(3)
_LOWER_LEVEL = {"digital": _H, "ground-rydberg": _G}
_AMPLITUDES, _MOST_DRAWS = 1 << 16, 2048  # few atoms afford more draws


class _Drive(NamedTuple):
    """Between an atom's level `lower` and the next."""

    atom: int
    lower: int
    rabi: complex
    detuning: float


def noisy_output(sequence: Any, noise: Noise, least_draws: int, seed: int = 0) -> float:
    """The last atom's <Z> as it is measured, where h reads 1: a mean over shots of many tasks."""
    positions = np.array([site.as_array(detach=True) for site in sequence.register.qubits.values()])
    n_atoms = len(positions)
    count = max(least_draws, min(_AMPLITUDES // 3**n_atoms, _MOST_DRAWS)) if noise.varies else 1
    draws, shifts = in_double(_draw_shots)(noise, positions, sequence.device.interaction_coeff, seed, count)
    excited = np.indices([3] * n_atoms) == _R
    energies = np.einsum("sij,i...,j...->s...", shifts / 2, excited, excited)
    energies -= np.tensordot(draws.detuning_shifts, excited, 1)
    states = np.zeros(energies.shape, complex)
    states.reshape(count, -1)[:, 3**n_atoms // 2] = 1  # all atoms in g, the middle level

    rng, waiting = np.random.default_rng(seed), 0.0
    for duration, drives in _stretches(sequence):
        rate = max((math.hypot(abs(drive.rabi), drive.detuning) for drive in drives), default=0)
        needed = trajectories.steps_needed(noise.decay + noise.dephasing, duration, rate, NOISY_TOLERANCE)
        parts = max(1, math.ceil(needed / 2))
        length = duration / parts
        phases = np.exp(-1j * length * energies)
        for _ in range(parts):
            _dissipate(states, noise, waiting + length / 2, rng)
            for drive in drives:
                _turn(states, energies, drive, draws.rabi_factors * draws.active, length)
            states *= phases
            waiting = length / 2
    ones = (abs(states[..., _H]) ** 2).reshape(count, -1).sum(1)
    chances = np.asarray(noise.chances_of_one(draws.vacant[:, -1]))
    return float(1 - 2 * np.mean((1 - ones) * chances[:, 0] + ones * chances[:, 1]))


@partial(jit, static_argnums=(0, 4))
def _draw_shots(
    noise: Noise, positions: jax.Array, c6: float, seed: int, count: int
) -> tuple[Draw, jax.Array]:
    """Each shot's errors, and its interactions."""
    draws = jax.vmap(noise.draw, (0, None))(jax.random.split(jax.random.key(seed), count), positions)
    return draws, jax.vmap(interactions.van_der_waals, (0, None))(positions[None] + draws.displacements, c6)


def _stretches(sequence: Any) -> Iterator[tuple[float, list[_Drive]]]:
    """The duration in us of each stretch in which no pulse starts or ends, and its pulses."""
    atoms, total = list(sequence.register.qubit_ids), sequence.get_duration()
    pulses = []
    for name, own in import_pulser().sampler.sample(sequence).channel_samples.items():
        size, phase, detuning = (each.as_array(detach=True) for each in (own.amp, own.phase, own.det))
        lower = _LOWER_LEVEL[sequence.declared_channels[name].basis]
        for slot in own.slots:
            (atom,), start = slot.targets, slot.ti
            drive = _Drive(atoms.index(atom), lower, size[start] * np.exp(1j * phase[start]), detuning[start])
            # A slot also holds the time that a pulse takes to fall.
            pulses.append((start, start + np.count_nonzero(np.hypot(size, detuning)[start : slot.tf]), drive))
    edges = sorted({0, total, *(edge for pulse in pulses for edge in pulse[:2])})
    for first, last in pairwise(edges):
        yield (last - first) / 1000, [drive for start, end, drive in pulses if start <= first < end]


def _level(array: np.ndarray, atom: int, level: int) -> np.ndarray:
    """A view of the entries with this atom in this level, shape `(shots, atoms before, atoms after)`."""
    return array.reshape(len(array), 3**atom, 3, -1)[:, :, level]


def _turn(states: np.ndarray, energies: np.ndarray, drive: _Drive, factors: np.ndarray, time: float) -> None:
    """Apply a drive in place, apart from the phases that the `energies` would give without it."""
    lower, upper = (_level(states, drive.atom, drive.lower + k) for k in (0, 1))
    gap = _level(energies, drive.atom, drive.lower + 1) - _level(energies, drive.atom, drive.lower)
    rabi, offset = drive.rabi * factors[:, drive.atom, None, None], gap - drive.detuning
    angle = time / 2 * np.hypot(abs(rabi), offset)
    cos, sin = np.cos(angle), 0.5j * time * np.sinc(angle / np.pi)
    lower[:], upper[:] = (
        np.exp(-0.5j * time * offset) * ((cos + sin * offset) * lower - sin * rabi.conj() * upper),
        np.exp(1j * time * (gap - offset / 2)) * ((cos - sin * offset) * upper - sin * rabi * lower),
    )


def _dissipate(states: np.ndarray, noise: Noise, time: float, rng: np.random.Generator) -> None:
    """Let r dephase, and decay to g, in place."""
    if not noise.decay and not noise.dephasing:
        return
    count, lost = len(states), -math.expm1(-noise.decay * time)
    for atom in range(states.ndim - 1):
        h, g, r = (_level(states, atom, level) for level in (_H, _G, _R))
        chances = lost * (r.real**2 + r.imag**2).sum((1, 2))
        jumps = rng.random(count) < chances
        h[jumps], g[jumps], r[jumps] = 0, math.sqrt(lost) * r[jumps], 0
        r *= math.sqrt(1 - lost) * np.exp(
            1j * rng.normal(0, math.sqrt(2 * noise.dephasing * time), (count, 1, 1))
        )
        states.reshape(count, -1)[:] *= np.where(jumps, chances, 1 - chances)[:, None] ** -0.5
