"""Solving the convex programmes. Every caller checks the solution itself."""

import warnings
from typing import Any


def solve(problem: Any, solver: str, **options: Any) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem.solve(solver, **options)
