"""Train on a loss of your own, written in JAX: make a GHZ state from |0000>."""

import numpy as np

from qperceptron import Perceptron
from qperceptron.learn import train

start = np.eye(8)[:1]
target = (np.eye(16)[0] + np.eye(16)[-1]) / 2**0.5


def infidelity(model):
    return 1 - abs(model.evolve(start)[0, 0] @ target) ** 2


result = train(Perceptron.random(3, n_layers=2, angle_scale=0.5, seed=0), infidelity, epochs=300)
score = 1 - float(infidelity(result.model))
print(f"Fidelity {score:.4f}")
