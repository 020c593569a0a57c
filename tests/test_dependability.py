"""Full disks, signals, memory caps, threads, forks and edited files."""

import contextlib
import json
import os
import re
import shutil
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
from qperceptron.engines.kernel import schedule
from qperceptron.io import read_data, read_shots
from qperceptron.io.files import read_arrays

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="These use Linux's limits and signals.")
SAMPLES = Path(__file__).parent / "samples"
DRAFT = ".qperceptron-"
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


@pytest.fixture(params=[f"{TRAIN} --seed 1", "export model --target qasm", "sweep plan.toml --jobs 1"])
def command(request, run, data):
    """One that writes, in a folder with earlier results."""
    plan = 'data = "data.npz"\nseeds = {}\n[settings]\nepochs = 3'
    Path("plan.toml").write_text(plan.format([0]))
    assert run(TRAIN)[0] == run("sweep plan.toml --jobs 1")[0] == 0
    Path("plan.toml").write_text(plan.format([0, 1]))
    return request.param


def test_a_kill_at_any_moment_finds_each_file_as_it_was_or_finished(run, command):
    """A kill leaves the disk as it is, so look at it before each operation on a file."""
    seen, written, watching = [contents()], [], [True]

    def look(event, arguments):
        if watching and event in ("open", "os.rename", "os.remove", "os.mkdir", "os.rmdir"):
            path = Path(str(arguments[0])).absolute()
            if not isinstance(arguments[0], int) and path.is_relative_to(Path.cwd()):
                watching.clear()
                seen.append({name: data for name, data in contents().items() if DRAFT not in str(name)})
                written.extend([path] * (event == "open" and bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))))
                watching.append(True)

    sys.addaudithook(look)
    try:
        assert run(command)[0] == 0
    finally:
        watching.clear()
    before, after = seen[0], contents()
    assert before != after
    assert all(each in (before, after) for each in seen)
    assert {DRAFT in str(path) for path in written} == {True}


def test_a_full_disk_harms_no_file_and_leaves_none(run, command):
    import resource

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


def test_ctrl_c_within_the_kernel_stays_a_keyboard_interrupt(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(schedule.Run, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        Perceptron.random(2).expect(np.eye(4))


def test_a_signal_that_python_misses_still_ends_a_command_once_its_file_is_whole(tmp_path):
    code = """
import contextlib, signal, sys, time
from qperceptron.cli.interrupts import stopping_promptly
from qperceptron.io.files import atomic_write
with stopping_promptly():
    with atomic_write(sys.argv[1]) as file:
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        time.sleep(1.5)
        file.write(b"whole")
    time.sleep(100)
"""
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "file"], timeout=60).returncode == 130
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_after_a_signal_exit_handlers_run_but_no_destructors():
    code = """
import atexit, os, signal, time
from qperceptron.cli.interrupts import stopping_promptly
class Aborts:
    def __del__(self, abort=os.abort):
        abort()
held = Aborts()
with stopping_promptly():
    atexit.register(print, "cleaned")
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        time.sleep(0.1)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout) == (130, "cleaned\n")


def test_the_workers_of_a_killed_sweep_end(data):
    Path("plan.toml").write_text('data = "data.npz"\n[grid]\nepochs = [1, 10000000, 10000001]')
    command = [sys.executable, "-m", "qperceptron", "sweep", "plan.toml", "--jobs", "2"]
    with psutil.Popen(command, stderr=subprocess.PIPE) as process:
        while not Path("plan.results.csv").exists() and process.poll() is None:
            time.sleep(0.05)
        workers = process.children()
        process.kill()
        try:
            process.communicate(timeout=60)  # the pipe closes when the last worker has ended
        finally:
            for worker in workers:
                with contextlib.suppress(psutil.NoSuchProcess):
                    worker.kill()
    assert len(workers) >= 2
    assert len(Path("plan.results.csv").read_text().splitlines()) == 2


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


@pytest.mark.parametrize(
    ("name", "read"), [("a.csv", read_data), ("a.json", read_shots), ("a.npz", read_data)]
)
def test_files_past_the_memory_are_refused_unread(name, read, tmp_path, monkeypatch):
    with (tmp_path / name).open("wb") as file:
        np.savez(file, X=np.zeros(2**18))
    monkeypatch.setattr(limits, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(limits, "free_memory", lambda: 2**20)
    with pytest.raises(limits.TooLargeError, match=name):
        read(tmp_path / name)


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
    model, states, sizes = Perceptron.random(16, n_layers=2), jax.numpy.eye(1, 2**16), []
    for _ in range(1100):
        jax.block_until_ready(step(model, states))
        sizes.append(psutil.Process().memory_info().rss)
    assert sizes[-1] - sizes[100] < 16e6  # one leaked state in each step would add 2 GB


def test_peak_memory_of_a_gradient_does_not_follow_depth():
    import jax

    def growth(n_layers):
        model, states = Perceptron.random(16, n_layers=n_layers), jax.numpy.eye(1, 2**16, dtype=complex)
        step = (
            jax.jit(jax.grad(lambda model, states: model.expect(states).sum())).lower(model, states).compile()
        )
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = peak_bytes()
        jax.block_until_ready(step(model, states))
        return peak_bytes() - before

    assert growth(64) - growth(4) < 16e6  # a state for each layer would add 126 MB


def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(source, tmp_path):
    root, pip = Path(__file__).parents[1], [sys.executable, "-m", "pip", "-q"]
    package = f"git+{root.as_uri()}"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, root], check=True)
        (package,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", package], check=True)
    # A file in place of each cache folder makes the install as good as read-only, also for root.
    for folder in list((tmp_path / "site").rglob("__pycache__")):
        shutil.rmtree(folder)
        folder.touch()
    environment = os.environ | {
        "PYTHONPATH": str(tmp_path / "site"),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    environment.pop("NUMBA_CACHE_DIR", None)
    for arguments in "example phases.npz", "train phases.npz -o model --json":
        command = [sys.executable, "-m", "qperceptron", *arguments.split()]
        result = subprocess.run(command, cwd=tmp_path, env=environment, check=True, stdout=subprocess.PIPE)
    assert json.loads(result.stdout)["accuracy"] > 0.9
    assert list((tmp_path / "cache").rglob("*.nbc"))  # so it was this copy that ran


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
