"""The gates of OpenQASM's qelib1.inc and stdgates.inc, with Qiskit's global phases."""

from collections.abc import Callable

import numpy as np

from qperceptron.protocols.sequence import HADAMARD, X, Y, Z, rotation


def _u(theta: float, phi: float, lam: float) -> np.ndarray:
    return _phase(phi) @ rotation(Y, theta) @ _phase(lam)


def _phase(angle: float) -> np.ndarray:
    return np.diag([1, np.exp(1j * angle)])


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
CONTROLLED: dict[str, tuple[int, Callable[..., np.ndarray]]] = {
    **{name: (0, matrix) for name, matrix in ONE_QUBIT.items()},
    **{f"c{name}": (1, ONE_QUBIT[name]) for name in "x y z h s sdg sx rx ry rz p phase u1 u3".split()},  # noqa: SIM905
    "CX": (1, ONE_QUBIT["x"]),
    "cu": (1, lambda theta, phi, lam, gamma: np.exp(1j * gamma) * _u(theta, phi, lam)),
    "ccx": (2, ONE_QUBIT["x"]),
    "c3x": (3, ONE_QUBIT["x"]),
    "c4x": (4, ONE_QUBIT["x"]),
    "c3sqrtx": (3, ONE_QUBIT["sx"]),
}

DEFINITIONS = """
gate swap a, b { cx a, b; cx b, a; cx a, b; }
gate cswap c, a, b { cx b, a; ccx c, a, b; cx b, a; }
gate rzz(t) a, b { cx a, b; rz(t) b; cx a, b; }
gate rxx(t) a, b { cx a, b; rx(t) a; cx a, b; }
gate rccx a, b, c { ctrl @ negctrl @ z a, b, c; ctrl(2) @ y a, b, c; }
gate rc3x a, b, c, d { ctrl(2) @ negctrl @ rz(-pi) a, b, c, d; ctrl(3) @ ry(-pi) a, b, c, d; }
"""
