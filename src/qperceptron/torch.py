"""Perceptrons as PyTorch modules. They run on the same engines, through NumPy arrays."""

from functools import partial
from typing import Any

import equinox as eqx
import jax
import numpy as np

from qperceptron.compiling import jit
from qperceptron.extras import require
from qperceptron.model import DensityMatrices, ProductStates, Reuploading
from qperceptron.model.arrays import as_real
from qperceptron.model.splitting import planned_for_now
from qperceptron.model.states import as_states

torch: Any = require("torch", "torch")

_FORMS = {"vectors": lambda array: array, "products": ProductStates, "densities": DensityMatrices}


class PerceptronLayer(torch.nn.Module):
    """A model's `expect` as a layer, with first derivatives for its parameters and its input.

    The parameters are named as the model's arrays are, and take PyTorch's default precision.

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
        parameters = self._tensors()
        real = parameters[0].dtype
        if real not in (torch.float32, torch.float64):
            raise ValueError(f"The parameters must be float32 or float64, got {real}.")
        inputs = inputs.to(real.to_complex() if inputs.is_complex() else real)
        return _Expect.apply(self, torch.is_grad_enabled(), inputs, *parameters)

    def to_model(self) -> Any:
        """The model with the present parameters."""
        return self._with_arrays([_to_numpy(each).copy() for each in self._tensors()])

    def _with_arrays(self, arrays: Any) -> Any:
        return jax.tree.unflatten(jax.tree.structure(self._template), arrays)

    def _tensors(self) -> list[Any]:
        pairs = ((getattr(self, name), getattr(self, f"{name}_frozen", None)) for name in self._names)
        return [own if held is None else torch.where(held.isnan(), own, held) for own, held in pairs]


def _to_numpy(tensor: Any) -> np.ndarray:
    return tensor.numpy(force=True)


def _to_torch(array: jax.Array, like: Any) -> Any:
    # PyTorch's complex gradients are the conjugates of JAX's.
    return torch.from_numpy(np.conjugate(array)).to(like.device)


@partial(jit, static_argnums=(0, 1))
def _values(options: Any, wanted: tuple[bool, bool] | None, arrays: Any, model: Any, inputs: Any) -> Any:
    """The values and, unless `wanted` is None, their pull-back to the model and the inputs."""
    options = eqx.combine(options[0].unflatten(options[1]), arrays)

    def expect(*moving: Any) -> jax.Array:
        both = [given if own is None else own for own, given in zip(moving, (model, inputs), strict=True)]
        return both[0].expect(both[1], **options)

    if wanted is None:
        return expect(None, None), None
    return jax.vjp(
        expect, *(each if needed else None for each, needed in zip((model, inputs), wanted, strict=True))
    )


_pull_back = jit(lambda function, cotangent: function(cotangent))


class _Expect(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, layer: PerceptronLayer, records: bool, inputs: Any, *parameters: Any) -> Any:
        context.double = parameters[0].dtype == torch.float64
        context.save_for_backward(inputs, *parameters)  # so that PyTorch notices changes in place
        wanted = any(context.needs_input_grad[3:]), context.needs_input_grad[2]
        model = layer._with_arrays(map(_to_numpy, parameters))
        arrays, others = eqx.partition(layer._options, eqx.is_array)
        leaves, structure = jax.tree.flatten(others)
        with jax.enable_x64(context.double):
            # Checked here, bad input raises an ordinary error that names its row.
            rows: Any = _to_numpy(inputs)
            rows = (
                as_real(rows, "inputs")
                if layer._form is None
                else as_states(_FORMS[layer._form](rows), model.n_inputs)
            )
            model = planned_for_now(model)
            values, context.pull_back = _values(
                (structure, tuple(leaves)), wanted if records and any(wanted) else None, arrays, model, rows
            )
        return _to_torch(values, parameters[0])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, cotangent: Any) -> tuple[Any, ...]:
        inputs, *parameters = context.saved_tensors
        with jax.enable_x64(context.double):
            of_model, of_inputs = map(jax.tree.leaves, _pull_back(context.pull_back, _to_numpy(cotangent)))
        slopes = [*(of_inputs or [None]), *(of_model or [None] * len(parameters))]
        return None, None, *(None if slope is None else _to_torch(slope, inputs) for slope in slopes)
