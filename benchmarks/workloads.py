"""The shapes that are timed, their data, and the loss."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

# Inputs, outputs, layers, times, states.
SHAPES = {
    "tiny": (3, 1, 16, 1, 1),
    "phase": (8, 1, 2, 10, 72),
    "entangle": (8, 2, 4, 10, 128),
    "wide": (14, 1, 4, 1, 16),
    "large": (20, 1, 4, 1, 1),
}
UNTUNED = (
    "2,6,3,2,64",
    "7,1,3,1,1",
    "7,1,2,1,1001",
    "9,1,50,1,7",
    "10,3,2,3,37",
    "12,1,2,1,1",
    "13,2,1,2,5",
    "17,1,2,1,3",
    "21,1,2,1,1",
)


@dataclass
class Workload:
    parameters: dict[str, np.ndarray]
    taus: np.ndarray
    states: np.ndarray
    labels: np.ndarray


def make(shape):
    n_inputs, n_outputs, n_layers, n_times, n_states = shape
    rng = np.random.default_rng(0)
    parameters = {
        "angles": rng.uniform(-np.pi, np.pi, (n_layers, 2, n_inputs + n_outputs, 3)) / 2,
        "couplings": rng.uniform(-1, 1, (n_layers, n_outputs, n_inputs)),
        "detuning": rng.uniform(0, 2, (n_layers, n_outputs)),
        "drive": rng.uniform(0, 2, (n_layers, n_outputs)),
        "weights": rng.normal(size=(n_times, n_outputs)),
    }
    states = rng.normal(size=(n_states, 2**n_inputs)) + 1j * rng.normal(size=(n_states, 2**n_inputs))
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    taus = np.linspace(0.1, 1, n_times) if n_times > 1 else np.ones(1)
    return Workload(parameters, taus, states, rng.choice([-1.0, 1.0], n_states))


def loss(values, weights, labels):
    return jnp.mean((jnp.tanh((values * weights[None]).sum((1, 2))) - labels) ** 2)
