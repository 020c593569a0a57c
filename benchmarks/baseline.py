"""The fastest alternative that we know: exact 2x2 blocks in hand-tuned JAX, with reverse-mode autodiff."""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np

import workloads

# The best settings found for each workload, on Zen 3 and on Zen 5: rotations in each Kronecker product,
# states at a time (0: all), and whether to loop over layers. XLA's 512-bit vectors gained nothing.
TUNING = {
    "tiny": [(4, 0, True)],
    "phase": [(5, 12, False), (3, 12, False)],
    "entangle": [(4, 4, False), (3, 4, False)],
    "wide": [(4, 1, False), (3, 1, False)],
    "large": [(4, 0, False), (5, 0, False)],
}


def settings(name, shape):
    """Those to try on a workload."""
    chunks = {0, good_chunk(shape)}
    return TUNING.get(name) or [(group, chunk, shape[2] > 8) for group in (3, 4) for chunk in chunks]


def good_chunk(shape):
    """The most states at a time that divide the batch and fit the cache, as in the settings above."""
    n_inputs, n_outputs, _, n_times, n_states = shape
    most = max(1, 2**16 // (n_times << n_inputs + n_outputs))
    return max(size for size in range(1, most + 1) if n_states % size == 0) % n_states


def merged_rotations(angles):
    a, b, c = angles[..., 0], angles[..., 1], angles[..., 2]
    u, v = jnp.cos(b) * jnp.exp(-1j * (a + c)), -1j * jnp.sin(b) * jnp.exp(1j * (c - a))
    gates = jnp.stack([jnp.stack([u, -v.conj()], -1), jnp.stack([v, u.conj()], -1)], -2)
    return jnp.concatenate([gates[:1, 0], gates[1:, 0] @ gates[:-1, 1], gates[-1:, 1]])


def build(workload, group=4, chunk=0, scan=False):
    """A function from parameters to the loss and its gradient."""
    np.empty(31 << 20, np.uint8)  # makes glibc reuse freed buffers, as our kernel does
    _, n_outputs, n_inputs = workload.parameters["couplings"].shape
    signs = 1.0 - 2 * (np.arange(2**n_outputs) >> np.arange(n_outputs)[::-1, None] & 1)

    def rotate(psi, gates):
        for first in range(0, len(gates), group):
            matrix = reduce(jnp.kron, gates[first : first + group])
            psi = jnp.tensordot(psi.reshape(len(matrix), -1), matrix, (0, 1))
        return psi.ravel()

    def pulse(psi, tau, couplings, detuning, drive):
        for m in range(n_outputs):
            h = reduce(
                lambda h, j: (h[:, None] + jnp.array([j, -j])).ravel(), couplings[m], -detuning[m, None]
            )
            h = h[:, None, None]
            rate = jnp.sqrt(h**2 + drive[m] ** 2)
            c, s = jnp.cos(tau * rate), -1j * jnp.sin(tau * rate) / rate
            psi = psi.reshape(2**n_inputs, 2**m, 2, -1)
            a, b = psi[:, :, 0], psi[:, :, 1]
            psi = jnp.stack([(c + s * h) * a + s * drive[m] * b, s * drive[m] * a + (c - s * h) * b], 2)
        return psi.ravel()

    def values(parameters, gates, psi, tau):
        def layer(psi, arrays):
            return pulse(rotate(psi, arrays[0]), tau, *arrays[1:]), None

        layers = gates[:-1], parameters["couplings"], parameters["detuning"], parameters["drive"]
        if scan:
            psi, _ = jax.lax.scan(layer, psi, layers)
        else:
            for arrays in zip(*layers, strict=True):
                psi, _ = layer(psi, arrays)
        psi = psi.reshape(2**n_inputs, -1) @ reduce(jnp.kron, gates[-1, n_inputs:]).T
        return signs @ (psi.real**2 + psi.imag**2).sum(0)

    @jax.value_and_grad
    def whole(parameters, states, labels):
        gates = merged_rotations(parameters["angles"])
        each = jax.vmap(lambda psi: jax.vmap(lambda tau: values(parameters, gates, psi, tau))(workload.taus))
        return workloads.loss(each(states), parameters["weights"], labels)

    def chunked(parameters, *data):
        parts = [array.reshape(-1, chunk, *array.shape[1:]) for array in data]
        return jax.tree.map(lambda x: x.mean(0), jax.lax.map(lambda part: whole(parameters, *part), parts))

    step = jax.jit(chunked if chunk else whole)
    data = jax.device_put((np.kron(workload.states, np.eye(2**n_outputs)[0]), workload.labels))
    return lambda parameters: step(parameters, *data)
