"""Noise against QuTiP's master equation and against closed forms."""

from dataclasses import replace

import jax
import numpy as np
import pytest
import qutip
from numpy.testing import assert_allclose, assert_array_equal

import atoms
from qperceptron import Perceptron, analysis, rydberg
from qperceptron.rydberg import Noise, RydbergPerceptron, Schedule

PAIR = np.array([[0, 0], [9.0, 0]])
LOSSY = Noise(decay=0.8, dephasing=0.5)


def master_equation(hamiltonian, start, time, noise):
    """Each of two atoms' chance of |1>."""
    lowering = np.array([[0, 1], [0, 0]])
    jumps = [noise.decay**0.5 * each for each in (np.kron(lowering, np.eye(2)), np.kron(np.eye(2), lowering))]
    jumps += [(2 * noise.dephasing) ** 0.5 * atoms.number(2, atom) for atom in range(2)]
    final = qutip.mesolve(
        qutip.Qobj(hamiltonian), qutip.Qobj(start), [0, time], list(map(qutip.Qobj, jumps))
    ).final_state
    return np.array([(final.full() @ atoms.number(2, atom)).trace().real for atom in range(2)])


def test_decay_and_dephasing_and_their_gradient_match_qutip():
    def exact(rabi, noise=LOSSY):
        return master_equation(
            atoms.fields([rabi, 2.0], [1.5, 1.5]) + atoms.van_der_waals(PAIR), np.eye(4)[0], 1.2, noise
        )

    def ours(rabi, key):
        pulses = jax.numpy.array([[rabi, 2.0]] * 2)
        return Schedule.from_arrays(positions=PAIR, times=[0, 1.2], rabi=pulses, detuning=1.5).densities(
            LOSSY, key=key, draws=400, steps=32, tolerance=4e-3
        )

    run = jax.jit(jax.value_and_grad(lambda rabi, key: ours(rabi, key)[0]))
    samples = np.array([run(5.0, jax.random.key(seed)) for seed in range(16)])
    wanted, errors = (
        np.array([exact(5.0)[0], (exact(5.01) - exact(4.99))[0] / 0.02]),
        samples.std(0, ddof=1) / 4,
    )
    assert (abs(samples.mean(0) - wanted) < 4 * errors).all()
    assert abs(exact(5.0, Noise(decay=1e-9))[0] - wanted[0]) > 20 * errors[0]
    assert abs(wanted[1]) > 10 * errors[1]


def test_a_noisy_perceptron_matches_qutip():
    model = Perceptron.from_arrays(
        angles=np.zeros((1, 2, 2, 3)), couplings=[[[0.7]]], detuning=[[0.3]], drive=[[1.1]], taus=[0.5, 1.5]
    )
    hamiltonian = atoms.fields([0, 2.2], [1.4, 0.8]) + 2.8 * atoms.number(2, 0) @ atoms.number(2, 1)
    wanted = [1 - 2 * master_equation(hamiltonian, np.eye(4)[2], tau, LOSSY)[1] for tau in (0.5, 1.5)]
    found = RydbergPerceptron.from_perceptron(model, noise=LOSSY, crosstalk=False).expect(
        np.tile([0, 1], (100, 1)), key=0, draws=60
    )
    assert (abs(found.mean(0)[:, 0] - np.array(wanted)) < 4 * found.std(0)[:, 0] / 10).all()


def test_static_errors_and_detection_match_gaussian_means():
    """Two atoms in blockade, so that every error shows."""
    noise = Noise(
        jitter=0.4,
        rabi_error=0.1,
        detuning_offset=1.0,
        detuning_spread=2.0,
        local_error=0.1,
        pattern_error=0.3,
        loading_error=0.1,
        preparation_error=0.2,
        false_positive=0.05,
        false_negative=0.15,
    )
    schedule = Schedule.from_arrays(
        positions=PAIR, times=[0, 0.6], rabi=6.0, detuning=5.0, local_detuning=[-8, -8], pattern=[0.5, 0]
    )
    rng, reads = np.random.default_rng(0), []
    for _ in range(3000):
        vacant = rng.random(2) < 0.1
        rabi = 6 * rng.normal(1, 0.1, 2) * ~vacant * (rng.random(2) > 0.2)
        detuning = (
            5
            + rng.normal()
            + rng.normal(0, 2, 2)
            - 4 * rng.normal(1, 0.1) * rng.normal(1, 0.3) * np.array([1, 0])
        )
        levels, vectors = np.linalg.eigh(
            atoms.fields(rabi, detuning) + atoms.van_der_waals(rng.normal(PAIR, 0.4))
        )
        chances = abs(vectors @ (np.exp(-0.6j * levels) * vectors[0].conj())) ** 2
        reads.append(0.05 + 0.8 * np.maximum(vacant, chances @ [[0, 0], [0, 1], [1, 0], [1, 1]]))
    error = np.std(reads, 0) / 3000**0.5
    assert (
        abs(schedule.densities(noise, key=0, draws=12000, steps=8) - np.mean(reads, 0)) < 4.5 * error
    ).all()
    assert_allclose(schedule.sample(4000, noise, key=1).mean(0), np.mean(reads, 0), atol=0.035)


def test_shots_differ_between_rows_and_keys_but_repeat_with_a_key():
    model = Perceptron.from_arrays(
        angles=np.zeros((1, 2, 2, 3)), couplings=[[[0]]], detuning=[[0]], drive=[[np.pi / 4]], taus=[1]
    )
    measured, rows = (
        RydbergPerceptron.from_perceptron(model, noise=Noise(shots=1), crosstalk=False),
        np.tile([1, 0], (100, 1)),
    )
    first = measured.expect(rows, key=0)
    assert set(np.ravel(first).tolist()) == {-1, 1}
    assert_array_equal(first, measured.expect(rows, key=0))
    assert (first != measured.expect(rows, key=1)).any()
    with pytest.raises(ValueError, match="need a `key`"):
        measured.expect(rows)


def test_detection_errors_shrink_the_tangent_kernel_by_their_contrast():
    quiet = RydbergPerceptron.from_perceptron(Perceptron.random(2, seed=0), crosstalk=False)
    noisy = replace(quiet, noise=Noise(false_positive=0.05, false_negative=0.1))
    kernels = [
        analysis.tangent_kernel(lambda model, rows: model.expect(rows, key=0), each, np.eye(4))
        for each in (quiet, noisy)
    ]
    assert_allclose(kernels[1], 0.85**2 * kernels[0], atol=1e-12)


@pytest.mark.parametrize("given", [{"decay": -1}, {"false_positive": 2}, {"shots": 0}, {"jitter": np.nan}])
def test_bad_noise_is_named(given):
    with pytest.raises(ValueError, match=next(iter(given))):
        rydberg.Noise(**given)
