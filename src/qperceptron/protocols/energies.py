"""Energies read from the output qubit alone, and what that leaves of the inputs (paper 1, section V.2)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.model import DensityMatrices, Perceptron
from qperceptron.model.arrays import as_finite, check_count, check_positive, in_double
from qperceptron.model.observables import Observable, as_pauli_sum, converted_word, parse
from qperceptron.model.states import as_states, converted_states, count_inputs
from qperceptron.protocols.sequence import HADAMARD, PulseSequence, X, rotation

_LINEAR_PHASE = 0.3
_IMPOSSIBLE = 1e-24  # the square of a rounding error


def pauli_probe(word: str, n_inputs: int) -> Perceptron:
    """One layer that copies a Pauli string's eigenvalue to the output's Z, and disturbs no eigenstate."""
    string = parse(converted_word(word), n_inputs)
    to_z = {qubit: rotation(X, np.pi / 2) if qubit in string.signs else HADAMARD for qubit in string.flips}
    sequence = PulseSequence(n_inputs)
    for qubit, gate in to_z.items():
        sequence.gate(qubit, gate)
    sequence.flip_output_on_parity(sorted(string.flips | string.signs))
    for qubit, gate in to_z.items():
        sequence.gate(qubit, gate.conj().T)
    return sequence.to_perceptron()


@in_double
def energy(states: Any, hamiltonian: Observable) -> np.ndarray:
    """Each state's exact energy, shape `(batch,)`: one pulse for each term, and only the output is read.

    `hamiltonian` is any real Pauli sum on the inputs, such as a two-body spin model.

    Examples:
        >>> singlet = np.array([[0, 1, -1, 0]]) / np.sqrt(2)
        >>> energy(singlet, {"X0 X1": 1, "Y0 Y1": 1, "Z0 Z1": 1}).round(12).tolist()
        [-3.0]
    """
    states, terms = as_states(states), as_pauli_sum(hamiltonian)
    probes = [pauli_probe(word, count_inputs(states)) for word in terms.words]
    return np.asarray(terms.coefficients) @ np.array([probe.expect(states)[:, 0, 0] for probe in probes])


@in_double
def dispersive_energy(states: Any, couplings: Any, drive: float, *, turns: int = 1) -> np.ndarray:
    """The paper's approximate one-pulse readout of <h**2> / (2 drive), with h = sum_i couplings_i Z_i.

    After a time tau = turns pi / drive, the output's <Y> is -2 tau times that energy, while this is small
    and |h| is far below `drive`. Settings at which the result could be off by 10% are refused.
    """
    couplings = as_finite(couplings, "couplings", 1)
    check_positive(drive, "drive")
    check_count(turns, "turns")
    sequence, tau = PulseSequence(len(couplings)), turns * np.pi / drive
    if (phase := tau * abs(couplings).sum() ** 2 / drive) > _LINEAR_PHASE:
        raise ValueError(
            f"The output would turn by up to {phase:.2g} rad, and is linear in the energy only up to "
            f"{_LINEAR_PHASE}. Use a stronger drive, fewer turns, or the exact `energy`."
        )
    sequence.pulse(dict(enumerate(couplings)), drive=drive, tau=tau)
    return np.asarray(sequence.to_perceptron().expect(states, observables=f"Y{sequence.output}"))[:, 0, 0] / (
        -2 * tau
    )


class Outcomes(NamedTuple):
    """For each state, time and outcome: its probability, and the inputs' state afterwards."""

    probabilities: np.ndarray
    states: np.ndarray


@in_double
def measure_outputs(model: Perceptron, states: Any) -> Outcomes:
    """Run `model` and measure only its outputs.

    Probabilities have shape `(B, T, 2**M)`. The inputs are left in vectors `(B, T, 2**M, 2**N)`, or in
    density matrices if they began so. They are normalised, or zero for an outcome that cannot occur.
    """
    states = converted_states(states, model.n_inputs)
    final: Any = model.evolve(states)
    outcomes = 2**model.n_outputs
    if isinstance(states, DensityMatrices):
        size = 2**model.n_inputs
        branches = jnp.einsum(
            "btioJo->btoiJ", final.reshape(*final.shape[:2], size, outcomes, size, outcomes)
        )
        probabilities = jnp.einsum("btoii->bto", branches).real
        weights = probabilities[..., None, None]
        scales, possible = weights, weights > _IMPOSSIBLE**0.5
    else:
        branches = final.reshape(*final.shape[:2], -1, outcomes).swapaxes(2, 3)
        probabilities = (abs(branches) ** 2).sum(-1)
        weights = probabilities[..., None]
        scales, possible = jnp.sqrt(weights), weights > _IMPOSSIBLE
    return Outcomes(*jax.device_get((probabilities, jnp.where(possible, branches / scales, 0))))
