"""Classical models to compare a perceptron with."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import jax
import numpy as np
from numpy.typing import ArrayLike

from qperceptron.learn import moments
from qperceptron.learn.batches import distinct_rows
from qperceptron.learn.encodings import OF_TABLES, encode_split
from qperceptron.learn.labels import as_labels, find_classes
from qperceptron.limits import check_fits
from qperceptron.model import ProductStates
from qperceptron.model.states import count_inputs

_MAX_PAIRED = 48  # qubits. Beyond, the pairs outnumber any data
_MAX_ROWS = 100_000
# These keep the SVM and the Pauli strings cheap beside the training of a perceptron.
_MIN_ROWS, _MAX_SVM_ROWS = 1000, 4000
_MAX_KERNEL_ENTRIES = 100_000_000  # training rows times test rows
_MAX_STRING_ENTRIES = 2_000_000  # training rows times strings
_CHUNK_ENTRIES = 1 << 21


@dataclass(frozen=True)
class Comparison:
    """How the classical models did on the test rows.

    Attributes:
        scores: Each model's accuracy, or its R2.
        predictions: Each model's labels, or its targets with shape `(rows, targets)`.
        skipped: For each model that failed or would not fit in memory, the reason.
        sampled: For each model that was trained on only some of the rows, their number.
    """

    scores: dict[str, float] = field(default_factory=dict)
    predictions: dict[str, np.ndarray] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    sampled: dict[str, int] = field(default_factory=dict)

    def warn(self) -> None:
        """Warn of each model that was skipped."""
        for sentence in self._skip_notes():
            warnings.warn(sentence, stacklevel=3)

    def notes(self) -> list[str]:
        """A sentence for each model that was skipped, then for each that was trained on a sample."""
        return self._skip_notes() + [
            f"The {name} was trained on a sample of {count:,} rows." for name, count in self.sampled.items()
        ]

    def _skip_notes(self) -> list[str]:
        return [f"Skipped the {name}: {reason}" for name, reason in self.skipped.items()]


@dataclass(frozen=True)
class _Features:
    """`width` numbers that `compute` gives for each of some checked rows."""

    name: str
    width: int
    compute: Callable[[Any], np.ndarray]
    max_rows: int = _MAX_ROWS
    one_scale: bool = False  # among many features, those that hardly vary are not blown up

    def in_chunks(self, source: Any, rows: np.ndarray, extra_width: int = 0) -> Iterator[np.ndarray]:
        """The features of a few rows at a time, so that what is held stays small."""
        row_size = math.prod(jax.tree.leaves(source)[0].shape[1:])
        check_fits(128 * row_size, "The features of one row", "Use fewer qubits.")
        step = max(1, _CHUNK_ENTRIES // (row_size + self.width + extra_width))
        for start in range(0, len(rows), step):
            yield self.compute(source[rows[start : start + step]])


def baseline_accuracies(
    X_train: Any,
    y_train: ArrayLike,
    X_test: Any,
    y_test: ArrayLike,
    encoding: str,
    *,
    svm: bool = True,
    regression: bool = False,
    **weights: Any,
) -> dict[str, float]:
    """The test score of each classical model of `compare`. One that fails is left out, with a warning."""
    comparison = compare(
        X_train, y_train, X_test, y_test, encoding, svm=svm, regression=regression, **weights
    )
    comparison.warn()
    return comparison.scores


def compare(
    X_train: Any,
    y_train: ArrayLike,
    X_test: Any,
    y_test: ArrayLike,
    encoding: str,
    *,
    svm: bool = True,
    regression: bool = False,
    sample_weight: ArrayLike | None = None,
    test_weight: ArrayLike | None = None,
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None,
) -> Comparison:
    """Train untuned classical models on standardised features, and score them on the test rows.

    They are the majority class, a support vector machine with an RBF kernel, and logistic regression; for
    `regression`, the mean and ridge regression take the place of the first and the last. The features are a
    table's columns, or shots' bits without and with their pairs. Of states, they are every Pauli string on
    three neighbouring sites, and each qubit's Bloch vector without and with every <Z_i Z_j>. Past 48 sites,
    the number of excitations replaces the pairs.

    Args:
        X_train: Rows as an estimator takes them.
        y_train: Their labels or targets.
        X_test: The rows to score on.
        y_test: Their labels or targets.
        encoding: The estimator's `encoding_`.
        svm: If False, the support vector machine is left out.
        regression: Estimate numbers, and score by R2.
        sample_weight: How often each training row counts.
        test_weight: How often each test row counts.
        class_weight: A factor for each class, or "balanced".

    Examples:
        >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 5, [0, 1, 1, 0] * 5
        >>> scores = compare(X, y, X, y, "bits").scores
        >>> scores["majority class"], scores["RBF SVM on the bits"]
        (0.5, 1.0)
    """
    # scikit-learn's models are slow to import, and `predict` does not need them.
    from sklearn.metrics import r2_score

    known, new = encode_split(X_train, y_train, X_test, encoding)
    weights = np.ones(len(known)) if sample_weight is None else np.asarray(sample_weight, float)
    counts = np.ones(len(new)) if test_weight is None else np.asarray(test_weight, float)
    comparison, predictions = Comparison(), {}
    if regression:
        targets = np.asarray(y_train, float).reshape(len(known), -1)
        truth = np.asarray(y_test, float).reshape(len(new), -1)
        predictions["training mean"] = np.tile(np.average(targets, 0, weights), (len(new), 1))
    else:
        classes, targets = find_classes(as_labels(y_train, len(known)))
        truth = as_labels(y_test, len(new))
        predictions["majority class"] = np.full(len(new), np.bincount(targets, weights).argmax())
        if isinstance(class_weight, Mapping):
            weights = weights * np.array([class_weight.get(label, 1) for label in classes.tolist()])[targets]
        elif class_weight == "balanced":
            totals = np.bincount(targets, weights)
            weights = weights * totals.mean() / np.where(totals, totals, 1)[targets]

    asked = places = np.arange(len(new))
    if encoding == "bits":  # shots repeat, and each different one is predicted once
        assert isinstance(new, ProductStates)
        asked, places = distinct_rows(np.asarray(new.amplitudes)[..., 1])
    order = np.random.default_rng(0).permutation(np.flatnonzero(weights))
    for name, features, has_kernel in _models(known, encoding, svm, regression):
        limit = _svm_rows(len(asked), targets[0].size) if has_kernel else features.max_rows
        rows = np.sort(order[:limit])
        try:
            predict = _fit(features, known, rows, targets[rows], weights[rows], regression, has_kernel)
            chunks = features.in_chunks(new, asked, len(rows) if has_kernel else 0)
            predictions[name] = np.concatenate(list(map(predict, chunks)))[places]
        except (ValueError, MemoryError, ArithmeticError) as error:
            comparison.skipped[name] = str(error) or "out of memory."
        else:
            if len(rows) < len(order):
                comparison.sampled[name] = len(rows)
    for name, predicted in predictions.items():
        if regression:
            score = r2_score(truth, predicted, sample_weight=counts)
        else:
            predicted = classes[predicted]
            score = np.average(predicted == truth, weights=counts)
        comparison.predictions[name], comparison.scores[name] = predicted, float(score)
    return comparison


def _svm_rows(n_test_rows: int, n_targets: int) -> int:
    """Training takes the square of the rows for each target, and predicting takes rows times test rows."""
    most = min(_MAX_SVM_ROWS / math.sqrt(n_targets), _MAX_KERNEL_ENTRIES / n_test_rows)
    return max(_MIN_ROWS, int(most))


def _models(source: Any, encoding: str, svm: bool, regression: bool) -> Iterator[tuple[str, _Features, bool]]:
    """Each model's name, its features, and whether it has a kernel."""
    if encoding in OF_TABLES:
        plain = _Features("the columns", source.shape[1], np.asarray)
        kinds = [plain]
    else:
        plain, kinds = _features_of_qubits(count_inputs(source), encoding == "bits")
    if svm:
        yield f"RBF SVM on {plain.name}", plain, True
    for features in kinds:
        yield f"{'ridge' if regression else 'logistic'} regression on {features.name}", features, False


