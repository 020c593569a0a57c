"""Both engines on random programs of all three operations."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest

import dense
from programs import assert_trees_close, mixed_loss, normalised, random_case, results_and_gradients
from qperceptron import Perceptron
from qperceptron.engines import kernel, xla
from qperceptron.engines.kernel import bridge, schedule, simd
from qperceptron.engines.kernel.job import READ
from qperceptron.engines.kernel.tape import Tape
from qperceptron.engines.program import PauliString

ENGINES = pytest.mark.parametrize("engine", [kernel, xla], ids=["kernel", "xla"])


@pytest.mark.parametrize(
    ("engine", "seed"), [*((kernel, k) for k in range(18)), *((xla, k) for k in range(6))]
)
def test_random_programs_match_dense_matrices(engine, seed):
    rng, program, states, letters, strings = random_case(seed)
    matrices = [dense.pauli(program.n_qubits, word) for word in letters]

    def reference(point):
        final = dense.run_program(normalised(point[0]), point[1])
        return dense.means(final, matrices), final

    results, gradients = results_and_gradients(engine, program, states, strings)
    assert_trees_close(results, reference((program, states)), 1e-12)

    direction = (
        jax.tree.map(lambda a: rng.normal(size=a.shape), program),
        dense.random_states(rng, len(states), program.n_inputs),
    )
    ours = sum(jax.tree.leaves(jax.tree.map(lambda g, d: (g * d).real.sum(), gradients, direction)))
    theirs = dense.slope(lambda point: mixed_loss(*reference(point), np), (program, states), direction, 1e-4)
    assert ours == pytest.approx(theirs, abs=1e-8)


@pytest.mark.parametrize(
    ("seed", "n_inputs", "n_outputs", "n_states"),
    [
        (0, 7, 2, 37),
        (1, 9, 1, 5),
        (2, 10, 3, 3),
        (3, 13, 1, 3),
        (4, 15, 0, 2),
        (5, 17, 1, 2),
        pytest.param(8, 18, 1, 1, marks=pytest.mark.slow),
    ],
)
def test_kernel_matches_xla_across_chunks_blocks_and_threads(seed, n_inputs, n_outputs, n_states):
    _, program, states, _, strings = random_case(seed, n_inputs, n_outputs, n_states)
    expected = results_and_gradients(xla, program, states, strings)
    assert_trees_close(results_and_gradients(kernel, program, states, strings), expected, 1e-10)

    single = jax.tree.map(lambda a: a.astype(np.float32), program), states.astype(np.complex64)
    (values, amplitudes), gradients = results_and_gradients(kernel, *single, strings)
    assert (values.dtype, amplitudes.dtype) == (np.float32, np.complex64)
    assert_trees_close((values, amplitudes), expected[0], 1e-5)
    assert_trees_close(gradients, expected[1], 5e-4)


@pytest.mark.parametrize(
    ("n_inputs", "n_outputs", "n_layers", "n_times", "n_states", "measured", "settings"),
    [
        (2, 1, 1, 1, 1, [0], {}),
        (1, 2, 1, 3, 2, [1, 0], {}),
        (3, 3, 2, 4, 600, [2, 0], {}),
        (9, 2, 2, 4, 5, [1], {"_BYTES_PER_ROUND": 1, "_GROUP_BYTES": 1, "_SMALL_GROUP": 1}),
        (9, 2, 2, 3, 2, [0, 1], {"_SHARED_STATE_BYTES": 1, "_BYTES_PER_THREAD": 1}),
    ],
)
def test_last_pulses_fold_into_the_measurement(
    n_inputs, n_outputs, n_layers, n_times, n_states, measured, settings, monkeypatch
):
    for name, value in settings.items():
        monkeypatch.setattr(schedule, name, value)
    taus = np.linspace(0.3, 1, n_times)
    program = Perceptron.random(n_inputs, n_outputs, n_layers, taus=taus, angle_scale=1, seed=0).program()
    strings = tuple(PauliString(frozenset(), frozenset({n_inputs + output})) for output in measured)
    states = dense.random_states(np.random.default_rng(0), n_states, n_inputs)
    assert READ in Tape(program, strings, np.dtype(float)).forward(save=True)["code"]
    expected = results_and_gradients(xla, program, states, strings)
    assert_trees_close(results_and_gradients(kernel, program, states, strings), expected, 1e-10)


@pytest.mark.parametrize("n_inputs", [3, 16])
def test_gates_that_flip_every_qubit_do_not_overflow(n_inputs):
    _, program, states, _, strings = random_case(2, n_inputs, 1, 1, special=1.0)
    expected = results_and_gradients(xla, program, states, strings)
    assert_trees_close(results_and_gradients(kernel, program, states, strings), expected, 1e-10)
    single = jax.tree.map(lambda a: a.astype(np.float32), program), states.astype(np.complex64)
    assert_trees_close(results_and_gradients(kernel, *single, strings), expected, 5e-4)


@pytest.mark.parametrize("seed", range(4))
def test_gradient_is_the_same_when_final_states_are_recomputed(seed, monkeypatch):
    _, program, states, _, strings = random_case(seed)
    expected = results_and_gradients(kernel, program, states, strings)
    monkeypatch.setattr(bridge, "_MAX_SAVED_BYTES", 0)
    bridge._plan.cache_clear()
    assert_trees_close(results_and_gradients(kernel, program, states, strings), expected, 1e-12)
    bridge._plan.cache_clear()


@pytest.mark.parametrize("split_states", [False, True])
@pytest.mark.parametrize("threads", [1, 3, 7])
@pytest.mark.parametrize("seed", [1, 2])
def test_any_number_of_threads_gives_the_same_result(seed, threads, split_states, monkeypatch):
    _, program, states, _, strings = random_case(seed, 9, 1, 5)
    expected = results_and_gradients(kernel, program, states, strings)
    monkeypatch.setattr(schedule, "n_threads", lambda: threads)
    monkeypatch.setattr(schedule, "_BYTES_PER_THREAD", 1)
    monkeypatch.setattr(schedule, "_SHARED_STATE_BYTES", 1 if split_states else 1 << 40)
    assert_trees_close(results_and_gradients(kernel, program, states, strings), expected, 1e-11)


@pytest.mark.slow
@pytest.mark.skipif(simd.VECTOR_BYTES == 32, reason="The other tests already use narrow vectors.")
def test_narrow_vectors_pass_these_tests_too():
    command = [sys.executable, "-m", "pytest", __file__]
    result = subprocess.run(
        command, env=os.environ | {"NUMBA_ENABLE_AVX": "0"}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout
