"""Rydberg atoms: their Hamiltonian, their noise, and programs for devices. See `docs/rydberg.md`."""

from qperceptron.rydberg.braket_format import from_braket, to_braket
from qperceptron.rydberg.compliance import DeviceError, check, snap
from qperceptron.rydberg.device_noise import AQUILA_PUBLISHED_NOISE
from qperceptron.rydberg.devices import (
    ANALOG,
    AQUILA,
    DEVICES,
    DIGITAL_ANALOG,
    WEIGHTED_ANALOG,
    Device,
    get_device,
)
from qperceptron.rydberg.exported import Export
from qperceptron.rydberg.exporting import export
from qperceptron.rydberg.flip_flop import FlipFlopPerceptron
from qperceptron.rydberg.interactions import MAGIC_ANGLE, SPECIES, c6_matrix
from qperceptron.rydberg.layered import RydbergPerceptron
from qperceptron.rydberg.mapping import RydbergParameters, from_rydberg, to_rydberg
from qperceptron.rydberg.native import NativePerceptron
from qperceptron.rydberg.noise import Noise
from qperceptron.rydberg.pictures import draw
from qperceptron.rydberg.placement import Placement, place
from qperceptron.rydberg.pulser_format import from_pulser, simulate, to_pulser
from qperceptron.rydberg.schedule import Schedule

__all__ = [
    "ANALOG",
    "AQUILA",
    "AQUILA_PUBLISHED_NOISE",
    "DEVICES",
    "DIGITAL_ANALOG",
    "MAGIC_ANGLE",
    "SPECIES",
    "WEIGHTED_ANALOG",
    "Device",
    "DeviceError",
    "Export",
    "FlipFlopPerceptron",
    "NativePerceptron",
    "Noise",
    "Placement",
    "RydbergParameters",
    "RydbergPerceptron",
    "Schedule",
    "c6_matrix",
    "check",
    "draw",
    "export",
    "from_braket",
    "from_pulser",
    "from_rydberg",
    "get_device",
    "place",
    "simulate",
    "snap",
    "to_braket",
    "to_pulser",
    "to_rydberg",
]
