"""Trainability and scrambling (paper 1, section IV and appendix C)."""

from qperceptron.analysis.ensembles import random_ensemble
from qperceptron.analysis.scrambling import haar_otoc, mean_otoc, otoc
from qperceptron.analysis.trainability import (
    descend,
    ensemble_kernels,
    gradient_variance,
    predicted_tangent_kernel,
    tangent_kernel,
)

__all__ = [
    "descend",
    "ensemble_kernels",
    "gradient_variance",
    "haar_otoc",
    "mean_otoc",
    "otoc",
    "predicted_tangent_kernel",
    "random_ensemble",
    "tangent_kernel",
]
