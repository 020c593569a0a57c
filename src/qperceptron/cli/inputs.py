"""The data files of a command, read for training or for a trained model."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from qperceptron.cli.output import note
from qperceptron.data import Data, Layout, read_data
from qperceptron.data.container import hold_out
from qperceptron.data.labels import as_classes
from qperceptron.learn.encodings import OF_TABLES, as_rows, encode_new
from qperceptron.learn.estimator import QPEstimator
from qperceptron.learn.labels import find_classes

TEST_FRACTION = 0.2


@dataclass(frozen=True)
class Request:
    """Which files to read, and how."""

    arguments: list[str]
    label: str | None = None
    tool: str | None = None
    roles: dict[str, str] = field(default_factory=dict)
    header: bool | None = None
    keep_defects: bool = False
    project_states: bool = False
    encoding: str = "auto"
    task: str = "auto"
    test_fraction: float | None = None
    seed: int = 0

    def read(self, *arguments: str, **options: Any) -> Data:
        data = read_data(
            *arguments,
            label=self.label,
            roles=self.roles,
            header=self.header,
            tool=self.tool,
            keep_defects=self.keep_defects,
            **options,
        )
        note(*data.notes)
        return data


@dataclass(frozen=True)
class TrainingData:
    """A histogram has become single shots."""

    train: Data
    test: Data | None
    encoding: str
    is_regression: bool


def read_training_data(request: Request) -> TrainingData:
    data = request.read(
        *request.arguments, like=Layout(bit_strings=[] if request.encoding in OF_TABLES else None)
    )
    if (request.tool or request.keep_defects) and not any(
        each.lower().endswith(".json") for each in request.arguments
    ):
        raise ValueError("--tool and --keep-defects apply to .json result files, and there is none.")
    if not len(data):
        raise ValueError(f"{request.arguments[0]} has nothing to train on: it needs `X` or `X_train`.")
    if data.layout.roles:
        note("Columns (see --role):", *(f"  {line}" for line in data.layout.describe().split("\n")))
    data, is_regression = data.for_task(request.task)
    encoding, parts = request.encoding, []
    for part in [data] if data.test is None else [data, data.test]:
        with part.naming_rows():
            encoding, _ = encode_new(part, encoding, project=request.project_states)
            parts.append(replace(part, X=as_rows(part.X), test=None).by_shot())
    train, test = parts[0], None
    strata = np.zeros(len(train)) if is_regression else find_classes(train.labels)[1]
    fraction = TEST_FRACTION if request.test_fraction is None else request.test_fraction
    if len(parts) > 1:
        test = parts[1]
        if test.X.shape[1:] != train.X.shape[1:]:
            raise ValueError(
                f"The test rows have shape {test.X.shape[1:]}, but the others {train.X.shape[1:]}."
            )
        if request.test_fraction is not None:
            note("The test arrays are held out, and no share of the training arrays.")
    elif fraction:
        train, test = (
            train[rows] for rows in hold_out(strata, fraction, np.random.default_rng(request.seed))
        )
    return TrainingData(train, test, encoding, is_regression)


def read_for_model(estimator: QPEstimator, request: Request, needs_labels: bool) -> Data:
    """The rows that a model is applied to: of each file, its test arrays if it has them."""
    classes = getattr(estimator, "classes_", None)
    data = request.read(
        *request.arguments,
        like=estimator.layout_,
        classes=classes if needs_labels else None,
        needs_labels=needs_labels,
        prefer_test=True,
    )
    if data.ignored:
        note(f"Columns that the model does not use: {', '.join(data.ignored)}.")
    if request.project_states:
        estimator.project_states = True
    with data.naming_rows():
        rows = estimator.encoder_.check(data.X, "the model", estimator.project_states)
        if not needs_labels and classes is not None:
            _check_spare_column(data, classes)
    note(*estimator.encoder_.remarks(rows))
    return data.with_labels_as(classes) if needs_labels else data


def _check_spare_column(data: Data, classes: np.ndarray) -> None:
    """Without a header, only its values show that a column of numbers holds labels."""
    is_spare = (
        data.layout.label_index is not None and not data.layout.label_name and not data.layout.bit_strings
    )
    if is_spare and data.y is not None and data.y.dtype.kind != "U":
        try:
            as_classes(data.y, classes)
        except ValueError as error:
            raise ValueError(f"It has a column more than the model takes, and no header. {error}") from None
