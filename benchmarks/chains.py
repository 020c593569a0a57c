"""The engines past the state vector, on the problems of `qperceptron reproduce scaling`."""

import time
import warnings
from dataclasses import replace

import jax
import numpy as np
import quimb.tensor as qtn
from jax.flatten_util import ravel_pytree
from threadpoolctl import threadpool_limits

from harness import digits, header, row, time_calls
from qperceptron import QPClassifier, datasets
from qperceptron.engines import bands, matrix_product
from qperceptron.experiments.scaling import random_problem
from qperceptron.learn import baseline_accuracies
from qperceptron.model.observables import Measurement

jax.config.update("jax_enable_x64", True)

BONDS = range(64, 161, 8)
REFERENCE_BOND, WANTED = 200, 1e-6
QUIMB_METHODS = "sdc", "src-oversample"  # its fastest here; "zipup" and "fit" take two to four times as long


def expansion(options):
    header("Two layers on one product state", "Inputs", "Seconds", "Gap to the MPS engine", "First call, s")
    for n in 100, 1000, 10000:
        model, states = random_problem(n)
        run = time_calls(lambda model, states: lambda: model.expect(states).item(), model, states)
        other = model.expect(states, engine="mps").item()
        row(n, digits(run.later), f"{abs(run.result - other):.0e}", f"{run.first:.1f}")


def convergence(options):
    model, states = random_problem(64, 4)

    def value_and_gradient(bond):
        def value(model):
            values, lost = model.expect_truncated(states, max_bond=bond)
            return values.sum(), lost.sum()

        (result, lost), gradient = jax.value_and_grad(value, has_aux=True)(model)
        return result, lost, ravel_pytree(gradient)[0]

    header(
        f"Four layers on 64 inputs, against a bond of {REFERENCE_BOND}",
        "Bond",
        "Weight cut",
        "Value",
        "Gradient",
    )
    exact, _, slopes = value_and_gradient(REFERENCE_BOND)
    for bond in 64, 100, 150:
        value, lost, gradient = value_and_gradient(bond)
        row(bond, f"{lost:.1e}", f"{abs(value - exact):.1e}", f"{abs(gradient - slopes).max():.1e}")


def as_mpo(terms):
    """A sum of product operators `(terms, sites, 2, 2)`, with one diagonal bond."""
    inner = [np.einsum("kl,kij->klij", np.eye(len(terms)), each) for each in terms.swapaxes(0, 1)[1:-1]]
    return qtn.MatrixProductOperator([terms[:, 0], *inner, terms[:, -1]], shape="lrud")


def quimb_runner(model, states):
    """It gets our operators, with the last layer folded into the observable, and is not timed making them."""
    layers = bands.Layers.of(model.program())
    layers = layers._replace(rotations=layers.rotations[0], last=layers.last[0], taus=layers.taus[0])
    operators = matrix_product.operators(layers, Measurement.of(None, model.n_inputs, 1).strings)
    pulses, (observable,) = ([as_mpo(terms) for terms in each.each()] for each in operators)

    cutoff = matrix_product.weight_allowed(model.tolerance, observable.L) / model.n_layers / observable.L

    def run(method, bond):
        state = qtn.MPS_product_state([*np.asarray(states.amplitudes[0]), np.array([1, 0j])])
        for pulse in pulses:
            # No state needs more than the exact bond, and a cutoff spares the first layers their zeros.
            limit = min(bond, state.max_bond() * pulse.max_bond())
            options = {"cutoff": cutoff, "cutoff_mode": "rsum2"} | ({} if method == "sdc" else {"seed": 0})
            state = state.gate_with_mpo(pulse, method=method, max_bond=limit, **options)
        return (qtn.expec_TN_1D(state.H, observable, state) / (state.H @ state)).real

    return run


def quimb(options):
    model, states = random_problem(64, 4)

    def ours(_, bond):
        return model.expect_truncated(states, max_bond=bond)[0].item()

    exact = model.expect_truncated(states, max_bond=REFERENCE_BOND)[0].item()
    model = replace(model, tolerance=10 * WANTED)  # so that neither keeps needless bonds in the early layers
    theirs = quimb_runner(model, states)
    runs = {"qperceptron": ours, **dict.fromkeys(QUIMB_METHODS, theirs)}
    warnings.filterwarnings("ignore", ".*kahypar")

    def least_bond(name):
        return next(
            each for bond in BONDS if (each := (bond, abs(runs[name](name, bond) - exact)))[1] <= WANTED
        )

    def seconds(name, threads):
        with threadpool_limits(threads):
            start = time.perf_counter()
            runs[name](name, bonds[name][0])
            return time.perf_counter() - start

    def best_seconds(name):
        """Ours runs as users get it. quimb takes the better of one thread and all."""
        return min(seconds(name, threads) for threads in ([None] if runs[name] is ours else [1, None]))

    bonds = {name: least_bond(name) for name in runs}
    times = np.median([[best_seconds(name) for name in runs] for _ in range(options.rounds)], 0)
    header(
        f"The least bond that reaches {WANTED:g}", "Method", "Bond", "Error", "Seconds", "Ours is faster by"
    )
    for (name, (bond, error)), own in zip(bonds.items(), times, strict=True):
        row(name, bond, f"{error:.1e}", digits(own), f"{own / times[0]:.1f}x" * (runs[name] is not ours))


def phases(options):
    names = "Test accuracy", "Fit, s", "Counting excitations", "Logistic regression on all sites"
    header("Z2, Z3 and Z4 on 256 atoms at 30% error", "Input", "Seed", *names)
    for encoding, count in ("states", 36), ("bits", 200):
        for seed in range(5):
            rng, split = np.random.default_rng(seed), []
            for size in count, 500:
                states, labels = datasets.phases(["Z2", "Z3", "Z4"], size, n_sites=256, seed=rng)
                shots = rng.random(states.shape[:2]) < states.amplitudes[..., 1] ** 2
                split += [shots if encoding == "bits" else states, labels]
            start = time.perf_counter()
            classifier = QPClassifier(encoding, random_state=seed).fit(*split[:2])
            seconds = time.perf_counter() - start
            others = list(baseline_accuracies(*split, encoding, svm=False).values())[-2:]
            scores = (
                f"{classifier.score(*split[2:]):.4f}",
                f"{seconds:.0f}",
                *(f"{each:.3f}" for each in others),
            )
            row(encoding, seed, *scores)


PARTS = expansion, convergence, quimb, phases
