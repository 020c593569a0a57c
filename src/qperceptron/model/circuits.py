"""A perceptron as an exact OpenQASM 3 circuit of rx, ry, rz and cx."""

from collections.abc import Iterator, Sequence

import numpy as np

from qperceptron.model.gate_lists import walsh_transform
from qperceptron.model.perceptron import Perceptron
from qperceptron.model.states import z_signs

MAX_INPUTS = 12  # a pulse takes 3 * 2**inputs cx gates

# Braket has no stdgates.inc, and Qiskit knows no gate without it. Both take definitions from the built-in U.
# Its phase differs between versions of the language, but not where its first angle is 0, as under `ctrl`.
_DEFINITIONS = (
    "gate rx(theta) a { U(theta, -pi / 2, pi / 2) a; }",
    "gate ry(theta) a { U(theta, 0, 0) a; }",
    "gate rz(theta) a { U(0, 0, theta) a; }",
    "gate cx a, b { U(pi / 2, 0, pi) b; ctrl @ U(0, 0, pi) a, b; U(pi / 2, 0, pi) b; }",
)


def obstacles(model: Perceptron) -> list[str]:
    reasons = {
        f"a pulse takes 3 * 2**N gates, so N is at most {MAX_INPUTS}, not {model.n_inputs}": model.n_inputs
        > MAX_INPUTS,
        "driven inputs have no exact circuit": model.input_drive is not None,
    }
    return [reason for reason, holds in reasons.items() if holds]


def circuit(
    arrays: dict[str, np.ndarray], tau: float, state: np.ndarray, offsets: np.ndarray, all_qubits: bool
) -> str:
    """Prepare `state`, run the layers, and measure the outputs or all qubits.

    `state` is a vector, or each qubit's amplitudes. Qubit k is q[k], and the measured ones go into c in their
    order. The global phase is dropped.
    """
    _, n_outputs, n_inputs = arrays["couplings"].shape
    measured = range(0 if all_qubits else n_inputs, n_inputs + n_outputs)
    lines = [
        "OPENQASM 3.0;",
        *_DEFINITIONS,
        f"qubit[{n_inputs + n_outputs}] q;",
        f"bit[{len(measured)}] c;",
    ]
    parts = [(state, range(n_inputs))] if state.ndim == 1 else [(pair, [k]) for k, pair in enumerate(state)]
    for amplitudes, qubits in parts:
        lines += _prepare(amplitudes.astype(complex), qubits)
    for layer, (first, second) in enumerate(arrays["angles"]):
        lines += _rotations(first + offsets[layer])
        for m, couplings in enumerate(arrays["couplings"][layer]):
            controls = np.flatnonzero(couplings)
            signs = z_signs(len(controls))
            field, drive = (
                signs @ couplings[controls] - arrays["detuning"][layer, m],
                arrays["drive"][layer, m],
            )
            tilt = np.arctan2(drive, field)
            for gate, angles in ("ry", -tilt), ("rz", 2 * tau * np.hypot(field, drive)), ("ry", tilt):
                lines += _multiplexed(gate, angles, controls.tolist(), n_inputs + m)
        lines += _rotations(second)
    lines += [f"c[{k}] = measure q[{qubit}];" for k, qubit in enumerate(measured)]
    return "\n".join(lines) + "\n"


def for_braket(text: str) -> str:
    """A `circuit` in Braket's own gates, for its devices and hosted simulators, which take no definitions."""
    lines = [line for line in text.splitlines(keepends=True) if not line.startswith("gate ")]
    return "".join(lines).replace("cx q", "cnot q")


def _gate(name: str, angle: float, qubit: int) -> list[str]:
    return [f"{name}({float(angle)!r}) q[{qubit}];"] if angle else []


def _rotations(angles: np.ndarray) -> Iterator[str]:
    for qubit, euler in enumerate(angles):
        for name, angle in zip(("rz", "rx", "rz"), euler, strict=True):
            yield from _gate(name, 2 * angle, qubit)


def gray_code(size: int) -> tuple[np.ndarray, np.ndarray]:
    """A cycle through `size` bit strings, and after each the bit that changes, from the lowest."""
    gray = np.arange(size) ^ np.arange(size) >> 1
    return gray, np.bitwise_count((gray ^ np.roll(gray, -1)) - 1).astype(int)


def _multiplexed(name: str, angles: np.ndarray, controls: Sequence[int], target: int) -> Iterator[str]:
    """Turn the target by `angles[z]` for the controls' string z: their Walsh transform, between flips."""
    if not np.ptp(angles):
        yield from _gate(name, angles[0], target)
        return
    angles = walsh_transform(angles)
    for string, bit in zip(*gray_code(len(angles)), strict=True):
        yield from _gate(name, angles[string], target)
        yield f"cx q[{controls[-1 - bit]}], q[{target}];"


def _prepare(amplitudes: np.ndarray, qubits: Sequence[int]) -> Iterator[str]:
    """The last qubit is turned last, by angles that depend on all others."""
    zero, one = amplitudes.reshape(-1, 2).T
    if len(qubits) > 1:
        yield from _prepare(
            np.hypot(abs(zero), abs(one)) * np.exp(0.5j * (np.angle(zero) + np.angle(one))), qubits[:-1]
        )
    yield from _multiplexed("ry", 2 * np.arctan2(abs(one), abs(zero)), qubits[:-1], qubits[-1])
    yield from _multiplexed("rz", np.angle(one) - np.angle(zero), qubits[:-1], qubits[-1])
