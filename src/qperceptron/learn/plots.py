"""Plots of a fitted estimator. Each function returns a Matplotlib figure."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from sklearn import metrics
from sklearn.utils.validation import check_is_fitted

from qperceptron.io.pages import panels
from qperceptron.learn import labels
from qperceptron.learn.observing import core, perceptrons
from qperceptron.rydberg import NativePerceptron, RydbergPerceptron, draw

_MOST_POINTS = 2000
_MOST_NAMED = 20  # classes whose cells get a number, or whose points get a legend


def learning_curves(estimator: Any) -> Figure:
    """The training loss in each epoch, and the validation loss if there is one."""
    check_is_fitted(estimator)
    figure, (axes,) = panels("Learning curve")
    for name, curve in (
        ("Training, with weight decay", estimator.loss_curve_),
        ("Validation", estimator.validation_curve_),
    ):
        if len(curve):
            axes.plot(np.arange(1, len(curve) + 1), curve, marker="o" * (len(curve) < 30), label=name)
            axes.legend()
    axes.set(xlabel="Epoch", ylabel="Loss")
    return figure


def confusion_matrix(classifier: Any, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Figure:
    """How many rows of each class are predicted as each. `sample_weight` says how often each row counts."""
    position = {name: k for k, name in enumerate(classifier.classes_.tolist())}
    truth, predicted = (
        [position[label] for label in each.tolist()]
        for each in (_own_classes(classifier, y), classifier.predict(X))
    )
    counts = metrics.confusion_matrix(
        truth, predicted, labels=range(len(position)), sample_weight=sample_weight
    )
    figure, (axes,) = panels("Confusion matrix")
    axes.imshow(counts, cmap="Blues", vmin=0)
    if len(counts) <= _MOST_NAMED:
        names = list(map(_text, classifier.classes_))
        axes.set_xticks(range(len(names)), names, rotation=30 * (sum(map(len, names)) > 30))
        axes.set_yticks(range(len(names)), names)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if count > counts.max() / 2 else "black"
            axes.text(
                column,
                row,
                f"{count:.10g}",
                ha="center",
                va="center",
                color=colour,
                fontsize=min(10, 70 / len(names)),
            )
    axes.set(xlabel="Predicted", ylabel="True")
    return figure


def output_scatter(estimator: Any, X: Any, y: Any) -> Figure:
    """A classifier's scores, coloured by the true class; a regressor's estimates against the truth."""
    figure, (axes,) = panels("Outputs")
    if not hasattr(estimator, "classes_"):
        predicted = estimator.predict(X)
        shown = slice(None, None, -(-len(predicted) // _MOST_POINTS))
        truth = np.asarray(y, float).reshape(predicted.shape)
        axes.plot(truth[shown], predicted[shown], ".", alpha=0.6)
        axes.axline((truth.mean(),) * 2, slope=1, color="gray", linewidth=0.8)
        axes.set(xlabel="True", ylabel="Predicted")
        return figure
    points, truth = estimator.decision_function(X), _own_classes(estimator, y)
    if points.ndim == 1:
        points = np.column_stack([np.arange(len(points)), points])
        axes.axhline(0, color="gray", linewidth=0.8)
        axes.set(xlabel="Row", ylabel=f"Log-odds of {_text(estimator.classes_[1])}")
    else:
        points = points - points.mean(1, keepdims=True)
        points = points @ np.linalg.eigh(points.T @ points)[1][:, [-1, -2]]
        axes.set(xlabel="First principal axis of the scores", ylabel="Second")
    shown = np.arange(len(points)) % -(-len(points) // _MOST_POINTS) == 0
    marks = [
        axes.scatter(
            *points[shown & [label == name for label in truth.tolist()]].T,
            s=12,
            marker="o^sv"[k % 4],
            alpha=0.7,
        )
        for k, name in enumerate(estimator.classes_.tolist())
    ]
    if len(marks) <= _MOST_NAMED:
        figure.legend(
            marks,
            [f" {_text(name)}" for name in estimator.classes_],
            loc="outside right center",
            fontsize="small",
        )
    return figure


def couplings(estimator: Any) -> Figure:
    """The learned J of each layer and output. For a native model, the atoms and pulses."""
    check_is_fitted(estimator)
    model = core(estimator.model_)
    if isinstance(model, NativePerceptron):
        return draw(model.schedule(np.ones(model.n_inputs)), model.n_outputs, "Learned atoms and pulses")
    stages = [model.ideal()] if isinstance(model, RydbergPerceptron) else perceptrons(model)
    figure, all_axes = panels("Learned couplings", len(stages))
    for axes, stage in zip(all_axes, stages, strict=True):
        values = np.asarray(stage.arrays()["couplings"]).reshape(-1, stage.n_inputs)
        reach = abs(values).max() or 1
        figure.colorbar(
            axes.imshow(values, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto"), label="J (rad/µs)"
        )
        if len(values) <= _MOST_NAMED:
            axes.set_yticks(
                range(len(values)),
                [f"{layer}, {output}" for layer, output in np.ndindex(stage.n_layers, stage.n_outputs)],
            )
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.set(xlabel="Input", ylabel="Layer, output")
    return figure


def _own_classes(classifier: Any, y: Any) -> np.ndarray:
    truth = labels.as_labels(y, len(y))
    if unknown := set(truth.tolist()) - set(classifier.classes_.tolist()):
        raise ValueError(f"The label {unknown.pop()!r} is not among {classifier.classes_.tolist()}.")
    return truth


def _text(label: Any) -> str:
    """Matplotlib would read text between dollar signs as a formula."""
    text = str(label)
    return (text if len(text) <= 24 else text[:23] + "…").replace("$", r"\$")
