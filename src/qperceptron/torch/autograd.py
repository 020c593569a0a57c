"""Call a JAX `Function` on tensors, under any of PyTorch's transformations."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron import devices
from qperceptron.compiling import jit
from qperceptron.extras import require
from qperceptron.torch.functions import Function, Gradient, Mapped, Tangent, value_and_pull_back

torch: Any = require("torch", "torch")

_value = jit(lambda function, arrays: function(arrays))
_value_and_pull_back = jit(value_and_pull_back, static_argnums=2)


def call(function: Function, *tensors: Any) -> list[Any]:
    """The results of `function`, as tensors on the device of the first argument."""
    return _call(function, tensors)[1:]


def _call(function: Function, tensors: tuple[Any, ...]) -> list[Any]:
    saves = torch.is_grad_enabled() and not function.is_derivative
    return list(_Call.apply(function, tuple(saves and tensor.requires_grad for tensor in tensors), *tensors))


def to_array(tensor: Any) -> Any:
    """The tensor's own memory, by DLPack. It is copied to the host only from a device that JAX lacks."""
    tensor = tensor.detach().resolve_conj().resolve_neg().contiguous()
    if _is_on_jaxs_card(tensor):
        return jnp.from_dlpack(tensor)
    return np.from_dlpack(tensor.cpu())  # JAX takes these in a fraction of the time


def _is_on_jaxs_card(tensor: Any) -> bool:
    return tensor.is_cuda and jax.default_backend() == "gpu"


@dataclass
class _Record:
    """What a forward run leaves for the derivatives."""

    function: Function
    saved_gradient: Function | None = None


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(function: Function, wanted: tuple[bool, ...], *tensors: Any) -> tuple[Any, ...]:
        place = nullcontext() if _is_on_jaxs_card(tensors[0]) else devices.without_card()
        with jax.enable_x64(tensors[0].dtype.to_real() == torch.float64), place:
            arrays = [to_array(tensor) for tensor in tensors]
            record = _Record(function.prepared(arrays))
            if any(wanted):
                results, record.saved_gradient = _value_and_pull_back(record.function, arrays, wanted)
            else:
                results = _value(record.function, arrays)
            # A copy, since PyTorch may change a tensor in place and JAX's arrays must not change.
            return record, *(torch.from_dlpack(each).to(tensors[0].device, copy=True) for each in results)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        context.record = outputs[0]
        context.save_for_backward(*inputs[2:])
        context.save_for_forward(*inputs[2:])

    @staticmethod
    def backward(context: Any, _: None, *cotangents: Any) -> tuple[Any, ...]:
        record, wanted = context.record, context.needs_input_grad[2:]
        tensors = context.saved_tensors  # this also refuses tensors that were changed in place
        if record.saved_gradient is None or torch.is_grad_enabled():
            gradients = iter(call(Gradient(record.function, wanted), *tensors, *cotangents))
        else:
            gradients = iter(call(record.saved_gradient, *cotangents))
        return None, None, *(next(gradients) if is_wanted else None for is_wanted in wanted)

    @staticmethod
    def jvp(context: Any, _: None, __: None, *tangents: Any) -> tuple[Any, ...]:
        return None, *call(Tangent(context.record.function), *context.saved_tensors, *tangents)

    @staticmethod
    def vmap(_: Any, axes: tuple[Any, ...], function: Function, __: Any, *tensors: Any) -> tuple[Any, Any]:
        record, *results = _call(Mapped(function, axes[2:]), tensors)
        return (_Record(record.function.inner), *results), (None, *[0] * len(results))
