"""Fixed counts, single precision and buffers either hold what they promise, or raise."""

from dataclasses import replace

import jax
import numba
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose
from scipy.linalg import expm

import atoms
import dense
from qperceptron import Perceptron, ProductStates, SymmetricStates, engines, rydberg
from qperceptron.engines.kernel.schedule import n_threads
from qperceptron.model.states import z_signs
from qperceptron.rydberg import Noise, Schedule

RUN_TIME_ERRORS = ValueError, RuntimeError


@pytest.mark.parametrize("build", [rydberg.RydbergPerceptron.from_perceptron, rydberg.FlipFlopPerceptron])
def test_models_on_atoms_refuse_symmetric_states(build):
    model = build(Perceptron.random(3, seed=0).tie(angles="inputs", couplings="inputs"))
    with pytest.raises(ValueError, match="SymmetricStates"):
        model.expect(SymmetricStates(np.eye(4)))


@pytest.mark.parametrize(("width", "n_inputs", "message"), [(4, 3, "`states`"), (64, 6, "do not fit")])
def test_the_kernel_checks_the_size_of_its_buffers(width, n_inputs, message):
    program = Perceptron.random(3, seed=0).program()
    program = type(program)(program.blocks[-1:], n_inputs, 1)
    with pytest.raises(RUN_TIME_ERRORS, match=message):
        jax.block_until_ready(engines.ENGINES["kernel"].evolve(program, np.eye(2, width, dtype=complex)))


