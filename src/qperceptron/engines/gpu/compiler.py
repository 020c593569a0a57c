"""Compile the kernel with llvmlite, which comes with Numba: to PTX for a card, or for the CPU to imitate one.

Making PTX needs neither a card nor the CUDA toolkit.
"""

import threading
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from qperceptron.engines.gpu.instructions import HELD, Buffers, Launch, Variant
from qperceptron.engines.gpu.interpreter import Interpreter
from qperceptron.engines.gpu.symbolic import DOUBLE, INTEGER, SINGLE, Array, Number, loop, variables

NAME = "qperceptron_pass"

_GLOBAL_MEMORY, _SHARED_MEMORY = 1, 3  # NVIDIA's address spaces
_N_TABLES = 3  # the first buffers hold integers
_OLDEST_CARD = "sm_70"


class _CardBlock:
    def __init__(self, builder: ir.IRBuilder, variant: Variant) -> None:
        self._builder, real = builder, _real_type(variant)
        memory = ir.GlobalVariable(builder.module, ir.ArrayType(real, 0), "shared", _SHARED_MEMORY)
        memory.align = 16
        self.shared = Array(builder, builder.bitcast(memory, real.as_pointer(_SHARED_MEMORY)))
        self.number = self._call("read.ptx.sreg.ctaid.x", INTEGER)
        self._registers = variables(*[Number(builder, real(0))] * _n_registers(variant))

    def threads(self) -> Iterator[Number]:
        yield self._call("read.ptx.sreg.tid.x", INTEGER)

    def barrier(self) -> None:
        self._call("barrier0", ir.VoidType())

    def fetch(self, memory: Array) -> tuple[Number, Number]:
        real = memory.pointer.type.pointee.element
        suffix, register = ("f64", "d") if real == DOUBLE else ("f32", "f")
        signature = ir.FunctionType(ir.LiteralStructType([real, real]), [memory.pointer.type])
        text, constraints = f"ld.global.cg.v2.{suffix} {{$0, $1}}, [$2];", f"={register},={register},l"
        both = self._builder.asm(signature, text, constraints, [memory.pointer], side_effect=True)
        first, second = (Number(self._builder, self._builder.extract_value(both, k)) for k in (0, 1))
        return first, second

    def registers(self, thread: Number) -> Array:
        return self._registers

    def _call(self, name: str, result: ir.Type) -> Number:
        function = self._builder.module.declare_intrinsic(
            f"llvm.nvvm.{name}", fnty=ir.FunctionType(result, [])
        )
        return Number(self._builder, self._builder.call(function, []))


class _ImitatedBlock:
    """Threads run in turn, in an order that `shuffle` sets. If it changes a result, there is a race."""

    def __init__(self, variant: Variant, scratch: Array, number: Number, shuffle: Number) -> None:
        self._variant, self._shuffle, self.shared, self.number = variant, shuffle, scratch, number

    def threads(self) -> Iterator[Number]:
        for turn in loop(self.number.like(0), self._variant.n_threads):
            yield turn ^ self._shuffle

    def barrier(self) -> None:
        """The loop over the threads has already ended."""

    def fetch(self, memory: Array) -> tuple[Number, Number]:
        return memory[0]

    def registers(self, thread: Number) -> Array:
        first = self._variant.shared_bytes // self._variant.dtype.itemsize
        return self.shared + first + thread * _n_registers(self._variant)


def scratch_length(variant: Variant) -> int:
    """The numbers that an imitated block needs for its shared memory and its registers."""
    return variant.shared_bytes // variant.dtype.itemsize + variant.n_threads * _n_registers(variant)


def for_card(variant: Variant) -> str:
    """PTX, which the driver compiles for any card since Volta. It takes the `Buffers` and the `Launch`."""
    builder, arguments = _start(variant, _GLOBAL_MEMORY)
    builder.function.calling_convention = "ptx_kernel"
    _write(variant, _CardBlock(builder, variant), builder, arguments)
    with _LLVM_LOCK:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        machine = llvm.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine(_OLDEST_CARD)
        return machine.emit_assembly(_optimised(builder.module, machine))


def for_host(variant: Variant) -> Any:
    """A compiler that holds the code of one block. That also takes its scratch, its number and a shuffle."""
    builder, arguments = _start(variant, 0, _real_type(variant).as_pointer(), INTEGER, INTEGER)
    _write(variant, _ImitatedBlock(variant, *arguments[-3:]), builder, arguments[:-3])
    with _LLVM_LOCK:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(opt=1, jit=True)
        return llvm.create_mcjit_compiler(_optimised(builder.module, machine), machine)


_LLVM_LOCK = threading.Lock()


def _start(variant: Variant, address_space: int, *more: ir.Type) -> tuple[ir.IRBuilder, list[Any]]:
    contents = [INTEGER] * _N_TABLES + [_real_type(variant)] * (len(Buffers._fields) - _N_TABLES)
    pointers = [kind.as_pointer(address_space) for kind in contents]
    signature = ir.FunctionType(ir.VoidType(), [*pointers, *[INTEGER] * len(Launch._fields), *more])
    function = ir.Function(ir.Module(), signature, NAME)
    for pointer in function.args[: len(pointers)]:
        pointer.add_attribute("noalias")
    builder = ir.IRBuilder(function.append_basic_block())
    return builder, [(Array if each.type.is_pointer else Number)(builder, each) for each in function.args]


def _write(variant: Variant, block: Any, builder: ir.IRBuilder, arguments: list[Any]) -> None:
    count = len(Buffers._fields)
    Interpreter(variant, block, Buffers(*arguments[:count]), Launch(*arguments[count:])).write()
    builder.ret_void()


def _optimised(module: ir.Module, machine: Any) -> Any:
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    code = llvm.parse_assembly(str(module))
    code.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2))
    passes.getModulePassManager().run(code, passes)
    return code


def _real_type(variant: Variant) -> ir.Type:
    return DOUBLE if variant.dtype == np.float64 else SINGLE


def _n_registers(variant: Variant) -> int:
    return 2 * HELD * variant.n_sides
