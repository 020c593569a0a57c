"""The flip-flop perceptron (paper 2, section IV): inputs and outputs exchange excitations."""

from dataclasses import replace
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qperceptron import engines
from qperceptron.compiling import jit
from qperceptron.model import Perceptron, States, lowering, running
from qperceptron.model.arrays import as_real
from qperceptron.model.observables import Measurement, Observables
from qperceptron.model.splitting import Pulses, Splittable
from qperceptron.rydberg import interactions
from qperceptron.rydberg.layered import as_atom_states

FIELD_AXIS = (1.0, 0.0, 0.0)


class FlipFlopPerceptron(Splittable):
    r"""A perceptron with $J_{mi} (X_i X_m + Y_i Y_m)$ in place of $J_{mi} Z_i Z_m$.

    `FlipFlopPerceptron(model)` takes every parameter from a `Perceptron`, and `on_magic_line` takes the
    couplings from atoms. The terms do not commute, so pulses are split, to the model's `tolerance`.
    """

    model: Perceptron
    offsets: jax.Array | None = None
    outputs: jax.Array | None = None
    c3: float = eqx.field(static=True, default=interactions.C3_RB60)
    c6: float = eqx.field(static=True, default=interactions.C6_RB60)

    @classmethod
    def on_magic_line(
        cls,
        model: Perceptron,
        offsets: Any,
        outputs: Any,
        *,
        c3: float = interactions.C3_RB60,
        c6: float = interactions.C6_RB60,
    ) -> "FlipFlopPerceptron":
        """Inputs on a line through the origin, at the magic angle to a field along x.

        There they do not exchange with each other. All other pairs do, and any in |00> shifts by C6 / R^6.

        Args:
            model: Gives the rotations, the outputs' fields and the times.
            offsets: Each input's place along the line, in um.
            outputs: The outputs' positions in um, shape `(M, 2)`. Like `offsets`, they are trainable.
            c3: In rad/us um^3.
            c6: In rad/us um^6.
        """
        offsets, outputs = as_real(offsets, "offsets"), as_real(outputs, "outputs")
        shapes = (model.n_inputs,), (model.n_outputs, 2)
        if (offsets.shape, outputs.shape) != shapes:
            raise ValueError(
                f"`offsets` and `outputs` must have shapes {shapes}, got {(offsets.shape, outputs.shape)}."
            )
        return cls(model.freeze("couplings"), offsets, outputs, float(c3), float(c6))

    def positions(self) -> jax.Array:
        """In um, shape `(atoms, 2)`."""
        if self.offsets is None or self.outputs is None:
            raise ValueError("This model has couplings, not atoms: make it with `on_magic_line`.")
        direction = jnp.array(
            [np.cos(interactions.MAGIC_ANGLE), np.sin(interactions.MAGIC_ANGLE)], self.offsets.dtype
        )
        return jnp.concatenate([jnp.outer(self.offsets, direction), self.outputs])

    def ideal(self) -> "FlipFlopPerceptron":
        """The model in which only inputs and outputs interact, as strongly as they do here."""
        if self.offsets is None:
            return self
        n = self.model.n_inputs
        exchange = interactions.flip_flop(self.positions(), self.c3, FIELD_AXIS)
        return FlipFlopPerceptron(replace(self.model.unfreeze("couplings"), couplings=exchange[None, n:, :n]))

    def expect(
        self, states: Any, *, observables: Observables | None = None, engine: str = "auto"
    ) -> jax.Array:
        """As `Perceptron.expect`."""
        measurement = Measurement.of(observables, self.model.n_inputs, self.model.n_outputs)
        states = as_atom_states(states, self.model.n_inputs)
        return _run(self._with_steps(), states, measurement, engines.choose(engine))

    def evolve(self, states: Any, *, engine: str = "auto") -> jax.Array:
        """As `Perceptron.evolve`."""
        states = as_atom_states(states, self.model.n_inputs)
        return _run(self._with_steps(), states, None, engines.choose(engine))

    def steps_needed(self) -> jax.Array:
        return _steps_needed(self)

    def _pulses(self) -> Pulses:
        pulses = lowering.driven(self.model.arrays(), None)
        if self.offsets is None:
            return replace(pulses, energies=pulses.energies * np.array([0, 1, 1], np.int8)[None, :, None])
        positions = self.positions()
        energies = interactions.pauli_energies(
            interactions.van_der_waals(positions, self.c6),
            interactions.flip_flop(positions, self.c3, FIELD_AXIS),
        )
        energies = jnp.broadcast_to(energies, (self.model.n_layers, *energies.shape))
        return replace(pulses, energies=energies, terms=interactions.pauli_terms(len(positions)))


@jit
def _steps_needed(model: FlipFlopPerceptron) -> jax.Array:
    return model._pulses().steps_needed(model.model.tolerance)


@partial(jit, static_argnums=3)
def _run(
    model: FlipFlopPerceptron, states: States, measurement: Measurement | None, engine: str
) -> jax.Array:
    assert model.steps is not None
    program = model._checked()._pulses().split(model.steps).program(model.model.n_outputs)
    if measurement is None:
        return running.evolve(program, states, engine)
    return running.expect(program, states, measurement, engine)