def test_another_librarys_setting_of_numba_leaves_the_threads_alone(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", -1)  # as Braket's simulator does
    assert n_threads() >= 1


@pytest.mark.parametrize("engine", ["expansion", "mps"])
def test_forward_mode_on_long_chains_names_the_way_out(engine):
    states = ProductStates.from_bits([[0, 1]])
    with pytest.raises(ValueError, match='engine="xla"'):
        jax.jacfwd(lambda model: model.expect(states, engine=engine))(Perceptron.random(2, seed=0))


def sweep(spacing):
    return {
        "positions": np.array([[0, 0], [spacing, 0], [2 * spacing, 0]]),
        "times": [0, 0.2, 0.8, 1],
        "rabi": np.array([0, 12, 12, 0.0]),
        "detuning": np.array([-20, -20, 20, 20.0]),
    }


def exact_densities(positions, times, rabi, detuning):
    rabi, detuning = (np.tile(values[:, None], len(positions)) for values in (rabi, detuning))
    final = atoms.integrate(atoms.van_der_waals(positions), times, rabi, detuning, np.zeros(len(times)))
    return abs(final) ** 2 @ (1 - z_signs(len(positions))) / 2


def test_a_stale_count_of_steps_is_raised_or_under_jit_refused():
    far, close = (Schedule.from_arrays(**sweep(spacing)) for spacing in (7.0, 4.4))
    steps = far.choose_steps()
    assert_allclose(close.densities(steps=steps), exact_densities(**sweep(4.4)), atol=1e-4)

    def amplitude(rabi, schedule):  # linear, so that its gradient needs no value
        return replace(schedule, rabi=rabi).evolve(steps=steps)[0].real

    slopes = jax.jit(jax.grad(amplitude))
    assert np.isfinite(slopes(far.rabi, replace(far, positions=0.99 * far.positions))).all()
    with pytest.raises(RUN_TIME_ERRORS, match="steps do not reach"):
        jax.block_until_ready(slopes(close.rabi, close))


@pytest.mark.slow
def test_a_piece_with_one_step_in_both_runs_is_not_taken_for_converged():
    """The drive is on for one short piece, which a few steps more do not divide."""
    pulse = {
        "positions": np.array([[0, 0], [7.0, 0]]),
        "times": [0, 0.1, 0.1, 1],
        "rabi": np.array([25, 25, 0, 0.0]),
        "detuning": np.zeros(4),
    }
    found = Schedule.from_arrays(**pulse).densities(steps=7, tolerance=1e-6)
    assert_allclose(found, exact_densities(**pulse), atol=1e-6)


@pytest.mark.slow
def test_stale_counts_are_found_under_noise_too():
    noise = Noise(jitter=1e-4)
    far, close = (Schedule.from_arrays(**sweep(spacing)) for spacing in (7.0, 4.4))
    steps = far.choose_steps(noise=noise)
    run = jax.jit(lambda schedule: schedule.densities(noise, key=0, draws=2, steps=steps))
    assert_allclose(run(far), exact_densities(**sweep(7.0)), atol=2e-3)
    with pytest.raises(RUN_TIME_ERRORS, match="steps do not reach"):
        jax.block_until_ready(run(close))


def test_single_precision_holds_the_tolerance_or_is_refused():
    positions = np.array([[0, 0], [4, 0], [60, 0.0]])
    hamiltonian = atoms.van_der_waals(positions) + atoms.fields([2 * np.pi] * 3, [0] * 3)
    with jax.enable_x64(False):
        schedule = Schedule.from_arrays(positions=positions, times=[0, 3.5], rabi=2 * np.pi)
        final = schedule.evolve()
        assert final.dtype == np.complex64
        assert np.linalg.norm(np.asarray(final) - expm(-3.5j * hamiltonian)[:, 0]) < 1e-4
        with pytest.raises(ValueError, match="Single precision"):
            schedule.evolve(tolerance=1e-9)
        long = Perceptron.from_arrays(
            **Perceptron.random(2, taus=[1000], seed=0).arrays(), input_drive=[[1, 1]]
        )
        with pytest.raises(ValueError, match="Single precision"):
            long.expect(np.eye(4))


@pytest.mark.slow
def test_rounding_is_measured_under_jit():
    """Two excited atoms gather a phase of 4,600 radians. In blockade, they never do."""
    with jax.enable_x64(False):
        schedule = Schedule.from_arrays(positions=[[0, 0], [4, 0]], times=[0, 3.5], rabi=2 * np.pi)
        densities = jax.jit(lambda each: each.densities(steps=2048))(schedule)
        assert_allclose(densities, schedule.densities(), atol=1e-4)
        evolve = jax.jit(lambda each: each.evolve(np.eye(4)[3:], steps=2048, tolerance=2e-5))
        with pytest.raises(RUN_TIME_ERRORS, match="Single precision"):
            jax.block_until_ready(evolve(schedule))


@pytest.mark.slow
def test_native_models_take_more_steps_on_a_faster_device():
    device = replace(rydberg.AQUILA, max_rabi=150.0, rabi_slew=1e4)
    model = rydberg.NativePerceptron.random(1, device=device, duration=0.3, seed=0)
    model = replace(model, rabi=model.rabi + 5, gaps=model.gaps - 5)
    own = jax.tree.map(np.asarray, jax.jit(rydberg.NativePerceptron.schedule)(model, np.ones(1)))
    static, rabi = atoms.van_der_waals(own.positions, device.c6), np.tile(own.rabi, 2)
    final = atoms.integrate(static, own.times, rabi, np.asarray(own.total_detuning()), np.zeros(len(rabi)))
    assert model.expect([[1]]).item() == pytest.approx(1 - 2 * np.sum(abs(final[1::2]) ** 2), abs=1e-4)


@pytest.mark.slow
def test_split_perceptrons_count_their_steps_for_the_noise_too():
    model = Perceptron.from_arrays(**Perceptron.random(1, seed=0).arrays(), input_drive=[[2.0]])
    noisy = rydberg.RydbergPerceptron.from_perceptron(model, noise=Noise(detuning_spread=40), crosstalk=False)
    planned, fine = (each.expect(np.eye(2), key=0, draws=4) for each in (noisy, replace(noisy, steps=200)))
    assert_allclose(planned, fine, atol=2e-3)


def test_a_capped_gradient_is_as_good_as_the_cut_weight_says():
    model = Perceptron.random(12, n_layers=4, angle_scale=0.1, coupling_scale=0.3, seed=0)
    states = ProductStates.from_bits([np.arange(12) % 2])

    def capped(model):
        values, cut = model.expect_truncated(states, max_bond=8)
        return values.sum(), cut.sum()

    found, cut = jax.grad(capped, has_aux=True)(model)
    exact = ravel_pytree(jax.grad(lambda model: model.expect(states, engine="kernel").sum())(model))[0]
    assert abs(ravel_pytree(found)[0] - exact).max() < cut**0.5 * abs(exact).max() < 1e-4


def test_matrix_products_take_enough_terms_for_a_strong_drive():
    model = Perceptron.random(2, angle_scale=1, seed=0)
    model, states = replace(model, drive=np.array([[79.0]])), ProductStates.from_bits([[0, 1]])
    exact = dense.means(dense.run_perceptron(model.arrays(), states.to_dense()), [dense.pauli(3, {2: "Z"})])
    assert_allclose(model.expect(states, engine="mps"), exact, atol=1e-9)
