"""Every feature through each interface, on a small and a large input. None has a peer; look for outliers."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

import qperceptron
from harness import digits, header, in_new_process, peak_mb, row, time_calls
from qperceptron import Perceptron, analysis, datasets, io, protocols, rydberg

RNG = np.random.default_rng(0)


def vectors(count, n):
    states = RNG.normal(size=(count, 2**n)) + 0j
    return states / np.linalg.norm(states, axis=1, keepdims=True)


def products(count, n):
    return qperceptron.ProductStates(vectors(count * n, 1).reshape(count, n, 2))


def perceptron(n, outputs=1, layers=3):
    return Perceptron.random(n, outputs, layers, angle_scale=1, coupling_scale=n**-0.5, seed=0)


def gradient(model, inputs, **options):
    step = jax.jit(jax.grad(lambda model, inputs: model.expect(inputs, **options).sum()))
    model, inputs = jax.device_put((model, inputs))
    return lambda: step(model, inputs)


def bound(function, *arguments, **options):
    return lambda: function(*arguments, **options)


def chain(n):
    positions = np.c_[6.5 * np.arange(n), np.zeros(n)]
    pulses = {"times": [0, 0.2, 0.8, 1], "rabi": [0, 12, 12, 0], "detuning": [-20, -20, 20, 20]}
    return rydberg.Schedule.from_arrays(positions=positions, **pulses)


def table(count):
    X = RNG.normal(size=(count, 10))
    return X, X[:, 0] * X[:, 1] + X[:, 2]


def fit(X, y, kind="QPClassifier", **settings):
    return bound(getattr(qperceptron, kind)(random_state=0, **settings).fit, X, y)


def shots(count):
    bits = RNG.integers(2, size=(count, 10))
    return bits, bits[:, 0] ^ bits[:, 1]


def csv_file(count):
    X, y = table(count)
    np.savetxt("table.csv", np.c_[X, y > 0], "%.5f", ",")
    return "table.csv"


def counts_file(count):
    Path("counts.json").write_text(json.dumps({f"{k:020b}": 3 for k in range(count)}))
    return "counts.json"


def driven(n):
    return replace(perceptron(n, layers=2), input_drive=np.ones((2, n))).planned()


def measured_gradient(n):
    from qperceptron.learn.shots import measure

    states = vectors(16, n)
    return bound(
        jax.jit(jax.grad(lambda model: measure(model, states, shots=100, key=0).sum())), perceptron(n)
    )


def circuit(n_gates):
    return 'include "stdgates.inc"; qubit[4] q;' + "h q[0]; cx q[0], q[2];" * (n_gates // 2)


# By feature: what its size counts, a small and a large size, and how to build the call.
LIBRARY = {
    "expect": ("inputs", 4, 17, lambda n: bound(perceptron(n).expect, vectors(7, n))),
    "evolve": ("inputs", 4, 17, lambda n: bound(perceptron(n).evolve, vectors(7, n))),
    "Gradient, XLA engine": ("inputs", 4, 15, lambda n: gradient(perceptron(n), vectors(7, n), engine="xla")),
    "Gradient, density matrices": (
        "inputs",
        3,
        8,
        lambda n: gradient(
            perceptron(n), qperceptron.DensityMatrices(np.tile(np.eye(2**n) / 2**n, (7, 1, 1)))
        ),
    ),
    "Gradient, symmetric": (
        "inputs",
        10,
        1000,
        lambda n: gradient(
            perceptron(n).tie(angles="inputs", couplings="inputs"),
            qperceptron.SymmetricStates(np.eye(1, n + 1)),
        ),
    ),
    "Gradient, expansion": ("inputs", 30, 3000, lambda n: gradient(perceptron(n, 3, 1), products(33, n))),
    "Gradient, matrix product": (
        "inputs",
        20,
        200,
        lambda n: gradient(perceptron(n, 1, 2), qperceptron.MatrixProductStates.ghz(n), engine="mps"),
    ),
    "Gradient, driven inputs": ("inputs", 3, 11, lambda n: gradient(driven(n), vectors(7, n))),
    "Gradient, flip-flop": (
        "inputs",
        3,
        11,
        lambda n: gradient(rydberg.FlipFlopPerceptron(perceptron(n)).planned(), vectors(7, n)),
    ),
    "Gradient, stack": (
        "inputs",
        4,
        14,
        lambda n: gradient(qperceptron.Stack([perceptron(n, 2), perceptron(2)]), vectors(7, n)),
    ),
    "Gradient from shots": ("inputs", 3, 8, measured_gradient),
    "Noisy atoms, 256 draws": (
        "atoms",
        3,
        10,
        lambda n: bound(chain(n).densities, rydberg.AQUILA.noise, key=0),
    ),
    "place": ("inputs", 4, 60, lambda n: bound(rydberg.place, RNG.uniform(0.2, 1, n))),
    "Export to Aquila": (
        "rows",
        2,
        500,
        lambda count: bound(
            rydberg.export, rydberg.NativePerceptron.random(3, seed=0), RNG.random((count, 3))
        ),
    ),
    "Export to OpenQASM": (
        "inputs",
        3,
        9,
        lambda n: bound(rydberg.export, perceptron(n), products(7, n), "qasm"),
    ),
    "overlap": ("qubits", 2, 8, lambda n: bound(protocols.overlap, *vectors(2, n))),
    "compile_circuit": ("gates", 10, 2000, lambda count: bound(protocols.compile_circuit, circuit(count))),
    "tangent_kernel": (
        "states",
        8,
        200,
        lambda count: bound(analysis.tangent_kernel, Perceptron.expect, perceptron(6), vectors(count, 6)),
    ),
    "read_data": ("rows", 100, 200_000, lambda count: bound(io.read_data, csv_file(count))),
    "read_shots": (
        "strings",
        100,
        200_000,
        lambda count: bound(io.read_shots, counts_file(count), tool="qiskit"),
    ),
}
ESTIMATORS = {
    "Fit states": ("sites", 4, 12, lambda n: fit(*datasets.phases(n_sites=n, seed=0))),
    "Fit bits": ("rows", 100, 20_000, lambda count: fit(*shots(count))),
    "Fit a regressor": ("rows", 100, 20_000, lambda count: fit(*table(count), "QPRegressor")),
    "Fit a reservoir": ("rows", 100, 20_000, lambda count: fit(*table(count), "QPRegressor", reservoir=True)),
    "Predict": (
        "rows",
        1,
        200_000,
        lambda count: bound(fit(*shots(100), epochs=1)().predict, shots(count)[0]),
    ),
}
COMMANDS = (
    "--help",
    "example phases.npz",
    "train phases.npz -o phases.model",
    "predict phases.model phases.npz",
    "evaluate phases.model phases.npz",
    "train small.csv -o table.model",
    "predict table.model small.csv",
    "predict table.model large.csv",
    "export table.model small.csv --target qasm -o {folder}",
    "sweep plan.toml -o {folder}.csv",
)
LONG_COMMANDS = (
    "train 4.npz -o model --epochs 10000000",
    "train 16.npz -o model --layers 30 --batch-size 160",
    "train table.npz -o model --device aquila",
    "sweep plan.toml",
    "export atoms.model table.npz",
)


def build(name, size):
    jax.config.update("jax_enable_x64", True)
    function = (LIBRARY | ESTIMATORS)[name][-1](size)
    return lambda: jax.block_until_ready(function()) is None


def time_feature(name, size):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return time_calls(build, name, size, seconds=0.3, least=1)


def time_all(title, features):
    header(title, "Feature", "Size", "Small, ms", "Large, ms", "First call, s", "Peak, MB")
    for name, (unit, *sizes, _) in features.items():
        small, large = (in_new_process(time_feature, name, size) for size in sizes)
        times = digits(1e3 * small.later), digits(1e3 * large.later), f"{small.first:.1f} / {large.first:.1f}"
        row(name, f"{sizes[0]} / {sizes[1]:,} {unit}", *times, f"{small.peak:.0f} / {large.peak:.0f}")


def library(options):
    time_all("The library", LIBRARY)


def estimators(options):
    time_all("The estimators", ESTIMATORS)


def time_command(command, folder):
    def run():
        arguments = command.format(folder=Path(tempfile.mkdtemp(dir=folder)) / "out").split()
        program = [sys.executable, "-m", "qperceptron"]
        subprocess.run([*program, *arguments], cwd=folder, check=True, capture_output=True)

    seconds, peak = time_calls(lambda: run, seconds=10, least=1).later, peak_mb(resource.RUSAGE_CHILDREN)
    return seconds, f"{peak:.0f}" if peak > 1.05 * peak_mb() else "lower"  # a child starts at its parent's


def commands(options):
    header("The command line, with the kernel cached", "Command", "Seconds", "Peak, MB")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, count in ("small.csv", 200), ("large.csv", 200_000):
            Path(csv_file(count)).rename(name)
        Path("plan.toml").write_text(
            'data = "phases.npz"\nseeds = [0, 1]\n[grid]\nlearning_rate = [0.02, 0.05]'
        )
        for command in COMMANDS:
            seconds, peak = in_new_process(time_command, command, folder)
            row(f"`{command.partition(' -o {')[0]}`", f"{seconds:.2f}", peak)


def interrupts(options):
    """Ctrl-C reaches the whole process group, as in a terminal."""
    header("From Ctrl-C to the end of the process", "Command", "Sent after, s", "Seconds")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for n in 4, 16:
            np.savez(f"{n}.npz", X=vectors(200, n), y=np.arange(200) % 2)
        Path("plan.toml").write_text('data = "4.npz"\nseeds = [0, 1, 2]\n[settings]\nepochs = 10000000')
        X, y = table(20_000)
        np.savez("table.npz", X=X, y=y > 0)
        fit(X[:50], y[:50] > 0, device="aquila", epochs=1, noise=False)().save("atoms.model")
        for command in LONG_COMMANDS:
            delays = 2, 5, 9
            waits = [f"{time_to_stop(command, delay):.2f}" for delay in delays]
            row(f"`{command}`", ", ".join(map(str, delays)), ", ".join(waits))


def time_to_stop(command, delay):
    arguments = [sys.executable, "-m", "qperceptron", *command.split()]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        time.sleep(delay)
        os.killpg(process.pid, signal.SIGINT)
        start = time.perf_counter()
        try:
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    if process.returncode != 130:
        raise SystemExit(f"`{command}` ended with {process.returncode}: {errors}")
    return time.perf_counter() - start


PARTS = library, estimators, commands, interrupts
