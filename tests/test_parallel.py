"""Sweeps, and one model on several processes. Everything stays on this machine's loopback."""

import csv
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster
from numpy.testing import assert_allclose

from qperceptron.cli.sweep_table import read_table

PLAN = """
data = "data.npz"
seeds = [0, 1, 2]
[settings]
n_layers = 1
epochs = 30
[grid]
learning_rate = [0.001, 0.2]
"""
TRAINING = """
import sys, jax, numpy as np
count, index, port = map(int, sys.argv[1:4])
if count > 1:
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(address, count, index, coordinator_bind_address=address)
from qperceptron import QPClassifier, datasets
states, labels = datasets.phases(["Z2", "Z3"], 11, n_sites=4, seed=0)
classifier = QPClassifier(epochs=10, batch_size=11, random_state=0, parallel=count > 1).fit(states, labels)
arrays = jax.tree.leaves((classifier.model_, classifier.readout_))
np.save(f"{count}-{index}.npy", np.concatenate([each.ravel() for each in arrays]))
"""


@pytest.fixture
def plan(run):
    bits = np.random.default_rng(0).integers(2, size=(60, 3))
    np.savez("data.npz", X=bits, y=bits[:, 0] ^ bits[:, 1])
    Path("plan.toml").write_text(PLAN)


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.mark.usefixtures("plan")
def test_a_sweep_skips_what_is_finished(run):
    assert run("sweep plan.toml --jobs 1")[0] == 0
    first = rows("plan.results.csv")
    assert [(row["learning_rate"], row["seed"]) for row in first] == [
        (rate, seed) for rate in ("0.001", "0.2") for seed in "012"
    ]
    assert max(float(row["loss"]) for row in first[3:]) < min(float(row["loss"]) for row in first[:3])
    Path("plan.toml").write_text(PLAN.replace("[0, 1, 2]", "[0, 1, 2, 3]"))
    assert "8 runs, of which 6 are finished" in run("sweep plan.toml --jobs 1")[2]
    assert [row for row in rows("plan.results.csv") if row["seed"] != "3"] == first
    np.savez("data.npz", X=np.tile(np.eye(3), (20, 1)), y=np.arange(60) % 3 == 0)
    assert "of which 0 are finished" in run("sweep plan.toml --jobs 1")[2]
    assert len(rows("plan.results.csv")) == 16


@pytest.mark.usefixtures("plan")
def test_sweep_table_version_1_opens(run):
    """The sample is never rewritten: every release must know its runs."""
    Path("old.csv").write_bytes((Path(__file__).parent / "samples" / "version1.sweep.csv").read_bytes())
    assert "6 runs, of which 6 are finished" in run("sweep plan.toml -o old.csv")[2]


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.usefixtures("plan")
def test_a_cluster_gives_the_local_table_even_if_a_worker_is_killed(run):
    assert run("sweep plan.toml -o local.csv --jobs 2")[0] == 0
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        victim, unfinished = cluster.workers[0].pid, []

        def kill():
            deadline = time.monotonic() + 60
            while (
                not all(each.processing for each in cluster.scheduler.workers.values())
                and time.monotonic() < deadline
            ):
                time.sleep(0.05)
            time.sleep(1)
            unfinished.append(not Path("cluster.csv").exists() or len(rows("cluster.csv")) < 6)
            os.kill(victim, 9)

        (killer := threading.Thread(target=kill)).start()
        status = run(f"sweep plan.toml -o cluster.csv --scheduler {cluster.scheduler_address}")[0]
        killer.join()
    assert (status, unfinished) == (0, [True])
    assert Path("cluster.csv").read_text() == Path("local.csv").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data = ", "plan.toml: Invalid value"),
        ("seeds = [0]", "`data` must be given"),
        (PLAN.replace("n_layers", "layers"), "'layers' is unknown"),
        (PLAN.replace("[0.001, 0.2]", "0.1"), "must be a list"),
        (PLAN.replace("0.001", "-1"), "`learning_rate` must be a positive"),
        (PLAN.replace("seeds", "seed"), "no key 'seed'"),
    ],
)
@pytest.mark.usefixtures("plan")
def test_faulty_plans_are_named_before_any_run(run, text, message):
    Path("plan.toml").write_text(text)
    assert message in run("sweep plan.toml")[2]
    assert not Path("plan.results.csv").exists()


@pytest.mark.usefixtures("plan")
def test_a_sweep_replaces_no_other_file(run):
    assert "not a sweep's table" in run("sweep plan.toml -o data.npz")[2]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace(",", ";"), "split at commas, its first line has no column 'run'"),
        (lambda text: text + text.splitlines()[-1], "line 8 repeats the run"),
        (lambda text: text + "a note", "line 8 does not have"),
    ],
)
def test_edits_that_a_sweep_would_lose_are_refused(tmp_path, edit, message):
    (tmp_path / "table.csv").write_text(
        edit((Path(__file__).parent / "samples/version1.sweep.csv").read_text())
    )
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path / "table.csv")


def test_two_processes_train_as_one_does(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    commands = (
        [sys.executable, "-c", TRAINING, *map(str, (*place, port))] for place in ((1, 0), (2, 0), (2, 1))
    )
    processes = [subprocess.Popen(command, cwd=tmp_path) for command in commands]
    try:
        assert [process.wait(200) for process in processes] == [0, 0, 0]
    finally:
        for process in processes:
            process.kill()
    for name in "2-0.npy", "2-1.npy":
        assert_allclose(np.load(tmp_path / name), np.load(tmp_path / "1-0.npy"), rtol=0, atol=1e-10)
