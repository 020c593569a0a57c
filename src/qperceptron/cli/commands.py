"""`predict`, `evaluate`, `export` and `example`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from qperceptron.cli.inputs import Request, read_for_model, read_runs
from qperceptron.cli.output import note, print_csv, print_table, with_error
from qperceptron.io.cells import as_cell
from qperceptron.io.files import atomic_write, check_new_folder, read_arrays
from qperceptron.learn import QPClassifier, load
from qperceptron.learn.labels import confusion
from qperceptron.model.states import z_signs

_ALL_STRINGS_UP_TO = 6


def predict(model: Path, request: Request, measured: bool) -> None:
    estimator = load(model)
    sources = []
    if measured:
        by_file = [(path, read_runs(Path(path), request.tool)) for path in request.arguments]
        values = estimator.measured_values([run for _, runs in by_file for run in runs])
        names = [
            f"{path} run {k}" if len(runs) > 1 else path
            for path, runs in by_file
            for k in range(1, len(runs) + 1)
        ]
        sources = [as_cell("; ".join(own)) for own in np.reshape(names, (len(values), -1))]
    else:
        values = estimator.expectations(read_for_model(estimator, request, needs_labels=False).X)
    rows: Iterable[list[Any]]
    if isinstance(estimator, QPClassifier):
        names = [as_cell(name) for name in estimator.classes_]
        header = ["prediction", *(f"p({name})" for name in estimator.classes_)]
        chances = estimator.predict_proba_from(values)
        rows = (
            [names[k], *(f"{p:.6g}" for p in row.tolist())]
            for k, row in zip(chances.argmax(1), chances, strict=True)
        )
    else:
        targets = estimator.predict_from(values).reshape(len(values), -1)
        header = [f"prediction{f' {k + 1}' * (targets.shape[1] > 1)}" for k in range(targets.shape[1])]
        rows = map(np.ndarray.tolist, targets)
    if measured:
        rows = ([*row, source] for row, source in zip(rows, sources, strict=True))
    print_csv(header + ["source"] * measured, rows)


def evaluate(model: Path, request: Request, as_json: bool) -> None:
    estimator = load(model)
    data = read_for_model(estimator, request, needs_labels=True)
    assert data.y is not None
    result = {"rows": len(data.y), "encoding": estimator.encoding_}
    if not as_json:
        note(f"Encoding: {estimator.encoding_}, as in the model.")
    if not isinstance(estimator, QPClassifier):
        if len(data.y) < 2:
            raise ValueError("R2 needs at least two rows.")
        r2 = estimator.score(data.X, data.y)
        print(json.dumps({"r2": r2, **result}) if as_json else f"R2 on {len(data.y)} rows: {r2:.4f}")
        return
    classes, counts = (
        estimator.classes_.tolist(),
        confusion(estimator.classes_, data.y, estimator.predict(data.X)),
    )
    accuracy = float(counts.trace() / len(data.y))
    if as_json:
        print(
            json.dumps(
                {"accuracy": accuracy, **result, "classes": classes, "confusion": counts.tolist()},
                default=str,
            )
        )
    else:
        print(f"Accuracy on {len(data.y)} rows: {with_error(accuracy, len(data.y))} (one standard error)")
        lines = ([name, *row] for name, row in zip(classes, counts, strict=True))
        print_table(["True class", *(f"Predicted {name}" for name in classes)], lines)


def export(
    model: Path, request: Request, target: str | None, device: str | None, folder: Path, tolerance: float
) -> None:
    estimator = load(model)
    check_new_folder(folder)
    if request.arguments:
        rows = read_for_model(estimator, request, needs_labels=False).X
    elif estimator.encoding_ == "bits" and estimator.n_features_in_ <= _ALL_STRINGS_UP_TO:
        rows = z_signs(estimator.n_features_in_) < 0
        note("The rows are all bit strings, counting up from zeros.")
    else:
        raise ValueError("Each row of data has a program of its own: name the data after the model.")
    result = estimator.export(rows, target, device=device, tolerance=tolerance)
    result.save(folder)
    print_table(*result.comparison())
    print(result.summary())
    note(
        f"Wrote {folder}; see report.html there. To read results back: "
        f"qperceptron predict {model} --measured FILE..."
    )


def example(output: Path) -> None:
    from qperceptron import datasets

    states, labels = datasets.phases(["Z2", "Z3", "Z4"], 150, seed=0)
    if output.suffix != ".npz":
        raise ValueError(f"The name {output} must end in .npz.")
    if output.exists() and "qperceptron_example" not in read_arrays(output, "an .npz file"):
        raise ValueError(f"{output} exists and is not the example. Choose a new file.")
    with atomic_write(output) as file:
        np.savez(file, X=states.to_dense(), y=labels, qperceptron_example=True)
    note(f"Wrote {len(labels)} states to {output}.")
