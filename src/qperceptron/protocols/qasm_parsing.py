"""OpenQASM text as statements, by the reference parser."""

import re
from contextlib import redirect_stderr, suppress
from io import StringIO
from typing import Any

import antlr4
import openqasm3
from antlr4.error.Errors import ParseCancellationException
from openqasm3.parser import QASMNodeVisitor, qasm3Lexer, qasm3Parser

COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_LATER_KEYWORDS = """angle array bit bool box break cal case complex const continue ctrl def default defcal
    delay duration else end extern false float for im in input int inv let mutable negctrl output pow qubit
    readonly return stretch switch true uint void while"""


def as_version_3(qasm: str) -> str:
    """The parser is for version 3, which has more keywords, another power, and no `opaque` or unary plus."""
    qasm = re.sub(rf"\b({'|'.join(_LATER_KEYWORDS.split())})\b", r"\1_", qasm).replace("^", "**")
    return re.sub(r"(?<=[(,])[ \t]*\+|\bopaque [^;\n]*;", "", qasm)


def parse(text: str) -> list[Any]:
    if not re.sub(COMMENT, "", text).strip():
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
