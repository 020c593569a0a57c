"""Where to put atoms for given couplings, and what cross-talk comes with it."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares, minimize

from qperceptron.model.arrays import as_finite, check_positive
from qperceptron.model.states import z_signs
from qperceptron.rydberg.interactions import Species, c6_matrix

_WEAKEST = 1e-4  # of the strongest coupling: weaker ones, and zeros, are placed as this
_STARTS, _STARTS_AROUND_ONE = 8, 64  # the second search is over angles alone, and so much quicker
_FULL_SEARCH_ATOMS = 50  # past this there are fewer starts, since each costs the cube of the atoms
_STIFFNESS = 1e4  # of the wanted distances, against the logarithm of the cross-talk
_MAX_ATOMS = 300
_EXACT_ATOMS = 16  # above this, the infidelity is a mean over as many random bit strings as these have
_PARKING = 3.0  # times the distance of a median coupling

_minimise = partial(minimize, jac=True, method="L-BFGS-B", options={"ftol": 1e-12})


@dataclass(frozen=True)
class Placement:
    """Atoms, inputs first, and their interactions in rad/us. Each stage lasts one pulse.

    Attributes:
        positions: In um, shape `(stages, atoms, 2)`. A fixed layout has one stage.
        couplings: The sizes of J that the positions give, shape `(outputs, inputs)`.
        mismatch: Their largest gap to the wanted sizes, over the largest of those.
        crosstalk: V between two inputs or two outputs, summed over the stages: `(atoms, atoms)`.
        tau: The pulse's duration, in us.
    """

    positions: np.ndarray
    couplings: np.ndarray
    mismatch: float
    crosstalk: np.ndarray
    tau: float

    @property
    def compensation(self) -> np.ndarray:
        """The extra detuning of each atom that cancels the one-body part of the cross-talk."""
        return self.crosstalk.sum(1) / 2

    def infidelity(self, compensated: bool = False) -> float:
        """The process infidelity of one pulse. With several driven outputs, it is an estimate."""
        crosstalk = self.crosstalk[np.ix_(*[self.crosstalk.any(1)] * 2)]
        n_atoms = len(crosstalk)
        if n_atoms <= _EXACT_ATOMS:
            bits = (1 - z_signs(n_atoms)) // 2
        else:
            bits = np.random.default_rng(0).integers(2, size=(2**_EXACT_ATOMS, n_atoms))
        occupations = bits - compensated / 2
        energies = ((occupations @ crosstalk) * occupations).sum(1) / 2
        return float(1 - abs(np.exp(-1j * self.tau * energies).mean()) ** 2)

    def __str__(self) -> str:
        return (
            f"{self.positions.shape[1]} atoms in {len(self.positions)} stage(s). Couplings are within "
            f"{self.mismatch:.1%}. The strongest cross-talk is {self.crosstalk.max():.3g} rad/us. "
            f"Infidelity: {self.infidelity():.3g}, or {self.infidelity(compensated=True):.3g} compensated."
        )


def place(couplings: Any, *, tau: float = 1.0, species: Species = "Rb70", moving: bool = False) -> Placement:
    """Positions in a plane that give these couplings with the least cross-talk.

    Args:
        couplings: J in rad/us, shape `(inputs,)` or `(outputs, inputs)`. Only their sizes count.
        tau: The pulse's duration in us, for the infidelity.
        species: A name in `SPECIES`, or C6 in rad/us um^6: one, or (inputs, mixed, outputs).
        moving: Park the inputs, and bring them up to each output one at a time. That gives any couplings,
            which a fixed layout with several outputs may not: see `mismatch`.

    Examples:
        >>> round(place([0.25] * 8, species="paper").infidelity(), 4)
        0.1264
    """
    check_positive(tau, "tau")
    sizes = abs(as_finite(couplings if np.ndim(couplings) != 1 else [couplings], "couplings", 2))
    n_outputs, n_inputs = sizes.shape
    if n_inputs + n_outputs > _MAX_ATOMS:
        raise ValueError(f"At most {_MAX_ATOMS} atoms can be placed, got {n_inputs + n_outputs}.")
    if not sizes.any():
        raise ValueError("All couplings are zero, so no distance is right.")
    c6 = c6_matrix(species, n_inputs, n_outputs)
    if not c6[0, -1] > 0:
        raise ValueError(f"The C6 between inputs and outputs must be positive, got {c6[0, -1]}.")
    wanted = 4 * np.maximum(sizes, _WEAKEST * sizes.max())
    positions = _staged(wanted, c6) if moving else _fixed((c6[0, -1] / wanted) ** (1 / 6), c6)[None]
    shifts: Any = sum(_shifts(stage, c6) for stage in positions)
    found = shifts[n_inputs:, :n_inputs] / 4
    return Placement(
        positions=positions,
        couplings=found,
        mismatch=float(abs(found - sizes).max() / sizes.max()),
        crosstalk=shifts * same_kind(n_inputs, n_outputs),
        tau=tau,
    )


def same_kind(n_inputs: int, n_outputs: int) -> np.ndarray:
    """True for pairs of two inputs or two outputs."""
    is_input = np.arange(n_inputs + n_outputs) < n_inputs
    return is_input[:, None] == is_input[None]


def distances(positions: np.ndarray) -> np.ndarray:
    """Between each two atoms; infinite from an atom to itself."""
    lengths = np.linalg.norm(positions[:, None] - positions[None], axis=-1)
    np.fill_diagonal(lengths, np.inf)
    return lengths


def _shifts(positions: np.ndarray, c6: np.ndarray) -> np.ndarray:
    return c6 / distances(positions) ** 6


def _fixed(radii: np.ndarray, c6: np.ndarray) -> np.ndarray:
    """The best of several starts, centred on the outputs. `radii` has shape `(outputs, inputs)`."""
    n_outputs, n_inputs = radii.shape
    first, second = np.triu_indices(n_inputs + n_outputs, 1)
    mixed = (first < n_inputs) & (second >= n_inputs)
    unit = radii.min()
    targets = np.log(radii.T.ravel() / unit)
    talks = ~mixed & (c6[first, second] != 0)
    strengths = (c6[first, second][talks] / abs(c6).max()) ** 2
    talking, coupled = (_Pairs(first[which], second[which]) for which in (talks, mixed))

    def crosstalk(points: np.ndarray) -> tuple[float, np.ndarray]:
        """The logarithm of the sum of its squares, and the gradient."""
        squares = talking.squares(points)
        if not len(squares):
            return 0.0, np.zeros_like(points)
        terms = strengths * (squares.min() / squares) ** 6
        total = np.log(terms.sum()) - 6 * np.log(squares.min())
        return total, talking.gradient(points, -6 * terms / terms.sum() / squares)

    def gaps(flat: np.ndarray) -> np.ndarray:
        return np.log(coupled.squares(flat.view(complex))) / 2 - targets

    def around_one_output(angles: np.ndarray) -> np.ndarray:
        return np.append(np.exp(targets + 1j * angles), 0)

    def cost_of_angles(angles: np.ndarray) -> tuple[float, np.ndarray]:
        total, gradient = crosstalk(points := around_one_output(angles))
        return total, (points.conj() * gradient).imag[:-1]

    def cost_of_positions(flat: np.ndarray) -> tuple[float, np.ndarray]:
        points, gap = flat.view(complex), gaps(flat)
        total, gradient = crosstalk(points)
        gradient += coupled.gradient(points, _STIFFNESS * gap * np.exp(-2 * (gap + targets)))
        return total + _STIFFNESS * gap @ gap, gradient.view(float)

    rng = np.random.default_rng(0)

    def search(attempt: int) -> Any:
        angles = 2 * np.pi / n_inputs * (rng.permutation(n_inputs) if attempt else np.arange(n_inputs))
        if n_outputs == 1:
            return _minimise(cost_of_angles, angles)
        outputs = np.exp(2j * np.pi * (np.arange(n_outputs) / n_outputs + rng.random())) / 2
        ring = radii.mean(0) / unit * np.exp(1j * angles)
        return _minimise(cost_of_positions, np.concatenate([ring, outputs]).view(float))

    starts = _STARTS_AROUND_ONE if n_outputs == 1 else _STARTS
    attempts = range(max(2, round(starts * min(1, _FULL_SEARCH_ATOMS / len(c6)) ** 3)))
    found = min(map(search, attempts), key=lambda result: result.fun).x
    points = around_one_output(found) if n_outputs == 1 else least_squares(gaps, found).x.view(complex)
    return unit * (points - points[n_inputs:].mean()).view(float).reshape(-1, 2)


class _Pairs(NamedTuple):
    """Pairs of atoms, whose positions are complex numbers."""

    first: np.ndarray
    second: np.ndarray

    def squares(self, points: np.ndarray) -> np.ndarray:
        vectors = points[self.first] - points[self.second]
        return vectors.real**2 + vectors.imag**2

    def gradient(self, points: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """From the slopes of the squared distances."""
        forces, total = 2 * slopes * (points[self.first] - points[self.second]), np.zeros_like(points)
        np.add.at(total, self.first, forces)
        np.subtract.at(total, self.second, forces)
        return total


def _staged(wanted: np.ndarray, c6: np.ndarray) -> np.ndarray:
    """Outputs in one row and parked inputs in another. In each stage, one input stands beyond one output."""
    n_outputs, n_inputs = wanted.shape
    if wanted.size > _MAX_ATOMS:
        raise ValueError(f"At most {_MAX_ATOMS} couplings can be staged, got {wanted.size}.")
    gap = _PARKING * (c6[0, -1] / np.median(wanted)) ** (1 / 6)
    parked = gap * np.array(
        [*((i, -2) for i in range(n_inputs)), *((2 * m, 0) for m in range(n_outputs))], float
    )
    # A parked input still couples a little in all other stages, and its own stage makes up the rest.
    tails = (wanted.size - 1) * _shifts(parked, c6)[n_inputs:, :n_inputs]
    radii = (c6[0, -1] / np.maximum(wanted - tails, wanted / 10)) ** (1 / 6)
    stages = np.repeat(parked[None], wanted.size, 0)
    for stage, (m, i) in zip(stages, np.ndindex(wanted.shape), strict=True):
        stage[i] = parked[n_inputs + m] + [0, radii[m, i]]
    return stages
