"""From a model and rows of data to programs that a device accepts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from qperceptron.compiling import jit
from qperceptron.limits import check_fits
from qperceptron.model import Perceptron, ProductStates, circuits
from qperceptron.model.arrays import as_numbers, check_positive, in_double
from qperceptron.model.states import as_states, as_vectors, converted_states
from qperceptron.rydberg import bit_route, manifest, pictures, shelving, three_levels
from qperceptron.rydberg.braket_format import braket_json
from qperceptron.rydberg.compliance import DeviceError, check
from qperceptron.rydberg.devices import Device, get_device
from qperceptron.rydberg.exported import NOISE_DRAWS, Export
from qperceptron.rydberg.layered import RydbergPerceptron, as_perceptron
from qperceptron.rydberg.native import NativePerceptron
from qperceptron.rydberg.noise import QUIET, Noise
from qperceptron.rydberg.pulser_format import from_pulser, import_pulser, to_pulser
from qperceptron.rydberg.schedule import Schedule

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CIRCUIT_TARGETS = ("qasm", "braket-qasm")
TARGETS = ("braket", "pulser", *CIRCUIT_TARGETS)
PREVIEW_ROWS = 8
_FURTHER_ROWS = {"bits": 56, "shelving": 4}  # that are checked against the tolerance, but not shown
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
    route: str = "auto",
    noise: Noise | None = None,
    tolerance: float = 0.05,
    offsets: Any = None,
    all_qubits: bool = False,
) -> Export:
    """The programs for each row of `inputs` at each evolution time, with the first rows' outputs simulated.

    Args:
        model: A `Perceptron`, a `RydbergPerceptron` or a `NativePerceptron`.
        inputs: For a native model, its values. Else `ProductStates`; circuits also take state vectors.
        target: "braket" or "pulser" for atoms; "qasm" for circuits, or "braket-qasm" for circuits in the
            gates of Braket's devices. By default, the device's own.
        device: As in `get_device`. By default, a native model's own; else Aquila, or for the target "pulser",
            the first stock device that can run the model.
        route: Where a device has both, "bits" or "shelving". "auto" takes shelving, which is more exact.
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
    inputs = converted_states(inputs, model.n_inputs)
    check_fits(_PROGRAM_BYTES * len(inputs), f"Programs for {len(inputs)} rows", "Export fewer at a time.")
    fingerprint = manifest.model_fingerprint(model)
    model = jax.tree.map(lambda array: jnp.asarray(array, float), model)
    if route not in (
        routes := ["auto", *(["native"] if isinstance(model, NativePerceptron) else ["bits", "shelving"])]
    ):
        raise ValueError(f"For this model, `route` must be one of {routes}, got {route!r}.")
    if target in CIRCUIT_TARGETS:
        if device is not None or noise is not None:
            raise ValueError(f'The target "{target}" takes no device and no noise: its circuits are exact.')
        result = _circuits(model, inputs, offsets, all_qubits, target)
    elif all_qubits:
        raise DeviceError(
            f'This model reads its input qubits too, which only the target "qasm" can. {_RETRAIN}'
        )
    else:
        result = _on_first_device(model, inputs, offsets, device, target, route, noise, tolerance)
    checked = (
        model.check(inputs) if isinstance(model, NativePerceptron) else as_states(inputs, model.n_inputs)
    )
    rows = manifest.row_fingerprints(checked, offsets)
    entries, texts = manifest.list_programs(result.texts, result.target, fingerprint, rows)
    return replace(result, texts=list(texts.values()), names=list(texts), manifest=entries)


def _on_first_device(
    model: Model,
    inputs: Any,
    offsets: Any,
    device: Any,
    target: str | None,
    route: str,
    noise: Noise | None,
    tolerance: float,
) -> Export:
    *others, last = _devices(model, target, device)
    for each in others:
        with suppress(DeviceError):
            return _on_device(model, inputs, offsets, each, target, route, noise, tolerance)
    return _on_device(model, inputs, offsets, last, target, route, noise, tolerance)


