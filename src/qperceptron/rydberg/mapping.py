"""Between a perceptron's parameters and those of atoms that have no cross-talk (paper 2, section III)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.model import Perceptron
from qperceptron.model.arrays import as_real

_BALANCED = 1e-6  # relative; single precision passes


class RydbergParameters(NamedTuple):
    """For each layer, H = sum_q (rabi_q X_q / 2 - detuning_q n_q) + sum_mi interactions_mi n_m n_i.

    Atoms are numbered inputs first. All numbers are in rad/us.
    """

    interactions: jax.Array  # (layers, outputs, inputs)
    rabi: jax.Array  # (layers, atoms)
    detuning: jax.Array  # (layers, atoms)

    @property
    def offset(self) -> jax.Array:
        """This Hamiltonian minus the perceptron's: a constant for each layer."""
        return -self.detuning[:, -self.interactions.shape[1] :].sum(1) / 2


def to_rydberg(model: Perceptron) -> RydbergParameters:
    """The atoms' parameters that give a perceptron's pulses. A negative coupling gives a negative V.

    Examples:
        >>> model = Perceptron.from_arrays(
        ...     angles=np.zeros((1, 2, 2, 3)), couplings=[[[0.5]]], detuning=[[0.25]], drive=[[1]], taus=[1]
        ... )
        >>> [array.ravel().tolist() for array in to_rydberg(model)]
        [[2.0], [0.0, 2.0], [1.0, 0.5]]
    """
    return map_arrays(model.arrays())


def map_arrays(arrays: dict[str, jax.Array]) -> RydbergParameters:
    couplings = arrays["couplings"]
    input_drive = arrays.get("input_drive", jnp.zeros_like(couplings[:, 0]))
    return RydbergParameters(
        interactions=4 * couplings,
        rabi=jnp.concatenate([input_drive, 2 * arrays["drive"]], 1),
        detuning=2 * jnp.concatenate([couplings.sum(1), couplings.sum(2) - arrays["detuning"]], 1),
    )


def from_rydberg(interactions: Any, rabi: Any, detuning: Any, *, taus: Any, angles: Any = None) -> Perceptron:
    """The perceptron that atoms with these `RydbergParameters` run. `angles` are zero unless given.

    An input whose detuning is not half the sum of its V also turns about Z. With one time and no drive on the
    inputs, that turn goes into U2. Otherwise no perceptron has such pulses.
    """
    couplings, taus = as_real(interactions, "interactions") / 4, as_real(taus, "taus")
    if couplings.ndim != 3:
        raise ValueError(f"`interactions` must have shape (layers, outputs, inputs), got {couplings.shape}.")
    n_layers, n_outputs, n_inputs = couplings.shape
    rabi, detuning = as_real(rabi, "rabi"), as_real(detuning, "detuning")
    for name, array in ("rabi", rabi), ("detuning", detuning):
        if array.shape != (n_layers, n_inputs + n_outputs):
            raise ValueError(
                f"`{name}` must have shape {(n_layers, n_inputs + n_outputs)}, got {array.shape}."
            )
    is_driven = bool(rabi[:, :n_inputs].any())
    arrays = Perceptron.from_arrays(
        angles=np.zeros((n_layers, 2, n_inputs + n_outputs, 3)) if angles is None else angles,
        couplings=couplings,
        detuning=couplings.sum(2) - detuning[:, n_inputs:] / 2,
        drive=rabi[:, n_inputs:] / 2,
        taus=taus,
        input_drive=rabi[:, :n_inputs] if is_driven else None,
    ).arrays()
    spare = detuning[:, :n_inputs] / 2 - couplings.sum(1)
    if len(taus) == 1 and not is_driven:
        arrays["angles"] = arrays["angles"].at[:, 1, :n_inputs, 0].add(taus[0] * spare)
    elif abs(spare).max() > _BALANCED * abs(couplings).max():
        raise ValueError(
            "With several times or driven inputs, each input's detuning must be half the sum of its V: "
            f"{(2 * couplings.sum(1)).tolist()}, not {detuning[:, :n_inputs].tolist()}."
        )
    return Perceptron.from_arrays(**arrays)


def factor_signs(couplings: np.ndarray) -> np.ndarray:
    """A sign for each atom, such that couplings `(outputs, inputs)` have the product of their atoms' signs.

    Atoms only repel. X on an atom before and after the pulse negates its couplings, and its detuning.
    """
    n_outputs, n_inputs = couplings.shape
    wanted, inputs, outputs = np.sign(couplings), np.zeros(n_inputs), np.zeros(n_outputs)
    while not outputs.all():
        reached = np.flatnonzero((outputs == 0) & (abs(wanted) @ abs(inputs) > 0))
        output = reached[0] if len(reached) else np.flatnonzero(outputs == 0)[0]
        outputs[output] = np.sign(wanted[output] @ inputs) or 1
        inputs = np.where(inputs == 0, outputs[output] * wanted[output], inputs)
    if (np.outer(outputs, inputs) * wanted < 0).any():
        raise ValueError(
            "Atoms cannot give these signs: with several outputs, "
            "each coupling's sign must be the product of "
            "one for its input and one for its output. Start from couplings with such signs, "
            "or use one output."
        )
    return np.r_[np.where(inputs == 0, 1, inputs), outputs]
