"""The full Hamiltonian, its mapping to perceptrons, and layouts."""

from dataclasses import replace

import jax
import numpy as np
import pulser
import pytest
from numpy.testing import assert_allclose
from pulser_simulation import QutipBackendV2, QutipConfig
from scipy.linalg import expm

import atoms
import dense
from qperceptron import Perceptron, TooLargeError, rydberg
from qperceptron.learn import train
from qperceptron.rydberg import FlipFlopPerceptron, RydbergPerceptron, Schedule

POSITIONS = np.array([[0, 0], [8.0, 0], [3, 8.5]])


def random_arrays(n_inputs, n_outputs, n_layers, seed=0):
    model = Perceptron.random(n_inputs, n_outputs, n_layers, taus=[0.4, 1], angle_scale=1, seed=seed)
    return jax.tree.map(np.array, model.arrays())


def layered(arrays, hamiltonian, states):
    """Final amplitudes, where `hamiltonian(layer)` is each pulse's."""
    n_layers, n_outputs, _ = arrays["couplings"].shape
    finals = []
    for tau in arrays["taus"]:
        final = np.kron(states, np.eye(2**n_outputs)[0]).T
        for layer in range(n_layers):
            still = {name: array[layer : layer + 1] for name, array in arrays.items()} | {"taus": [0.0]}
            first, second = (
                dense.perceptron_unitaries(still | {"angles": still["angles"] * keep[None, :, None, None]})[0]
                for keep in np.eye(2)
            )
            final = second @ expm(-1j * tau * hamiltonian(layer)) @ first @ final
        finals.append(final.T)
    return np.stack(finals, 1)


def test_shaped_local_pulses_with_a_jump_match_an_ode_solver():
    rng = np.random.default_rng(0)
    times, pattern, local = [0, 0.3, 0.3, 0.55, 0.9], rng.random(3), rng.uniform(-20, 0, 5)
    rabi, detuning, phase = (
        rng.uniform(0, 12, (5, 3)),
        rng.uniform(-15, 15, (5, 3)),
        rng.uniform(-3, 3, (5, 3)),
    )
    c6 = rydberg.c6_matrix((2e6, 5e6, 1e6), 2, 1)
    schedule = Schedule.from_arrays(
        positions=POSITIONS,
        times=times,
        rabi=rabi,
        detuning=detuning,
        phase=phase,
        local_detuning=local,
        pattern=pattern,
        c6=c6,
    )
    exact = atoms.integrate(
        atoms.van_der_waals(POSITIONS, c6), times, rabi, detuning + np.outer(local, pattern), phase
    )
    for tolerance in 1e-3, 1e-7:
        assert np.linalg.norm(schedule.evolve(tolerance=tolerance) - exact) < tolerance
    assert_allclose(schedule.evolve(steps=12, engine="xla"), schedule.evolve(steps=12), atol=1e-12)


def test_gradients_reach_positions_times_and_pulses():
    point = {
        "positions": POSITIONS,
        "times": np.array([0, 0.2, 0.7]),
        "rabi": np.array([0, 9.0, 0]),
        "detuning": np.array([-5.0, 0, 8]),
    }
    direction = jax.tree.map(lambda array: np.random.default_rng(1).normal(size=array.shape) / 10, point)

    def density(arrays):
        return Schedule.from_arrays(**arrays).densities(steps=16)[2]

    along = sum(np.vdot(slope, direction[name]) for name, slope in jax.grad(density)(point).items())
    assert abs(along) > 1e-3
    assert_allclose(along, dense.slope(density, point, direction), atol=1e-7)
    with pytest.raises(ValueError, match="pass `steps=`"):
        jax.jit(Schedule.evolve)(Schedule.from_arrays(**point))


def test_an_empty_site_takes_no_part():
    pulse = {"times": [0, 0.2, 0.7], "rabi": [0, 9.0, 0], "detuning": 3.0}
    sparse = Schedule.from_arrays(positions=POSITIONS, filling=[1, 0, 1], **pulse).evolve(steps=16)
    pair = atoms.integrate(
        atoms.van_der_waals(POSITIONS[::2]),
        pulse["times"],
        np.c_[pulse["rabi"], pulse["rabi"]],
        np.full((3, 2), 3),
        np.zeros(3),
    )
    assert_allclose(np.reshape(sparse, (2, 2, 2))[:, 0].ravel(), pair, atol=1e-6)


def pulser_sequence(kind):
    sequence = pulser.Sequence(
        pulser.Register(dict(zip("abc", POSITIONS * (2 if kind == "mw_global" else 1), strict=True))),
        pulser.MockDevice,
    )
    sequence.declare_channel("all", kind)
    sequence.delay(16, "all")
    sequence.add(pulser.Pulse(pulser.BlackmanWaveform(300, 2.0), pulser.RampWaveform(300, -6, 9), 0.4), "all")
    sequence.add(pulser.Pulse.ConstantPulse(200, 5.0, -3.0, 1.7), "all")
    if kind != "mw_global":
        sequence.declare_channel("one", kind.replace("global", "local"), initial_target="b")
        sequence.add(pulser.Pulse.ConstantPulse(100, 8.0, 2.0, 0.9), "one")
    sequence.delay(140, "all")
    return sequence


