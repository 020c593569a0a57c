"""`train`."""

import json
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from qperceptron import devices
from qperceptron.cli.inputs import Request, TrainingData, read_training_data
from qperceptron.cli.output import describe_assumptions, note, print_table, with_error
from qperceptron.data import Data
from qperceptron.data.labels import as_classes
from qperceptron.data.reading import join
from qperceptron.io import pages
from qperceptron.io.files import check_writable
from qperceptron.learn import QPClassifier, QPRegressor, modelfile
from qperceptron.learn.scores import wilson_interval
from qperceptron.learn.trials import OURS, Trial, cross_validate, shots_assumed, try_baselines

Estimator = QPClassifier | QPRegressor


@dataclass(frozen=True)
class Outputs:
    """What `train` writes, and how it scores."""

    model: Path
    report: Path | None = None
    as_json: bool = False
    n_folds: int | None = None
    refit: bool = False


def make_estimator(data: TrainingData, settings: dict[str, Any]) -> Estimator:
    settings = {name: value for name, value in settings.items() if name != "class_weight" or value}
    if not data.is_regression:
        if isinstance(weights := settings.get("class_weight"), dict):  # its keys are text
            labels = as_classes(np.array(list(weights)), np.unique(data.train.labels)).tolist()
            settings["class_weight"] = dict(zip(labels, weights.values(), strict=True))
        return QPClassifier(data.encoding, **settings)
    if settings.pop("readout", "softmax") != "softmax" or "class_weight" in settings:
        raise ValueError(
            "Regression has a linear readout and no classes: leave `readout` and `class_weight` out."
        )
    return QPRegressor(data.encoding, **settings)


def train(request: Request, settings: dict[str, Any], outputs: Outputs) -> None:
    devices.ONLY_JOB.set(True)
    _check_options(request, outputs, settings["checkpoint"])
    data = read_training_data(replace(request, test_fraction=0) if outputs.n_folds else request)
    if outputs.n_folds and data.test is not None:
        raise ValueError(
            "The data has test arrays, which --cv would not use. Leave it out, or give `X` and `y`."
        )
    if data.test is None and (outputs.report or outputs.refit):
        raise ValueError("A report and --refit need held-out rows: raise --test-fraction.")
    note(f"Encoding: {data.encoding}{', inferred from the data' if request.encoding == 'auto' else ''}.")
    note(_describe_labels(data))
    estimator = make_estimator(data, settings | {"verbose": True, "project_states": request.project_states})
    trial = None
    if outputs.n_folds:
        trial, notes = cross_validate(estimator, data.train, outputs.n_folds, request.seed)
        note(*notes)
    _fit_and_save(estimator, data.train, outputs.model)
    result: dict[str, Any] = {"encoding": data.encoding, "baselines": {}}
    if data.test is not None and len(data.test) > data.is_regression:
        trial = _try_held_out(estimator, data.train, data.test, outputs.report, result["baselines"])
    if trial is None:
        note("Too few rows were held out, so there is no score to report.")
    _print_scores(estimator, trial, result, outputs)
    if outputs.refit and data.test is not None:
        note("Training again on all rows. The scores are those of the first model.")
        _fit_and_save(estimator, join([data.train, data.test]), outputs.model)


def _fit_and_save(estimator: Estimator, data: Data, path: Path) -> None:
    start = time.perf_counter()
    estimator.fit(data).save(path)
    note(*estimator.encoder_.remarks(data.X, None))
    note(f"Trained on {len(data)} rows in {time.perf_counter() - start:.1f} s: {estimator.describe()}.")
    note(f"Saved {path}.")


def _try_held_out(
    estimator: Estimator, train: Data, test: Data, report: Path | None, others: dict[str, float]
) -> Trial:
    """A report adds its control's score to `others`."""
    trial = Trial.of(estimator, test)
    note(*(f"Held out: {remark}" for remark in estimator.encoder_.remarks(test.X)))
    note(f"The held-out score is {trial.score():.4f}. The baselines follow.")
    baselines = try_baselines(estimator, train, test)
    note(*baselines.notes())
    if report is not None:
        from qperceptron.learn.report import write_report  # plotting is slow to import

        split = train.X, train.labels, test.X, test.labels
        others |= write_report(report, estimator, *split, sample_weight=train.weights, comparison=baselines)
        note(f"Wrote {report}.")
    return trial.beside(baselines)


def _print_scores(
    estimator: Estimator, trial: Trial | None, result: dict[str, Any], outputs: Outputs
) -> None:
    is_regression = isinstance(estimator, QPRegressor)
    names = list(trial.predictions) if trial else []
    scores = {name: trial.score(name) for name in names} | result["baselines"] if trial else {}
    balanced = {name: trial.balanced_score(name) for name in names} if trial and not is_regression else {}
    n_rows = len(trial.truth) if trial else 0
    if outputs.as_json:
        result |= {"r2" if is_regression else "accuracy": scores.pop(OURS, None), "rows": n_rows}
        result |= {"baselines": scores, "shots_assumed": shots_assumed(estimator)}
        if balanced:
            result["interval"] = wilson_interval(result["accuracy"], n_rows)
            result |= {"balanced_accuracy": balanced.pop(OURS), "balanced_baselines": balanced}
        if outputs.n_folds:
            result["folds"] = outputs.n_folds
        if estimator.shots_used_:
            result["shots"] = estimator.shots_used_
        print(json.dumps(result))
    elif trial:
        if is_regression:
            print_table(["Model", "Held-out R2"], [(name, f"{score:.4f}") for name, score in scores.items()])
        else:
            cells = {name: f"{score:.4f}" for name, score in balanced.items()}
            rows = [(name, with_error(score, n_rows), cells.get(name, "")) for name, score in scores.items()]
            print_table(["Model", "Held-out accuracy (95%)", "Balanced"], rows)
        where = f", each held out in one of {outputs.n_folds} folds" if outputs.n_folds else ""
        print(f"On {n_rows} rows{where}. {describe_assumptions(shots_assumed(estimator))}")


def _check_options(request: Request, outputs: Outputs, checkpoint: Path | None) -> None:
    """A slip of the hand must not replace a data file."""
    model, report = outputs.model, outputs.report
    if outputs.n_folds and (request.test_fraction is not None or report):
        raise ValueError(
            "--cv holds out every row in turn, so it takes neither --test-fraction nor --report."
        )
    if outputs.n_folds and outputs.refit:
        raise ValueError("With --cv, the saved model is trained on all rows anyway. Leave --refit out.")
    if checkpoint and (outputs.n_folds or outputs.refit):
        raise ValueError("A checkpoint holds one training, but --cv and --refit make several.")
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
        targets = data.train.labels
        return f"Regression, on targets from {targets.min():g} to {targets.max():g}. See --task."
    names = dict(enumerate(data.train.layout.class_names or ()))
    labels = np.unique(data.train.labels).tolist()
    shown = [f"{label} ({names[label]})" if labels == list(names) else str(label) for label in labels]
    return f"Classes: {', '.join(shown)}."
