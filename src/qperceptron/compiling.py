"""`jax.jit` for the library's own entry points, which wait for the compiler far longer than for the code."""

import os
import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
from jax.extend.core import get_opaque_trace_state

from qperceptron import devices
from qperceptron.limits import TooLargeError

with jax.core.eval_context():
    _NOT_TRACING = get_opaque_trace_state()
_RAISED = re.compile(
    r"^[\w.]*?(KeyboardInterrupt|TooLargeError|ValueError|EquinoxRuntimeError):? ?(.*)", re.MULTILINE
)
_compiling_processes: set[int] = set()
_CPU_OPTIONS: dict[str, Any] = {"xla_backend_optimization_level": 1}
if jax.__version_info__ < (0, 11):  # later versions have only the slower emitters
    _CPU_OPTIONS["xla_cpu_use_fusion_emitters"] = False


def _refuse_if_forked() -> None:
    """XLA's threads do not survive a fork, and it would wait for them for ever."""
    if _compiling_processes and os.getpid() not in _compiling_processes:
        raise RuntimeError(
            "JAX cannot run in a process that was forked after it had started. Use joblib, or "
            '`multiprocessing.get_context("spawn")`, or start the workers before any computation.'
        )


def _before_compiling(event: str, *_: Any, **__: Any) -> None:
    if event == "/jax/core/compile/backend_compile_duration":
        _refuse_if_forked()
        _compiling_processes.add(os.getpid())


jax.monitoring.register_scalar_listener(_before_compiling)


def _unwrapped(error: Exception) -> BaseException:
    """What a callback raised. JAX passes on only the text of its traceback."""
    found = _RAISED.findall(str(error)) if "callback" in str(error).lower() else []
    if not found:
        return error
    name, message = found[-1]
    return {"KeyboardInterrupt": KeyboardInterrupt, "TooLargeError": TooLargeError}.get(name, ValueError)(
        message
    )


def jit(function: Callable[..., Any], **settings: Any) -> Callable[..., Any]:
    """`jax.jit`, which leaves small jobs on the CPU even where there is a card: see `devices`.

    For a CPU, it compiles two to three times as fast as `jax.jit`, to code that is no slower here.
    """
    nested = jax.jit(function, **settings)
    for_cpu = jax.jit(function, compiler_options=_CPU_OPTIONS, **settings)
    offering = jax.jit(devices.offering_card(function), compiler_options=_CPU_OPTIONS, **settings)

    def outermost(*args: Any, **kwargs: Any) -> Any:
        if jax.default_backend() == "cpu":
            return for_cpu(*args, **kwargs)
        return devices.run_where_cheapest(
            (args, kwargs),
            offering=lambda: offering(*args, **kwargs),
            plain=lambda: (nested if devices.on_card() else for_cpu)(*args, **kwargs),
        )

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        _refuse_if_forked()
        # JAX takes compiler options, and the device, only from the outermost `jit`.
        try:
            return (outermost if get_opaque_trace_state() == _NOT_TRACING else nested)(*args, **kwargs)
        except (RuntimeError, ValueError) as error:
            raise _unwrapped(error) from error.__cause__

    return call