@pytest.mark.parametrize(
    ("kind", "one"), [("rydberg_global", "r"), ("raman_global", "h"), ("mw_global", "d")]
)
def test_pulser_sequences_match_pulsers_emulator(kind, one):
    sequence = pulser_sequence(kind)
    state = (
        QutipBackendV2(sequence, config=QutipConfig(observables=[pulser.backend.StateResult()]))
        .run()
        .state[-1]
    )
    theirs = state.to_qobj().full().ravel()[:: -1 if state.eigenstates[0] == one else 1]
    ours = rydberg.simulate(sequence)
    assert ours.dtype == np.complex128
    assert_allclose(abs(ours) ** 2, abs(theirs) ** 2, atol=1e-3)
    assert abs(np.vdot(ours, theirs)) > 1 - 1e-4


def test_shelving_sequences_are_refused_by_name():
    sequence = pulser_sequence("rydberg_global")
    sequence.declare_channel("raman", "raman_local", initial_target="a")
    sequence.add(pulser.Pulse.ConstantPulse(100, 1.0, 0, 0), "raman")
    with pytest.raises(ValueError, match="shelving"):
        rydberg.simulate(sequence)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"positions": [[0, 0], [0, 0]]}, ValueError, "shares its position"),
        ({"times": [1, 0]}, ValueError, "never fall"),
        ({"rabi": [1, 2, 3]}, ValueError, "`rabi` must have one of the shapes"),
        ({"pattern": [1, 1]}, ValueError, "only together"),
        ({"positions": [[0, 0], [5e-6, 0]]}, ValueError, "um"),
        ({"positions": np.c_[10 * np.arange(50), np.zeros(50)]}, TooLargeError, "50 atoms"),
    ],
)
def test_bad_schedules_are_named(change, error, message):
    with pytest.raises(error, match=message):
        Schedule.from_arrays(**{"positions": [[0, 0], [6, 0]], "times": [0, 1], "rabi": 1} | change).evolve()


def test_the_mapping_has_the_reference_values_and_goes_both_ways():
    arrays = {
        "couplings": [[[0.5, 0.25], [0.75, 1]]],
        "detuning": [[0.3, -0.2]],
        "drive": [[0.7, 0.4]],
        "input_drive": [[0.1, 0.2]],
    }
    model = Perceptron.from_arrays(angles=np.zeros((1, 2, 4, 3)), taus=[1], **arrays)
    mapped = rydberg.to_rydberg(model)
    assert_allclose(mapped.detuning, [[2.5, 2.5, 0.9, 3.9]])
    assert_allclose(mapped.offset, [-2.4])
    hamiltonian = atoms.fields(np.array(mapped.rabi[0]), np.array(mapped.detuning[0]))
    hamiltonian += sum(
        float(v) * atoms.number(4, 2 + m) @ atoms.number(4, i)
        for (m, i), v in np.ndenumerate(mapped.interactions[0])
    )
    assert_allclose(
        expm(-1j * hamiltonian), np.exp(2.4j) * dense.perceptron_unitaries(model.arrays())[0], atol=1e-12
    )
    jax.tree.map(assert_allclose, rydberg.from_rydberg(*mapped, taus=[1]).arrays(), model.arrays())


def test_unbalanced_detunings_become_rotations_or_are_refused():
    given = [[[2.0]]], [[0, 1.0]], [[0.3, 0.7]]
    wanted = expm(
        -0.8j * (atoms.fields(given[1][0], given[2][0]) + 2 * atoms.number(2, 0) @ atoms.number(2, 1))
    )
    found = dense.perceptron_unitaries(rydberg.from_rydberg(*given, taus=[0.8]).arrays())[0]
    assert abs(np.vdot(wanted, found)) == pytest.approx(4)
    with pytest.raises(ValueError, match="half the sum"):
        rydberg.from_rydberg(*given, taus=[0.8, 1])


def test_driven_inputs_match_dense_exponentials_and_their_gradient():
    rng = np.random.default_rng(0)
    arrays, states = (
        random_arrays(2, 2, 2) | {"input_drive": rng.normal(size=(2, 2))},
        dense.random_states(rng, 2, 2),
    )
    assert_allclose(
        Perceptron.from_arrays(**arrays).evolve(states), dense.run_perceptron(arrays, states), atol=1e-9
    )
    direction = jax.tree.map(lambda array: rng.normal(size=array.shape), arrays)
    gradient = jax.grad(lambda arrays: Perceptron.from_arrays(**arrays).expect(states)[..., 0].sum())(arrays)
    exact = dense.slope(
        lambda arrays: dense.means(dense.run_perceptron(arrays, states), [dense.pauli(4, {2: "Z"})]).sum(),
        arrays,
        direction,
    )
    assert_allclose(sum(np.vdot(gradient[name], direction[name]) for name in arrays), exact, atol=1e-7)


