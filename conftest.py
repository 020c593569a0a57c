from importlib.util import find_spec

# Its examples need the optional PyTorch.
collect_ignore = [] if find_spec("torch") else ["src/qperceptron/torch"]
# Each imports the library that it reads, and has no examples.
collect_ignore_glob = ["src/qperceptron/model/foreign/*_objects.py"]
