"""A perceptron between two classical layers, trained by PyTorch."""

import torch
from sklearn.datasets import make_circles

from qperceptron import Perceptron, Reuploading
from qperceptron.torch import PerceptronLayer

torch.manual_seed(0)
X, y = map(torch.tensor, make_circles(400, noise=0.1, factor=0.4, random_state=0))
quantum = Reuploading.random(4, Perceptron.random(2, 2, n_layers=2, seed=0), scale=1.0, seed=0)
network = torch.nn.Sequential(
    torch.nn.Linear(2, 4), PerceptronLayer(quantum), torch.nn.Flatten(), torch.nn.Linear(2, 2)
).double()

optimizer = torch.optim.Adam(network.parameters(), lr=0.05)
for _ in range(100):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(network(X[:200]), y[:200]).backward()
    optimizer.step()

with torch.no_grad():
    score = (network(X[200:]).argmax(1) == y[200:]).double().mean().item()
print(f"Test accuracy {score:.3f}")