def _features_of_qubits(n: int, are_bits: bool) -> tuple[_Features, list[_Features]]:
    """The features of single qubits, and all kinds of features, those included."""

    def rounded(compute: Callable[[Any], np.ndarray]) -> Callable[[Any], np.ndarray]:
        # Standardising would blow up the last digits of a constant.
        return lambda rows: compute(rows).round(10)

    kinds = []
    if are_bits:
        plain = _Features("the bits", n, lambda rows: 1.0 - 2 * abs(np.asarray(rows.amplitudes)[..., 1]))
    else:
        plain = _Features("each qubit's <X>, <Y>, <Z>", 3 * n, rounded(moments.bloch_vectors))
        name, width = f"all Pauli strings on {moments.WINDOW} neighbouring sites", moments.count_strings(n)
        most = max(_MIN_ROWS, _MAX_STRING_ENTRIES // width)
        kinds.append(_Features(name, width, rounded(moments.neighbouring_strings), most, one_scale=True))
    if n > _MAX_PAIRED:
        count = rounded(lambda rows: plain.compute(rows)[:, -n:].sum(1, keepdims=True))
        return plain, [*kinds, _Features("the number of excitations", 1, count), plain]
    paired = _Features(
        "the bits and their pairs" if are_bits else "those and every <ZZ>",
        plain.width + math.comb(n, 2),
        rounded(lambda rows: np.hstack([plain.compute(rows), moments.zz_pairs(rows)])),
    )
    return plain, [*kinds, plain, paired]


def _fit(
    features: _Features,
    source: Any,
    rows: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    regression: bool,
    has_kernel: bool,
) -> Callable[[np.ndarray], np.ndarray]:
    """Train one model, and return what predicts from features. `targets` are numbers, or classes' indices."""
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.linear_model import LogisticRegression, RidgeCV
    from sklearn.metrics.pairwise import rbf_kernel
    from sklearn.multioutput import MultiOutputRegressor
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC, SVR

    # The features, their standardised copy and the solver's work; and the kernel with its copy.
    entries = len(rows) * (4 * features.width + (2 * len(rows) if has_kernel else 0))
    check_fits(8 * entries, f"{features.width:,} features of {len(rows):,} rows", "Free some memory.")
    table = np.concatenate(list(features.in_chunks(source, rows)), dtype=float)
    scaler = StandardScaler().fit(table, sample_weight=weights)
    if features.one_scale:
        scaler.scale_[:] = math.sqrt(scaler.var_.max()) or 1
    table = scaler.transform(table, copy=False)
    gamma = 1 / max(1, int(np.count_nonzero(scaler.var_)))  # scikit-learn's "scale"

    def seen(standardised: np.ndarray) -> np.ndarray:
        # Matrix products give the kernel many times faster than the SVM's own loops do.
        return rbf_kernel(standardised, table, gamma) if has_kernel else standardised

    if not has_kernel:
        model = RidgeCV(np.geomspace(1e-3, 1e4, 15)) if regression else LogisticRegression(max_iter=5000)
    elif regression:
        machines = MultiOutputRegressor(SVR(kernel="precomputed"))
        model = TransformedTargetRegressor(machines, transformer=StandardScaler())
    else:
        model = SVC(kernel="precomputed")
    model.fit(seen(table), targets, sample_weight=weights)

    def predict(new: np.ndarray) -> np.ndarray:
        return model.predict(seen(scaler.transform(new.astype(float)))).reshape(-1, *targets.shape[1:])

    return predict
