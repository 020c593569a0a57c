"""OpenQASM 2 and 3, parsed by the reference parser, and expanded into controlled one-qubit gates."""

import inspect
import math
import operator
import re
from collections.abc import Sequence
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass
from functools import cache
from io import StringIO
from typing import Any, NamedTuple

import antlr4
import numpy as np
import openqasm3
from antlr4.error.Errors import ParseCancellationException
from openqasm3 import ast
from openqasm3.parser import QASMNodeVisitor, qasm3Lexer, qasm3Parser
from scipy.linalg import schur

from qperceptron.protocols.qasm_gates import CONTROLLED, DEFINITIONS
from qperceptron.protocols.sequence import PulseSequence, X

MAX_GATES = 100_000
MAX_QUBITS = 1_000

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_LATER_KEYWORDS = """angle array bit bool box break cal case complex const continue ctrl def default defcal
    delay duration else end extern false float for im in input int inv let mutable negctrl output pow qubit
    readonly return stretch switch true uint void while"""
_CONSTANTS = {
    "pi": math.pi,
    "π": math.pi,
    "tau": math.tau,
    "τ": math.tau,
    "euler": math.e,
    "\N{EULER CONSTANT}": math.e,
}
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "**": math.pow}
_FUNCTIONS = {name: getattr(math, name) for name in ("sin", "cos", "tan", "exp", "log", "sqrt")}
_FUNCTIONS |= {"ln": math.log, "arcsin": math.asin, "arccos": math.acos, "arctan": math.atan}


class Gate(NamedTuple):
    """`matrix` acts on `target` where all `controls` are |1>. With no target, it is a 1x1 phase."""

    matrix: np.ndarray
    target: int | None
    controls: tuple[int, ...] = ()


@dataclass(frozen=True)
class Circuit:
    n_qubits: int
    gates: list[Gate]

    def inverse(self) -> "Circuit":
        return Circuit(self.n_qubits, _power(self.gates, -1))

    def add_to(self, sequence: PulseSequence, controls: tuple[int, ...] = ()) -> None:
        for gate in self.gates:
            if gate.target is None:
                sequence.phase_on_ones(controls + gate.controls, float(np.angle(gate.matrix[0, 0])))
            else:
                sequence.controlled(gate.matrix, gate.target, controls + gate.controls)


def read_circuit(qasm: str) -> Circuit:
    """Qubits are numbered as they are declared. Barriers and final measurements are left out."""
    if not isinstance(qasm, str):
        raise ValueError(f"A circuit must be OpenQASM text, got {type(qasm).__name__}.")
    qasm = qasm.removeprefix("\ufeff")
    version_2 = (openqasm3.parse_version(qasm) or (3,))[0] == 2
    reader = _Reader(version_2)
    reader.declare_physical(re.findall(r"\$([0-9]+)", re.sub(_COMMENT, "", qasm)))
    for statement in _parse(_as_version_3(qasm) if version_2 else qasm):
        try:
            reader.read(statement)
        except (ValueError, ArithmeticError) as error:
            raise ValueError(f"Line {statement.span.start_line} of the circuit: {error}.") from None
    if not reader.n_qubits:
        raise ValueError("The circuit declares no qubits.")
    return Circuit(reader.n_qubits, reader.gates)


def _as_version_3(qasm: str) -> str:
    """The parser is for version 3, which has more keywords, another power, and no `opaque` or unary plus."""
    qasm = re.sub(rf"\b({'|'.join(_LATER_KEYWORDS.split())})\b", r"\1_", qasm).replace("^", "**")
    return re.sub(r"(?<=[(,])[ \t]*\+|\bopaque [^;\n]*;", "", qasm)


def _parse(text: str) -> list[Any]:
    if not re.sub(_COMMENT, "", text).strip():
        return []
    try:
        with redirect_stderr(StringIO()):  # the parser also prints its errors
            return (_parse_quickly(text) or openqasm3.parse(text, ignore_version=True)).statements
    except RecursionError:
        raise ValueError("The circuit has an expression that is too long to parse.") from None
    except openqasm3.parser.QASM3ParsingError as error:
        token = getattr(next(iter(getattr(error.__cause__, "args", ())), None), "offendingToken", None)
        where = f"line {token.line}, at {token.text!r}" if token else str(error)
        raise ValueError(f"The circuit is not valid OpenQASM: {where}.") from None


def _parse_quickly(text: str) -> Any:
    """The reference grammar with ANTLR's SLL prediction: ten times as fast, but it may give up, with None."""
    parser = qasm3Parser(antlr4.CommonTokenStream(qasm3Lexer(antlr4.InputStream(text))))
    parser._errHandler, parser._interp.predictionMode = antlr4.BailErrorStrategy(), antlr4.PredictionMode.SLL
    with redirect_stderr(StringIO()) as complaints, suppress(ParseCancellationException):
        tree = parser.program()
        return None if complaints.getvalue() else QASMNodeVisitor().visitProgram(tree)
    return None


