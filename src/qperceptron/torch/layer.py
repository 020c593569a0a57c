"""A model's `expect` as a PyTorch module."""

from dataclasses import replace
from typing import Any, Self

import equinox as eqx
import jax
import numpy as np

from qperceptron.model import DensityMatrices, ProductStates, Reuploading
from qperceptron.model.arrays import as_numbers, as_real
from qperceptron.model.splitting import planned_for_now
from qperceptron.model.states import as_states, as_vectors
from qperceptron.torch.autograd import call, torch
from qperceptron.torch.functions import Arrays, Function

_FORMS = {"vectors": lambda array: array, "products": ProductStates, "densities": DensityMatrices}


class PerceptronLayer(torch.nn.Module):
    """A model's `expect` as a layer, which can be differentiated along its parameters and its input.

    The parameters are named as the model's arrays are, and take PyTorch's default precision. It runs on their
    device. Second and forward-mode derivatives use the engine "xla", unless another is named.

    Args:
        model: A `Perceptron`, `Stack` or `Reuploading`, or any model whose `expect` needs no key.
        states: The form of the input: "vectors" `(B, 2**N)`, "products" `(B, N, 2)` or "densities". A
            `Reuploading` takes features `(B, features)` instead.
        **options: Passed to `expect`, such as `observables` and `engine`.

    Examples:
        >>> from qperceptron import Perceptron
        >>> layer = PerceptronLayer(Reuploading.random(5, Perceptron.random(3, 2, taus=[0.5, 1])))
        >>> torch.nn.Sequential(layer, torch.nn.Flatten(), torch.nn.Linear(4, 1))(torch.ones(7, 5)).shape
        torch.Size([7, 1])
    """

    def __init__(self, model: Any, *, states: str = "vectors", **options: Any) -> None:
        super().__init__()
        if states not in _FORMS:
            raise ValueError(f"`states` must be one of {list(_FORMS)}, got {states!r}.")
        if not hasattr(model, "expect"):
            raise ValueError(
                f"`model` must be a Perceptron or a model built on one, got {type(model).__name__}."
            )
        self._template, self._options = jax.tree.map(np.asarray, model), options
        self._form = None if isinstance(model, Reuploading) or hasattr(model, "carrier") else states
        self._names = []
        free = jax.tree.map(
            lambda node: node.trainable() if hasattr(node, "trainable") else True,
            model,
            is_leaf=lambda node: hasattr(node, "trainable"),
        )
        for (path, array), mask in zip(
            jax.tree.leaves_with_path(self._template), jax.tree.leaves(free), strict=True
        ):
            self._names.append(jax.tree_util.keystr(path, simple=True, separator="_"))
            tensor = torch.tensor(array, dtype=torch.get_default_dtype())
            self.register_parameter(
                self._names[-1], torch.nn.Parameter(tensor, requires_grad=bool(np.any(mask)))
            )
            # PyTorch's weight decay moves entries that have no gradient, so frozen values are kept apart.
            if np.any(mask) and not np.all(mask):
                self.register_buffer(
                    f"{self._names[-1]}_frozen", tensor.masked_fill(torch.tensor(mask), torch.nan)
                )

    def forward(self, inputs: Any) -> Any:
        """Shape `(B, T, M)`, in the parameters' precision."""
        if torch.compiler.is_compiling():  # JAX compiles this part itself
            return torch.compiler.disable(self._expect)(inputs)
        return self._expect(inputs)

    def to_model(self) -> Any:
        """The model with the present parameters."""
        arrays = [tensor.numpy(force=True).copy() for tensor in self._tensors()]
        return jax.tree.unflatten(jax.tree.structure(self._template), arrays)

    def _expect(self, inputs: Any) -> Any:
        parameters = self._tensors()
        real = parameters[0].dtype
        if real not in (torch.float32, torch.float64):
            raise ValueError(f"The parameters must be float32 or float64, got {real}.")
        if not torch.is_tensor(inputs):
            are_vectors = self._form == "vectors"
            array = (
                as_vectors(inputs, self._template.n_inputs) if are_vectors else as_numbers(inputs, "inputs")
            )
            inputs = torch.tensor(np.asarray(array))
        inputs = inputs.to(parameters[0].device, real.to_complex() if inputs.is_complex() else real)
        arrays, others = eqx.partition(self._options, eqx.is_array)
        leaves, structure = jax.tree.flatten(others)
        expect = _Expect(jax.tree.structure(self._template), self._form, arrays, (structure, tuple(leaves)))
        return call(expect, *parameters, inputs)[0]

    def _tensors(self) -> list[Any]:
        pairs = ((getattr(self, name), getattr(self, f"{name}_frozen", None)) for name in self._names)
        return [own if held is None else torch.where(held.isnan(), own, held) for own, held in pairs]


class _Expect(Function):
    """`expect`, from the model's arrays and then the inputs."""

    model_structure: Any = eqx.field(static=True)
    form: str | None = eqx.field(static=True)  # of the states, or None for features
    array_options: dict[str, Any]
    other_options: tuple[Any, tuple[Any, ...]] = eqx.field(static=True)  # their structure, and its leaves

    def __call__(self, arrays: Arrays, any_derivative: bool = False) -> Arrays:
        structure, leaves = self.other_options
        options = eqx.combine(structure.unflatten(leaves), self.array_options)
        if any_derivative and options.get("engine", "auto") == "auto":
            options["engine"] = "xla"
        inputs = arrays[-1] if self.form is None else _FORMS[self.form](arrays[-1])
        return [self.model_structure.unflatten(arrays[:-1]).expect(inputs, **options)]

    def prepared(self, arrays: Arrays) -> Self:
        model, inputs = self.model_structure.unflatten(arrays[:-1]), arrays[-1]
        # Checked here, bad input raises an error that names its row. On a card, `expect` checks it in place.
        if isinstance(inputs, np.ndarray):
            if self.form is None:
                as_real(inputs, "inputs")
            else:
                as_states(_FORMS[self.form](inputs), model.n_inputs)
        structure = jax.tree.structure(planned_for_now(model))
        return self if structure == self.model_structure else replace(self, model_structure=structure)

    @property
    def is_derivative(self) -> bool:
        return False
