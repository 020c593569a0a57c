"""Networks of perceptrons, in which one's outputs are the next one's inputs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.model.perceptron import Perceptron
from qperceptron.model.states import DensityMatrices, converted_states, z_signs

LINKS = ("coherent", "measured")


class Stack(eqx.Module):
    """Perceptrons in a row. It is an Equinox module, and trains like a `Perceptron`.

    With the link "coherent", the output qubits themselves go on. With "measured", they are measured in Z, and
    the next perceptron takes that bit string; the result is the mean over all outcomes. The k-th time of
    every stage belongs to the k-th run. No stage touches an earlier one's inputs, so their costs only add.

    Examples:
        >>> network = Stack([Perceptron.random(4, 2), Perceptron.random(2, 1)], link="measured")
        >>> network.expect(np.eye(16)).shape
        (16, 1, 1)
    """

    stages: tuple[Perceptron, ...]
    link: str = eqx.field(static=True)

    def __init__(self, stages: Sequence[Perceptron], link: str = "coherent") -> None:
        if link not in LINKS:
            raise ValueError(f"`link` must be one of {list(LINKS)}, got {link!r}.")
        if (
            not isinstance(stages, Sequence)
            or not stages
            or not all(isinstance(each, Perceptron) for each in stages)
        ):
            raise ValueError("`stages` must be a list of at least one `Perceptron`.")
        for k, (earlier, later) in enumerate(pairwise(stages)):
            if earlier.n_outputs != later.n_inputs:
                raise ValueError(
                    f"Stage {k} has {earlier.n_outputs} outputs, but the next has {later.n_inputs} inputs."
                )
            if len(earlier.taus) != len(later.taus):
                raise ValueError(
                    f"Stage {k} has {len(earlier.taus)} times, but the next has {len(later.taus)}."
                )
        self.stages, self.link = tuple(stages), link

    @property
    def n_inputs(self) -> int:
        return self.stages[0].n_inputs

    def expect(self, states: Any, *, offsets: Any = None, engine: str = "auto") -> jax.Array:
        """<Z> of the last stage's outputs, shape `(B, T, M)`. `offsets` go to the first stage."""
        chances = self.output_states(states, offsets=offsets, engine=engine).diagonal(axis1=2, axis2=3).real
        return chances @ z_signs(self.stages[-1].n_outputs)

    def output_states(self, states: Any, *, offsets: Any = None, engine: str = "auto") -> jax.Array:
        """The density matrices of the last stage's outputs, shape `(B, T, 2**M, 2**M)`."""
        first, *others = self.stages
        states = converted_states(states, self.n_inputs)
        final, size = first.evolve(states, offsets=offsets, engine=engine), 2**first.n_outputs
        if isinstance(states, DensityMatrices):
            matrices = final.reshape(*final.shape[:2], -1, size, 2**first.n_inputs, size).trace(
                axis1=2, axis2=4
            )
        else:
            final = final.reshape(*final.shape[:2], -1, size)
            matrices = jnp.einsum("btzi,btzj->btij", final, final.conj(), precision="highest")
        for stage in others:
            basis = np.eye(2**stage.n_inputs, dtype=np.int8)
            columns = stage.evolve(basis, engine=engine).reshape(
                len(basis), -1, len(basis), 2**stage.n_outputs
            )
            passed = matrices if self.link == "coherent" else matrices * basis[None, None]
            matrices = jnp.einsum(
                "ptzi,btpq,qtzj->btij", columns, passed, columns.conj(), precision="highest"
            )
        return matrices