@cache
def _standard_definitions() -> dict[str, Any]:
    return {definition.name.name: (definition, {}) for definition in _parse(DEFINITIONS)}


class _Reader:
    def __init__(self, version_2: bool) -> None:
        self.n_qubits = 0
        self.gates: list[Gate] = []
        self._version_2 = version_2
        self._registers: dict[str, list[int]] = {}
        self._constants: dict[str, float] = dict(_CONSTANTS)
        self._definitions = _standard_definitions()  # each with those that were visible to it
        self._measured: set[int] = set()

    def declare_physical(self, numbers: list[str]) -> None:
        """$0, $1 and so on need no declaration. The circuit has all of them up to the highest named."""
        self.n_qubits = max(map(int, numbers), default=-1) + 1
        if self.n_qubits > MAX_QUBITS:
            raise ValueError(f"The circuit has {self.n_qubits} qubits, and the limit is {MAX_QUBITS}.")
        self._registers = {f"${qubit}": [qubit] for qubit in range(self.n_qubits)}

    def read(self, statement: Any) -> None:
        match statement:
            case ast.Include(filename=name) if name not in ("qelib1.inc", "stdgates.inc"):
                raise ValueError(f"unsupported include {name!r}: paste its gates into the circuit")
            case ast.QubitDeclaration():
                size = 1 if statement.size is None else self._whole(statement.size, self._constants)
                if statement.qubit.name in self._registers or not 0 < size <= MAX_QUBITS - self.n_qubits:
                    raise ValueError(f"a register needs a new name, and a circuit 1 to {MAX_QUBITS} qubits")
                self._registers[statement.qubit.name] = list(range(self.n_qubits, self.n_qubits + size))
                self.n_qubits += size
            case (
                ast.ConstantDeclaration()
                | ast.ClassicalDeclaration(
                    type=ast.FloatType() | ast.AngleType() | ast.IntType() | ast.UintType()
                )
            ) if statement.init_expression:
                value = self._number(statement.init_expression, self._constants)
                value = value % math.tau if isinstance(statement.type, ast.AngleType) else value
                is_integer = isinstance(statement.type, ast.IntType | ast.UintType)
                self._constants[statement.identifier.name] = int(value) if is_integer else float(value)
            case ast.QuantumGateDefinition():
                self._definitions = self._definitions | {statement.name.name: (statement, self._definitions)}
            case ast.QuantumGate() | ast.QuantumPhase():
                for qubits in _broadcast([self._qubits(each, self._registers) for each in statement.qubits]):
                    if self._measured.intersection(qubits):
                        raise ValueError("unsupported gate after a measurement")
                    self.gates += self._expand(statement, qubits, self._constants, self._definitions)
                    _check_length(len(self.gates))
            case (
                ast.QuantumMeasurementStatement(measure=measure)
                | ast.ClassicalDeclaration(init_expression=ast.QuantumMeasurement() as measure)
            ):
                self._measured.update(self._qubits(measure.qubit, self._registers))
            case (
                ast.Include()
                | ast.QuantumBarrier()
                | ast.DelayInstruction()
                | ast.Pragma()
                | ast.ClassicalDeclaration(type=ast.BitType())
            ):
                pass
            case _:
                raise ValueError(
                    f"unsupported statement {type(statement).__name__}: only gates can be compiled"
                )

    def _expand(
        self, call: Any, qubits: list[int], values: dict[str, float], known: dict[str, Any]
    ) -> list[Gate]:
        if len(set(qubits)) < len(qubits):
            raise ValueError("a gate names one qubit twice")
        modifiers = []
        for each in call.modifiers:
            kind, count = each.modifier.name, 0
            if kind in ("ctrl", "negctrl"):
                count = 1 if each.argument is None else self._whole(each.argument, values)
            if not 0 <= count <= len(qubits):
                raise ValueError(f"a gate has {count} controls, but {len(qubits)} qubits")
            modifiers.append((kind, each.argument, tuple(qubits[:count])))
            qubits = qubits[count:]
        gates = self._unmodified(call, qubits, values, known)
        for kind, argument, controls in reversed(modifiers):
            if kind in ("inv", "pow"):
                gates = _power(gates, -1 if kind == "inv" else self._number(argument, values))
            else:
                flips = [Gate(X, qubit) for qubit in controls if kind == "negctrl"]
                gates = [
                    *flips,
                    *(gate._replace(controls=controls + gate.controls) for gate in gates),
                    *flips,
                ]
        return gates

    def _unmodified(
        self, call: Any, qubits: list[int], values: dict[str, float], known: dict[str, Any]
    ) -> list[Gate]:
        if isinstance(call, ast.QuantumPhase):
            return [Gate(np.exp([[1j * self._number(call.argument, values)]]), None)]
        name, arguments = call.name.name, [float(self._number(each, values)) for each in call.arguments]

        def check(n_arguments: int, n_qubits: int) -> None:
            if (n_arguments, n_qubits) != (len(arguments), len(qubits)):
                raise ValueError(
                    f"`{name}` takes {n_arguments} parameters and {n_qubits} qubits, "
                    f"got {len(arguments)} and {len(qubits)}"
                )

        if name in known:
            definition, visible = known[name]
            check(len(definition.arguments), len(definition.qubits))
            values = self._constants | {
                each.name: a for each, a in zip(definition.arguments, arguments, strict=True)
            }
            wires = {each.name: [qubit] for each, qubit in zip(definition.qubits, qubits, strict=True)}
            gates: list[Gate] = []
            for inner in definition.body:
                if isinstance(inner, ast.QuantumGate | ast.QuantumPhase):
                    gates += self._expand(
                        inner, [self._qubits(q, wires)[0] for q in inner.qubits], values, visible
                    )
                    _check_length(len(gates))
                elif not isinstance(inner, ast.QuantumBarrier):
                    raise ValueError(f"unsupported statement {type(inner).__name__} in `{name}`")
            return gates
        if name not in CONTROLLED:
            raise ValueError(
                f"unsupported gate `{name}`: it is not standard, and the circuit does not define it"
            )
        n_controls, matrix = CONTROLLED[name]
        check(len(inspect.signature(matrix).parameters), n_controls + 1)
        return [Gate(matrix(*arguments), qubits[-1], tuple(qubits[:-1]))]

    def _qubits(self, operand: Any, registers: dict[str, list[int]]) -> list[int]:
        indexed = isinstance(operand, ast.IndexedIdentifier)
        name = operand.name.name if indexed else operand.name
        if name not in registers:
            raise ValueError(f"the qubit `{name}` is not declared")
        if not indexed:
            return registers[name]
        match operand.indices:
            case [[expression]]:
                index = self._whole(expression, self._constants)
                if not -len(registers[name]) <= index < len(registers[name]):
                    raise ValueError(f"`{name}` has {len(registers[name])} qubits, and so no index {index}")
                return [registers[name][index]]
        raise ValueError(f"unsupported index of `{name}`: name one qubit or a whole register")

    def _whole(self, expression: Any, values: dict[str, float]) -> int:
        value = self._number(expression, values)
        if value % 1:
            raise ValueError(f"{value} is not a whole number")
        return int(value)

    def _number(self, expression: Any, values: dict[str, float]) -> float:
        match expression:
            case ast.IntegerLiteral(value=value) | ast.FloatLiteral(value=value):
                pass
            case ast.Identifier(name=name):
                if name not in values:
                    raise ValueError(f"`{name}` has no value")
                value = values[name]
            case ast.UnaryExpression(op=ast.UnaryOperator(name="-")):
                value = -self._number(expression.expression, values)
            case ast.BinaryExpression(op=ast.BinaryOperator(name=name)) if name in _OPERATORS:
                left, right = self._number(expression.lhs, values), self._number(expression.rhs, values)
                value = _OPERATORS[name](left, right)
                if name == "/" and not self._version_2 and type(left) is type(right) is int:
                    if left % right:
                        raise ValueError(
                            f"OpenQASM 3 rounds {left}/{right} to an integer; write {left}.0/{right}"
                        )
                    value = int(value)
            case ast.FunctionCall(name=ast.Identifier(name=name), arguments=[argument]) if name in _FUNCTIONS:
                value = _FUNCTIONS[name](self._number(argument, values))
            case _:
                raise ValueError(f"unsupported expression {openqasm3.dumps(expression)}")
        if not math.isfinite(value):
            raise ValueError("a number is not finite")
        return value


