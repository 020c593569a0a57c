"""One HTML page on a fitted estimator, beside baselines and a control."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from qperceptron.io import pages
from qperceptron.io.files import PathLike
from qperceptron.learn import plots
from qperceptron.learn.baselines import Comparison, compare
from qperceptron.learn.observing import reads_only_outputs
from qperceptron.learn.scores import wilson_interval

CONTROL = "the same without entanglement"


def write_report(
    path: PathLike,
    estimator: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    *,
    sample_weight: ArrayLike | None = None,
    test_weight: ArrayLike | None = None,
    comparison: Comparison | None = None,
) -> dict[str, float]:
    """Write the page, and return the test scores of the other models.

    The control is trained here, and so are the baselines unless their `comparison` is given. The weights say
    how often each training row and each test row counts. A model that fails is left out, with a warning.
    """
    is_classifier = hasattr(estimator, "classes_")
    if comparison is None:
        comparison = compare(
            X_train,
            y_train,
            X_test,
            y_test,
            estimator.encoding_,
            regression=not is_classifier,
            sample_weight=sample_weight,
            test_weight=test_weight,
            class_weight=getattr(estimator, "class_weight", None),
        )
        comparison.warn()
    others, notes = comparison.scores, comparison.notes()
    try:
        control = _control(estimator).fit(X_train, y_train, sample_weight=sample_weight)
        others = {CONTROL: control.score(X_test, y_test, sample_weight=test_weight)} | others
    except (ValueError, MemoryError) as error:
        notes.append(f"Skipped the control without entanglement: {error}")
        warnings.warn(notes[-1], stacklevel=2)

    n_train, n_test = _count(y_train, sample_weight), _count(y_test, test_weight)
    scores = {"quantum perceptron": estimator.score(X_test, y_test, sample_weight=test_weight), **others}
    header, rows = ["Model", "Held-out R²"], [[name, f"{value:.4f}"] for name, value in scores.items()]
    if is_classifier:
        header = ["Model", "Held-out accuracy", "95% Wilson interval"]
        for row, value in zip(rows, scores.values(), strict=True):
            row.append("{:.4f} to {:.4f}".format(*wilson_interval(value, n_test)))
    as_plain = ", as a plain perceptron without noise" if reads_only_outputs(estimator.model_) else ""
    explanation = (
        f"The control is trained alike with all couplings at zero, and reads every qubit{as_plain}. If it "
        "scores as well, entanglement did not matter here. The classical baselines are not tuned."
    )
    figures = []
    if len(estimator.loss_curve_):
        figures.append(plots.learning_curves(estimator))
    if is_classifier:
        figures.append(plots.confusion_matrix(estimator, X_test, y_test, test_weight))
    figures += [plots.output_scatter(estimator, X_test, y_test), plots.couplings(estimator)]
    parts = [
        pages.element(
            "p", f"Trained on {n_train} rows and scored on {n_test} others: {estimator.describe()}."
        ),
        pages.table(header, map(pages.row, rows)),
        *(pages.element("p", remark) for remark in (explanation, *notes)),
        f'<div class="grid">{"".join(map(pages.image, figures))}</div>',
    ]
    pages.write_page(path, "A trained quantum perceptron", parts)
    return others


def _control(estimator: Any) -> Any:
    return clone(estimator).set_params(
        encoding=estimator.encoding_,
        entangled=False,
        checkpoint=None,
        warm_start=False,
        device=None,
        route="auto",
        noise=None,
        measure=None,
        model=None if reads_only_outputs(estimator.model) else estimator.model,
    )


def _count(labels: Any, weights: ArrayLike | None) -> int:
    return len(labels) if weights is None else max(1, round(np.sum(np.asarray(weights))))
