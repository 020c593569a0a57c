"""OpenQASM 2 and 3, expanded into a list of gates."""

import inspect
import math
import operator
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import openqasm3
from openqasm3 import ast
from scipy.linalg import schur

from qperceptron.model import foreign
from qperceptron.model.foreign.forms import unitary_gate
from qperceptron.model.gate_lists import Circuit, Gate, controlled, global_phase, inverse
from qperceptron.protocols import qasm_gates
from qperceptron.protocols.qasm_parsing import COMMENT, as_version_3, parse

MAX_GATES = 100_000
MAX_QUBITS = 1_000

_BRAKET_MARKS = re.compile(
    r"pragma\s+braket|^OPENQASM 3\.0;\s*bit\[\d+\] b;\s*qubit\[\d+\] q;(?!.*\bgate\s)", re.DOTALL
)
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


def read_circuit(qasm: str) -> Circuit:
    """Qubits are numbered as they are declared. Barriers and final measurements are left out."""
    if (converted := foreign.convert(qasm, "circuit")) is not None:
        return converted
    if not isinstance(qasm, str):
        raise ValueError(
            f"A circuit must be OpenQASM text or another library's circuit, got {type(qasm).__name__}."
        )
    qasm = qasm.removeprefix("\ufeff")
    version_2 = (openqasm3.parse_version(qasm) or (3,))[0] == 2
    code = re.sub(COMMENT, "", qasm)
    statements = parse(as_version_3(qasm) if version_2 else qasm)
    reader = _Reader(version_2, qasm_gates.QISKIT if version_2 else _dialect(code))
    reader.declare_physical(re.findall(r"\$([0-9]+)", code))
    for statement in statements:
        try:
            reader.read(statement)
        except (ValueError, ArithmeticError) as error:
            raise ValueError(f"Line {statement.span.start_line} of the circuit: {error}.") from None
    if not reader.n_qubits:
        raise ValueError("The circuit declares no qubits.")
    return Circuit(reader.n_qubits, reader.gates)


def _dialect(code: str) -> qasm_gates.Dialect:
    """Whose gates a version 3 program calls.

    Only Braket's programs have its pragmas, call its gates without defining them, or open as its exports do.
    Qiskit's include stdgates.inc, and never hold a phase or a modifier; in such a program, only the overall
    phase is at stake.
    """
    called = set(re.findall(r"(?:^|[;{}@])\s*(\w+)(?=\s*\(|\s+[\w$])", code, re.MULTILINE))
    undefined = called - set(re.findall(r"\bgate\s+(\w+)", code))
    if undefined & qasm_gates.BRAKET_NAMES or _BRAKET_MARKS.search(code):
        return qasm_gates.BRAKET
    if "stdgates.inc" in code and not re.search(r"@|\bgphase\b", code):
        return qasm_gates.QISKIT
    return qasm_gates.SPECIFICATION


@cache
def _standard_definitions(text: str) -> dict[str, Any]:
    known: dict[str, Any] = {}
    for definition in parse(text):
        known = known | {definition.name.name: (definition, known)}
    return known


