"""What a readout sees of any kind of model."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp

from qperceptron.engines import gates
from qperceptron.learn import shots
from qperceptron.model import Perceptron, ProductStates, Reuploading, Stack, lowering, sampling
from qperceptron.model.states import z_signs
from qperceptron.rydberg.layered import RydbergPerceptron
from qperceptron.rydberg.native import NativePerceptron

MEASURES = ("outputs", "qubits", "probabilities")
UNCOUPLED = "uncoupled qubits"  # "qubits" for product states and zero couplings, which need no engine
Model = Perceptron | Reuploading | Stack | RydbergPerceptron | NativePerceptron

_TRAINING_DRAWS, _PREDICTION_DRAWS = 8, 128
_MAX_READ_QUBITS = 12


def perceptrons(model: Any) -> list[Perceptron]:
    """The perceptrons within a model: none for a native one."""
    nodes = jax.tree.leaves(model, is_leaf=lambda node: isinstance(node, Perceptron))
    return [node for node in nodes if isinstance(node, Perceptron)]


def core(model: Any) -> Any:
    """The model that the features are uploaded into, or else the model itself."""
    return model.model if isinstance(model, Reuploading) else model


def reads_only_outputs(model: Any) -> bool:
    return not isinstance(core(model), Perceptron | None)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Observer:
    """How to run a model. `shift` measures gradients too; `training` takes fewer draws of noise."""

    measure: str = "outputs"
    engine: str = "auto"
    shots: int | None = None
    shift: bool = False
    training: bool = False

    def shape(self, model: Model) -> tuple[int, int]:
        """The number of times, and of values at each."""
        n_times, n_qubits = (
            len(perceptrons(model)[-1].taus) if perceptrons(model) else 1,
            self.n_measured(model),
        )
        return n_times, 2**n_qubits if self.measure == "probabilities" else n_qubits

    def n_measured(self, model: Any) -> int:
        last = (perceptrons(model) or [model])[-1]
        return last.n_outputs + last.n_inputs * (self.measure != "outputs")

    def check(self, model: Model, width: int, noisy: bool) -> None:
        """Refuse what does not go together, before any training. `width` is what the data gives."""
        if model.n_inputs != width:
            raise ValueError(f"The model takes {model.n_inputs} inputs, but the data gives {width}.")
        if self.measure != "outputs" and (noisy or reads_only_outputs(model)):
            raise ValueError(
                f'With noise, on atoms or in a stack, only the "outputs" are read, not the {self.measure!r}.'
            )
        if self.shift and (noisy or reads_only_outputs(model)):
            raise ValueError(
                'Shift rules need a plain perceptron without noise. Set `gradient` to "spsa" or "exact".'
            )
        if self.shift and self.measure == UNCOUPLED:
            raise ValueError('Shift rules cannot read so many qubits. Set `gradient` to "spsa" or "exact".')
        if noisy and isinstance(core(model), Stack):
            raise ValueError("A `Stack` takes no noise.")
        if self.measure == "probabilities" and self.n_measured(model) > _MAX_READ_QUBITS:
            raise ValueError(
                f'The "probabilities" of at most {_MAX_READ_QUBITS} qubits can be read, '
                f"not of {self.n_measured(model)}."
            )

    def __call__(self, model: Any, rows: Any, key: Any = 0) -> jax.Array:
        """Shape `(rows, times, values)`."""
        key = sampling.as_key(key)
        options: dict[str, Any] = {}
        if isinstance(model, Reuploading):
            rows, options["offsets"] = model.upload(rows)
            model = model.model
        if isinstance(model, Perceptron):
            return self._of_perceptron(model, rows, key, options)
        if not isinstance(model, Stack):
            options |= {"key": key, "draws": _TRAINING_DRAWS if self.training else _PREDICTION_DRAWS}
        if isinstance(model, NativePerceptron):
            options["coarse"] = self.training
        return self._with_shots(model.expect(rows, engine=self.engine, **options), jax.random.fold_in(key, 1))

    def from_frequencies(self, frequencies: Any) -> Any:
        """The values for these shares of the measured qubits' bit strings."""
        size = frequencies.shape[-1]
        # This scale gives the probabilities about the spread that <Z> has.
        return (
            size**0.5 * frequencies
            if self.measure == "probabilities"
            else frequencies @ z_signs(size.bit_length() - 1)
        )

    def _of_perceptron(
        self, model: Perceptron, states: Any, key: jax.Array, options: dict[str, Any]
    ) -> jax.Array:
        n_qubits, n_measured = model.n_inputs + model.n_outputs, self.n_measured(model)
        if self.measure == UNCOUPLED and isinstance(states, ProductStates):
            return self._with_shots(_uncoupled_means(model, states), key)
        if self.shots is not None and self.shift:
            return self.from_frequencies(
                shots.frequencies(model, states, n_measured, self.shots, key, **options)
            )
        if self.measure == "outputs" and (self.shots is None or n_measured == 1):
            return self._with_shots(model.expect(states, engine=self.engine, **options), key)
        if self.measure in ("qubits", UNCOUPLED) and self.shots is None:
            return model.expect(
                states, observables=[f"Z{q}" for q in range(n_qubits)], engine=self.engine, **options
            )
        chances = model.probabilities(states, engine=self.engine, **options)
        chances = chances.reshape(*chances.shape[:2], -1, 2**n_measured).sum(2)
        if self.shots is not None:
            chances = chances + jax.lax.stop_gradient(
                sampling.frequencies(chances, self.shots, key) - chances
            )
        return self.from_frequencies(chances)

    def _with_shots(self, means: jax.Array, key: jax.Array) -> jax.Array:
        return means if self.shots is None else sampling.with_shot_noise(means, self.shots, key)


def _uncoupled_means(model: Perceptron, states: Any) -> jax.Array:
    """<Z> of every qubit, where each turns on its own."""
    arrays = model.arrays()
    fields = jnp.stack([arrays["drive"], 0 * arrays["drive"], -arrays["detuning"]], -1)
    fields = jnp.pad(fields, ((0, 0), (model.n_inputs, 0), (0, 0)))
    pulses = gates.from_field(fields[:, None] * arrays["taus"][None, :, None, None])
    first, second = lowering.rotations(arrays["angles"])
    whole = reduce(gates.compose, gates.compose(second, gates.compose(pulses, first))[::-1])
    outputs = jnp.zeros((len(states), model.n_outputs, 2), whole.dtype).at[..., 0].set(1)
    qubits = jnp.concatenate([states.amplitudes, outputs], 1)
    ones = (gates.to_matrices(whole)[None, ..., 1, :] * qubits[:, None]).sum(-1)
    return 1 - 2 * (ones.real**2 + ones.imag**2)
