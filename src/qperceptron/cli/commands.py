"""`train`, `predict`, `evaluate` and `example`."""

import json
import math
import time
from pathlib import Path
from typing import Any

import numpy as np

from qperceptron import datasets, engines
from qperceptron.cli.inputs import TrainingData, read_for_model, read_training_data
from qperceptron.cli.output import as_cell, note, print_csv, print_table
from qperceptron.io.files import atomic_write, check_writable, read_arrays
from qperceptron.learn import QPClassifier, baseline_accuracies, load, modelfile


def train(
    paths: list[Path],
    output: Path,
    encoding: str,
    label: str | None,
    test_fraction: float,
    seed: int,
    settings: dict[str, Any],
    as_json: bool,
) -> None:
    _check_model_path(output)
    data = read_training_data(paths, encoding, label, test_fraction, seed)
    note(f"Encoding: {data.encoding}{', inferred from the data' * (encoding == 'auto')}.")
    note(f"Classes: {_describe_classes(data)}.")
    start = time.perf_counter()
    classifier = QPClassifier(data.encoding, **settings, random_state=seed, verbose=True)
    classifier.fit(data.train.X, data.train.y)
    classifier.layout_ = data.layout
    classifier.save(output)
    model = classifier.model_
    note(
        f"Trained on {len(data.train.y)} rows in {time.perf_counter() - start:.1f} s: "
        f"inputs {model.n_inputs}, outputs {model.n_outputs}, layers {model.n_layers}, "
        f"times {len(model.taus)}, engine {engines.choose()}, {classifier.precision} precision."
    )
    note(f"Saved {output}.")

    result: dict[str, Any] = {"encoding": data.encoding, "accuracy": None, "rows": 0, "baselines": {}}
    if data.test is None:
        note("No rows were held out, so there is no accuracy to report.")
    else:
        result["accuracy"], result["rows"] = classifier.score(data.test.X, data.test.y), len(data.test.y)
        result["baselines"] = baseline_accuracies(
            data.train.X, data.train.y, data.test.X, data.test.y, data.encoding
        )
    if as_json:
        print(json.dumps(result))
    elif data.test is not None:
        accuracies = {"quantum perceptron": result["accuracy"], **result["baselines"]}
        rows = [(name, _with_error(accuracy, result["rows"])) for name, accuracy in accuracies.items()]
        print_table(["Model", "Held-out accuracy"], rows)
        print(f"On {result['rows']} rows; +/- is one standard error.")


def _check_model_path(path: Path) -> None:
    """A slip of the hand must not replace a data file with a model."""
    check_writable(path)
    if path.exists() and path.stat().st_size and not modelfile.is_model_file(path):
        raise ValueError(f"{path} exists and is not a model file. Choose another name, or delete it first.")


def _describe_classes(data: TrainingData) -> str:
    names = dict(enumerate(data.layout.class_names or ()))
    labels = np.unique(data.train.y).tolist()
    return ", ".join(f"{label} ({names[label]})" if labels == list(names) else str(label) for label in labels)


def _with_error(accuracy: float, rows: int) -> str:
    return f"{accuracy:.4f} +/- {math.sqrt(accuracy * (1 - accuracy) / rows):.4f}"


def predict(model: Path, path: Path, label: str | None) -> None:
    classifier = load(model)
    probabilities = classifier.predict_proba(read_for_model(classifier, path, label, needs_labels=False).X)
    names = [as_cell(name) for name in classifier.classes_]
    print_csv(
        ["prediction", *(f"p({name})" for name in classifier.classes_)],
        ([names[row.argmax()], *(f"{p:.6g}" for p in row)] for row in probabilities),
    )


def evaluate(model: Path, path: Path, label: str | None, as_json: bool) -> None:
    classifier = load(model)
    data = read_for_model(classifier, path, label, needs_labels=True)
    assert data.y is not None
    position = {name: k for k, name in enumerate(classifier.classes_.tolist())}
    confusion = np.zeros((len(position), len(position)), int)
    for true, predicted in zip(data.y.tolist(), classifier.predict(data.X).tolist(), strict=True):
        confusion[position[true], position[predicted]] += 1
    accuracy, rows = float(confusion.trace() / len(data.y)), len(data.y)
    if as_json:
        result = {
            "accuracy": accuracy,
            "rows": rows,
            "classes": list(position),
            "confusion": confusion.tolist(),
        }
        print(json.dumps({**result, "encoding": classifier.encoding_}, default=str))
    else:
        note(f"Encoding: {classifier.encoding_}, as in the model.")
        print(f"Accuracy on {rows} rows: {_with_error(accuracy, rows)} (one standard error)")
        counts = ([name, *row] for name, row in zip(position, confusion, strict=True))
        print_table(["True class", *(f"Predicted {name}" for name in position)], counts)


def example(output: Path) -> None:
    states, labels = datasets.phases(["Z2", "Z3", "Z4"], 150, seed=0)
    if output.suffix != ".npz":
        raise ValueError(f"The name {output} must end in .npz.")
    if output.exists() and "qperceptron_example" not in read_arrays(output, "an .npz file"):
        raise ValueError(f"{output} exists and is not the example. Choose a new file.")
    with atomic_write(output) as file:
        np.savez(file, X=states.to_dense(), y=labels, qperceptron_example=True)
    note(f"Wrote {len(labels)} states to {output}.")
