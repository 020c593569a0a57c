"""The full Rydberg Hamiltonian beside Pulser and emu-sv.

Atoms stand on a ring, 7 um apart, under a Blackman drive of 1 us and a linear ramp of the detuning.
"""

import logging
import warnings

import numpy as np
import pulser
from scipy.integrate import solve_ivp
from scipy.sparse import csr_array

from harness import digits, header, race, row

SPACING, PEAK, SWEEP, SAMPLES = 7.0, 4 * np.pi, 8 * np.pi, 1000
END = (SAMPLES - 1) / 1000  # the time of the last sample


def positions(n):
    angles = 2 * np.pi * np.arange(n) / n
    return SPACING / (2 * np.sin(np.pi / n)) * np.stack([np.cos(angles), np.sin(angles)], 1)


def ring(n):
    sequence = pulser.Sequence(pulser.Register.from_coordinates(positions(n), prefix="q"), pulser.MockDevice)
    sequence.declare_channel("drive", "rydberg_global")
    amplitude = pulser.BlackmanWaveform(SAMPLES, PEAK * np.blackman(SAMPLES).sum() / 1000)
    sequence.add(pulser.Pulse(amplitude, pulser.RampWaveform(SAMPLES, -SWEEP, SWEEP), 0), "drive")
    return sequence


def reference(n):
    """Final probabilities from an ODE solver, in the subspace that turning the ring leaves alone."""
    k = np.arange(2**n)
    smallest = np.min([(k << s | k >> (n - s)) % 2**n for s in range(n)], 0)
    first, orbit, size = np.unique(smallest, return_inverse=True, return_counts=True)
    flipped, own = np.concatenate([orbit[first ^ 1 << q] for q in range(n)]), np.tile(k[: len(first)], n)
    x = csr_array((np.sqrt(size[own] / size[flipped]) / 2 + 0j, (flipped, own)))
    bits, points = first >> np.arange(n)[:, None] & 1, positions(n)
    distances = np.linalg.norm(points[:, None] - points, axis=-1) + np.diag(np.full(n, np.inf))
    energy = ((pulser.MockDevice.interaction_coeff / distances**6 @ bits) * bits).sum(0) / 2
    count = bits.sum(0)

    def slope(t, state):
        rabi = PEAK * (0.42 - 0.5 * np.cos(2 * np.pi * t / END) + 0.08 * np.cos(4 * np.pi * t / END))
        return -1j * (rabi * (x @ state) + (energy - SWEEP * (2 * t / END - 1) * count) * state)

    final = solve_ivp(slope, (0, END), (first == 0) + 0j, "DOP853", [END], rtol=1e-12, atol=1e-14).y[:, 0]
    return (abs(final) ** 2 / size)[orbit]


def ours(n):
    from qperceptron import rydberg

    sequence = ring(n)
    return lambda: abs(rydberg.simulate(sequence)) ** 2


def on_pulser(n):
    from pulser_simulation import QutipEmulator

    warnings.simplefilter("ignore", DeprecationWarning)
    sequence = ring(n)

    def run():
        result = QutipEmulator.from_sequence(sequence, evaluation_times="Minimal").run(method="adams")
        return abs(result.states[-1].full().ravel()[::-1]) ** 2  # Pulser lists the Rydberg state first

    return run


def on_emu_sv(n):
    from emu_sv import StateResult, SVBackend, SVConfig

    sequence, final = ring(n), [StateResult(evaluation_times=[1.0])]
    config = SVConfig(dt=10.0, krylov_tolerance=1e-10, gpu=False, log_level=logging.ERROR, observables=final)
    return lambda: SVBackend(sequence, config=config).run().state[-1].data.abs().numpy() ** 2


def fixed_steps(n, with_gradient):
    """One run at the count that `simulate` ends on. The gradient is along every number of the schedule."""
    import equinox as eqx
    import jax

    from qperceptron import rydberg

    jax.config.update("jax_enable_x64", True)
    schedule = rydberg.from_pulser(ring(n))
    steps = schedule.choose_steps()

    def density(schedule):
        return schedule.densities(steps=steps).mean()

    run = eqx.filter_jit(eqx.filter_grad(density) if with_gradient else density)
    return lambda: float(np.sum(jax.tree.leaves(jax.block_until_ready(run(schedule)))[0]))


def peers(options):
    names = "Seconds", "Total variation", "First call, s", "Peak, MB", "Ours is faster by"
    header("Rydberg rings", "Atoms", "Simulator", *names)
    contenders = {"qperceptron": ours, "Pulser": on_pulser, "emu-sv": on_emu_sv}
    for n in 12, 16:
        runs, exact = (
            race([(build, n) for build in contenders.values()], options.rounds, least=1),
            reference(n),
        )
        for name, run in zip(contenders, runs, strict=True):
            error = abs(run.result - exact).sum() / 2
            figures = digits(run.later), f"{error:.1e}", f"{run.first:.1f}", f"{run.peak:.0f}"
            row(n, name, *figures, "" if run is runs[0] else f"{run.later / runs[0].later:.0f}x")


def gradient(options):
    header("The gradient on a ring", "Atoms", "One forward run, ms", "Gradient, ms", "Ratio")
    for n in 12, 16:
        forward, both = race([(fixed_steps, n, False), (fixed_steps, n, True)], options.rounds)
        row(n, digits(1e3 * forward.later), digits(1e3 * both.later), f"{both.later / forward.later:.1f}")


PARTS = peers, gradient
