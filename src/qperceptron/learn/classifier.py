"""A scikit-learn classifier for quantum states and measured shots."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import jax
import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from qperceptron import engines
from qperceptron.compiling import jit
from qperceptron.io import Layout
from qperceptron.io.files import PathLike
from qperceptron.learn import defaults, modelfile
from qperceptron.learn.encodings import ENCODINGS, distinct_shots, encode, infer_encoding
from qperceptron.learn.fitting import Network, fit_network
from qperceptron.learn.labels import as_labels, find_classes
from qperceptron.learn.readouts import Readout, class_codes
from qperceptron.model import Perceptron, ProductStates
from qperceptron.model.arrays import check_count, check_positive, map_in_batches
from qperceptron.model.states import count_inputs

_PRECISIONS = {"double": np.float64, "single": np.float32}
_PREDICTION_AMPLITUDES = 1 << 22
_PREDICTION_ROWS = 1024

_logits, _activations = jit(Readout.logits), jit(Readout.activations)


class QPClassifier(ClassifierMixin, BaseEstimator):
    """A perceptron and a linear readout of its outputs' <Z> at each evolution time, trained together.

    Where a setting is None, it follows the data: see `docs/training.md`.

    Args:
        encoding: "bits" for measured shots, "states" for quantum states, or "auto" to tell from the data.
        n_layers: The number of layers.
        n_outputs: The number of output qubits.
        taus: The evolution times in us. They are not trained.
        model: A `Perceptron` to start from, in place of those three. Its ties and frozen entries hold.
        readout: "softmax" with cross-entropy, or the papers' "tanh" or "softsign" with the square loss.
        optimizer: "adam", "adagrad", "sgd", or an Optax optimiser, which brings its own learning rate.
        learning_rate: The first step's rate. It falls to zero along half a cosine.
        weight_decay: The weight of the squared angles and readout weights, against the summed loss.
        epochs: Passes over the data.
        batch_size: Most rows in one step.
        validation_fraction: The share of each class that is set aside to choose the best epoch.
        patience: With validation, stop after this many epochs that do not improve on it.
        precision: "double" or "single", whatever JAX's own setting is.
        engine: As in `Perceptron.expect`.
        random_state: A seed for the starting point, the split and the batches.
        verbose: Show a progress bar.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        encoding_: The encoding used.
        layout_: The columns of the training data, which later tables are matched to.
        model_: The trained `Perceptron`.
        readout_: The trained `Readout`.
        loss_curve_: The mean training loss in each epoch, weight decay included.
        validation_curve_: The validation loss after each epoch; empty without validation.

    Examples:
        >>> from qperceptron.datasets import phases
        >>> classifier = QPClassifier(random_state=0).fit(*phases(["Z2", "Z3"], seed=0))
        >>> classifier.score(*phases(["Z2", "Z3"], seed=1))
        1.0
    """

    def __init__(
        self,
        encoding: str = "auto",
        *,
        n_layers: int | None = None,
        n_outputs: int | None = None,
        taus: Sequence[float] | None = None,
        model: Perceptron | None = None,
        readout: str = "softmax",
        optimizer: Any = "adam",
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        validation_fraction: float = 0.0,
        patience: int | None = 20,
        precision: str = "double",
        engine: str = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.encoding = encoding
        self.n_layers = n_layers
        self.n_outputs = n_outputs
        self.taus = taus
        self.model = model
        self.readout = readout
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.epochs = epochs
        self.batch_size = batch_size
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.precision = precision
        self.engine = engine
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> "QPClassifier":
        """Train on the rows of `X`, with one label of any type for each.

        For "bits", `X` is zeros and ones `(rows, sites)`, or bit strings. For "states", it is state vectors
        `(rows, 2**N)`, product states `(rows, N, 2)` or density matrices `(rows, 2**N, 2**N)`.
        """
        self._check_settings()
        encoding = infer_encoding(X) if self.encoding == "auto" else self.encoding
        states = encode(X, encoding, None if self.model is None else self.model.n_inputs)
        classes, indices = find_classes(as_labels(y, len(states)))
        rng = np.random.default_rng(self.random_state)
        n_inputs = count_inputs(states)
        plan = defaults.plan(encoding, n_inputs, len(classes), len(states), self.get_params(deep=False))
        with self._precision():
            network = self._starting_point(plan, n_inputs, len(classes), rng)
            angles = np.asarray(network[0].angles)
            result = fit_network(
                network,
                states,
                indices,
                plan,
                anchor=np.zeros_like(angles) if self.model is None else angles,
                are_shots=encoding == "bits",
                engine=self.engine,
                rng=rng,
                progress=self.verbose,
            )
        self.model_, self.readout_ = jax.tree.map(np.array, result.model)
        self.loss_curve_, self.validation_curve_ = result.losses, result.validation_losses
        self.classes_, self.encoding_ = classes, encoding
        self.layout_ = Layout(columns=_column_names(X))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The most likely label of each row."""
        best = self._read(X, _logits).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities, shape `(rows, classes)`, in the order of `classes_`."""
        return softmax(self._read(X, _logits), axis=1)

    def decision_function(self, X: Any) -> np.ndarray:
        """With two classes, the log-odds of the second; else log-probabilities up to a constant."""
        logits = self._read(X, _logits)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose label is predicted."""
        predicted = self.predict(X)
        labels = as_labels(y, len(predicted))
        if not set(labels.tolist()) & set(self.classes_.tolist()):
            raise ValueError(
                f"No label in `y`, such as {labels.tolist()[0]!r}, is among {self.classes_.tolist()}."
            )
        return float(np.average(predicted == labels, weights=sample_weight))

    def expectations(self, X: Any) -> np.ndarray:
        """What the readout sees: <Z> of each output at each time, shape `(rows, times, outputs)`."""
        check_is_fitted(self)
        states = encode(self._in_column_order(X), self.encoding_, self.model_.n_inputs)
        inverse: Any = slice(None)
        if self.encoding_ == "bits" and isinstance(states, ProductStates):
            states, inverse = distinct_shots(states)
        limit = min(_PREDICTION_ROWS, _PREDICTION_AMPLITUDES >> self.model_.n_inputs)
        with self._precision():
            values = map_in_batches(
                lambda rows: self.model_.expect(states[rows], engine=self.engine), len(states), limit
            )
        return values[inverse]

    def activations(self, X: Any) -> np.ndarray:
        """The readout's scores squashed into (-1, 1), shape `(rows, scores)`: the papers' output y."""
        return self._read(X, _activations)

    def save(self, path: PathLike) -> None:
        """Write the classifier to exactly `path`. An earlier file is replaced only by a complete one."""
        check_is_fitted(self)
        settings = self.get_params(deep=False)
        arrays = {
            **modelfile.pack_perceptron(self.model_, "model"),
            "readout/weights": self.readout_.weights,
            "readout/bias": self.readout_.bias,
            "classes": modelfile.pack_classes(self.classes_),
            "loss_curve": self.loss_curve_,
            "validation_curve": self.validation_curve_,
        }
        if (start := settings.pop("model")) is not None:
            arrays |= modelfile.pack_perceptron(start, "start")
        settings["taus"] = None if self.taus is None else np.asarray(self.taus, float).tolist()
        settings["optimizer"] = self.optimizer if isinstance(self.optimizer, str) else "custom"
        settings["random_state"] = (
            self.random_state if isinstance(self.random_state, int | np.integer) else None
        )
        header = {
            "estimator": "QPClassifier",
            "settings": settings,
            "encoding": self.encoding_,
            "readout": self.readout_.kind,
            "layout": asdict(self.layout_),
        }
        modelfile.write(path, header, arrays)

    def _check_settings(self) -> None:
        if self.precision not in _PRECISIONS:
            raise ValueError(f"`precision` must be one of {list(_PRECISIONS)}, got {self.precision!r}.")
        engines.choose(self.engine)
        for name in "n_layers", "n_outputs", "epochs", "batch_size", "patience":
            if getattr(self, name) is not None:
                check_count(getattr(self, name), name)
        for name in "learning_rate", "weight_decay", "validation_fraction":
            if getattr(self, name) is not None:
                check_positive(getattr(self, name), name, or_zero=name != "learning_rate")
        if self.validation_fraction and self.validation_fraction >= 1:
            raise ValueError(f"`validation_fraction` must be below 1, got {self.validation_fraction}.")
        if self.model is not None and not isinstance(self.model, Perceptron):
            raise ValueError(f"`model` must be a Perceptron, got {type(self.model).__name__}.")
        if self.model is not None and any(
            size is not None for size in (self.n_layers, self.n_outputs, self.taus)
        ):
            raise ValueError(
                "`model` sets the layers, outputs and times: leave `n_layers`, `n_outputs` and `taus` out."
            )

    def _precision(self) -> Any:
        return jax.enable_x64(self.precision == "double")

    def _starting_point(
        self, plan: defaults.Plan, n_inputs: int, n_classes: int, rng: np.random.Generator
    ) -> Network:
        model = self.model
        if model is None:
            sizes = n_inputs, plan.n_outputs, plan.n_layers
            model = Perceptron.random(*sizes, taus=plan.taus, coupling_scale=n_inputs**-0.5, seed=rng)
            model = model.freeze("taus")
        readout = Readout.random(self.readout, len(model.taus), model.n_outputs, n_classes, seed=rng)
        return jax.tree.map(lambda array: np.asarray(array, _PRECISIONS[self.precision]), (model, readout))

    def _read(self, X: Any, method: Callable[[Readout, Any], jax.Array]) -> np.ndarray:
        values = self.expectations(X)
        with self._precision():
            return np.array(method(self.readout_, values))

    def _in_column_order(self, X: Any) -> Any:
        names, wanted = _column_names(X), self.layout_.columns
        if names is None or wanted is None:
            return X
        if missing := [name for name in wanted if name not in names]:
            raise ValueError(f"The model was trained with a column {missing[0]!r}, which `X` lacks.")
        return X[wanted]


