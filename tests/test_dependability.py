"""Full disks, signals, memory caps, threads, forks and edited files."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

from qperceptron import Perceptron, QPClassifier, limits, load
from qperceptron.io.files import read_arrays

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="These use Linux's limits and signals.")
SAMPLES = Path(__file__).parent / "samples"
TRAIN = "train data.npz -o model --epochs 3"


def python(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def data(run):
    bits = np.random.default_rng(0).integers(2, size=(40, 3))
    np.savez("data.npz", X=bits, y=bits[:, 0])


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    "command", [f"{TRAIN} --seed 1", "export model --target qasm", "sweep plan.toml --jobs 1"]
)
def test_a_full_disk_harms_no_file_and_leaves_none(run, data, command):
    import resource

    plan = 'data = "data.npz"\nseeds = {}\n[settings]\nepochs = 3'
    Path("plan.toml").write_text(plan.format([0]))
    assert run(TRAIN)[0] == run("sweep plan.toml --jobs 1")[0] == 0
    Path("plan.toml").write_text(plan.format([0, 1]))
    before, usual = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, usual[1]))
    try:
        status, _, errors = run(command)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert status == 1
    assert errors.splitlines()[-1].endswith(": File too large.")
    assert contents() == before


@pytest.mark.parametrize("sent", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_a_signal_stops_training_and_saves_the_checkpoint(data, sent):
    command = [
        sys.executable,
        "-m",
        "qperceptron",
        *TRAIN.split(),
        "--epochs",
        "10000000",
        "--checkpoint",
        "saved",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not Path("saved").exists() and process.poll() is None:
                time.sleep(0.05)
            step = read_arrays("saved", "")["0/step"]
            time.sleep(0.5)
            process.send_signal(sent)
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 130, errors
    assert "Traceback" not in errors
    assert read_arrays("saved", "")["0/step"] > step
    assert sorted(os.listdir()) == ["data.npz", "saved"]  # noqa: PTH208


def test_a_memory_cap_is_respected():
    code = """
import psutil, resource, numpy as np, qperceptron as qp
model, states = qp.Perceptron.random(25, n_layers=2), qp.ProductStates.from_bits(np.zeros((1, 25)))
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30, -1))
try:
    model.evolve(states)
except qp.TooLargeError as error:
    print(error)
"""
    assert "would need" in python(code)


@pytest.mark.parametrize(
    ("line", "folder", "names", "cache"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current"), "inactive_file"),
        (
            "4:memory:/job/step",
            "memory/job",
            ("memory.limit_in_bytes", "memory.usage_in_bytes"),
            "total_active_file",
        ),
    ],
)
def test_a_jobs_memory_limit_is_respected(tmp_path, monkeypatch, line, folder, names, cache):
    for group, limit in (tmp_path / folder, "5000"), (tmp_path / folder / "step", "max"):
        group.mkdir(parents=True)
        for name, text in zip(
            (*names, "memory.stat"), (limit, "3000", f"anon 2000\n{cache} 700"), strict=True
        ):
            (group / name).write_text(text + "\n")
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    monkeypatch.setattr(limits, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    assert limits.free_memory() == 2700


def test_threads_agree_with_one_thread():
    model, bits = Perceptron.random(9, n_layers=3, seed=0), np.random.default_rng(0).integers(2, size=(40, 3))

    def job(seed):
        classifier = QPClassifier(epochs=3, random_state=seed).fit(bits, bits[:, 0])
        return np.r_[classifier.predict_proba(bits).ravel(), model.expect(np.eye(512)[seed::8]).ravel()]

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(job, range(8), timeout=120))
    assert_array_equal(together, list(map(job, range(8))))


def test_forked_workers_agree_or_are_told_why_not_on_one_core():
    code = """
import multiprocessing, os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import numpy as np
from qperceptron import Perceptron
def job(n):
    return Perceptron.random(n, seed=0).expect(np.eye(2**n)).sum().item()
context = multiprocessing.get_context("fork")
with context.Pool(1) as pool:
    assert pool.apply(job, [3]) == job(3)
with context.Pool(1) as pool:
    for n in 3, 4:
        pool.apply_async(job, [n], error_callback=print).wait(30)
"""
    assert python(code).count("was forked after") == 2


def test_memory_is_flat_over_a_thousand_steps():
    import jax

    step = jax.jit(jax.grad(lambda model, states: model.expect(states).sum()))
    model, states, sizes = Perceptron.random(12, n_layers=2), jax.numpy.eye(2, 4096), []
    for _ in range(1100):
        jax.block_until_ready(step(model, states))
        sizes.append(psutil.Process().memory_info().rss)
    assert sizes[-1] - sizes[100] < 16e6  # one leaked state in each step would add 130 MB


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize("name", sorted(path.name for path in SAMPLES.glob("*.model")))
def test_edited_model_files_open_or_give_a_clear_error(name, tmp_path):
    rng, path, refused = np.random.default_rng(0), tmp_path / "model.npz", 0
    junk = [None, -1, 0, 1.5, 10**30, "x", [], [1], {}, {"type": "array"}, True]
    for _ in range(150):
        arrays = read_arrays(SAMPLES / name, "")
        header = json.loads(str(arrays.pop("header")))
        if rng.random() < 0.6:
            found = list(places(header))
            node, key = found[rng.integers(len(found))]
            node[key] = junk[rng.integers(len(junk))]
        else:
            key = rng.choice(list(arrays))
            edits = [arrays[key][None], arrays[key].ravel()[1:], arrays[key].astype(str), np.array(np.nan)]
            arrays[key] = edits[rng.integers(len(edits))]
        np.savez(path, header=json.dumps(header), **arrays)
        try:
            load(path).describe()
        except ValueError as error:
            refused += str(path) in str(error) or pytest.fail(f"The file is not named: {error}")
    assert refused > 30
