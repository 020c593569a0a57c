"""Other libraries' states, operators and circuits, in our qubit order.

Each library has one module here, which is imported only when one of its objects arrives. The module has
the functions `states`, `operator` and `circuit`, and each returns None for an object that it does not know.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, Literal

import numpy as np

from qperceptron.model.foreign.forms import join_circuits, stack_states

Role = Literal["states", "operator", "circuit"]

# Each package's module, and its name in messages.
_LIBRARIES = {
    "braket": "Braket",
    "cirq": "Cirq",
    "pennylane": "PennyLane",
    "qiskit": "Qiskit",
    "quimb": "quimb",
    "qutip": "QuTiP",
}
_PLAIN = {*np.ScalarType, np.ndarray}  # long lists of these are passed over quickly
_ROLE_NAMES = {"states": "a state", "operator": "an observable", "circuit": "a circuit"}


def convert(value: Any, role: Role, n_qubits: int | None = None) -> Any:
    """Convert another library's object, so that its qubit k is our qubit k. Anything else gives None.

    Args:
        value: One object. States and the parts of a circuit may also come in a list.
        role: "states" gives a batch: vectors `(B, 2**n)`, density matrices `(B, 2**n, 2**n)`, or the tensors
            of `MatrixProductStates`. "operator" gives a `PauliTerms`, and "circuit" a `Circuit`.
        n_qubits: The size of states that come from circuits which have none of their own.

    Raises:
        ValueError: If the object belongs to one of the libraries, but cannot play this role.
    """
    if role == "operator":
        return _read(value, role) if is_foreign(value) else None
    members = _members(value)
    if set(map(type, members)) <= _PLAIN or not any(map(is_foreign, members)):
        return None
    parts = [_read(member, role) for member in members]
    return stack_states(parts, n_qubits) if role == "states" else join_circuits(parts)


def is_foreign(value: Any) -> bool:
    """Whether `value` is one object of another library."""
    package = _package(value)
    if isinstance(value, np.ndarray):
        # PennyLane's and quimb's arrays are NumPy's. Only quimb's stand for one ket or one matrix.
        return package == "quimb" and value.ndim == 2 and value.shape[1] in (1, len(value))
    return package is not None


def refuse(value: Any, name: str) -> None:
    """Raise if `value` holds another library's object, whose array could be in another qubit order."""
    if isinstance(value, list | tuple):
        if not set(map(type, value)) <= _PLAIN:
            for member in value:
                refuse(member, name)
    elif _package(value) and not isinstance(value, np.ndarray):
        raise ValueError(f"`{name}` takes numbers, got {_describe(value)}.")


def _package(value: Any) -> str | None:
    packages = (str(base.__module__).partition(".")[0] for base in type(value).__mro__)
    return next((package for package in packages if package in _LIBRARIES), None)


def _members(value: Any) -> Sequence[Any]:
    if isinstance(value, list | tuple):
        return value
    if hasattr(value, "iloc") and value.ndim == 2 and any(map(is_foreign, value.iloc[:1].to_numpy().flat)):
        if value.shape[1] > 1:  # as a table, each state would become a category
            raise ValueError("This DataFrame holds states among other columns. Pass only the states' column.")
        value = value.iloc[:, 0]
    if not is_foreign(value) and getattr(value, "dtype", None) == np.dtype(object):  # also pandas' Series
        return np.asarray(value).ravel().tolist()
    return [value]


def _read(value: Any, role: Role) -> Any:
    package = _package(value)
    if package is None:
        raise ValueError(f"A list of another library's objects cannot also hold a {type(value).__name__}.")
    library = import_module(f"{__name__}.{package}_objects")
    result = getattr(library, role)(value)
    if result is None:
        raise ValueError(
            f"Cannot read {_describe(value)} as {_ROLE_NAMES[role]}. Pass {library.KNOWN[role]}."
        )
    return result


def _describe(value: Any) -> str:
    return f"{_LIBRARIES[_package(value) or '']}'s `{type(value).__name__}`"
