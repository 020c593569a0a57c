import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dense
from qperceptron import DensityMatrices, PauliSum, Perceptron, ProductStates, TooLargeError

ENGINES = pytest.mark.parametrize("engine", ["kernel", "xla"])


def random_arrays(rng, n_inputs, n_outputs, n_layers, n_times):
    return {
        "angles": rng.uniform(-np.pi, np.pi, (n_layers, 2, n_inputs + n_outputs, 3)),
        "couplings": rng.normal(size=(n_layers, n_outputs, n_inputs)),
        "detuning": rng.normal(size=(n_layers, n_outputs)),
        "drive": rng.normal(size=(n_layers, n_outputs)),
        "taus": rng.uniform(0.1, 1.5, n_times),
    }


def case(seed=0, shape=(3, 2, 2, 2), n_states=3):
    rng = np.random.default_rng(seed)
    arrays = random_arrays(rng, *shape)
    return arrays, Perceptron.from_arrays(**arrays), dense.random_states(rng, n_states, shape[0])


def dense_z(arrays, states):
    _, n_outputs, n_inputs = arrays["couplings"].shape
    n = n_inputs + n_outputs
    return dense.means(
        dense.run_perceptron(arrays, states), [dense.pauli(n, {q: "Z"}) for q in range(n_inputs, n)]
    )


def errors_against_dense(arrays, states, engine, rng):
    """The largest error in values and amplitudes, and in the slope along each parameter array."""
    model = Perceptron.from_arrays(**arrays)
    value_error = max(
        abs(model.expect(states, engine=engine) - dense_z(arrays, states)).max(),
        abs(model.evolve(states, engine=engine) - dense.run_perceptron(arrays, states)).max(),
    )
    weights = rng.normal(size=(len(states), len(model.taus), model.n_outputs))
    gradient = jax.jit(jax.grad(lambda model: (weights * model.expect(states, engine=engine)).sum()))(model)
    slope_errors = []
    for name, array in arrays.items():
        direction = rng.normal(size=array.shape)
        expected = dense.slope(
            lambda value, name=name: (weights * dense_z({**arrays, name: value}, states)).sum(),
            array,
            direction,
            2e-4,
        )
        slope_errors.append(abs((getattr(gradient, name) * direction).sum() - expected))
    return float(value_error), float(np.max(slope_errors))


def random_problem(seed, zeroed=()):
    rng = np.random.default_rng(seed)
    arrays = random_arrays(rng, *map(int, rng.integers(1, [5, 3, 4, 4])))
    arrays |= {name: 0 * arrays[name] for name in zeroed}
    return arrays, dense.random_states(rng, rng.integers(1, 6), arrays["couplings"].shape[2]), rng


FIELDS = "couplings", "detuning", "drive"


@ENGINES
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "zeroed", [(), FIELDS, ("drive",), ("angles",), ("angles", "taus", *FIELDS)], ids=str
)
def test_values_and_gradients_match_dense_exponentials(engine, seed, zeroed):
    arrays, states, rng = random_problem(seed, zeroed)
    value_error, slope_error = errors_against_dense(arrays, states, engine, rng)
    assert value_error < 1e-10
    assert slope_error < 1e-7


@ENGINES
def test_long_strong_pulses_stay_exact(engine):
    arrays, _, states = case()
    arrays |= {"drive": 50 * arrays["drive"], "taus": np.array([50.0, -3.0])}
    final = Perceptron.from_arrays(**arrays).evolve(states, engine=engine)
    assert_allclose(final, dense.run_perceptron(arrays, states), atol=1e-10)


@ENGINES
def test_qubit_0_is_the_most_significant_bit(engine):
    model = Perceptron.from_arrays(
        angles=np.zeros((1, 2, 3, 3)), couplings=[[[1, 0]]], detuning=[[1]], drive=[[np.pi / 2]], taus=[1]
    )
    assert_allclose((1 - model.expect(np.eye(4), engine=engine).ravel()) / 2, [1, 1, 0.121, 0.121], atol=5e-4)


