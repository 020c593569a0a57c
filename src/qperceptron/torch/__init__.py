"""Perceptrons as PyTorch modules. They run on the same engines, on the tensors' own memory."""

from qperceptron.torch.layer import PerceptronLayer

__all__ = ["PerceptronLayer"]
