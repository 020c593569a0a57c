"""`train`."""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np

from qperceptron.cli.inputs import Request, TrainingData, read_training_data
from qperceptron.cli.output import note, print_table, with_error
from qperceptron.io import pages
from qperceptron.io.files import check_writable
from qperceptron.learn import QPClassifier, QPRegressor, baseline_accuracies, modelfile


def make_estimator(data: TrainingData, settings: dict[str, Any]) -> QPClassifier | QPRegressor:
    if not data.is_regression:
        return QPClassifier(data.encoding, **settings)
    if settings.get("readout", "softmax") != "softmax" or "class_weight" in settings:
        raise ValueError(
            "Regression has a linear readout and no classes: leave `readout` and `class_weight` out."
        )
    return QPRegressor(
        data.encoding, **{name: value for name, value in settings.items() if name != "readout"}
    )


def train(
    request: Request, settings: dict[str, Any], output: Path, report: Path | None, as_json: bool
) -> None:
    _check_paths(output, report, settings["checkpoint"])
    data = read_training_data(request)
    if report is not None and data.test is None:
        raise ValueError("A report needs held-out rows: raise --test-fraction.")
    note(f"Encoding: {data.encoding}{', inferred from the data' * (request.encoding == 'auto')}.")
    note(_describe_labels(data))
    start = time.perf_counter()
    estimator = make_estimator(data, settings | {"verbose": True}).fit(data.train.X, data.train.y)
    estimator.layout_ = data.layout
    estimator.save(output)
    note(
        f"Trained on {len(data.train.y)} rows in {time.perf_counter() - start:.1f} s: {estimator.describe()}."
    )
    note(f"Saved {output}.")

    metric = "r2" if data.is_regression else "accuracy"
    result: dict[str, Any] = {"encoding": data.encoding, metric: None, "rows": 0, "baselines": {}}
    if estimator.shots_used_:
        result["shots"] = estimator.shots_used_
    if data.test is None or len(data.test.y) <= data.is_regression:
        note("Too few rows were held out, so there is no score to report.")
    else:
        split = data.train.X, data.train.y, data.test.X, data.test.y
        result[metric], result["rows"] = estimator.score(*split[2:]), len(data.test.y)
        if report is None:
            result["baselines"] = baseline_accuracies(*split, data.encoding, regression=data.is_regression)
        else:
            from qperceptron.learn.report import write_report  # plotting is slow to import

            result["baselines"] = write_report(report, estimator, *split)
            note(f"Wrote {report}.")
    if as_json:
        print(json.dumps(result))
    elif result["rows"]:
        scores = {"quantum perceptron": result[metric], **result["baselines"]}
        if data.is_regression:
            print_table(["Model", "Held-out R2"], [(name, f"{score:.4f}") for name, score in scores.items()])
            print(f"On {result['rows']} rows.")
        else:
            print_table(
                ["Model", "Held-out accuracy"],
                [(name, with_error(score, result["rows"])) for name, score in scores.items()],
            )
            print(f"On {result['rows']} rows; in brackets, the 95% Wilson interval.")


def _check_paths(model: Path, report: Path | None, checkpoint: Path | None) -> None:
    """A slip of the hand must not replace a data file."""
    given = [path.resolve() for path in (model, report, checkpoint) if path is not None]
    if len(set(given)) < len(given):
        raise ValueError("The model, the report and the checkpoint need a file each.")
    check_writable(model)
    if model.exists() and model.stat().st_size and not modelfile.FORMAT.holds(model):
        raise ValueError(f"{model} exists and is not a model file. Choose another name, or delete it first.")
    if report is not None:
        check_writable(report)
        if report.exists() and report.stat().st_size and not pages.is_ours(report):
            raise ValueError(f"{report} exists and is not a report. Choose another name, or delete it first.")


def _describe_labels(data: TrainingData) -> str:
    if data.is_regression:
        targets = data.train.y
        return f"Regression, on targets from {targets.min():g} to {targets.max():g}. See --task."
    names = dict(enumerate(data.layout.class_names or ()))
    labels = np.unique(data.train.y).tolist()
    shown = [f"{label} ({names[label]})" if labels == list(names) else str(label) for label in labels]
    return f"Classes: {', '.join(shown)}."
