"""Random programs of all three operations, and what engines make of them."""

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose

import dense
from qperceptron.engines.program import ConditionalRotation, Diagonal, PauliString, Program, Rotation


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
