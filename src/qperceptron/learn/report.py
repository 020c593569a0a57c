"""One HTML page on a fitted estimator, beside baselines and a control."""

from typing import Any

from sklearn.base import clone

from qperceptron.io import pages
from qperceptron.io.files import PathLike
from qperceptron.learn import plots
from qperceptron.learn.baselines import baseline_accuracies
from qperceptron.learn.labels import standard_error
from qperceptron.learn.observing import reads_only_outputs

CONTROL = "the same without entanglement"


def write_report(
    path: PathLike, estimator: Any, X_train: Any, y_train: Any, X_test: Any, y_test: Any
) -> dict[str, float]:
    """Write the page, and return the test scores of the other models. The control is trained here."""
    is_classifier, score = hasattr(estimator, "classes_"), estimator.score(X_test, y_test)
    others = baseline_accuracies(
        X_train, y_train, X_test, y_test, estimator.encoding_, svm=True, regression=not is_classifier
    )
    control = clone(estimator).set_params(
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
    others = {CONTROL: control.fit(X_train, y_train).score(X_test, y_test)} | others

    count, scores = len(y_test), {"quantum perceptron": score, **others}
    header = ["Model", "Held-out accuracy", "Standard error"] if is_classifier else ["Model", "Held-out R²"]
    rows = (
        [name, f"{value:.4f}", *([f"{standard_error(value, count):.4f}"] if is_classifier else [])]
        for name, value in scores.items()
    )
    remarks = (
        f"Trained on {len(y_train)} rows and scored on {count} others: {estimator.describe()}.",
        "The control is trained alike with all couplings at zero, and reads every qubit"
        + (", as a plain perceptron without noise" if reads_only_outputs(estimator.model_) else "")
        + ". If it scores as well, entanglement did not matter here. The classical baselines are not tuned.",
    )
    figures = [plots.learning_curves(estimator)] if len(estimator.loss_curve_) else []
    figures += [plots.confusion_matrix(estimator, X_test, y_test)] if is_classifier else []
    figures += [plots.output_scatter(estimator, X_test, y_test), plots.couplings(estimator)]
    parts = [
        pages.element("p", remarks[0]),
        pages.table(header, map(pages.row, rows)),
        pages.element("p", remarks[1]),
    ]
    pages.write_page(
        path,
        "A trained quantum perceptron",
        [*parts, f'<div class="grid">{"".join(map(pages.image, figures))}</div>'],
    )
    return others
