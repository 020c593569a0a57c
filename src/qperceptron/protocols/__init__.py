"""The perceptron as an instrument. Every protocol is made of perceptron layers, and runs on the engines.

These functions compute in double precision whatever JAX's setting, and return NumPy arrays.
"""

from qperceptron.datasets.mean_field import lowest_product_states
from qperceptron.protocols.activation import (
    Activation,
    fit_activation,
    fourier_activation,
    from_classical,
    native_activation,
)
from qperceptron.protocols.approximation import Approximator, Reservoir, Spectrum
from qperceptron.protocols.energies import dispersive_energy, energy, measure_outputs, pauli_probe
from qperceptron.protocols.metrology import Sensitivity, Sensor, optimise_sensors
from qperceptron.protocols.mixtures import Mixtures
from qperceptron.protocols.overlaps import circuit_overlap, gram_matrix, hadamard_test, overlap, swap_test
from qperceptron.protocols.purities import InvariantClassifier, purity
from qperceptron.protocols.sequence import PulseSequence
from qperceptron.protocols.universality import (
    compile_circuit,
    decoupled_pulse,
    effective_hamiltonian,
    exact_cz,
    perturbative_cz,
)
from qperceptron.protocols.witness import (
    Witness,
    entanglement_gap,
    separable_bound,
)
from qperceptron.protocols.witness_training import train_entanglement_classifier, train_witness

__all__ = [
    "Activation",
    "Approximator",
    "InvariantClassifier",
    "Mixtures",
    "PulseSequence",
    "Reservoir",
    "Sensitivity",
    "Sensor",
    "Spectrum",
    "Witness",
    "circuit_overlap",
    "compile_circuit",
    "decoupled_pulse",
    "dispersive_energy",
    "effective_hamiltonian",
    "energy",
    "entanglement_gap",
    "exact_cz",
    "fit_activation",
    "fourier_activation",
    "from_classical",
    "gram_matrix",
    "hadamard_test",
    "lowest_product_states",
    "measure_outputs",
    "native_activation",
    "optimise_sensors",
    "overlap",
    "pauli_probe",
    "perturbative_cz",
    "purity",
    "separable_bound",
    "swap_test",
    "train_entanglement_classifier",
    "train_witness",
]
