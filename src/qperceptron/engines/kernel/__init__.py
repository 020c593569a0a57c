"""The state-vector engine for CPUs: a Numba SIMD kernel with an adjoint gradient.

`docs/internals.md` explains the method and the job of each file.
"""

from qperceptron.engines.kernel.bridge import evolve, expect
from qperceptron.engines.kernel.schedule import working_states

__all__ = ["evolve", "expect", "gradient_states", "working_states"]


def gradient_states(n_inputs: int, n_outputs: int, n_runs: int) -> int:
    """None: the forward run already has the buffers of the backward sweep."""
    return 0