@pytest.mark.parametrize("couplings", [(0.0, 0.0), (1.0, -1.0)])
def test_hessian_is_right_where_the_rate_vanishes(couplings):
    arrays, _, states = case(shape=(2, 1, 1, 1))

    def with_fields(x):
        return {**arrays, "couplings": x[None, None, :2], "detuning": x[None, 2:3], "drive": x[None, 3:]}

    def value(x, engine):
        return Perceptron.from_arrays(**with_fields(x)).expect(states, engine=engine).sum()

    point, gradient = np.array([*couplings, 0, 0]), jax.jit(jax.grad(value), static_argnums=1)
    expected = [dense.slope(lambda x: gradient(x, "kernel"), point, axis) for axis in np.eye(4)]
    assert_allclose(jax.hessian(value)(point, "xla"), expected, atol=1e-8)
    slopes = [dense.slope(lambda x: dense_z(with_fields(x), states).sum(), point, axis) for axis in np.eye(4)]
    assert_allclose(jax.jacfwd(value)(point, "xla"), slopes, atol=1e-8)


@pytest.mark.parametrize("derivative", [jax.hessian, jax.jacfwd])
def test_kernel_names_the_engine_for_other_derivatives(derivative):
    _, model, states = case()
    with pytest.raises(ValueError, match='engine="xla"'):
        derivative(lambda model: model.expect(states).sum())(model)


@ENGINES
def test_product_and_mixed_states(engine):
    arrays, model, states = case()
    qubits = dense.random_states(np.random.default_rng(1), 6, 1).reshape(2, 3, 2)
    vectors = np.array([np.kron(np.kron(a, b), c) for a, b, c in qubits])
    assert_allclose(model.expect(ProductStates(qubits), engine=engine), dense_z(arrays, vectors), atol=1e-12)

    shares = np.array([0.2, 0.3, 0.5])
    mixed = DensityMatrices(np.einsum("s,si,sj->ij", shares, states, states.conj())[None])
    final = dense.run_perceptron(arrays, states)
    expected = np.einsum("s,sti,stj->tij", shares, final, final.conj())
    assert_allclose(model.evolve(mixed, engine=engine)[0], expected, atol=1e-12)

    def mean(model, states, shares):
        return (
            shares[:, None, None] * model.expect(states, observables=["Y0 X4", "Z3"], engine=engine)
        ).sum()

    ours, theirs = (
        jax.value_and_grad(mean)(model, *each) for each in [(mixed, np.ones(1)), (states, shares)]
    )
    assert eqx.tree_equal(ours, theirs, atol=1e-12, rtol=1e-12)


@ENGINES
def test_pauli_sums_on_any_qubits(engine):
    arrays, model, states = case()
    observables = ["Y1", "XIZIY", {"X0 Y3": 0.5, "Y3 X0": 1, "I": -2.0, "Z2": 3}, PauliSum("Z4")]
    matrices = [
        dense.pauli(5, {1: "Y"}),
        dense.pauli(5, {0: "X", 2: "Z", 4: "Y"}),
        1.5 * dense.pauli(5, {0: "X", 3: "Y"}) - 2 * np.eye(32) + 3 * dense.pauli(5, {2: "Z"}),
        dense.pauli(5, {4: "Z"}),
    ]
    expected = dense.means(dense.run_perceptron(arrays, states), matrices)
    assert_allclose(model.expect(states, observables=observables, engine=engine), expected, atol=1e-12)
    operators = model.effective_operators(observables, engine=engine)
    assert_allclose(np.einsum("bi,tkij,bj->btk", states.conj(), operators, states), expected, atol=1e-12)
    slope = jax.grad(lambda c: model.expect(states, observables={"Y1": c, "Z0": 1.0}, engine=engine).sum())(
        0.3
    )
    assert slope == pytest.approx(expected[..., 0].sum(), abs=1e-12)


def total(model, states, engine):
    return jnp.sin(model.expect(states, engine=engine)).sum()


def stacked(trees):
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


@ENGINES
@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
def test_vmap_equals_a_loop(engine, axes):
    _, models, batches = zip(*(case(seed) for seed in range(3)), strict=True)
    step = jax.jit(jax.value_and_grad(lambda model, states: total(model, states, engine), (0, 1)))
    pairs = [(models[k if axes[0] == 0 else 0], batches[k if axes[1] == 0 else 0]) for k in range(3)]
    arguments = [
        stacked(group) if axis == 0 else group[0] for group, axis in zip((models, batches), axes, strict=True)
    ]
    expected = stacked([step(*pair) for pair in pairs])
    assert eqx.tree_equal(jax.vmap(step, axes)(*arguments), expected, atol=1e-12, rtol=1e-12)