def _devices(model: Model, target: str | None, device: Any) -> list[Device]:
    if device is not None:
        return [get_device(device)]
    if isinstance(model, NativePerceptron):
        return [model.device]
    return list(map(get_device, ["weighted-analog", "digital-analog"] if target == "pulser" else ["aquila"]))


def _on_device(
    model: Model,
    inputs: Any,
    offsets: Any,
    device: Device,
    target: str | None,
    route: str,
    noise: Noise | None,
    tolerance: float,
) -> Export:
    own = "braket" if device.pulser is None else "pulser"
    if target not in (None, own):
        raise DeviceError(f'{device.name} takes the target "{own}", not "{target}".')
    noise = replace(device.noise if noise is None else noise, shots=None)
    if isinstance(model, NativePerceptron):
        result = _native(model, inputs, device, noise)
    else:
        result = _layered(model, as_states(inputs, model.n_inputs), offsets, device, route, noise)
    if result.error() > tolerance:
        shelving_too = ' Shelving on "digital-analog" is more exact.' * (result.route == "bits")
        raise DeviceError(
            f"On {device.name}, the {result.route} route misses the ideal <Z> by up to {result.error():.3f}, "
            f"which is more than the tolerance of {tolerance:g}. Cross-talk grows with the number of inputs "
            f"and with couplings times tau.{shelving_too} Raise the tolerance, or use the native route. "
            + _RETRAIN
        )
    return replace(result, noise=noise)


def _circuits(model: Model, inputs: Any, offsets: Any, all_qubits: bool, target: str) -> Export:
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
    if target == "braket-qasm":
        texts = list(map(circuits.for_braket, texts))
    return Export(target, "circuit", None, texts, {"ideal": ideal}, None)


def _native(model: NativePerceptron, inputs: Any, device: Device, noise: Noise) -> Export:
    if not np.isclose(device.c6, model.device.c6, rtol=1e-3):
        raise DeviceError(
            f"This model was trained for {model.device.name}, whose atoms are not {device.name}'s. {_RETRAIN}"
        )
    values = model.check(inputs)
    ideal = replace(model, noise=QUIET).expect(values[:PREVIEW_ROWS])
    schedule = jit(NativePerceptron.schedule)
    try:
        check(schedule(model, values[0]), device)
    except DeviceError as error:
        raise DeviceError(f"{error} {_RETRAIN}", error.reasons) from None
    return _analog(
        "native", [lambda row: schedule(model, row)], np.asarray(values), np.asarray(ideal), device, noise
    )


def _layered(
    model: Perceptron | RydbergPerceptron, states: Any, offsets: Any, device: Device, route: str, noise: Noise
) -> Export:
    plain, is_product = as_perceptron(model), isinstance(states, ProductStates)
    are_bits = is_product and not np.prod(as_numbers(states.amplitudes, "inputs"), -1).any()
    of_model = ["it needs a coupling that acts for a positive time"] * bool((plain.taus <= 0).any())
    of_model += ["it cannot upload data into the rotations"] * (offsets is not None)
    reasons = {
        "bits": bit_route.obstacles(plain, device)
        + ["it takes only bits, as `ProductStates.from_bits`"] * (not are_bits)
        + of_model,
        "shelving": shelving.obstacles(plain, device)
        + ["it takes only product states"] * (not is_product)
        + of_model,
    }
    for name in reasons.keys() - {route} if route in reasons else ():
        reasons[name].append(f"the {route} route was asked for")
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
        bits = amplitudes[..., 1] != 0
        result = _analog("bits", routes, bits, ideal, device, noise)

        def compiled(row: int, time: int) -> Any:
            final = routes[time](bits[row]).evolve(tolerance=bit_route.PREVIEW_TOLERANCE)
            return 1 - 2 * np.sum(abs(np.asarray(final)[1::2]) ** 2)
    else:
        by_time = [shelving.compile_layers(model, time, device) for time in range(ideal.shape[1])]
        result = _shelved(by_time, states, ideal, device, noise)

        def compiled(row: int, time: int) -> Any:
            return shelving.emulate(by_time[time].sequence(amplitudes[row]))

    if not len(rows := _further_rows(amplitudes, _FURTHER_ROWS[result.route])):
        return result
    wanted = np.asarray(model.expect(states[rows]))[..., 0]
    gaps = [abs(compiled(rows[k], time) - value) for (k, time), value in np.ndenumerate(wanted)]
    return replace(result, further_error=float(max(gaps)))


