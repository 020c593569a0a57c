"""The papers' labelled quantum states."""

from qperceptron.datasets.chains import chain_ground_states
from qperceptron.datasets.families import (
    branch_mixtures,
    entanglement_families,
    family_branches,
    randomly_rotated,
)
from qperceptron.datasets.ordered import phase_patterns, phases
from qperceptron.datasets.spins import ground_states, spin_chain

__all__ = [
    "branch_mixtures",
    "chain_ground_states",
    "entanglement_families",
    "family_branches",
    "ground_states",
    "phase_patterns",
    "phases",
    "randomly_rotated",
    "spin_chain",
]