class _Reader:
    def __init__(self, version_2: bool, dialect: qasm_gates.Dialect) -> None:
        self.n_qubits = 0
        self.gates: list[Gate] = []
        self._version_2 = version_2
        self._registers: dict[str, list[int]] = {}
        self._constants: dict[str, float] = dict(_CONSTANTS)
        self._matrices = dialect.matrices
        self._definitions = _standard_definitions(dialect.definitions)  # each with those visible to it
        self._gate_names = {"U", "CX"} if version_2 else {"U"}
        self._variable_names: set[str] = set()
        self._included = set(self._gate_names)
        self._measured: set[int] = set()
        self._called: set[str] = set()

    def declare_physical(self, numbers: list[str]) -> None:
        """$0, $1 and so on need no declaration. The circuit has all of them up to the highest named."""
        self.n_qubits = max(map(int, numbers), default=-1) + 1
        if self.n_qubits > MAX_QUBITS:
            raise ValueError(f"The circuit has {self.n_qubits} qubits, and the limit is {MAX_QUBITS}.")
        self._registers = {f"${qubit}": [qubit] for qubit in range(self.n_qubits)}

    def read(self, statement: Any) -> None:
        if isinstance(statement, ast.ConstantDeclaration | ast.ClassicalDeclaration):
            _declare([statement.identifier.name], self._variable_names)
        match statement:
            case ast.Include(filename=name):
                if name not in qasm_gates.INCLUDES:
                    raise ValueError(f"unsupported include {name!r}: paste its gates into the circuit")
                _declare(sorted(set(qasm_gates.INCLUDES[name].split()) - self._included), self._gate_names)
                self._included.update(qasm_gates.INCLUDES[name].split())
            case ast.QubitDeclaration():
                _declare([statement.qubit.name], self._variable_names)
                size = 1 if statement.size is None else self._whole(statement.size, self._constants)
                if not 0 < size <= MAX_QUBITS - self.n_qubits:
                    raise ValueError(f"a circuit has 1 to {MAX_QUBITS} qubits")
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
                _declare([statement.name.name], self._gate_names)
                if statement.name.name in self._called:
                    raise ValueError(f"`{statement.name.name}` is defined after its use as a standard gate")
                _declare([each.name for each in statement.arguments + statement.qubits], set())
                self._definitions = self._definitions | {statement.name.name: (statement, self._definitions)}
            case ast.QuantumGate() | ast.QuantumPhase():
                if isinstance(statement, ast.QuantumGate):
                    self._called.add(statement.name.name)
                for qubits in _broadcast([self._qubits(each, self._registers) for each in statement.qubits]):
                    self._add(self._expand(statement, qubits, self._constants, self._definitions), qubits)
            case ast.Pragma(command=command) if command.split()[:1] == ["braket"]:
                self._read_braket_pragma(command)
            case ast.Box():
                for inner in statement.body:
                    self.read(inner)
            case (
                ast.QuantumMeasurementStatement(measure=measure)
                | ast.ClassicalDeclaration(init_expression=ast.QuantumMeasurement() as measure)
            ):
                self._measured.update(self._qubits(measure.qubit, self._registers))
            case (
                ast.QuantumBarrier()
                | ast.DelayInstruction()
                | ast.Pragma()
                | ast.ClassicalDeclaration(type=ast.BitType())
            ):
                pass
            case _:
                raise ValueError(
                    f"unsupported statement {type(statement).__name__}: only gates can be compiled"
                )

    def _add(self, gates: list[Gate], qubits: list[int]) -> None:
        if self._measured.intersection(qubits):
            raise ValueError("unsupported gate after a measurement")
        self.gates += gates
        _check_length(len(self.gates))

    def _read_braket_pragma(self, command: str) -> None:
        """Braket writes a gate that is given by its matrix, and noise too, as a pragma."""
        if re.match(r"braket\s+(result|verbatim)\b", command):
            return
        unitary = re.fullmatch(r"braket\s+unitary\s*\(\s*\[(.*)\]\s*\)(.+)", command.strip())
        if not unitary:
            raise ValueError(
                f"unsupported pragma `{' '.join(command.split()[:2])}`: only gates can be compiled"
            )
        rows = re.findall(r"\[(.*?)\]", unitary[1].replace(" ", "").replace("im", "j"))
        matrix = np.array([list(map(complex, row.split(","))) for row in rows])
        operands = parse(f"barrier {unitary[2].rstrip(';')};")[0].qubits
        qubits = [qubit for operand in operands for qubit in self._qubits(operand, self._registers)]
        if matrix.shape != (2 ** len(set(qubits)),) * 2 or len(set(qubits)) < len(qubits):
            raise ValueError(f"a matrix of shape {matrix.shape} does not fit the qubits {qubits}")
        self._add([unitary_gate(matrix, qubits)], qubits)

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
                gates = controlled(gates, controls, [kind == "ctrl"] * len(controls))
        return gates

    def _unmodified(
        self, call: Any, qubits: list[int], values: dict[str, float], known: dict[str, Any]
    ) -> list[Gate]:
        if isinstance(call, ast.QuantumPhase):
            return [global_phase(self._number(call.argument, values))]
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
        if name not in self._matrices:
            raise ValueError(
                f"unsupported gate `{name}`: it is not standard, and the circuit does not define it"
            )
        n_controls, matrix = self._matrices[name]
        check(len(inspect.signature(matrix).parameters), n_controls + 1)
        return [Gate(matrix(*arguments), (qubits[-1],), tuple(qubits[:-1]))]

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


def _declare(names: Sequence[str], declared: set[str]) -> None:
    for name in names:
        if name in declared:
            raise ValueError(f"`{name}` is defined twice")
        declared.add(name)


def _broadcast(operands: list[list[int]]) -> list[list[int]]:
    """A gate on whole registers acts on each position in turn."""
    sizes = {len(operand) for operand in operands} - {1}
    if len(sizes) > 1:
        raise ValueError(f"a gate's registers differ in size: {sorted(sizes)}")
    return [[operand[k % len(operand)] for operand in operands] for k in range(max(sizes, default=1))]


def _power(gates: Sequence[Gate], exponent: float) -> list[Gate]:
    if exponent % 1 == 0:
        _check_length(len(gates) * abs(int(exponent)))
        return (inverse(gates) if exponent < 0 else list(gates)) * abs(int(exponent))
    if len(gates) != 1:
        raise ValueError("unsupported fractional power of a gate with several parts")
    diagonal, basis = schur(gates[0].matrix, output="complex")
    angles = np.angle(np.diag(diagonal))
    angles[angles < 1e-12 - np.pi] += 2 * np.pi  # the principal branch holds +pi
    return [gates[0]._replace(matrix=(basis * np.exp(1j * exponent * angles)) @ basis.conj().T)]


def _check_length(count: int) -> None:
    if count > MAX_GATES:
        raise ValueError(f"the circuit expands to more than {MAX_GATES} gates")