def _further_rows(amplitudes: np.ndarray, count: int) -> np.ndarray:
    """Different rows past the first ones, spread from the least to the most excited."""
    excited = abs(amplitudes[..., 1]) ** 2
    rows = np.unique(amplitudes, axis=0, return_index=True)[1]
    rows = rows[rows >= PREVIEW_ROWS]
    rows = rows[np.argsort(excited[rows].sum(1))]
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)]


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
    previews: list[dict[str, np.ndarray]] = []
    counts = [_likely_steps(make(0 * rows[0]), noise) for make in by_time]
    _, first_rows, places = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    for k, (row, first) in enumerate(zip(rows, first_rows[places.ravel()], strict=True)):
        if first < k:  # an earlier row has the same programs
            same = slice(first * len(by_time), (first + 1) * len(by_time))
            texts += texts[same]
            if k < len(ideal):
                previews += previews[same]
            continue
        for make, steps in zip(by_time, counts, strict=True):
            schedule = make(row)
            sequence = to_pulser(schedule, device) if on_pulser else None
            texts.append(_pulser_json(sequence) if on_pulser else braket_json(schedule, device))
            if k < len(ideal):
                previews.append(_densities(schedule, sequence, noise, steps))
    outputs = {"ideal": ideal}
    for name in previews[0]:
        outputs[name] = np.reshape([1 - 2 * each[name][-n_outputs:] for each in previews], ideal.shape)
    figure = pictures.draw(by_time[0](rows[0]), n_outputs, f"The first program, on {device.name}")
    return Export("pulser" if on_pulser else "braket", route, device, texts, outputs, figure)


def _likely_steps(schedule: Schedule, noise: Noise) -> dict[str, int]:
    """Counts to try first, by column: rows that share one share its compilation."""
    crowded = replace(schedule, filling=jnp.ones(schedule.n_atoms))
    return {
        "compiled": crowded.choose_steps(bit_route.PREVIEW_TOLERANCE),
        "noisy": crowded.choose_steps(noise=noise.over_tasks()),
    }


def _densities(
    schedule: Schedule, sequence: Any, noise: Noise, steps: dict[str, int]
) -> dict[str, np.ndarray]:
    """One program's simulated densities, by column."""
    tolerance = bit_route.PREVIEW_TOLERANCE
    densities = {"compiled": schedule.densities(tolerance=tolerance, steps=steps["compiled"])}
    if sequence is not None and any(each.mod_bandwidth for each in sequence.declared_channels.values()):
        densities["modulated"] = from_pulser(sequence, modulation=True).densities(tolerance=tolerance)
    densities["noisy"] = schedule.densities(
        noise.over_tasks(), key=0, draws=NOISE_DRAWS, steps=steps["noisy"]
    )
    return {name: np.asarray(values) for name, values in densities.items()}


def _pulser_json(sequence: Any) -> str:
    return sequence.to_abstract_repr(skip_validation=True)


def _shelved(
    by_time: list[shelving.Compiled],
    states: ProductStates,
    ideal: np.ndarray,
    device: Device,
    noise: Noise,
) -> Export:
    sequences = [each.sequence(qubits) for qubits in np.asarray(states.amplitudes) for each in by_time]
    compiled = np.reshape(list(map(shelving.emulate, sequences[: ideal.size])), ideal.shape)
    noisy = [three_levels.noisy_output(each, noise, NOISE_DRAWS) for each in sequences[: ideal.size]]
    outputs = {"ideal": ideal, "compiled": compiled, "noisy": np.reshape(noisy, ideal.shape)}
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
