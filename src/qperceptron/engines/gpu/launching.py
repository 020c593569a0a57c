"""Start the kernel on JAX's buffers: on a card through NVIDIA's cuda-bindings, or imitated on the CPU."""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from qperceptron.engines.gpu import compiler
from qperceptron.engines.gpu.instructions import HELD, Launch, Variant
from qperceptron.extras import require

_DLPACK_CPU = 1


def launch(
    context: Any, variant: Variant, buffers: Sequence[Any], passes: list[Launch], n_blocks: int
) -> None:
    """Run each pass with `n_blocks` blocks. `context` and `buffers` are those of a `buffer_callback`."""
    device_type, device = buffers[0].__dlpack_device__()
    if device_type == _DLPACK_CPU:
        imitate(variant, [np.asarray(buffer).ctypes.data for buffer in buffers], passes, n_blocks)
        return
    driver, kernel = _driver(), _kernel_on_card(variant, device)
    pointers = [buffer.__cuda_array_interface__["data"][0] for buffer in buffers]
    # The driver reads each argument from an address, and a 32-bit one from the low half of its entry.
    arguments = np.array([*pointers, *passes[0]], np.uint64)
    addresses = arguments.ctypes.data + arguments.itemsize * np.arange(len(arguments))
    sizes = n_blocks, 1, 1, variant.n_threads, 1, 1, variant.shared_bytes
    for numbers in passes:
        arguments[len(pointers) :] = numbers
        _checked(driver.cuLaunchKernel(kernel, *sizes, context.stream, addresses.ctypes.data, 0))


def imitate(variant: Variant, pointers: list[int], passes: list[Launch], n_blocks: int) -> None:
    """The same instructions on the CPU, one thread after another. It lets them be tested without a card."""
    function = ctypes.CFUNCTYPE(None)(_kernel_on_host(variant).get_function_address(compiler.NAME))
    for numbers in passes:
        for block in range(n_blocks):
            scratch = np.full(compiler.scratch_length(variant), np.nan, variant.dtype)
            arguments = *map(ctypes.c_void_p, pointers), *map(ctypes.c_uint32, numbers)
            function(*arguments, scratch.ctypes, block, thread_shuffle(variant))


def thread_shuffle(variant: Variant) -> int:
    """Imitated threads run in the order of their numbers, XORed with this."""
    return 0


_kernel_on_host = cache(compiler.for_host)


@cache
def _driver() -> Any:
    return require("cuda.bindings.driver", "cuda")


@cache
def _library(variant: Variant) -> Any:
    """The driver compiles the PTX, and caches the result on disk."""
    ptx = compiler.for_card(variant).encode() + b"\0"
    option = _driver().CUjit_option.CU_JIT_MAX_REGISTERS
    return _checked(_driver().cuLibraryLoadData(ptx, [option], [_most_registers(variant)], 1, [], [], 0))


def _most_registers(variant: Variant) -> int:
    """Twice those that hold amplitudes. Left alone, the compiler takes more, and fewer blocks run at once."""
    return min(255, max(96, HELD * variant.n_sides * variant.dtype.itemsize))


@cache
def _kernel_on_card(variant: Variant, device_number: int) -> int:
    driver = _driver()
    kernel = _checked(driver.cuLibraryGetKernel(_library(variant), compiler.NAME.encode()))
    shared_memory = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    device = _checked(driver.cuDeviceGet(device_number))
    _checked(driver.cuKernelSetAttribute(shared_memory, variant.shared_bytes, kernel, device))
    return int(kernel)


def _checked(answer: tuple[Any, ...]) -> Any:
    status, *results = answer
    if status != _driver().CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"The CUDA driver failed with {status.name}.")
    return results[0] if results else None
