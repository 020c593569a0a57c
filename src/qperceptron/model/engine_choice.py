"""Which engine measures a perceptron on given states, and why."""

import math
from typing import Any

import jax
import numpy as np

from qperceptron import devices, engines
from qperceptron.engines import bands, chains, costs, expansion, matrix_product
from qperceptron.engines.costs import Option
from qperceptron.engines.program import PauliString
from qperceptron.limits import TooLargeError, check_fits
from qperceptron.model.arrays import is_traced
from qperceptron.model.states import (
    DensityMatrices,
    MatrixProductStates,
    ProductStates,
    States,
    SymmetricStates,
)

_ALWAYS_DENSE = 12  # qubits. Up to here, a state vector costs less than any other engine's overhead
_TYPICAL_AREA = 8.0  # field times tau, where the parameters are traced
# Seconds on two cores, from `qperceptron reproduce scaling`. Only their ratios matter.
_PER_FACTOR, _PER_FOLD, _PER_SITE, _PER_MULTIPLY = 4e-9, 1e-4, 3e-4, 1e-9


def options(model: Any, states: States, strings: tuple[PauliString, ...]) -> list[Option]:
    """Every engine that "auto" weighs, the cheapest first. Estimates are rough."""
    if isinstance(states, SymmetricStates):
        return [
            Option(
                "symmetric",
                [],
                1e-8 * len(states) * model.n_layers * model.n_inputs**2,
                64 * model.n_inputs**2,
            )
        ]
    known = jax.lax.stop_gradient(model) if is_traced(model) else model
    arrays = (
        None
        if is_traced(known)
        else {name: np.asarray(getattr(known, name)) for name in ("couplings", "detuning", "drive", "taus")}
    )
    found = [
        *_dense(model, states),
        _expansion(model, states, strings, arrays),
        _chain(model, states, strings, arrays),
    ]
    if _is_small(model):
        return found
    return costs.cheapest_first(found)


def choose(model: Any, states: States, strings: tuple[PauliString, ...], name: str) -> str:
    """The engine that `name` stands for. It refuses a job that the engine cannot do, before any computing."""
    engines.check_name(name)
    is_symmetric = isinstance(states, SymmetricStates)
    if name not in ("auto", *engines.SCALING) or is_symmetric or (name == "auto" and _is_small(model)):
        return engines.choose(name, is_symmetric)
    found = options(model, states, strings)
    best = found[0] if name == "auto" else next(option for option in found if option.engine == name)
    if best.obstacles:
        raise ValueError(f"The engine {best}.")
    if name == "auto" and not best.fits() and not isinstance(states, DensityMatrices):
        raise TooLargeError(
            f"No engine can run {model.n_layers} layers on {model.n_inputs} inputs and {model.n_outputs} "
            f"outputs. {'. '.join(map(str, found))}. {_WAYS_OUT}"
        )
    if best.engine == "mps":
        check_fits(best.memory, f"{model.n_layers} layers on a chain of {model.n_inputs} inputs", _WAYS_OUT)
    return best.engine if best.engine in engines.SCALING else engines.choose()


def explain(model: Any, states: States, strings: tuple[PauliString, ...]) -> str:
    found = options(model, states, strings)
    verdict = f"The engine is {found[0].engine}." if found[0].fits() else "No engine can run this."
    return "\n".join([verdict, *(f"  {option}" for option in found)])


def check_chain(model: Any, states: States, strings: tuple[PauliString, ...]) -> None:
    """Refuse what the matrix-product engine cannot run at any bond."""
    found = [option for option in options(model, states, strings) if option.engine == "mps"]
    if not found or found[0].obstacles:
        raise ValueError(f"The engine {found[0] if found else 'mps takes no `SymmetricStates`'}.")


_WAYS_OUT = (
    "At any number of inputs, product states fit with one layer, or with two and one output, if only outputs "
    "are measured and couplings times tau are about 1 / sqrt(N). Other jobs need smaller couplings, a larger "
    "`tolerance`, or `expect_truncated` with a `max_bond`."
)


def _is_small(model: Any) -> bool:
    return model.n_inputs + model.n_outputs <= _ALWAYS_DENSE


