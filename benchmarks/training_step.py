"""Time one training step (the loss and every gradient, in double precision) beside the tuned JAX baseline.

    python benchmarks/training_step.py [WORKLOAD ...] [--rounds 3]

A workload is a name from workloads.py, or five numbers such as 10,3,2,1,37. Each measurement has a process of
its own, so that its peak memory is its own. Rounds alternate between the two contenders.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np

import baseline
import workloads

DEPTHS = (4, 16, 64)


def build_ours(workload):
    from qperceptron import Perceptron

    def loss(parameters, states, labels):
        arrays = {name: array for name, array in parameters.items() if name != "weights"}
        values = Perceptron.from_arrays(**arrays, taus=workload.taus).expect(states)
        return workloads.loss(values, parameters["weights"], labels)

    step, data = jax.jit(jax.value_and_grad(loss)), jax.device_put((workload.states, workload.labels))
    return lambda parameters: step(parameters, *data)


def measure(contender, name, seconds):
    jax.config.update("jax_enable_x64", True)
    workload = workloads.make(workloads.SHAPES.get(name) or tuple(map(int, name.split(","))))
    start = time.perf_counter()
    step = (
        build_ours(workload)
        if contender == "ours"
        else baseline.build(workload, *baseline.TUNING.get(name, ()))
    )
    times = []
    while len(times) < 3 or sum(times[1:]) < seconds:
        loss, gradients = step(workload.parameters)
        results = [np.asarray(array) for array in (loss, *gradients.values())]
        times.append(time.perf_counter() - start)
        start = time.perf_counter()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    results = np.concatenate([array.ravel() for array in results])
    return {"first": times[0], "step": np.median(times[1:]), "peak": peak / 1e6, "results": results}


def in_new_process(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def compare(name, rounds, seconds):
    runs = [[in_new_process(who, name, seconds) for who in ("ours", "baseline")] for _ in range(rounds)]
    gap = max(abs(ours["results"] - theirs["results"]).max() for ours, theirs in runs)
    if not gap < 1e-9:
        raise SystemExit(f"{name}: the loss or a gradient differs from the baseline's by {gap:.1e}")
    ours, theirs = (
        {key: np.median([run[key] for run in side]) for key in ("first", "step", "peak")}
        for side in zip(*runs, strict=True)
    )
    cells = [
        name,
        f"{1e3 * ours['step']:.3g}",
        f"{1e3 * theirs['step']:.4g}",
        f"{theirs['step'] / ours['step']:.1f}x",
        f"{ours['first']:.1f} / {theirs['first']:.1f}",
        f"{ours['peak']:.0f} / {theirs['peak']:.0f}",
        f"{gap:.0e}",
    ]
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2.0, help="time spent on repeats in each round")
    arguments = parser.parse_args()
    in_new_process("ours", "tiny", 0)  # compiles the kernel, once for each installation
    print("| Workload | Ours, ms | Baseline, ms | Speed-up | First call, s | Peak, MB | Largest difference |")
    print("|---|---|---|---|---|---|---|")
    for name in arguments.workloads or workloads.SHAPES:
        compare(name, arguments.rounds, arguments.seconds)
    if not arguments.workloads:
        print("\n| Layers on 20 inputs | Step, ms | First call, s | Peak, MB |\n|---|---|---|---|")
        for depth in DEPTHS:
            run = in_new_process("ours", f"20,1,{depth},1,1", 0)
            print(
                f"| {depth} | {1e3 * run['step']:.0f} | {run['first']:.1f} | {run['peak']:.0f} |", flush=True
            )


if __name__ == "__main__":
    main()
