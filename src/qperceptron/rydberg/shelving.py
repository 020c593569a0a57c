"""A perceptron of several layers on a device that drives single atoms.

Qubits rest in two ground levels, |0> = h and |1> = g, where nothing interacts and Raman pulses rotate them.
For each pulse, the inputs' g is lifted to the Rydberg level r, the output moves from (h, g) to (g, r) and is
driven there, and then all of that is undone. The coupling also acts while the output moves, so the drive, its
duration and the gates around it are fitted to the ideal blocks.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy.linalg import expm
from scipy.optimize import least_squares, minimize

from qperceptron.compiling import jit
from qperceptron.engines import gates
from qperceptron.extras import require
from qperceptron.model import Perceptron, ProductStates, lowering
from qperceptron.model.states import z_signs
from qperceptron.rydberg.compliance import geometry, on_grid, refuse
from qperceptron.rydberg.devices import Device
from qperceptron.rydberg.layered import RydbergPerceptron, as_perceptron
from qperceptron.rydberg.noise import QUIET
from qperceptron.rydberg.placement import distances, place
from qperceptron.rydberg.pulser_format import channel_id, import_pulser, new_sequence

MAX_INPUTS = 6  # Pulser's emulator checks the result, with three levels an atom

_SHIFT = 2.5  # rad/us: the strongest V. Weaker is more exact, and slower
_SHORTEST = 0.4  # us, of a pulse with its transfers
_PADDING = 16  # ns. Pulser's emulator is off by up to 7e-3 on a square pulse at either end
_RETARGET = 0.22  # us between two atoms' pulses on one channel
_PROBES = 128
_FACTORS = 1e-6
_X, _Y, _Z = _PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def obstacles(model: Perceptron, device: Device) -> list[str]:
    """Why this route cannot run the model."""
    sizes = abs(np.asarray(model.arrays()["couplings"])[:, 0])
    singular = np.linalg.svd(sizes, compute_uv=False)
    reasons = {
        "it needs channels that drive single atoms": not device.local_rabi,
        f"it runs one output, not {model.n_outputs}": model.n_outputs > 1,
        f"it runs at most {MAX_INPUTS} inputs, not {model.n_inputs}": model.n_inputs > MAX_INPUTS,
        "it cannot drive the inputs": model.input_drive is not None,
        "it needs a coupling that is not zero in each layer": not sizes.any(1).all(),
        "atoms stand still, so the couplings' sizes must be the same in all layers, up to a factor": (
            singular[1:].sum() > _FACTORS * singular[0]
        ),
    }
    return [reason for reason, holds in reasons.items() if holds]


@dataclass(frozen=True)
class _Layer:
    before: np.ndarray  # (atoms, 2, 2)
    after: np.ndarray
    rabi: float
    detuning: float
    duration: int  # ns


@dataclass(frozen=True)
class Compiled:
    """The layers for one evolution time."""

    device: Device
    positions: np.ndarray
    layers: list[_Layer]

    def sequence(self, qubits: np.ndarray) -> Any:
        """The Pulser sequence for one product state, shape `(inputs, 2)`. A measured 1 is |1>."""
        builder = _Builder(self.positions, self.device)
        # Atoms start in g, which is |1>.
        waiting = np.array(
            [[[q.conjugate(), p], [-p.conjugate(), q]] for p, q in [*qubits.astype(complex), (1 + 0j, 0j)]]
        )
        for layer in self.layers:
            for atom, gate in enumerate(layer.before @ waiting):
                builder.rotate(atom, gate)
            waiting = layer.after @ builder.interact(layer)
        builder.rotate(len(qubits), -1j * _X @ waiting[-1])  # Pulser measures h as 1
        return builder.finish()


def compile_layers(model: Perceptron | RydbergPerceptron, time: int, device: Device) -> Compiled:
    """The layers for the evolution time with this index. A model on atoms keeps the shape of its layout."""
    arrays: dict[str, Any] = jax.tree.map(np.asarray, as_perceptron(model).arrays())
    tau = arrays["taus"][time]
    strongest = tau * abs(arrays["couplings"]).max((1, 2))
    peak = min(_SHIFT, 4 * strongest.min() / _SHORTEST)
    durations = 4 * strongest / peak
    shifts = 4 * tau * abs(arrays["couplings"][0, 0]) / durations[0]
    layout = getattr(model, "positions", None)
    positions = place(shifts / 4, species=device.c6).positions[0] if layout is None else np.array(layout[0])
    positions = positions - positions[-1]
    radii = np.minimum((device.c6 / np.maximum(shifts, 1e-12)) ** (1 / 6), 0.98 * device.max_radius)
    positions[:-1] *= (radii / np.linalg.norm(positions[:-1], axis=1))[:, None]
    positions = positions.round(4)
    refuse(list(geometry(positions, device)), device)

    # The same layers with two levels an atom. Their pulses share one duration, so their distances differ.
    longest, n = durations.max(), len(shifts)
    fields = arrays | {name: tau / longest * arrays[name] for name in ("couplings", "detuning", "drive")}
    fields["taus"] = np.array([longest])
    signs = np.where(np.pad(arrays["couplings"][:, 0], ((0, 0), (0, 1))) < 0, -1, 1)
    lifted = 1 + (n + 1) / 2 * _RETARGET / durations.mean()  # inputs meet for longer than the pulse lasts
    atoms = RydbergPerceptron(
        Perceptron.from_arrays(**fields).freeze("couplings", "taus"),
        positions=jnp.asarray(positions[None] * ((longest / durations) ** (1 / 6))[:, None, None]),
        signs=tuple(map(tuple, signs.tolist())),
        species=(device.c6, device.c6, device.c6),
        compensate=True,
        noise=QUIET,
    )
    atoms = _against_crosstalk(atoms, lifted, model, time)

    arrays = {name: np.asarray(array) for name, array in atoms.ideal().arrays().items()}
    first, second = (
        np.asarray(gates.to_matrices(each))[:, 0]
        for each in lowering.rotations(atoms.model.arrays()["angles"])
    )
    layers, shifts = [], device.c6 / distances(positions)[-1, :-1] ** 6
    for k, duration in enumerate(durations):
        couplings, detuning, drive = (
            longest * arrays[name][k, 0] for name in ("couplings", "detuning", "drive")
        )
        flips = np.where(signs[k][:, None, None] < 0, -1j * _X, np.eye(2))
        layer = _fit(shifts, abs(couplings), detuning, drive, duration, device)
        layers.append(
            replace(
                layer, before=layer.before @ flips @ first[k], after=second[k] @ flips.conj() @ layer.after
            )
        )
        if abs(layer.rabi) > device.local_rabi or abs(layer.detuning) > device.max_detuning:
            refuse(
                [f"layer {k} needs a drive or detuning beyond its limits, for couplings this weak"], device
            )
    return Compiled(device, positions, layers)


def _against_crosstalk(atoms: RydbergPerceptron, lifted: float, model: Any, time: int) -> RydbergPerceptron:
    """Tune rotations and fields so that, with `lifted` times the cross-talk, the outputs stay the model's."""
    rng, n = np.random.default_rng(0), atoms.n_inputs
    qubits = rng.normal(size=(_PROBES, n, 4)).view(complex)
    qubits[::2] = np.eye(2)[rng.integers(2, size=(_PROBES // 2, n))]
    probes = ProductStates(qubits / np.linalg.norm(qubits, axis=-1, keepdims=True))
    wanted = model.expect(probes)[:, time]
    start, unravel = ravel_pytree(atoms.model)
    c6 = np.ravel(atoms.species) * [round(lifted, 1), 1, 1]
    talking = replace(atoms, species=tuple(c6.tolist()))

    def cost(flat: Any) -> tuple[float, np.ndarray]:
        value, gradient = _miss(unravel(flat), talking, probes, wanted)
        return float(value), np.asarray(ravel_pytree(gradient)[0])

    tuned = minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 40, "ftol": 1e-7})
    return replace(atoms, model=unravel(tuned.x))


@jit
@jax.value_and_grad
def _miss(model: Perceptron, atoms: RydbergPerceptron, probes: ProductStates, wanted: jax.Array) -> jax.Array:
    return ((replace(atoms, model=model).expect(probes)[:, 0] - wanted) ** 2).sum()


def _pi_time(device: Device) -> float:
    return (
        math.ceil(max(math.pi / device.local_rabi, device.min_time_step) / device.time_step)
        * device.time_step
    )


def _turn(vector: np.ndarray) -> np.ndarray:
    return expm(-1j * np.tensordot(vector, _PAULIS, 1))


def _fit(
    shifts: np.ndarray, couplings: np.ndarray, detuning: float, drive: float, duration: float, device: Device
) -> _Layer:
    """The pulse, and the gates around it, nearest to exp(-i ((couplings . Z - detuning) Z + drive X))."""
    n, short = len(shifts), _pi_time(device)
    bits = (1 - z_signs(n)) // 2
    wanted = expm(-1j * (((1 - 2 * bits) @ couplings - detuning)[:, None, None] * _Z + drive * _X))

    def pulse(time: float, *, raman: float = 0, rabi: float = 0, detuning: float = 0) -> np.ndarray:
        """On the output's levels (h, g, r), for each bit string."""
        hamiltonian = np.tile(
            [[0, raman / 2, 0], [raman / 2, 0, rabi / 2], [0, rabi / 2, -detuning]], (2**n, 1, 1)
        )
        hamiltonian[:, 2, 2] += bits @ shifts
        return expm(-1j * time * hamiltonian)

    flip, middle = math.pi / short, shifts.sum() / 2
    up = pulse(short, raman=flip) @ pulse(short, rabi=flip, detuning=middle)
    down = pulse(short, rabi=-flip, detuning=middle) @ pulse(short, raman=-flip)

    def misses(knobs: np.ndarray, time: float | None = None) -> np.ndarray:
        blocks = (down @ pulse(time or knobs[0], rabi=knobs[1], detuning=knobs[2]) @ up)[:, :2, :2]
        phases = np.exp(1j * (knobs[9] + bits @ knobs[10:]))[:, None, None]
        return np.r_[
            (phases * (_turn(knobs[3:6]) @ blocks @ _turn(knobs[6:9])) - wanted).ravel().view(float),
            1e-3 * (knobs - start),
        ]

    resting = 2 * (couplings.sum() - detuning) / duration
    start = np.r_[
        duration - 2.5 * short,
        2 * drive / duration,
        resting,
        [0] * 6,
        -resting * duration / 2,
        shifts * duration / 2,
    ]
    knobs = least_squares(misses, start).x
    time = max(on_grid(knobs[0], device.time_step), device.min_time_step)
    knobs = least_squares(misses, knobs, args=(time,)).x
    return _Layer(
        before=np.array([*[np.eye(2)] * n, _turn(knobs[6:9])]),
        after=np.array([*(_turn(np.array([0, 0, phase / 2])) for phase in knobs[10:]), _turn(knobs[3:6])]),
        rabi=knobs[1],
        detuning=knobs[2],
        duration=round(1000 * time),
    )


class _Builder:
    """A sequence under way. A Z rotation only shifts the phases of an atom's later Raman pulses."""

    def __init__(self, positions: np.ndarray, device: Device) -> None:
        self._shifts, self._frames = device.c6 / distances(positions) ** 6, np.zeros(len(positions))
        self._short = round(1000 * _pi_time(device))
        self._sequence = sequence = new_sequence(positions, range(len(positions)), device)
        self._targets = {"raman": 0, "rydberg": 0}
        for name, basis in ("raman", "digital"), ("rydberg", "ground-rydberg"):
            sequence.declare_channel(name, channel_id(sequence.device, basis, "Local"), initial_target="q0")
            sequence.delay(_PADDING, name)

    def rotate(self, atom: int, gate: np.ndarray) -> None:
        a, b = gate[:, 0]
        self._raman(atom, 2 * math.atan2(abs(b), abs(a)), np.angle(a) + np.angle(b) + math.pi / 2)
        self._frames[atom] -= 2 * np.angle(a)

    def interact(self, layer: _Layer) -> np.ndarray:
        """Add a layer's pulse. Return the gates that cancel the one-body part of its cross-talk."""
        output, flip = len(self._frames) - 1, 1000 * math.pi / self._short
        middle = self._shifts[output].sum() / 2
        lifted = np.array([self._add("rydberg", atom, flip) for atom in range(output)])
        self._add("rydberg", output, flip, middle)
        self._raman(output, math.pi, 0)
        self._add("rydberg", output, layer.rabi, layer.detuning, duration=layer.duration)
        self._raman(output, -math.pi, 0)
        self._add("rydberg", output, -flip, middle)
        lowered = np.array([self._add("rydberg", atom, -flip) for atom in range(output)])
        together = (np.minimum.outer(lowered, lowered) - np.maximum.outer(lifted, lifted)) / 1000
        phases = np.append((self._shifts[:-1, :-1] * together).sum(1) / 2, 0)
        return np.array([_turn(np.array([0, 0, phase / 2])) for phase in phases])

    def finish(self) -> Any:
        self._sequence.delay(_PADDING, "raman")
        self._sequence.measure("digital")
        return self._sequence

    def _raman(self, atom: int, angle: float, phase: float) -> None:
        self._add("raman", atom, 1000 * angle / self._short, phase=phase - self._frames[atom])

    def _add(
        self,
        channel: str,
        atom: int,
        rabi: float,
        detuning: float = 0,
        *,
        phase: float = 0,
        duration: int = 0,
    ) -> int:
        """Add a square pulse as soon as its atom is free, and return its end in ns."""
        if self._targets[channel] != atom:
            self._sequence.target(f"q{atom}", channel)
            self._targets[channel] = atom
        pulse = import_pulser().Pulse.ConstantPulse(
            duration or self._short, abs(rabi), detuning, phase + math.pi * (rabi < 0)
        )
        self._sequence.add(pulse, channel)
        return self._sequence.get_duration(channel)


def emulate(sequence: Any) -> float:
    """The output's <Z>, from Pulser's emulator."""
    simulation, backend = require("pulser_simulation", "pulser"), import_pulser().backend
    config = simulation.QutipConfig(observables=[backend.Occupation(one_state="h")])
    return 1 - 2 * float(np.real(simulation.QutipBackendV2(sequence, config=config).run().occupation[-1][-1]))
