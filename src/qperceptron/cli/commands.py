"""`predict`, `evaluate`, `export` and `example`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from qperceptron.cli.inputs import Request, read_for_model
from qperceptron.cli.measured import Results, with_gaps
from qperceptron.cli.output import describe_assumptions, note, print_csv, print_table, with_error
from qperceptron.io.cells import as_cell, printable
from qperceptron.io.files import atomic_write, check_new_folder, read_arrays
from qperceptron.learn import QPClassifier, load
from qperceptron.learn.estimator import QPEstimator
from qperceptron.learn.scores import wilson_interval
from qperceptron.learn.trials import OURS, Trial, shots_assumed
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
        header = ["prediction", *(f"p({printable(name)})" for name in estimator.classes_)]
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
    result: dict[str, Any] = {"encoding": estimator.encoding_}
    if results:
        measured = results.read_back(estimator, data.X)
        data, predicted = data[measured.rows], estimator.predict_from(measured.values)
        result["shots"] = int(measured.shots.min())
        result["missing_rows"] = (np.setdiff1d(np.arange(measured.n_rows), measured.rows) + 1).tolist()
    else:
        predicted, result["shots_assumed"] = estimator.predict(data), shots_assumed(estimator)
    rows = data.shot_rows()
    trial = Trial(data.labels[rows], {OURS: predicted[rows]}, getattr(estimator, "classes_", None))
    if trial.classes is None and len(rows) < 2:
        raise ValueError("R2 needs at least two rows.")
    n_seen = _note_training_rows(estimator, trial, estimator.was_trained_on(data)[rows])
    score, result = trial.score(), result | {"rows": len(rows), "rows_trained_on": n_seen}
    if as_json:
        if trial.classes is not None:
            result |= {
                "interval": wilson_interval(score, len(rows)),
                "balanced_accuracy": trial.balanced_score(),
            }
            result |= {"classes": trial.classes.tolist(), "confusion": trial.confusion().tolist()}
        print(json.dumps({"r2" if trial.classes is None else "accuracy": score, **result}, default=str))
        return
    note(f"Encoding: {estimator.encoding_}, as in the model.")
    if trial.classes is None:
        print(f"R2 on {len(rows)} rows: {score:.4f}")
    else:
        print(f"Accuracy on {len(rows)} rows: {with_error(score, len(rows))}, with its 95% interval")
        counts, classes = trial.confusion(), trial.classes.tolist()
        majority = counts.sum(1).max() / len(rows)
        print(f"Balanced accuracy: {trial.balanced_score():.4f}. The largest class holds {majority:.4f}.")
        lines = ([name, *row] for name, row in zip(classes, counts, strict=True))
        print_table(["True class", *(f"Predicted {name}" for name in classes)], lines)
    if not results:
        print(describe_assumptions(shots_assumed(estimator)))


def _note_training_rows(estimator: QPEstimator, trial: Trial, is_seen: np.ndarray) -> int | None:
    """Say how many of the rows the model was trained on, and return that number if the model knows it."""
    if not len(estimator.row_hashes_):
        note("This model has no record of its training rows. If any are among these, the score flatters it.")
        return None
    if n_seen := int(is_seen.sum()):
        sentence = f"{n_seen} of {len(is_seen)} rows equal rows that the model was trained on"
        if estimator.encoding_ == "bits":
            note(
                f"{sentence}. Shots repeat by chance; but if these are the same shots, the score flatters it."
            )
        elif len(is_seen) - n_seen > 1:
            others = Trial(trial.truth[~is_seen], {OURS: trial.predictions[OURS][~is_seen]}, trial.classes)
            note(f"{sentence}, so the score flatters it. On the others it is {others.score():.4f}.")
        else:
            note(f"{sentence}, so the score flatters it.")
    return n_seen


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
