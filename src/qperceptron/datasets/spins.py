"""Ground states of spin chains, and their mean-field approximations (paper 1, section V.3)."""

from collections.abc import Callable

import numpy as np

from qperceptron.datasets.mean_field import lowest_product_states
from qperceptron.limits import check_fits
from qperceptron.model import PauliSum
from qperceptron.model.arrays import check_count, in_double

# From three numbers uniform in [-1, 1] to (jx, jy, jz, field).
FAMILIES: dict[str, Callable[[float, float, float], tuple[float, float, float, float]]] = {
    "Heisenberg": lambda a, b, c: (a, a, a, 0),
    "XY": lambda a, b, c: (a, a, 0, 0),
    "Ising": lambda a, b, c: (0, 0, a, 0.5),
    "XXZ": lambda a, b, c: (a, a, b, 0),
    "XYZ": lambda a, b, c: (a, b, c, 0),
}
_RESOLUTION = 1e-6  # of level spacings and Schmidt coefficients
_DRAWS_PER_STATE = 50


@in_double
def spin_chain(
    n_sites: int, jx: float = 1.0, jy: float = 1.0, jz: float = 1.0, field: float = 0.0, *, ring: bool = False
) -> PauliSum:
    """The sum over neighbours of jx XX + jy YY + jz ZZ, plus `field` X on each site."""
    check_count(n_sites, "n_sites", least=3 if ring else 2)
    bonds = [(site, (site + 1) % n_sites) for site in range(n_sites if ring else n_sites - 1)]
    terms = {f"{p}{i} {p}{j}": value for i, j in bonds for p, value in zip("XYZ", (jx, jy, jz), strict=True)}
    terms |= {f"X{site}": field for site in range(n_sites)}
    return PauliSum({word: value for word, value in terms.items() if value} or {"I": 0.0})


def ground_states(
    family: str = "Heisenberg",
    n_per_class: int = 200,
    *,
    n_sites: int = 4,
    ring: bool = False,
    seed: int | np.random.Generator | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Shuffled state vectors of random chains, labelled "entangled" or "separable".

    `family` is "Heisenberg", "XY", "Ising", "XXZ" or "XYZ". Separable states are the chains' lowest product
    states. A ground state is kept only if it is unique and is in fact entangled. So Heisenberg ground states
    are all antiferromagnetic: the ferromagnet's ground space holds product states too.
    """
    if family not in FAMILIES:
        raise ValueError(f"`family` must be one of {list(FAMILIES)}, got {family!r}.")
    check_count(n_per_class, "n_per_class")
    check_count(n_sites, "n_sites", least=2)
    check_fits(160 << 2 * n_sites, f"Diagonalising {n_sites} sites", "Use fewer sites.")
    rng = np.random.default_rng(seed)
    parts = np.array(
        [spin_chain(n_sites, *unit, ring=ring).to_matrix(n_sites).toarray() for unit in np.eye(4)]
    )

    def draw() -> np.ndarray:
        return np.tensordot(FAMILIES[family](*rng.uniform(-1, 1, 3)), parts, 1)

    entangled = []
    for attempt in range(_DRAWS_PER_STATE * n_per_class):
        levels, vectors = np.linalg.eigh(draw())
        if levels[1] - levels[0] > _RESOLUTION and _is_entangled(vectors[:, 0]):
            entangled.append(vectors[:, 0])
        if len(entangled) == n_per_class or (attempt > _DRAWS_PER_STATE and not entangled):
            break
    if len(entangled) < n_per_class:
        raise ValueError(
            f"{family} chains of {n_sites} sites have no unique ground state. Use an even number."
        )
    separable = [lowest_product_states(draw(), 4, seed=rng)[0].to_dense()[0] for _ in range(n_per_class)]
    order = rng.permutation(2 * n_per_class)
    return np.array(entangled + separable)[order], np.repeat(["entangled", "separable"], n_per_class)[order]


def _is_entangled(state: np.ndarray) -> bool:
    cuts = (state.reshape(2**left, -1) for left in range(1, len(state).bit_length() - 1))
    return any(np.linalg.svd(cut, compute_uv=False)[1] > _RESOLUTION for cut in cuts)