def test_nested_vmap_jacobians_and_scan_agree_between_engines():
    _, models, batches = zip(*(case(seed) for seed in range(2)), strict=True)

    def results(engine):
        def grid(models):
            row = jax.vmap(lambda model, states: total(model, states, engine), (None, 0))
            return jax.vmap(row, (0, None))(models, stacked(batches))

        def descend(model, states):
            value, gradient = jax.value_and_grad(total)(model, states, engine)
            return jax.tree.map(lambda p, g: p - 0.1 * g, model, gradient), value

        def through_scan(model):
            return jax.lax.scan(
                lambda sum_, states: (sum_ + total(model, states, engine), None), 0.0, stacked(batches)
            )[0]

        return (
            jax.jit(jax.jacrev(grid))(stacked(models)),
            jax.lax.scan(descend, models[0], stacked(batches)),
            jax.grad(through_scan)(models[0]),
        )

    assert eqx.tree_equal(results("kernel"), results("xla"), atol=1e-11, rtol=1e-11)


@ENGINES
def test_precision_follows_the_jax_setting_and_the_arrays(engine):
    arrays, model, states = case(shape=(3, 1, 50, 1))
    with jax.enable_x64(False):
        single = Perceptron.from_arrays(**arrays)
        values = single.expect(states, engine=engine)
    assert values.dtype == np.float32
    assert_allclose(values, model.expect(states), atol=1e-4)
    assert single.expect(states.astype(np.complex64), engine=engine).dtype == np.float32
    assert single.expect(states, engine=engine).dtype == np.float64


@pytest.mark.parametrize(
    ("name", "across", "summed"),
    [
        ("angles", "qubits", lambda g: g.sum(2, keepdims=True)),
        ("angles", "inputs", lambda g: np.concatenate([g[:, :, :3].sum(2, keepdims=True), g[:, :, 3:]], 2)),
        ("couplings", "layers", lambda g: g.sum(0, keepdims=True)),
        ("couplings", ["inputs", "outputs"], lambda g: g.sum((1, 2), keepdims=True)),
        ("drive", "outputs", lambda g: g.sum(1, keepdims=True)),
    ],
)
def test_a_tied_parameter_collects_the_gradient_of_its_copies(name, across, summed):
    _, model, states = case()
    tied = model.tie(**{name: across})
    tied.check_shapes()
    full = jax.tree.map(np.asarray, tied.arrays())
    assert_allclose(tied.expect(states), dense_z(full, states), atol=1e-12)
    ours, untied = (
        jax.grad(total)(each, states, "kernel") for each in (tied, Perceptron.from_arrays(**full))
    )
    assert_allclose(getattr(ours, name), summed(getattr(untied, name)), atol=1e-12, strict=True)


def test_frozen_entries_have_no_gradient():
    _, model, states = case()
    frozen = model.freeze("taus", couplings=[True, False, False])
    ours, free = (jax.grad(total)(each, states, "kernel") for each in (frozen, model))
    assert not ours.taus.any()
    assert_allclose(ours.couplings, np.asarray(free.couplings) * [0, 1, 1])
    assert_allclose(ours.angles, free.angles)
    assert frozen.unfreeze("taus").trainable().taus.all()
    assert frozen.tie(couplings="layers").trainable().couplings.tolist() == [[[False, True, True]] * 2]


@pytest.mark.parametrize(
    ("states", "message"),
    [
        (np.ones((2, 8)), "row 0 is not normalised: its squared norm is 8"),
        (np.eye(8)[:3] * [[1], [1], [0]], "row 2 is not normalised"),
        (np.eye(8)[:2] * [[1], [np.nan]], "row 1 holds NaN"),
        (np.eye(8)[0], r"states\[None\]"),
        (np.eye(8)[:, :5], r"\(batch, 8\) for 3 inputs, got \(8, 5\). Did you mean `states.T`"),
        (np.zeros((5, 3)), "from_bits"),
        (np.zeros((0, 8)), "no states"),
        ([[1, 0], [1]], "rectangular"),
        ([["a"] * 8], "only numbers"),
        (ProductStates(np.ones((1, 3, 2))), "Qubit 0 in row 0 is not normalised"),
        (ProductStates.from_bits([[0, 1]]), "3 inputs, but the states have 2"),
        (DensityMatrices(np.eye(8)[None]), "trace is 8"),
        (DensityMatrices(np.triu(np.ones((1, 8, 8))) / 8), "not Hermitian"),
        (DensityMatrices(np.diag([2, -1, 0, 0, 0, 0, 0, 0])[None]), "negative eigenvalue"),
    ],
)
def test_bad_states_are_named(states, message):
    with pytest.raises(ValueError, match=message):
        case()[1].expect(states)


