"""Aquila's noise: training against it, and its agreement with measured shots."""

import json
import time
import warnings
from dataclasses import replace
from functools import partial
from itertools import product

import jax
import numpy as np
from braket.devices import LocalSimulator
from sklearn.datasets import make_circles, make_moons

from harness import header, row
from qperceptron import QPClassifier, rydberg
from qperceptron.rydberg.device_noise import aquila_noise

SHOTS, NOISE = 100, rydberg.AQUILA_PUBLISHED_NOISE
TASKS = {"Circles": partial(make_circles, noise=0.1, factor=0.4), "Moons": partial(make_moons, noise=0.15)}


def under_noise(classifier, export, y):
    """Accuracy from `SHOTS` shots for each row, each row a task with fixed errors of its own."""
    schedules = [rydberg.from_braket(text) for text in export.texts]
    noise = replace(NOISE, shots=SHOTS)
    steps = schedules[0].choose_steps(noise=noise)
    ones = [each.densities(noise, key=k, draws=SHOTS, steps=steps)[-1] for k, each in enumerate(schedules)]
    by_row = [ones[export.names.index(entry.program)] for entry in export.manifest]
    return np.mean(classifier.predict_from(1 - 2 * np.reshape(by_row, (-1, 1, 1))) == y)


def on_braket(classifier, export, y):
    warnings.filterwarnings("ignore", ".*typical")
    simulator = LocalSimulator("braket_ahs")
    results = [simulator.run(program, shots=SHOTS, steps=200).result() for program in export.programs()]
    values = classifier.measured_values(dict(zip(export.names, results, strict=True)), export)
    return np.mean(classifier.predict_from(values) == y)


def training(options):
    jax.config.update("jax_enable_x64", True)
    names = "Trained with noise: on Braket", "The same under noise", "Trained without: under noise"
    header(
        f"Two features under Aquila's published noise, {SHOTS} shots a row",
        "Task",
        "Seed",
        *names,
        "Noisy fit, s",
    )
    for task, seed in product(TASKS, range(2)):
        known, (X, y) = (TASKS[task](200, random_state=k) for k in range(2))
        start = time.perf_counter()
        robust = QPClassifier(device="aquila", noise=NOISE, random_state=seed).fit(*known)
        seconds = time.perf_counter() - start
        naive = QPClassifier(device="aquila", noise=False, random_state=seed).fit(*known)
        export = robust.export(X)
        scores = (
            on_braket(robust, export, y),
            under_noise(robust, export, y),
            under_noise(naive, naive.export(X), y),
        )
        row(task, seed, *(f"{score:.3f}" for score in scores), f"{seconds:.0f}")


def stored_runs(path):
    """Each program of a file, and its measured site densities."""
    data = np.load(path)
    for program in json.loads(str(data["programs_json"])):
        kept = (data["task"] == program["task"]) & data["loaded"].all(1)
        rabi, detuning = (program[name]["global"] for name in ("rabi_frequency_amplitude", "detuning"))
        times = np.union1d(rabi["times"], detuning["times"])
        schedule = rydberg.Schedule.from_arrays(
            positions=1e6 * np.array(program["sites_m"]),
            times=1e6 * times,
            rabi=np.interp(times, rabi["times"], rabi["values"]) / 1e6,
            detuning=np.interp(times, detuning["times"], detuning["values"]) / 1e6,
        )
        yield schedule, data["rydberg"][kept].mean(0)


def densities(options):
    if options.data is None:
        return
    jax.config.update("jax_enable_x64", True)
    pairs, sweeps = (
        list(stored_runs(options.data / name / "shots.npz"))
        for name in ("aquila_two_atoms", "aquila_z2_sweep")
    )

    def gap(runs, factor):
        # A file holds many copies of its atoms, each with fixed errors of its own.
        noise = (aquila_noise(factor) if factor else rydberg.Noise()).over_tasks()
        return np.mean(
            [abs(schedule.densities(noise, key=0) - measured).mean() for schedule, measured in runs]
        )

    # The factor in `AQUILA.noise` is chosen on the pairs, and the sweeps test it.
    factor = min((0.25, 0.5, 0.75), key=partial(gap, pairs))
    names = "Noiseless", "Published noise", f"{factor} times that"
    header("Mean gap to Aquila's measured site densities", "Programs", *names)
    groups = {
        "Pairs, 7 distances": pairs,
        "11 atoms, the 5 fastest sweeps": sweeps[:5],
        "11 atoms, the slowest sweep": sweeps[-1:],
    }
    for name, runs in groups.items():
        row(name, *(f"{gap(runs, each):.3f}" for each in (0, 1, factor)))


PARTS = training, densities
