"""Quantum signal processing: the X rotations that make the output's P(0) a given polynomial.

With exp(-i phi_0 X) first, and then d times exp(-i theta Z) and exp(-i phi_j X), the output's state is
(A(z), -i B(z)) up to a phase, where A and B are real polynomials of degree d in z = exp(2 i theta).
So P(0) = |A|^2 is a polynomial of degree d in x = cos(2 theta), and any one that stays within [0, 1] occurs.
"""

import numpy as np
from numpy.polynomial import chebyshev

from qperceptron.protocols.convex import solve

_MARGIN = 1e-9  # keeps the roots of P and 1 - P off the unit circle
_MAX_ROUNDS = 4


def fit_probability(x: np.ndarray, targets: np.ndarray, degree: int) -> np.ndarray:
    """Chebyshev coefficients with the least largest error at `x`, among those within [0, 1] on [-1, 1]."""
    import cvxpy  # slow to import

    unknown, error = cvxpy.Variable(degree + 1), cvxpy.Variable()
    residuals, grid = chebyshev.chebvander(x, degree) @ unknown - targets, chebyshev.chebpts2(8 * degree + 2)
    for _ in range(_MAX_ROUNDS):
        values = chebyshev.chebvander(grid, degree) @ unknown
        constraints = [residuals <= error, residuals >= -error, values >= 0, values <= 1]
        # An interior-point solver: with degrees to spare, a simplex solution swings from bound to bound.
        solve(cvxpy.Problem(cvxpy.Minimize(error), constraints), "CLARABEL")
        coefficients = unknown.value
        # The bounds held only on a grid: add the extrema between its points, and solve again.
        extrema = np.r_[-1, 1, chebyshev.chebroots(chebyshev.chebder(coefficients)).real.clip(-1, 1)]
        excess = abs(chebyshev.chebval(extrema, coefficients) - 0.5).max() - 0.5
        if excess < max(0.02 * error.value, 1e-7):
            break
        grid = np.concatenate([grid, extrema])
    half = np.eye(degree + 1)[0] / 2
    return half + (coefficients - half) * (0.5 - _MARGIN) / (0.5 + max(excess, 0))


def rotation_angles(probability: np.ndarray) -> np.ndarray:
    """phi_0 to phi_d for these Chebyshev coefficients, peeled off from the last to the first."""
    stay, flip = _spectral_factor(probability), _spectral_factor(np.eye(len(probability))[0] - probability)
    angles = []
    while len(stay):
        # This rotation, undone, leaves B without a constant term, and so A without its leading one.
        angles.append(np.arctan2(flip[0], stay[0]))
        cos, sin = np.cos(angles[-1]), np.sin(angles[-1])
        stay, flip = (cos * stay + sin * flip)[:-1], (cos * flip - sin * stay)[1:]
    return np.array(angles[::-1])


def probability_of(angles: np.ndarray, x: np.ndarray) -> np.ndarray:
    """P(0) that these rotations really give at each x, whatever was lost in finding them."""
    z = np.exp(1j * np.arccos(x))
    stay, flip = np.ones_like(z), np.zeros_like(z)
    for cos, sin in zip(np.cos(angles), np.sin(angles), strict=True):
        stay, flip = cos * stay - sin * flip, (sin * stay + cos * flip) * z
    return abs(stay) ** 2


def _spectral_factor(coefficients: np.ndarray) -> np.ndarray:
    """The polynomial with no root inside the unit circle whose squared modulus there is the given one."""
    x = chebyshev.chebroots(chebyshev.chebtrim(coefficients, 1e-13)).astype(complex)
    roots = x + np.sqrt(x - 1) * np.sqrt(x + 1)  # the branch with |z| >= 1
    # Multiplying values on the circle is stable, where expanding the product is not.
    z = np.exp(2j * np.pi * np.arange(len(coefficients)) / len(coefficients))
    factor = np.fft.fft(np.prod(1 - z[:, None] / roots, axis=1)).real
    # The mean of |A|^2 on the circle is both the sum of its squared coefficients and the constant term.
    return factor * np.sqrt(coefficients[0]) / np.linalg.norm(factor)
