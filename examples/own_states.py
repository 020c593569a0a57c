"""Classify your own state vectors: here, GHZ states of either sign, with noise on every amplitude."""

import numpy as np

from qperceptron import QPClassifier

rng = np.random.default_rng(0)
signs = rng.choice([-1, 1], 200)
states = 0.1 * rng.normal(size=(200, 8, 2)) @ [1, 1j]
states[:, 0] += 1
states[:, -1] += signs
states /= np.linalg.norm(states, axis=1, keepdims=True)

classifier = QPClassifier(random_state=0).fit(states[:128], signs[:128])
score = classifier.score(states[128:], signs[128:])
print(f"Test accuracy {score:.3f}: {classifier.describe()}")
