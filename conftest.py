from importlib.util import find_spec

# Its examples need the optional PyTorch.
collect_ignore = [] if find_spec("torch") else ["src/qperceptron/torch.py"]
