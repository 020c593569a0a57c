"""The model that an estimator starts from, and its move onto noisy atoms."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from qperceptron.learn.defaults import Plan
from qperceptron.learn.observing import Model, core, perceptrons, reads_only_outputs
from qperceptron.model import Perceptron, Reuploading, Stack
from qperceptron.rydberg import bit_route, shelving
from qperceptron.rydberg.compliance import DeviceError
from qperceptron.rydberg.devices import Device, get_device
from qperceptron.rydberg.layered import RydbergPerceptron
from qperceptron.rydberg.native import NativePerceptron
from qperceptron.rydberg.noise import Noise

_ROUTE_ENCODINGS = {
    "native": ("bits", "features"),
    "bits": ("bits",),
    "shelving": ("bits", "angle", "states"),
}


def choose_route(route: str, encoding: str, device: Device | None) -> str | None:
    if route not in ("auto", *_ROUTE_ENCODINGS):
        raise ValueError(f"`route` must be one of {['auto', *_ROUTE_ENCODINGS]}, got {route!r}.")
    if device is None:
        if route != "auto":
            raise ValueError("A `route` needs a `device`.")
        return None
    if route == "auto":
        route = "native" if encoding in _ROUTE_ENCODINGS["native"] else "shelving"
    if encoding not in _ROUTE_ENCODINGS[route]:
        raise DeviceError(
            f"The {route} route takes the encodings {list(_ROUTE_ENCODINGS[route])}, not {encoding!r}."
        )
    return route


def check_native(settings: dict[str, Any]) -> None:
    """Refuse what the native route would ignore."""
    given = [name for name in ("n_layers", "n_qubits") if settings[name] is not None]
    given += ["taus"] * (settings["taus"] is not None and np.size(settings["taus"]) > 1)
    given += [] if settings["entangled"] else ["entangled"]
    given += ["model"] * (not isinstance(settings["model"], NativePerceptron | None))
    if given:
        raise DeviceError(
            f"The native route cannot take this `{given[0]}`: it has an atom for each column, and one pulse, "
            'whose duration is the one time in `taus`. The routes "bits" and "shelving" run true perceptrons.'
        )


def starting_model(
    given: Any, plan: Plan, width: int, device: Device | None, rng: np.random.Generator
) -> Model:
    """`width` is the number of features, or of input qubits. `given` is the user's model, if any."""
    if given is None and plan.route == "native":
        carrier = "filling" if plan.encoding == "bits" else None
        return NativePerceptron.random(
            width,
            plan.n_outputs,
            device=device,
            carrier=carrier,
            duration=float(np.ravel(plan.taus)[0]),
            seed=rng,
        )
    uploads, model = plan.encoding == "features", given
    if model is None:
        model = _random_perceptron(plan.n_qubits if uploads else width, plan, rng)
    if plan.route in ("bits", "shelving") and isinstance(model, Perceptron):
        assert device is not None
        if reasons := (bit_route if plan.route == "bits" else shelving).obstacles(model, device):
            raise DeviceError(
                f"{device.name} cannot run this by the {plan.route} route: {'; '.join(reasons)}. "
                "The native route takes bits and features on any device.",
                reasons,
            )
    if not plan.entangled:
        if reads_only_outputs(model):
            raise ValueError("Without entanglement the inputs must be read, which needs a plain perceptron.")
        model = jax.tree.map(_uncoupled, model, is_leaf=lambda node: isinstance(node, Perceptron))
    if uploads and isinstance(model, Perceptron | Stack):
        return Reuploading.random(width, model, scale=plan.upload_scale, seed=rng)
    return model


def _random_perceptron(n_inputs: int, plan: Plan, rng: np.random.Generator) -> Perceptron:
    sizes, scales = (n_inputs, plan.n_outputs, plan.n_layers), (plan.angle_scale, n_inputs**-0.5)
    model = Perceptron.random(
        *sizes, taus=plan.taus, angle_scale=scales[0], coupling_scale=scales[1], seed=rng
    )
    model = model.freeze("taus")
    if plan.route == "bits":
        return replace(model, angles=0 * model.angles).freeze("angles")
    return model.tie(couplings="layers") if plan.route == "shelving" else model


def _uncoupled(node: Any) -> Any:
    return (
        replace(node, couplings=0 * node.couplings).freeze("couplings")
        if isinstance(node, Perceptron)
        else node
    )


def on_atoms(model: Model, noise: Noise, plan: Plan, device: Device | None) -> Model:
    """The model with the noise, and if shelving the cross-talk, that it is to be trained against."""
    inner = core(model)
    if isinstance(inner, NativePerceptron | RydbergPerceptron):
        inner = replace(inner, noise=noise)
    elif isinstance(inner, Perceptron):
        species = "Rb70" if device is None else device.c6
        inner = RydbergPerceptron.from_perceptron(
            inner, noise=noise, crosstalk=plan.route == "shelving", species=species
        )
    return replace(model, model=inner) if isinstance(model, Reuploading) else inner


def anchors(given: Any, start: Model) -> list[np.ndarray]:
    """Weight decay pulls angles towards those of the user's model, or else towards 0."""
    return [
        np.asarray(each.angles) * (given is not None)
        for each in perceptrons(start if given is None else given)
    ]


def check_unchanged(estimator: Any) -> None:
    """Refuse settings that a warm start, which keeps the fitted model, could not follow."""
    settings = estimator.get_params(deep=False)
    fitted = {
        "encoding": estimator.encoding_,
        "measure": estimator.measure_,
        "readout": estimator.readout_.kind,
    }
    for inner in perceptrons(estimator.model_)[:1]:
        fitted |= {"n_layers": inner.n_layers, "n_outputs": inner.n_outputs}
        fitted |= {"n_qubits": inner.n_inputs} if isinstance(estimator.model_, Reuploading) else {}
        fitted |= {"entangled": bool(np.any(inner.couplings))} if estimator.model is None else {}
        if estimator.taus is not None:
            settings["taus"], fitted["taus"] = (np.float32(each.taus).tolist() for each in (estimator, inner))
    changed = [name for name, own in fitted.items() if settings.get(name) not in (None, "auto", own)]
    if (estimator.device and get_device(estimator.device)) != estimator.device_:
        changed.append("device")
    if changed:
        raise ValueError(f"A warm start keeps the fitted model, so `{changed[0]}` cannot change. Fit afresh.")