def load(path: PathLike) -> QPClassifier:
    """Read a model that `QPClassifier.save` or `qperceptron train` wrote. No code in the file is ever run."""
    header, arrays = modelfile.read(path)
    try:
        start = modelfile.unpack_perceptron(arrays, "start") if "start/sizes" in arrays else None
        classifier = QPClassifier(**header["settings"], model=start)
        classifier.model_ = model = modelfile.unpack_perceptron(arrays, "model")
        classifier.classes_ = modelfile.unpack_classes(arrays["classes"])
        classifier.loss_curve_, classifier.validation_curve_ = (
            arrays["loss_curve"],
            arrays["validation_curve"],
        )
        classifier.encoding_ = header["encoding"]
        classifier.layout_ = Layout(**header["layout"])
        classifier._check_settings()
        weights, bias = modelfile.finite(arrays, "readout/weights"), modelfile.finite(arrays, "readout/bias")
        classifier.readout_ = Readout(weights, bias, header["readout"], len(classifier.classes_))
        n_scores = class_codes(header["readout"], len(classifier.classes_)).shape[1]
        if (weights.shape, bias.shape) != ((len(model.taus), model.n_outputs, n_scores), (n_scores,)):
            raise ValueError("its readout does not fit its perceptron and classes")
        if header["estimator"] != "QPClassifier" or header["encoding"] not in ENCODINGS:
            raise ValueError(f"it holds a {header['estimator']} with the encoding {header['encoding']!r}")
    except (KeyError, TypeError, ValueError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"The model file {path} is damaged: {reason}.") from None
    return classifier


def _column_names(X: Any) -> list[str] | None:
    names = list(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None
