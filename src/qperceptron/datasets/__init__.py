"""Labelled quantum states from "Extending Quantum Perceptrons"."""

from qperceptron.datasets.families import entanglement_families, family_branches
from qperceptron.datasets.ordered import phase_patterns, phases

__all__ = ["entanglement_families", "family_branches", "phase_patterns", "phases"]
