"""The state-vector engine for CPUs: a Numba SIMD kernel with an adjoint gradient.

`docs/internals.md` explains the method and the job of each file.
"""

from qperceptron.engines.kernel.bridge import evolve, expect
from qperceptron.engines.kernel.schedule import working_states

__all__ = ["evolve", "expect", "working_states"]