def _dense(model: Any, states: States) -> list[Option]:
    size = costs.Size(model.n_inputs, model.n_outputs, len(states), len(model.taus), 1 + model.n_layers)
    return costs.vector_options(size, is_on_card=devices.on_card() and is_traced((model, states)))


def _fields(model: Any, arrays: Any) -> tuple[float, float, float]:
    """The largest field, its spread and the largest drive, each times tau."""
    if arrays is None:
        return _TYPICAL_AREA, 1.0, 1.0
    tau, couplings = abs(arrays["taus"]).max(), arrays["couplings"]
    couplings = np.broadcast_to(couplings, (*couplings.shape[:2], model.n_inputs))
    drive = tau * abs(arrays["drive"]).max()
    largest = np.hypot(tau * (abs(couplings).sum(-1).max() + abs(arrays["detuning"]).max()), drive)
    return float(largest), float(tau * np.linalg.norm(couplings, axis=-1).max()), float(drive)


def _shared_obstacles(model: Any, drive: float) -> list[str]:
    reasons = {
        "it cannot drive the inputs": model.input_drive is not None,
        f"drive times tau is above {bands.MAX_DRIVE_AREA:g}": drive > bands.MAX_DRIVE_AREA,
    }
    return [reason for reason, holds in reasons.items() if holds]


def _expansion(model: Any, states: States, strings: tuple[PauliString, ...], arrays: Any) -> Option:
    largest, spread, drive = _fields(model, arrays)
    obstacles = expansion.obstacles(
        model.n_inputs, model.n_outputs, model.n_layers, strings
    ) + _shared_obstacles(model, drive)
    obstacles += ["it takes only `ProductStates`"] * (not isinstance(states, ProductStates))
    # Few states reach the largest field. It counts where a state vector is a safe alternative.
    offset = 0 if arrays is None else abs(arrays["taus"]).max() * abs(arrays["detuning"]).max()
    area = largest if model.n_inputs < 28 else min(largest, math.hypot(offset + 3 * spread, drive))
    tiles = 1 + bands.tiles_needed(area, 8)
    if not obstacles and tiles > expansion.MAX_TILES[model.n_layers]:
        obstacles.append("the fields times tau are too large")
    if obstacles:
        return Option("expansion", obstacles)
    factors = len(model.taus) * model.n_outputs * model.n_inputs * bands.TILE ** (2 * model.n_layers - 1)
    count = 1.5 * tiles ** (2 * model.n_layers - 1)
    seconds = count * (_PER_FACTOR * len(states) * factors + _PER_FOLD * len(model.taus) * model.n_outputs)
    return Option("expansion", [], seconds, 100 * (factors + len(states) * model.n_inputs))


def _chain(model: Any, states: States, strings: tuple[PauliString, ...], arrays: Any) -> Option:
    largest, spread, drive = _fields(model, arrays)
    tiles = bands.tiles_needed(largest, 12)
    obstacles = _shared_obstacles(model, drive) + ["it takes no mixed states"] * isinstance(
        states, DensityMatrices
    )
    obstacles += ["the sum of |couplings| times tau is too large"] * bool(tiles > matrix_product.MAX_TILES)
    if obstacles:
        return Option("mps", obstacles)
    n_sites, n_terms = model.n_inputs + model.n_outputs, int(tiles) * bands.TILE
    bond = 1 if isinstance(states, ProductStates) else 2 ** (model.n_inputs // 2)
    bond = states.tensors.shape[2] if isinstance(states, MatrixProductStates) else bond
    # Each pulse entangles the two halves through one more collective mode, and the modes share their quanta.
    modes = (model.n_layers - matrix_product.folds(strings, model.n_inputs)) * model.n_outputs
    digits = -math.log10(min(matrix_product.weight_allowed(model.tolerance, n_sites), 0.1))
    quanta = round((0.35 * digits + spread * digits**0.5) * min(1, 2 * spread) ** 0.5)
    bond = min(bond * math.comb(quanta + modes, modes), 2 ** (n_sites // 2))
    work = _PER_SITE + _PER_MULTIPLY * n_terms * float(min(bond, 10**9)) ** 3
    seconds = len(states) * len(model.taus) * n_sites * (modes * _PER_SITE + (1 + len(strings)) * work)
    return Option("mps", [], seconds, chains.bytes_needed(n_sites, n_terms, bond))
