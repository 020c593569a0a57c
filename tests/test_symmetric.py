"""The symmetric engine, and the metrology that runs on it."""

import equinox as eqx
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm

import dense
from qperceptron import Perceptron, SymmetricStates
from qperceptron.protocols import Sensor, optimise_sensors


def dicke_vectors(n):
    members = np.bitwise_count(np.arange(2**n)) == np.arange(n + 1)[:, None]
    return members / np.sqrt(members.sum(1, keepdims=True))


@pytest.mark.parametrize(("n", "m", "angle_scale"), [(3, 1, 2.0), (4, 2, 2.0), (5, 1, 0.0)])
def test_values_and_gradients_match_the_state_vector(n, m, angle_scale):
    model = Perceptron.random(n, m, 3, taus=[0.4, 1], angle_scale=angle_scale, seed=n)
    model = model.tie(angles="inputs", couplings="inputs")
    amplitudes = dense.random_states(np.random.default_rng(0), 2, 3)[:, : n + 1]
    amplitudes /= np.linalg.norm(amplitudes, axis=1, keepdims=True)
    symmetric, vectors = SymmetricStates(amplitudes), amplitudes @ dicke_vectors(n)
    expected = dense.run_perceptron(jax.tree.map(np.asarray, model.arrays()), vectors)
    assert_allclose(
        model.evolve(symmetric) @ np.kron(dicke_vectors(n), np.eye(2**m))[None], expected, atol=1e-12
    )

    @jax.jit
    @jax.value_and_grad
    def total(model, states):
        return (
            model.expect(states, observables=["Y1", f"X0 Z2 Y{n}", f"Z{n + m - 1}", "X0 Y1 Y2"]) ** 2
        ).sum()

    assert eqx.tree_equal(total(model, symmetric), total(model, vectors), atol=1e-11, rtol=1e-11)


def test_an_untied_model_or_another_engine_is_refused():
    model, states = Perceptron.random(3), SymmetricStates(np.eye(4))
    with pytest.raises(ValueError, match="need equal inputs"):
        model.expect(states)
    with pytest.raises(ValueError, match="go only together"):
        model.expect(np.eye(8), engine="symmetric")


@pytest.mark.parametrize(
    ("twists", "turns", "expected"),
    [
        ([0.339837], [0], 1.872885),
        ([0.3398], [-0.4904], 2.123134),
        ([0.3271, 0.3024, 0.4663], [1.1852, 0.8482, -0.7419], 2.660381),
    ],
)
def test_a_strong_drive_gives_ideal_twisting(twists, turns, expected):
    result = Sensor.from_twists(10, twists, turns, drive=1e8).sensitivity()
    assert abs(result.amplification) == pytest.approx(expected, abs=1e-5)
    assert result.direct == pytest.approx(1 / (expected * np.sqrt(10)), rel=1e-5)


def test_the_full_hamiltonian_and_the_noise_match_dense_matrices():
    n, sensor = 4, Sensor.from_twists(4, [0.5, 0.3], [0.7, -0.2], drive=5)
    sx, sy = (sum(dense.pauli(n + 1, {q: letter}) for q in range(n)) / 2 for letter in "XY")
    forward = np.eye(2 ** (n + 1))
    for coupling, turn in zip(sensor.couplings, sensor.turns, strict=True):
        pulse = dense.pulse_hamiltonian(n + 1, range(n), [n], np.full((1, n), coupling), [0], [5])
        forward = expm(-1j * turn * sx) @ expm(-1j * pulse) @ forward

    def response(signal):
        state = (
            forward.conj().T @ expm(-1j * signal * sy) @ forward @ np.full(2 ** (n + 1), 2 ** (-(n + 1) / 2))
        )
        return (state.conj() @ sy @ state).real / (n / 2)

    assert_allclose(sensor.response([0, 0.3]), [0, response(0.3)], atol=1e-12)
    slope, clean, noisy = (
        dense.slope(response, 0.0, 1.0),
        sensor.sensitivity(),
        sensor.sensitivity(detection_noise=2, output_error=0.1),
    )
    assert clean.amplification == pytest.approx(slope)
    assert noisy.direct == pytest.approx(np.sqrt(n / 4 + 4) / abs(slope * n / 2))

    def output_y(signal):
        # Reversal leaves Y on the output. Then S_y turns into S_z, and a pulse without drive copies it.
        state = (
            forward.conj().T @ expm(-1j * signal * sy) @ forward @ np.full(2 ** (n + 1), 2 ** (-(n + 1) / 2))
        )
        copy = dense.pulse_hamiltonian(
            n + 1, range(n), [n], np.full((1, n), clean.readout_coupling), [0], [0]
        )
        state = expm(-1j * copy) @ expm(-0.5j * np.pi * sx) @ dense.pauli(n + 1, {n: "Y"}) @ state
        return (state.conj() @ dense.pauli(n + 1, {n: "Y"}) @ state).real

    assert clean.through_output == pytest.approx(1 / abs(dense.slope(output_y, 0.0, 1.0)))
    assert noisy.through_output == pytest.approx(clean.through_output / 0.8)


def test_the_readout_coupling_takes_the_better_sign():
    (sensor,) = optimise_sensors(10, drive=5, starts=2)
    assert sensor.sensitivity().through_output < 0.2


def test_the_best_one_axis_twist_under_the_full_hamiltonian():
    (sensor,) = optimise_sensors(10, drive=50, turn=False, starts=1)
    assert abs(sensor.sensitivity().amplification) == pytest.approx(1.851, abs=1e-3)
    assert not sensor.turns.any()
