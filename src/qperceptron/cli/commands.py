"""`predict`, `evaluate`, `export` and `example`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from qperceptron.cli.inputs import Request, read_for_model
from qperceptron.cli.measured import Results, with_gaps
from qperceptron.cli.output import note, print_csv, print_table, with_error
from qperceptron.io.cells import as_cell
from qperceptron.io.files import atomic_write, check_new_folder, read_arrays
from qperceptron.learn import QPClassifier, load
from qperceptron.learn.labels import confusion
from qperceptron.model.states import z_signs

_ALL_STRINGS_UP_TO = 6


def predict(model: Path, request: Request, results: Results | None) -> None:
    estimator = load(model)
    measured = results.read_back(estimator) if results else None
    if measured:
        values = measured.values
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
        header, rows = with_gaps(header, rows, measured)
    print_csv(header, rows)


def evaluate(model: Path, request: Request, as_json: bool, results: Results | None = None) -> None:
    estimator = load(model)
    data = read_for_model(estimator, request, needs_labels=True)
    assert data.y is not None
    result: dict[str, Any] = {"encoding": estimator.encoding_}
    if results:
        measured = results.read_back(estimator, data.X)
        truth, predicted = data.y[measured.rows], estimator.predict_from(measured.values)
        result["shots"] = int(measured.shots.min())
        result["missing_rows"] = (np.setdiff1d(np.arange(measured.n_rows), measured.rows) + 1).tolist()
    else:
        truth, predicted = data.y, estimator.predict(data.X)
    result["rows"] = len(truth)
    if not as_json:
        note(f"Encoding: {estimator.encoding_}, as in the model.")
    if not isinstance(estimator, QPClassifier):
        if len(truth) < 2:
            raise ValueError("R2 needs at least two rows.")
        r2 = float(r2_score(truth, predicted))
        print(json.dumps({"r2": r2, **result}) if as_json else f"R2 on {len(truth)} rows: {r2:.4f}")
        return
    classes, counts = (
        estimator.classes_.tolist(),
        confusion(estimator.classes_, truth, predicted),
    )
    accuracy = float(counts.trace() / len(truth))
    if as_json:
        print(
            json.dumps(
                {"accuracy": accuracy, **result, "classes": classes, "confusion": counts.tolist()},
                default=str,
            )
        )
    else:
        print(f"Accuracy on {len(truth)} rows: {with_error(accuracy, len(truth))} (one standard error)")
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
        f"qperceptron predict {model} --measured FILE... --programs {folder}"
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
