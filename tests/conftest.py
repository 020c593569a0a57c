import os
import sys

import jax
import pytest

from qperceptron.cli import main

# For the worker processes, which already use every core.
os.environ.setdefault("OMP_NUM_THREADS", "1")

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_disable_most_optimizations", True)  # the tests spend most of their time compiling


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run a command in a scratch folder: its exit status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)

    def run(command, *more):
        monkeypatch.setattr(sys, "argv", ["qperceptron", *command.split(), *map(str, more)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
