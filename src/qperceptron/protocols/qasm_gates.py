"""The gates that OpenQASM programs call without defining them, in each dialect."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qperceptron.protocols.sequence import HADAMARD, X, Y, Z, rotation


def _u(theta: float, phi: float, lam: float) -> np.ndarray:
    return _phase(phi) @ rotation(Y, theta) @ _phase(lam)


def _phase(angle: float) -> np.ndarray:
    return np.diag([1, np.exp(1j * angle)])


def _equatorial(angle: float, azimuth: float) -> np.ndarray:
    return rotation(np.cos(azimuth) * X + np.sin(azimuth) * Y, angle)


def _specified_u3(theta: float, phi: float, lam: float) -> np.ndarray:
    return np.exp(-0.5j * (phi + lam)) * _u(theta, phi, lam)


_ROOT_X = HADAMARD @ _phase(np.pi / 2) @ HADAMARD

ONE_QUBIT: dict[str, Callable[..., np.ndarray]] = {
    **dict.fromkeys(("U", "u", "u3"), _u),
    **dict.fromkeys(("p", "phase", "u1"), _phase),
    "u2": lambda phi, lam: _u(np.pi / 2, phi, lam),
    "u0": lambda idle: np.eye(2),
    "id": lambda: np.eye(2),
    "x": lambda: X,
    "y": lambda: Y,
    "z": lambda: Z,
    "h": lambda: HADAMARD,
    "s": lambda: _phase(np.pi / 2),
    "sdg": lambda: _phase(-np.pi / 2),
    "t": lambda: _phase(np.pi / 4),
    "tdg": lambda: _phase(-np.pi / 4),
    "sx": lambda: _ROOT_X,
    "sxdg": lambda: _ROOT_X.conj().T,
    "rx": lambda angle: rotation(X, angle),
    "ry": lambda angle: rotation(Y, angle),
    "rz": lambda angle: rotation(Z, angle),
}

# The number of controls, and the gate that they control.
Controlled = tuple[int, Callable[..., np.ndarray]]
_STANDARD: dict[str, Controlled] = {
    **{name: (0, matrix) for name, matrix in ONE_QUBIT.items()},
    **{f"c{name}": (1, ONE_QUBIT[name]) for name in "x y z h s sdg sx rx ry rz p phase u1 u3".split()},  # noqa: SIM905
    "CX": (1, ONE_QUBIT["x"]),
    "cu": (1, lambda theta, phi, lam, gamma: np.exp(1j * gamma) * _u(theta, phi, lam)),
    "ccx": (2, ONE_QUBIT["x"]),
    "c3x": (3, ONE_QUBIT["x"]),
    "c4x": (4, ONE_QUBIT["x"]),
    "c3sqrtx": (3, ONE_QUBIT["sx"]),
}

_DEFINITIONS = """
gate swap a, b { cx a, b; cx b, a; cx a, b; }
gate cswap c, a, b { cx b, a; ccx c, a, b; cx b, a; }
gate rzz(t) a, b { cx a, b; rz(t) b; cx a, b; }
gate rxx(t) a, b { cx a, b; rx(t) a; cx a, b; }
gate rccx a, b, c { ctrl @ negctrl @ z a, b, c; ctrl(2) @ y a, b, c; }
gate rc3x a, b, c, d { ctrl(2) @ negctrl @ rz(-pi) a, b, c, d; ctrl(3) @ ry(-pi) a, b, c, d; }
"""

_SPECIFIED: dict[str, Controlled] = {
    "U": (0, lambda theta, phi, lam: np.exp(0.5j * theta) * _u(theta, phi, lam)),
    "u3": (0, _specified_u3),
    "u2": (0, lambda phi, lam: _specified_u3(np.pi / 2, phi, lam)),
}

_BRAKET: dict[str, Controlled] = {
    "i": _STANDARD["id"],
    "si": _STANDARD["sdg"],
    "ti": _STANDARD["tdg"],
    "v": _STANDARD["sx"],
    "vi": _STANDARD["sxdg"],
    "cv": _STANDARD["csx"],
    "cnot": _STANDARD["cx"],
    "ccnot": _STANDARD["ccx"],
    "phaseshift": _STANDARD["p"],
    "cphaseshift": _STANDARD["cp"],
    "cphaseshift10": (1, lambda angle: X @ _phase(angle) @ X),
    "prx": (0, _equatorial),
    "gpi": (0, lambda azimuth: 1j * _equatorial(np.pi, azimuth)),
    "gpi2": (0, lambda azimuth: _equatorial(np.pi / 2, azimuth)),
}
_BRAKET_DEFINITIONS = """
gate cphaseshift00(t) a, b { negctrl(2) @ gphase(t) a, b; }
gate cphaseshift01(t) a, b { negctrl @ p(t) a, b; }
gate xx(t) a, b { rxx(t) a, b; }
gate yy(t) a, b { s a; s b; rxx(t) a, b; sdg a; sdg b; }
gate zz(t) a, b { rzz(t) a, b; }
gate xy(t) a, b { cx a, b; crx(-t) b, a; cx a, b; }
gate iswap a, b { xy(pi) a, b; }
gate pswap(t) a, b { cx a, b; p(t) b; cx b, a; cx a, b; }
gate ecr a, b { rx(pi / 2) b; crx(-pi) a, b; x a; }
gate ms(f, g, t) a, b { rz(-f) a; rz(-g) b; rxx(t) a, b; rz(f) a; rz(g) b; }
"""
BRAKET_NAMES = {*_BRAKET, *re.findall(r"gate (\w+)", _BRAKET_DEFINITIONS)}


class Dialect(NamedTuple):
    """Gates given by their matrices, and others given as OpenQASM text."""

    matrices: dict[str, Controlled]
    definitions: str = _DEFINITIONS


# They differ in the global phases of U, u2 and u3, which `ctrl` and the Hadamard test make visible.
QISKIT = Dialect(_STANDARD)
SPECIFICATION = Dialect(_STANDARD | _SPECIFIED)
BRAKET = Dialect(_STANDARD | _BRAKET, _DEFINITIONS + _BRAKET_DEFINITIONS)

# The gates that every version of each file defines, and that a program may then not define again.
INCLUDES = {
    "qelib1.inc": "u3 u2 u1 cx id x y z h s sdg t tdg rx ry rz cz cy ch ccx crz cu1 cu3",
    "stdgates.inc": "p x y z h s sdg t tdg sx rx ry rz cx cy cz cp crx cry crz ch swap ccx cswap cu CX phase "
    "cphase id u1 u2 u3",
}