def _broadcast(operands: list[list[int]]) -> list[list[int]]:
    """A gate on whole registers acts on each position in turn."""
    sizes = {len(operand) for operand in operands} - {1}
    if len(sizes) > 1:
        raise ValueError(f"a gate's registers differ in size: {sorted(sizes)}")
    return [[operand[k % len(operand)] for operand in operands] for k in range(max(sizes, default=1))]


def _power(gates: Sequence[Gate], exponent: float) -> list[Gate]:
    if exponent % 1 == 0:
        _check_length(len(gates) * abs(int(exponent)))
        if exponent < 0:
            gates = [gate._replace(matrix=gate.matrix.conj().T) for gate in reversed(gates)]
        return list(gates) * abs(int(exponent))
    if len(gates) != 1:
        raise ValueError("unsupported fractional power of a gate with several parts")
    diagonal, basis = schur(gates[0].matrix, output="complex")
    angles = np.angle(np.diag(diagonal))
    angles[angles < 1e-12 - np.pi] += 2 * np.pi  # the principal branch holds +pi
    return [gates[0]._replace(matrix=(basis * np.exp(1j * exponent * angles)) @ basis.conj().T)]


def _check_length(count: int) -> None:
    if count > MAX_GATES:
        raise ValueError(f"the circuit expands to more than {MAX_GATES} gates")
