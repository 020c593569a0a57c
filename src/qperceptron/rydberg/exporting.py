"""From a model and rows of data to programs that a device accepts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.compiling import jit
from qperceptron.limits import check_fits
from qperceptron.model import Perceptron, ProductStates, circuits
from qperceptron.model.arrays import as_numbers, check_positive, in_double
from qperceptron.model.states import as_states, as_vectors
from qperceptron.rydberg import bit_route, pictures, shelving
from qperceptron.rydberg.braket_format import braket_json
from qperceptron.rydberg.compliance import DeviceError
from qperceptron.rydberg.devices import Device, get_device
from qperceptron.rydberg.exported import Export
from qperceptron.rydberg.layered import RydbergPerceptron, as_perceptron
from qperceptron.rydberg.native import NativePerceptron
from qperceptron.rydberg.noise import QUIET, Noise
from qperceptron.rydberg.pulser_format import from_pulser, import_pulser, to_pulser
from qperceptron.rydberg.schedule import Schedule

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TARGETS = ("braket", "pulser", "qasm")
PREVIEW_ROWS = 8
_DRAWS = 128
_PROGRAM_BYTES = 1 << 17
_RETRAIN = 'Train for the device from the start: `train --device NAME`, or `QPClassifier(device="NAME")`.'

Model = Perceptron | RydbergPerceptron | NativePerceptron


@in_double
def export(
    model: Model,
    inputs: Any,
    target: str | None = None,
    *,
    device: Any = None,
    noise: Noise | None = None,
    tolerance: float = 0.05,
    offsets: Any = None,
    all_qubits: bool = False,
) -> Export:
    """A program for each row of `inputs` and each evolution time, with the first rows' outputs simulated.

    Args:
        model: A `Perceptron`, a `RydbergPerceptron` or a `NativePerceptron`.
        inputs: For a native model, its values. Else `ProductStates`; circuits also take state vectors.
        target: "braket", "pulser" or "qasm". By default, the device's own.
        device: As in `get_device`. By default, a native model's own; else Aquila, or for the target "pulser",
            the first stock device that can run the model.
        noise: For the noisy outputs. By default, the device's.
        tolerance: The export is refused if a compiled <Z> is further than this from the ideal one.
        offsets: As in `Perceptron.expect`.
        all_qubits: Measure the inputs too. Only circuits can.

    Raises:
        DeviceError: With the reasons why the device cannot run the model, and a route that would work.
    """
    if target not in (None, *TARGETS):
        raise ValueError(f"`target` must be one of {list(TARGETS)}, got {target!r}.")
    if not isinstance(model, Model):
        raise DeviceError(f"No route runs a {type(model).__name__}. {_RETRAIN}")
    check_positive(tolerance, "tolerance")
    check_fits(_PROGRAM_BYTES * len(inputs), f"Programs for {len(inputs)} rows", "Export fewer at a time.")
    model = jax.tree.map(lambda array: jnp.asarray(array, float), model)
    if target == "qasm":
        return _circuits(model, inputs, offsets, all_qubits)
    if all_qubits:
        raise DeviceError(
            f'This model reads its input qubits too, which only the target "qasm" can. {_RETRAIN}'
        )
    chosen = _choose_device(model, target, device)
    own = "braket" if chosen.pulser is None else "pulser"
    if target not in (None, own):
        raise DeviceError(f'{chosen.name} takes the target "{own}", not "{target}".')
    noise = replace(chosen.noise if noise is None else noise, shots=None)
    if isinstance(model, NativePerceptron):
        result = _native(model, inputs, chosen, noise)
    else:
        result = _layered(model, as_states(inputs, model.n_inputs), offsets, chosen, noise)
    if result.error() > tolerance:
        raise DeviceError(
            f"On {chosen.name}, the {result.route} route misses the ideal <Z> by up to {result.error():.3f}, "
            f"which is more than the tolerance of {tolerance:g}. Cross-talk grows with the number of inputs "
            f"and with couplings times tau. Raise the tolerance, or use the native route. {_RETRAIN}"
        )
    return result


def _choose_device(model: Model, target: str | None, device: Any) -> Device:
    if device is not None:
        return get_device(device)
    if isinstance(model, NativePerceptron):
        return model.device
    if target != "pulser":
        return get_device("aquila")
    weighted = get_device("weighted-analog")
    return get_device("digital-analog") if bit_route.obstacles(as_perceptron(model), weighted) else weighted


def _circuits(model: Model, inputs: Any, offsets: Any, all_qubits: bool) -> Export:
    if isinstance(model, NativePerceptron):
        raise DeviceError(f"A native model is analog, and has no circuit. Export it for {model.device.name}.")
    model = as_perceptron(model)
    if reasons := circuits.obstacles(model):
        raise DeviceError(f"This model has no OpenQASM circuit: {'; '.join(reasons)}.", reasons)
    states = as_states(inputs, model.n_inputs)
    rows = np.asarray(states.amplitudes) if isinstance(states, ProductStates) else as_vectors(states)
    size = len(rows) * len(model.taus) * model.n_layers * model.n_outputs << model.n_inputs
    check_fits(400 * size, f"Circuits for {len(rows)} rows", "Export fewer at a time.")
    first = None if offsets is None else offsets[:PREVIEW_ROWS]
    ideal = np.asarray(model.expect(states[:PREVIEW_ROWS], offsets=first))
    arrays = jax.tree.map(np.asarray, model.arrays())
    offsets = (
        np.zeros((len(rows), model.n_layers))
        if offsets is None
        else np.asarray(model.check_offsets(offsets, states))
    )
    texts = [
        circuits.circuit(arrays, tau, *row, all_qubits)
        for row in zip(rows, offsets, strict=True)
        for tau in arrays["taus"]
    ]
    return Export("qasm", "circuit", None, texts, {"ideal": ideal}, None)


def _native(model: NativePerceptron, inputs: Any, device: Device, noise: Noise) -> Export:
    if not np.isclose(device.c6, model.device.c6, rtol=1e-3):
        raise DeviceError(
            f"This model was trained for {model.device.name}, whose atoms are not {device.name}'s. {_RETRAIN}"
        )
    values = model.check(inputs)
    ideal = replace(model, noise=QUIET).expect(values[:PREVIEW_ROWS])
    schedule = jit(NativePerceptron.schedule)
    return _analog(
        "native", [lambda row: schedule(model, row)], np.asarray(values), np.asarray(ideal), device, noise
    )


def _layered(
    model: Perceptron | RydbergPerceptron, states: Any, offsets: Any, device: Device, noise: Noise
) -> Export:
    plain, is_product = as_perceptron(model), isinstance(states, ProductStates)
    are_bits = is_product and not np.prod(as_numbers(states.amplitudes, "inputs"), -1).any()
    of_model = ["it needs a coupling that acts for a positive time"] * bool((plain.taus <= 0).any())
    of_model += ["it cannot upload data into the rotations"] * (offsets is not None)
    reasons = {
        "bits": bit_route.obstacles(plain, device) + ["it takes only bits"] * (not are_bits) + of_model,
        "shelving": shelving.obstacles(plain, device)
        + ["it takes only product states"] * (not is_product)
        + of_model,
    }
    if all(reasons.values()):
        shelves = is_product and not of_model and not shelving.obstacles(plain, get_device("digital-analog"))
        ways = ['The device "digital-analog" can run it by shelving.'] * shelves
        ways += ['The target "qasm" can run it as it is.'] * (not circuits.obstacles(plain))
        listed = [f"Not by the {route} route: {'; '.join(each)}." for route, each in reasons.items()]
        raise DeviceError(
            " ".join([f"{device.name} cannot run this model.", *listed, *ways, _RETRAIN]), listed
        )
    model = replace(model, noise=QUIET) if isinstance(model, RydbergPerceptron) else model
    ideal, amplitudes = np.asarray(model.expect(states[:PREVIEW_ROWS])), np.asarray(states.amplitudes)
    if reasons["shelving"]:
        routes = [bit_route.compile_layer(plain, tau, device).schedule for tau in plain.taus.tolist()]
        return _analog("bits", routes, amplitudes[..., 1] != 0, ideal, device, noise)
    return _shelved(model, states, ideal, device, noise)


def _analog(
    route: str,
    by_time: Sequence[Callable[[Any], Schedule]],
    rows: np.ndarray,
    ideal: np.ndarray,
    device: Device,
    noise: Noise,
) -> Export:
    n_outputs, on_pulser = ideal.shape[2], device.pulser is not None
    texts: list[str] = []
    columns: dict[str, list[Any]] = {}
    crowded = [replace(first := make(0 * rows[0]), filling=jnp.ones(first.n_atoms)) for make in by_time]
    steps = [
        [each.choose_steps(bit_route.PREVIEW_TOLERANCE, noise=own) for own in (QUIET, noise)]
        for each in crowded
    ]
    for k, row in enumerate(rows):
        for make, (count, noisy_count) in zip(by_time, steps, strict=True):
            schedule = make(row)
            sequence = to_pulser(schedule, device) if on_pulser else None
            texts.append(_pulser_json(sequence) if on_pulser else braket_json(schedule, device))
            if k >= len(ideal):
                continue
            densities = {"compiled": schedule.densities(steps=count)}
            if sequence is not None and any(
                each.mod_bandwidth for each in sequence.declared_channels.values()
            ):
                densities["modulated"] = from_pulser(sequence, modulation=True).densities(steps=count)
            densities["noisy"] = schedule.densities(noise, key=0, draws=_DRAWS, steps=noisy_count)
            for name, values in densities.items():
                columns.setdefault(name, []).append(1 - 2 * np.asarray(values)[-n_outputs:])
    outputs = {"ideal": ideal} | {name: np.reshape(values, ideal.shape) for name, values in columns.items()}
    figure = pictures.draw(by_time[0](rows[0]), n_outputs, f"The first program, on {device.name}")
    return Export("pulser" if on_pulser else "braket", route, device, texts, outputs, figure)


def _pulser_json(sequence: Any) -> str:
    return sequence.to_abstract_repr(skip_validation=True)


def _shelved(
    model: Perceptron | RydbergPerceptron,
    states: ProductStates,
    ideal: np.ndarray,
    device: Device,
    noise: Noise,
) -> Export:
    by_time = [shelving.compile_layers(model, time, device) for time in range(ideal.shape[1])]
    sequences = [each.sequence(qubits) for qubits in np.asarray(states.amplitudes) for each in by_time]
    compiled = np.reshape(list(map(shelving.emulate, sequences[: ideal.size])), ideal.shape)
    noisy = [
        replace(each.atoms, noise=noise).expect(states[:PREVIEW_ROWS], key=0, draws=_DRAWS)
        for each in by_time
    ]
    outputs = {"ideal": ideal, "compiled": compiled, "noisy": np.concatenate(noisy, 1)}
    return Export(
        "pulser",
        "shelving",
        device,
        list(map(_pulser_json, sequences)),
        outputs,
        _picture(sequences[0], by_time[0]),
    )


def _picture(sequence: Any, compiled: shelving.Compiled) -> Figure:
    local = import_pulser().sampler.sample(sequence).to_nested_dict()["Local"]
    names = {"digital": "Raman", "ground-rydberg": "Rydberg"}
    amplitudes = {
        names[basis]: {atom: own["amp"] for atom, own in atoms.items()} for basis, atoms in local.items()
    }
    return pictures.draw_channels(
        compiled.positions, amplitudes, f"The first program, on {compiled.device.name}"
    )
