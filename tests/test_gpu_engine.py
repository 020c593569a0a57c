"""The GPU kernel against the CPU's. Without a card, the same instructions run imitated on the CPU."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dense
from programs import assert_trees_close, random_case, results_and_gradients
from qperceptron import Perceptron
from qperceptron.engines import gpu, kernel
from qperceptron.engines.gpu import bridge, compiler, launching
from qperceptron.engines.gpu.instructions import Variant
from qperceptron.engines.gpu.layouts import Layout
from qperceptron.engines.gpu.plan import Plan
from qperceptron.engines.program import PauliString

SLOW = pytest.mark.slow


def on_cpu(*job):
    with jax.default_device(jax.devices("cpu")[0]):
        return results_and_gradients(kernel, *job)


def z_on(*qubits):
    return tuple(PauliString(frozenset(), frozenset({qubit})) for qubit in qubits)


@pytest.mark.parametrize(
    ("seed", "n_inputs", "n_outputs", "n_states"),
    [
        (0, 2, 1, 3),
        (1, 3, 2, 2),
        (4, 9, 5, 2),
        pytest.param(7, 13, 0, 3, marks=SLOW),
        pytest.param(5, 8, 2, 5, marks=SLOW),
        pytest.param(10, 19, 2, 1, marks=SLOW),
        pytest.param(13, 1, 13, 2, marks=SLOW),
    ],
)
def test_random_programs_match_the_cpu_kernel(seed, n_inputs, n_outputs, n_states):
    _, program, states, _, strings = random_case(seed, n_inputs, n_outputs, n_states)
    expected = on_cpu(program, states, strings)
    assert_trees_close(results_and_gradients(gpu, program, states, strings), expected, 1e-10)


def test_single_precision_survives_gates_that_flip_every_qubit():
    _, program, states, _, strings = random_case(1, 6, 1, 2, special=1.0)
    single = jax.tree.map(lambda a: a.astype(np.float32), program), states.astype(np.complex64)
    ours = results_and_gradients(gpu, *single, strings)
    assert ours[0][0].dtype == np.float32
    assert_trees_close(ours, on_cpu(program, states, strings), 1e-4)


def test_vmap_few_blocks_and_any_order_of_threads(monkeypatch):
    monkeypatch.setattr(bridge, "_MOST_BLOCKS", 3)
    model = Perceptron.random(11, 2, 2, taus=[0.4, 1], angle_scale=1, seed=0)
    models = jax.tree.map(lambda array: np.stack([array, 0.5 * array]), model)
    states = dense.random_states(np.random.default_rng(0), 3, 11)
    strings = z_on(*range(13), *range(5))  # more than one round of sums

    def step(engine):
        def loss(models):
            values = jax.vmap(lambda model: engine.expect(model.program(), states, strings))(models)
            return (np.arange(18.0).reshape(1, 1, 1, -1) * values).sum()

        return jax.jit(jax.value_and_grad(loss))

    ours = step(gpu)
    first = jax.block_until_ready(ours(models))
    assert_trees_close(first, step(kernel)(models), 1e-10)
    monkeypatch.setattr(launching, "thread_shuffle", lambda variant: variant.n_threads - 1)
    assert_trees_close(ours(models), first, 0)


def test_the_gradient_holds_two_states_at_any_depth():
    states = jax.ShapeDtypeStruct((1, 2**21), complex)
    for n_layers in 2, 32:
        step = jax.jit(jax.grad(lambda model, states: gpu.expect(model.program(), states, z_on(21)).sum()))
        memory = step.lower(Perceptron.random(21, n_layers=n_layers), states).compile().memory_analysis()
        assert 2 <= memory.temp_size_in_bytes / (16 << 22) < 3


def test_two_tiles_take_one_pass_for_each_layer():
    program = Perceptron.random(14, n_layers=6).program()
    assert len(Plan(program, [frozenset({14})], np.dtype(float)).passes) == 7


@pytest.mark.parametrize(("dtype", "n_together"), [(np.float64, 8), (np.float32, 16)])
@pytest.mark.parametrize("window", [(0, 1, 2, 3), (10, 9, 8, 7), (0, 5, 1, 2)])
def test_a_layout_covers_its_tile_without_bank_conflicts(dtype, n_together, window):
    row = Layout.of(window, list(range(11)), 11, np.dtype(dtype)).row(np.dtype(dtype))
    cells = np.array(row[8 : 8 + 128])
    assert_allclose(
        np.sort(cells.reshape(-1, n_together) % n_together), np.indices((128 // n_together, n_together))[1]
    )
    for stride in row[:4]:
        cells = np.r_[cells, cells ^ stride]
    assert sorted(cells) == list(range(2048))


def test_ptx_is_made_without_a_card():
    ptx = compiler.for_card(Variant(np.dtype(float), 128, backward=True))
    assert f".entry {compiler.NAME}" in ptx
    assert ".local" not in ptx  # every amplitude stays in a register
    assert ".extern .func" not in ptx  # the driver links no library