def test_too_few_steps_fail_and_training_plans_again():
    model = Perceptron.from_arrays(**random_arrays(1, 1, 1), input_drive=[[1.0]], tolerance=1e-4)
    with pytest.raises(ValueError, match="do not reach the tolerance"):
        replace(model, steps=1, couplings=20 * model.couplings).expect(np.eye(2)).block_until_ready()
    grown = train(
        model,
        lambda model: model.expect(np.eye(2)).mean() - 5 * model.drive.sum(),
        optimizer="sgd",
        learning_rate=1,
        epochs=3,
    ).model
    assert grown.planned().steps > 3 * model.planned().steps


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_cross_talk_matches_the_dense_hamiltonian(n_outputs):
    n, arrays = 2 + n_outputs, random_arrays(2, n_outputs, 2)
    arrays["couplings"] = abs(arrays["couplings"]) / 2 + 0.3
    placed = RydbergPerceptron.from_perceptron(Perceptron.from_arrays(**arrays), compensate=False)
    assert_allclose(placed.ideal().couplings, arrays["couplings"], atol=1e-6)
    mapped, states = (
        jax.tree.map(np.array, rydberg.to_rydberg(placed.ideal())),
        dense.random_states(np.random.default_rng(0), 3, 2),
    )
    final = layered(
        arrays,
        lambda k: (
            atoms.fields(mapped.rabi[k], mapped.detuning[k])
            + atoms.van_der_waals(np.array(placed.positions[k]))
        ),
        states,
    )
    assert_allclose(
        placed.expect(states), dense.means(final, [dense.pauli(n, {q: "Z"}) for q in range(2, n)]), atol=1e-6
    )


def test_signs_come_from_flips_and_cross_talk_spares_one_layer():
    model = Perceptron.from_arrays(**random_arrays(5, 1, 1) | {"couplings": [[[1, -0.7, 0.4, -0.9, 0.8]]]})
    states = dense.random_states(np.random.default_rng(0), 3, 5)
    assert_allclose(RydbergPerceptron.from_perceptron(model).expect(states), model.expect(states), atol=1e-12)
    with pytest.raises(ValueError, match="cannot give these signs"):
        RydbergPerceptron.from_perceptron(
            Perceptron.from_arrays(**random_arrays(2, 2, 1) | {"couplings": [[[1, 1], [1, -1]]]})
        )


@pytest.mark.parametrize(
    ("size", "species", "plain", "compensated"),
    [(3, "Rb70", 1.3e-3, 2.6e-4), (5, "Rb70", 0.215, 0.044), (8, "paper", 0.1263936, 0.0255007)],
)
def test_equal_couplings_give_the_rings_of_the_errata(size, species, plain, compensated):
    placement = rydberg.place([0.25] * size, species=species)
    assert placement.mismatch < 1e-12
    assert (placement.infidelity(), placement.infidelity(compensated=True)) == pytest.approx(
        (plain, compensated), rel=0.02
    )


def test_moving_inputs_give_any_couplings_with_little_cross_talk():
    couplings = np.random.default_rng(0).uniform(0.2, 1, (3, 6))
    fixed, moving = rydberg.place(couplings), rydberg.place(couplings, moving=True)
    assert moving.positions.shape == (18, 9, 2)
    assert moving.mismatch < 1e-3 < fixed.mismatch
    assert moving.infidelity(compensated=True) < 0.01 < fixed.infidelity()


def test_flip_flop_perceptrons_match_dense_exponentials():
    arrays, states = random_arrays(2, 1, 2), dense.random_states(np.random.default_rng(0), 2, 2)

    def exchange(i, j):
        return dense.pauli(3, {i: "X", j: "X"}) + dense.pauli(3, {i: "Y", j: "Y"})

    def own(layer):
        return arrays["drive"][layer, 0] * dense.pauli(3, {2: "X"}) - arrays["detuning"][
            layer, 0
        ] * dense.pauli(3, {2: "Z"})

    model = Perceptron.from_arrays(**arrays, tolerance=1e-6)
    exact = layered(
        arrays,
        lambda k: own(k) + sum(arrays["couplings"][k, 0, i] * exchange(i, 2) for i in range(2)),
        states,
    )
    assert_allclose(FlipFlopPerceptron(model).evolve(states), exact, atol=1e-6)

    placed = FlipFlopPerceptron.on_magic_line(model, offsets=[-12, 12], outputs=[[20, -6]])
    sites, static = np.array(placed.positions()), 0
    for i, j in (0, 1), (0, 2), (1, 2):
        r = np.linalg.norm(sites[i] - sites[j])
        coupling = 19071.45 * (1 - 3 * ((sites[i, 0] - sites[j, 0]) / r) ** 2) / (2 * r**3)
        assert (abs(coupling) < 1e-12) == (j == 1)
        static = (
            static
            + coupling * exchange(i, j)
            + 865723.02 / r**6 * (np.eye(8) - atoms.number(3, i)) @ (np.eye(8) - atoms.number(3, j))
        )
    assert_allclose(placed.evolve(states), layered(arrays, lambda k: own(k) + static, states), atol=1e-6)
