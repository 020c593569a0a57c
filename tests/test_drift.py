"""Single precision over thousands of gates."""

import jax
import numpy as np
from numpy.testing import assert_allclose

import dense
from qperceptron import Perceptron


def test_long_split_pulses_keep_their_norm_in_single_precision():
    arrays = Perceptron.random(2, taus=[200], angle_scale=1, seed=0).arrays() | {
        "input_drive": np.ones((1, 2))
    }
    arrays = {name: np.asarray(array, np.float32) for name, array in arrays.items()}
    final = dense.run_perceptron({name: array.astype(float) for name, array in arrays.items()}, np.eye(4))
    with jax.enable_x64(False):
        found = np.asarray(Perceptron.from_arrays(**arrays).expect(np.eye(4)))
    assert_allclose(found, dense.means(final, [dense.pauli(3, {2: "Z"})]), atol=1e-4)
