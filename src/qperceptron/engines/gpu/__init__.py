"""The state-vector engine for NVIDIA cards: one fused kernel, with an adjoint gradient.

`docs/internals.md` explains the method and the job of each file.
"""

from qperceptron.engines.gpu.bridge import evolve, expect, gradient_states, working_states
from qperceptron.engines.gpu.cards import obstacles
from qperceptron.engines.gpu.plan import MIN_BITS

__all__ = ["MIN_BITS", "evolve", "expect", "gradient_states", "obstacles", "working_states"]
