"""Numbers and arrays whose arithmetic writes LLVM code, so that a kernel can be plain Python.

Such a kernel runs once, to be compiled. Python's own loops unroll, and `loop` makes a loop at run time.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from llvmlite import ir

INTEGER, LONG, SINGLE, DOUBLE = ir.IntType(32), ir.IntType(64), ir.FloatType(), ir.DoubleType()


def _operator(on_integers: str, on_floats: str = "", reflected: bool = False) -> Callable[..., "Number"]:
    def method(self: "Number", other: Any) -> "Number":
        operands = self.value, self.like(other).value
        if reflected:
            operands = operands[::-1]
        if isinstance(self.value.type, ir.IntType):
            return self.emit(on_integers, *operands)
        return self.emit(on_floats, *operands, flags=["contract"])  # allows fused multiply-adds

    return method


class Number:
    """An unsigned integer or a float. A result has the type of its first symbolic operand."""

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__ = _operator("sub", "fsub")
    __rsub__ = _operator("sub", "fsub", reflected=True)
    __floordiv__ = _operator("udiv")
    __mod__ = _operator("urem")
    __lshift__ = _operator("shl")
    __rlshift__ = _operator("shl", reflected=True)
    __rshift__ = _operator("lshr")
    __and__ = _operator("and_")
    __xor__ = _operator("xor")

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    def __neg__(self) -> "Number":
        return self.emit("fneg", self.value)

    def __abs__(self) -> "Number":
        return self.call("fabs")

    def emit(self, instruction: str, *operands: Any, **options: Any) -> "Number":
        """The result of one of LLVM's instructions."""
        return Number(self.builder, getattr(self.builder, instruction)(*operands, **options))

    def call(self, intrinsic: str, *flags: str) -> "Number":
        """One of LLVM's functions of one number."""
        function = self.builder.module.declare_intrinsic(f"llvm.{intrinsic}", [self.value.type])
        return self.emit("call", function, [self.value], fastmath=flags)

    def like(self, other: Any) -> "Number":
        """A constant or a narrower integer, in this number's type."""
        if isinstance(other, Number):
            return self.emit("zext", other.value, self.value.type)
        return Number(self.builder, self.value.type(other))

    def long(self) -> "Number":
        """This integer in 64 bits."""
        return self.emit("zext", self.value, LONG)

    @property
    def is_double(self) -> bool:
        return bool(self.value.type == DOUBLE)

    def inverse_root(self) -> "Number":
        """1 / sqrt(x) by Newton's steps. The exact root has branches, so that no two would overlap."""
        rough = self.emit("fptrunc", self.value, SINGLE).call("sqrt", "fast")
        rough = self.emit("fdiv", SINGLE(1), rough.value, flags=["fast"])
        estimate, half = self.emit("fpext", rough.value, self.value.type), 0.5 * self
        for _ in range(2 if self.is_double else 1):
            estimate += estimate * (0.5 - half * estimate * estimate)
        return estimate

    def when(self, relation: str, other: Any) -> Any:
        """A context whose body runs only if this integer stands in that relation to the other."""
        return self.builder.if_then(self.builder.icmp_unsigned(relation, self.value, self.like(other).value))

    def choose(self, if_zero: "Number", otherwise: Any) -> "Number":
        is_zero = self.builder.icmp_unsigned("==", self.value, self.like(0).value)
        return self.emit("select", is_zero, if_zero.value, if_zero.like(otherwise).value)

    def cases(self, values: Iterable[int]) -> Iterator[int]:
        """A switch: the loop's body for each value runs only if this integer equals it."""
        end = self.builder.append_basic_block()
        switch = self.builder.switch(self.value, end)
        for value in values:
            self.builder.position_at_end(self.builder.append_basic_block())
            switch.add_case(int(value), self.builder.block)
            yield value
            self.builder.branch(end)
        self.builder.position_at_end(end)


class Array:
    """A pointer to numbers. `array + k` is the array from entry k on."""

    def __init__(self, builder: ir.IRBuilder, pointer: ir.Value) -> None:
        self.builder, self.pointer = builder, pointer

    def __add__(self, offset: Number | int) -> Any:
        index = offset.value if isinstance(offset, Number) else INTEGER(offset)
        return type(self)(self.builder, self.builder.gep(self.pointer, [index], inbounds=True))

    def __getitem__(self, index: Number | int) -> Any:
        return Number(self.builder, self.builder.load((self + index).pointer))

    def __setitem__(self, index: Number | int, number: Any) -> None:
        self.builder.store(number.value, (self + index).pointer)

    def read(self, count: int) -> list[Any]:
        return [self[k] for k in range(count)]

    def write(self, entries: Iterable[Any]) -> None:
        for k, entry in enumerate(entries):
            self[k] = entry

    def add(self, index: Number, number: Number) -> None:
        """Unlike `+=`, this does not wait for the old value."""
        self.builder.atomic_rmw("fadd", (self + index).pointer, number.value, "monotonic")

    def pairs(self) -> "Pairs":
        kind = ir.VectorType(self.pointer.type.pointee, 2).as_pointer(self.pointer.type.addrspace)
        return Pairs(self.builder, self.builder.bitcast(self.pointer, kind))


class Pairs(Array):
    """Complex numbers, each moved in one access as its real and imaginary parts."""

    def __getitem__(self, index: Number | int) -> tuple[Number, Number]:
        both = super().__getitem__(index)
        real, imaginary = (both.emit("extract_element", both.value, INTEGER(k)) for k in (0, 1))
        return real, imaginary

    def __setitem__(self, index: Number | int, parts: Any) -> None:
        both = self.pointer.type.pointee(None)
        for k, part in enumerate(parts):
            both = self.builder.insert_element(both, part.value, INTEGER(k))
        super().__setitem__(index, Number(self.builder, both))


def variables(*values: Number) -> Array:
    """Registers that keep their values past a `when` or a `loop`. Index them by constants only."""
    builder = values[0].builder
    with builder.goto_entry_block():
        array = Array(builder, builder.alloca(values[0].value.type, len(values)))
    array.write(values)
    return array


def loop(start: Number, stop: Number | int, step: Number | int = 1) -> Iterator[Number]:
    """`range`, at run time."""
    builder, counter = start.builder, variables(start)
    test = builder.append_basic_block()
    builder.branch(test)
    builder.position_at_end(test)
    with counter[0].when("<", stop):
        yield counter[0]
        counter[0] += step
        builder.branch(test)
