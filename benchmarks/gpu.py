"""Check a card against the CPU, and then time it beside the tuned JAX baseline."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from pathlib import Path
from unittest import mock

import jax
import numpy as np

import steps
import workloads
from harness import digits, header, in_new_process, row, time_calls

SHAPES = {"entangle": (8, 2, 4, 10, 4096), "wide": (14, 1, 4, 1, 256), "large": (20, 1, 4, 1, 1)}
# The baseline's settings to try, as in `baseline.TUNING`.
TUNING = [(group, 0, scan) for group in (3, 4, 5, 7) for scan in (False, True)]
RANDOM_PROGRAMS = [(2, 1, 3), (5, 2, 40), (8, 2, 5), (11, 1, 3), (13, 0, 2), (10, 5, 2), (19, 1, 1)]
LADDER = [(3, 1, 16, 1, 1), (8, 1, 2, 10, 72), (8, 2, 4, 10, 128), (12, 2, 3, 2, 37), (17, 1, 8, 1, 3)]


def find_card():
    return None if jax.default_backend() == "cpu" else jax.devices()[0].device_kind


def on_a_card(part):
    """Run a part in a process of its own, so that it has all of the card's memory."""

    @wraps(part)
    def run(options):
        in_new_process(run_part, part.__name__, options)

    run.body = part
    return run


def run_part(name, options):
    if card := find_card():
        jax.config.update("jax_enable_x64", True)
        globals()[name].body(options, card)
    else:
        print(f"\ngpu.{name} needs a card.")


def gaps(seed):
    """The largest gaps from the CPU kernel's doubles, over values, amplitudes and gradients."""
    from programs import random_case, results_and_gradients
    from qperceptron.engines import kernel, xla

    _, program, states, _, strings = random_case(seed, *RANDOM_PROGRAMS[seed])
    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.tree.leaves(results_and_gradients(kernel, program, states, strings))
    single = jax.tree.map(lambda array: array.astype(np.float32), program), states.astype(np.complex64)
    found = []
    for job in (program, states), single:
        pairs = zip(jax.tree.leaves(results_and_gradients(xla, *job, strings)), expected, strict=True)
        found.append(np.max([abs(np.asarray(a) - np.asarray(b)).max(initial=0) for a, b in pairs]))
    return found


@on_a_card
def agreement(options, card):
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    header(f"Random programs on {card}: the largest gap from the CPU", "N, M, B", "Double", "Single")
    with ThreadPoolExecutor() as pool:
        found = np.array(list(pool.map(gaps, range(len(RANDOM_PROGRAMS)))))
    for shape, own in zip(RANDOM_PROGRAMS, found, strict=True):
        row(str(shape)[1:-1], *(f"{gap:.0e}" for gap in own))
    if not (found < [1e-10, 1e-4]).all():
        raise SystemExit("The card and the CPU disagree.")


def race(contenders, rounds):
    """Each `(build, *arguments)` as a `Timing`. They compile together, and are then timed in turn."""

    def ready(contender):
        step = contender[0](*contender[1:])
        step()
        return step

    with ThreadPoolExecutor() as pool:
        built = list(pool.map(ready, contenders))
    runs = [[time_calls(lambda step=step: step, seconds=0.15) for step in built] for _ in range(rounds)]
    return [sorted(own, key=lambda timing: timing.later)[rounds // 2] for own in zip(*runs, strict=True)]


@on_a_card
def step(options, card):
    names = "Ours, ms", "Baseline, ms", "Speed-up", "Ours in single precision, ms"
    header(f"A training step on {card}", "Workload", "N, M, L, T, B", *names)
    for name in options.shapes or SHAPES:
        shape = SHAPES.get(name) or tuple(map(int, name.split(",")))
        mine, *others = race(
            [(steps.ours, shape), *((steps.theirs, shape, *each) for each in TUNING)], options.rounds
        )
        other = min(others, key=lambda timing: timing.later)
        steps.check_equal(name, mine, other)
        single = time_calls(steps.ours, shape, False, seconds=0.15)
        steps.check_equal(name, mine, single, 1e-4)
        times = digits(1e3 * mine.later), digits(1e3 * other.later), f"{other.later / mine.later:.1f}x"
        row(name, str(shape)[1:-1], *times, digits(1e3 * single.later))


def ours_on_cpu(shape):
    cpu = jax.devices("cpu")[0]
    with jax.default_device(cpu):
        step = steps.ours(shape)
    return jax.default_device(cpu)(step)


@on_a_card
def costs(options, card):
    names = "`kernel`", "`kernel`, called from the card", "`xla`"
    header(f"A step on each engine, in ms, with {card}", "N, M, L, T, B", *names)
    on_card = [(steps.ours, True, engine) for engine in ("kernel", "xla")]
    contenders = [
        [(ours_on_cpu, shape), *((build, shape, *more) for build, *more in on_card)] for shape in LADDER
    ]
    runs = iter(race([each for own in contenders for each in own], 1))
    for shape in LADDER:
        row(str(shape)[1:-1], *(digits(1e3 * next(runs).later) for _ in names))


@on_a_card
def largest(options, card):
    header(f"Two steps of `learn.train` on {card}", "N, M, L, T, B", "Seconds a step", "Peak, GB", "Losses")
    available = jax.devices()[0].memory_stats()["bytes_limit"]
    n_inputs = int(np.log2(available / (27 * 16)))  # the input state, and 13 of twice its size
    seconds, _, losses = steps.training(n_inputs, 4, [1.0])
    peak = jax.devices()[0].memory_stats()["peak_bytes_in_use"] / 1e9
    row(f"{n_inputs}, 1, 4, 1, 1", f"{seconds:.1f}", f"{peak:.1f}", ", ".join(map(digits, losses)))


def time_shapes(names):
    return [time_calls(steps.ours, workloads.SHAPES[name], seconds=0.3).later for name in names]


def cores(options):
    names = "entangle", "wide", "large"
    header("A step of the CPU kernel, in ms", "Threads", *names)
    for power in range(len(os.sched_getaffinity(0)).bit_length()):
        with mock.patch.dict(os.environ, JAX_PLATFORMS="cpu", NUMBA_NUM_THREADS=str(2**power)):
            row(2**power, *(digits(1e3 * seconds) for seconds in in_new_process(time_shapes, names)))


def command(options):
    if options.data is None or not in_new_process(find_card):
        print("\ngpu.command needs a card and --data.")
        return
    data = options.data / "aquila_z2_sweep" / "task_sudden_vs_slow.npz"

    def train(hiding):
        with tempfile.TemporaryDirectory() as folder:
            words = sys.executable, "-m", "qperceptron", "train", data, "-o", Path(folder) / "model"
            start = time.perf_counter()
            subprocess.run(words, env=os.environ | hiding, check=True, capture_output=True)
            return time.perf_counter() - start

    settings = {}, {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
    train(settings[1])  # fills the caches
    times = np.array([[train(each) for each in settings] for _ in range(options.rounds)])
    header("`qperceptron train` on Aquila's shots", "Card", "Median, s", "Range")
    for name, own in zip(("visible", "hidden"), times.T, strict=True):
        row(name, f"{np.median(own):.2f}", f"{own.min():.2f} to {own.max():.2f}")


PARTS = agreement, step, costs, largest, cores, command
