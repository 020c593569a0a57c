"""Fixed counts, single precision and buffers either hold what they promise, or raise."""

import jax
import numpy as np
import pytest

from qperceptron import Perceptron, SymmetricStates, engines, rydberg


@pytest.mark.parametrize("build", [rydberg.RydbergPerceptron.from_perceptron, rydberg.FlipFlopPerceptron])
def test_models_on_atoms_refuse_symmetric_states(build):
    model = build(Perceptron.random(3, seed=0).tie(angles="inputs", couplings="inputs"))
    with pytest.raises(ValueError, match="SymmetricStates"):
        model.expect(SymmetricStates(np.eye(4)))


@pytest.mark.parametrize(("width", "n_inputs", "message"), [(4, 3, "`states`"), (64, 6, "do not fit")])
def test_the_kernel_checks_the_size_of_its_buffers(width, n_inputs, message):
    program = Perceptron.random(3, seed=0).program()
    program = type(program)(program.blocks[-1:], n_inputs, 1)
    with pytest.raises((ValueError, RuntimeError), match=message):
        jax.block_until_ready(engines.ENGINES["kernel"].evolve(program, np.eye(2, width, dtype=complex)))
