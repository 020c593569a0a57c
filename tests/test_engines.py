"""Both engines on random programs of all three operations."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dense
from qperceptron import Perceptron
from qperceptron.engines import kernel, xla
from qperceptron.engines.kernel import bridge, schedule, simd
from qperceptron.engines.kernel.job import READ
from qperceptron.engines.kernel.tape import Tape
from qperceptron.engines.program import ConditionalRotation, Diagonal, PauliString, Program, Rotation

ENGINES = pytest.mark.parametrize("engine", [kernel, xla], ids=["kernel", "xla"])


def random_gates(rng, shape, special=0.3):
    """Random gates; a share of them are diagonal, flips, or close to either."""
    gates = rng.normal(size=(*shape, 2, 2))
    small = rng.choice([0, 1e-9, 1e-4, 1e-2], shape)[..., None, None]
    shrunk = (rng.random(shape) < special)[..., None, None] & (
        rng.integers(2, size=shape)[..., None, None] == [[0], [1]]
    )
    gates = np.where(shrunk, small * gates, gates).reshape(*shape, 4)
    return gates / np.linalg.norm(gates, axis=-1, keepdims=True)


def random_program(rng, n_inputs, n_outputs, n_states, n_times, per_state, special=0.3):
    n = n_inputs + n_outputs

    def lead(repeats):
        return repeats, rng.choice([1, n_states]) if per_state else 1, rng.choice([1, n_times])

    def operation(kind, repeats):
        if kind == 0:
            return Rotation(random_gates(rng, (*lead(repeats), n), special))
        if kind == 1 and n_outputs:
            targets = rng.choice(range(n_inputs, n), rng.integers(1, n_outputs + 1), replace=False).tolist()
            controls = [q for q in rng.permutation(n).tolist() if q not in targets and rng.random() < 0.8]
            shapes = (len(targets), len(controls)), (len(targets),), (len(targets),), ()
            arrays = [rng.normal(size=(*lead(rng.choice([1, repeats])), *shape)) for shape in shapes]
            return ConditionalRotation(*arrays, tuple(controls), tuple(targets))
        terms = tuple(tuple(rng.choice(n, min(n, size), replace=False).tolist()) for size in (0, 1, 1, 2, 2))
        return Diagonal(rng.normal(size=(*lead(repeats), len(terms))), rng.normal(size=lead(repeats)), terms)

    body = tuple(operation(kind, 2) for kind in rng.permutation([0, 1, 1, 2]))
    blocks = ((operation(0, 1),), body, (operation(rng.integers(3), 1),))
    return Program(blocks, n_inputs, n_outputs)


def random_strings(rng, qubits, alphabet="IXYZ"):
    letters = [dict(zip(qubits, rng.choice(list(alphabet), len(qubits)), strict=True)) for _ in range(3)]

    def having(word, kinds):
        return frozenset(qubit for qubit, letter in word.items() if letter in kinds)

    return letters, tuple(PauliString(having(word, "XY"), having(word, "YZ")) for word in letters)


def normalised(program):
    def unit(op):
        if isinstance(op, Rotation):
            return Rotation(op.gates / (op.gates**2).sum(-1, keepdims=True) ** 0.5)
        return op

    return Program(
        tuple(tuple(map(unit, block)) for block in program.blocks), program.n_inputs, program.n_outputs
    )


def random_case(seed, n_inputs=None, n_outputs=None, n_states=None, special=0.3):
    rng = np.random.default_rng(seed)
    n_inputs = n_inputs or int(rng.integers(1, 5))
    n_outputs = int(rng.integers(0, 3)) if n_outputs is None else n_outputs
    n_states = n_states or int(rng.integers(1, 4))
    program = random_program(rng, n_inputs, n_outputs, n_states, rng.integers(1, 4), seed % 2, special)
    # Strings that skip the inputs, or only read their signs, take shortcuts.
    qubits = range(n_inputs if seed % 3 == 0 else 0, n_inputs + n_outputs)
    letters, strings = random_strings(rng, qubits, "IZ" if seed % 3 == 1 else "IXYZ")
    return rng, program, dense.random_states(rng, n_states, n_inputs), letters, strings


def mixed_loss(values, amplitudes, xp=jnp):
    weights = np.cos(np.arange(amplitudes.size)).reshape(amplitudes.shape).astype(values.dtype)
    return xp.sin(values + 0.3).sum() + (weights * (amplitudes.real + 2 * amplitudes.imag)).sum()


def results_and_gradients(engine, program, states, strings):
    def loss(program, states):
        program = normalised(program)
        results = engine.expect(program, states, strings), engine.evolve(program, states)
        return mixed_loss(*results), results

    gradients, results = jax.jit(jax.grad(loss, (0, 1), has_aux=True))(program, states)
    return results, gradients


def assert_trees_close(ours, theirs, atol):
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert_allclose(a, b, atol=atol, rtol=0, equal_nan=False)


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
