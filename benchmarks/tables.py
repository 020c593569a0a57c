"""The estimators' defaults on tables: accuracy beside classical models, and cost against the rows."""

import time

import numpy as np
from sklearn import datasets
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from harness import digits, header, in_new_process, peak_mb, row
from qperceptron import QPClassifier, QPRegressor


def published(options):
    if options.data is None:
        return
    header("The sets of Bowles, Ahmed and Schuld", "Set", "Test accuracy, seeds 0 to 2", "Longest fit, s")
    means = []
    for path in sorted((options.data / "qml_benchmarks").glob("*.npz")):
        data, scores, seconds = np.load(path), [], []
        for seed in range(3):
            start = time.perf_counter()
            classifier = QPClassifier(random_state=seed).fit(data["X_train"], data["y_train"])
            seconds.append(time.perf_counter() - start)
            scores.append(classifier.score(data["X_test"], data["y_test"]))
        means.append(np.mean(scores))
        row(path.stem, f"{means[-1]:.3f}", f"{max(seconds):.1f}")
    row("Mean", f"{np.mean(means):.4f}", "")


def classic(options):
    header("Five-fold cross-validation", "Set", "Ours", "Scaled RBF SVM, or ridge", "Longest fit, s")
    for name in "iris", "wine", "breast_cancer", "digits", "diabetes":
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        kind, peer, folds = (
            (QPRegressor, RidgeCV(), KFold) if name == "diabetes" else (QPClassifier, SVC(), StratifiedKFold)
        )
        mine, other = (
            cross_validate(model, X, y, cv=folds(5, shuffle=True, random_state=0))
            for model in (kind(random_state=0), make_pipeline(StandardScaler(), peer))
        )
        scores = (f"{each['test_score'].mean():.3f}" for each in (mine, other))
        row(name, *scores, f"{mine['fit_time'].max():.1f}")


def fit_rows(count, settings):
    """Seconds to fit and to predict, the memory that both add to the table's own, and the accuracy."""
    X = np.random.default_rng(0).normal(size=(count, 10))
    y = X[:, 0] * X[:, 1] + X[:, 2] > 0
    QPClassifier(**settings).fit(X[:2000], y[:2000]).predict(X[:2000])
    before, start = peak_mb(), time.perf_counter()
    classifier = QPClassifier(**settings).fit(X, y)
    middle = time.perf_counter()
    score = classifier.score(X, y)
    return middle - start, time.perf_counter() - middle, peak_mb() - before, score


def rows(options):
    names = "Fit, s", "Predict, s", "Added memory, MB", "The table, MB", "Accuracy"
    header("Rows of 10 features, after compiling", "Settings", "Rows", *names)
    fixed = {"epochs": 2, "batch_size": 256, "weight_decay": 1.0}
    for name, settings in ("defaults", {}), ("two epochs", fixed):
        for count in 10**4, 10**5, 10**6:
            *figures, score = in_new_process(fit_rows, count, settings | {"random_state": 0})
            row(name, f"{count:,}", *map(digits, figures), digits(count * 80 / 1e6), f"{score:.3f}")


PARTS = published, classic, rows