def test_batches_end_and_can_be_made_under_jit():
    model, bits = case()[1], jnp.array([[0, 1, 1], [1, 0, 0]])
    assert len(list(ProductStates(jnp.ones((4, 3, 2))))) == 4
    values = jax.jit(lambda model: model.expect(ProductStates.from_bits(bits)))(model)
    assert_allclose(values, model.expect(np.eye(8)[[3, 4]]), atol=1e-12)


def test_frozen_times_can_be_replaced_but_shapes_must_fit():
    _, model, states = case()
    assert eqx.tree_at(lambda m: m.taus, model.freeze("taus"), jnp.ones(5)).expect(states).shape == (3, 5, 2)
    with pytest.raises(ValueError, match="`angles` has shape"):
        eqx.tree_at(lambda m: m.angles, model, model.angles[:, :, :4]).expect(states)


def test_traced_states_are_checked_at_run_time():
    with pytest.raises(RuntimeError, match="not normalised"):
        eqx.filter_jit(case()[1].expect)(jnp.ones((2, 8)))
    with pytest.raises(RuntimeError, match="not normalised"):
        eqx.filter_jit(jax.grad(total))(case()[1], jnp.ones((2, 8)), "kernel")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a, m, s: Perceptron.from_arrays(**{**a, "angles": a["angles"][:, :, :3]}), r"\(2, 2, 5, 3\)"),
        (
            lambda a, m, s: Perceptron.from_arrays(**{**a, "drive": a["drive"] * np.nan}),
            "`drive` must be finite",
        ),
        (lambda a, m, s: Perceptron.from_arrays(**{**a, "taus": 1.0}), "`taus` must have shape"),
        (lambda a, m, s: Perceptron.from_arrays(**{**a, "drive": 1j * a["drive"]}), "must be real"),
        (lambda a, m, s: Perceptron.random(0), "n_inputs"),
        (lambda a, m, s: m.expect(s, engine="tpu"), "`engine` must be one of"),
        (lambda a, m, s: m.expect(s, observables="Z5"), "qubits are 0 to 4"),
        (lambda a, m, s: m.expect(s, observables="Z0 X0"), "twice"),
        (lambda a, m, s: m.expect(s, observables="XX"), "each of the 5 qubits"),
        (lambda a, m, s: m.expect(s, observables={"Z0": 1j}), "must be real"),
        (lambda a, m, s: m.tie(drive="inputs"), "can be tied across"),
        (lambda a, m, s: m.freeze("J"), "no parameter 'J'"),
        (lambda a, m, s: m.freeze(drive=[True] * 3), "must broadcast"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(*case())


@ENGINES
@pytest.mark.parametrize("n_inputs", [40, 256])
def test_a_size_that_cannot_fit_is_refused(engine, n_inputs):
    with pytest.raises(TooLargeError, match=f"{n_inputs} inputs and 1 outputs would need"):
        Perceptron.random(n_inputs).expect(ProductStates.from_bits(np.zeros((1, n_inputs))), engine=engine)


@pytest.mark.parametrize("n_states", [1, 2])
def test_memory_and_compiled_code_do_not_grow_with_depth(n_states):
    states = ProductStates.from_bits(np.zeros((n_states, 16)))

    def compiled(n_layers):
        step = jax.jit(jax.grad(total), static_argnums=2)
        return step.lower(Perceptron.random(16, n_layers=n_layers), states, "kernel").compile()

    shallow, deep = compiled(4), compiled(64)
    growth = deep.memory_analysis().temp_size_in_bytes - shallow.memory_analysis().temp_size_in_bytes
    assert growth < (16 << 17) / 4  # 60 more layers add only their parameters: under a quarter of one state
    assert deep.as_text().count("\n") < 1.5 * shallow.as_text().count("\n")


def test_single_precision_holds_its_floor_or_refuses():
    def pulse(tau):
        arrays = {"couplings": [[[1, 0.5]]], "detuning": [[0.3]], "drive": [[2]], "taus": [tau]}
        return Perceptron.from_arrays(angles=np.zeros((1, 2, 3, 3)), **arrays)

    exact = pulse(200.1).expect(np.eye(4))
    with jax.enable_x64(False):
        assert_allclose(pulse(200.1).expect(np.eye(4)), exact, atol=1e-4)
        with pytest.raises(ValueError, match="too long for single precision"):
            pulse(1e5).unitary()
        with pytest.raises(Exception, match="too long for single precision"):
            jax.jit(lambda model: model.expect(np.eye(4)))(pulse(1e5)).block_until_ready()
