"""What every estimator does with rows of data: check them, encode them, and run a model on them."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import jax
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from qperceptron import engines
from qperceptron.compiling import jit
from qperceptron.data import Data, DataWarning, Layout
from qperceptron.data.frames import from_frame, has_columns_of, is_table
from qperceptron.learn import encodings, settings
from qperceptron.learn.batches import distinct_rows
from qperceptron.learn.observing import MEASURES, Model, Observer, core
from qperceptron.learn.samples import Samples
from qperceptron.model import Perceptron, Reuploading
from qperceptron.model.arrays import check_count, map_in_batches
from qperceptron.model.splitting import planned_for_now
from qperceptron.model.states import converted_states
from qperceptron.rydberg.native import NativePerceptron

PRECISIONS = {"double": np.float64, "single": np.float32}
_PREDICTION_AMPLITUDES = 1 << 22
_PREDICTION_ROWS = 1024
_LEAST_ROWS = 256  # where rows are cheap, fewer would only add compilations
_FAR_OUTSIDE = 0.25  # of a column's range. New rows often lie a little outside it

_observe = jit(Observer.__call__)


@dataclass(repr=False, eq=False)
class QPBase(BaseEstimator):
    encoding: str = "auto"
    _: KW_ONLY
    n_layers: int | None = None
    n_outputs: int | None = None
    n_qubits: int | None = None
    taus: Any = None
    model: Any = None
    measure: str | None = None
    precision: str = "double"
    engine: str = "auto"
    random_state: Any = None
    roles: Mapping[str, str] | None = None
    project_states: bool = False

    def expectations(self, X: Any, *, shots: int | None = None, seed: int = 0) -> np.ndarray:
        """What the readout sees, shape `(rows, times, values)`: by default, <Z> of each output.

        With `shots`, each value is measured with that many.
        """
        source = self._read_rows(X)
        if shots is not None:
            check_count(shots, "shots")
        if self.encoder_.encoding != "bits" or shots is not None:
            return self._run(
                self.model_, self.encoder_, Observer(self.measure_, self.engine, shots), source, seed
            )
        first, numbers = distinct_rows(source.amplitudes[..., 1])
        return self._run(
            self.model_, self.encoder_, Observer(self.measure_, self.engine), source[first], seed
        )[numbers]

    @property
    def encoding_(self) -> str:
        return self.encoder_.encoding

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self.layout_.columns is None:
            raise AttributeError("The training data had no column names.")
        return np.array(self.layout_.columns, object)

    @property
    def n_features_in_(self) -> int:
        return len(self.layout_.categories or ()) or self.encoder_.n_columns

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _remember(self, model: Model, encoder: encodings.Encoder, measure: str, layout: Layout) -> None:
        self.model_, self.encoder_, self.measure_ = jax.tree.map(np.array, model), encoder, measure
        self.layout_ = encoder.completed(layout)

    def _run(
        self, model: Model, encoder: encodings.Encoder, observer: Observer, source: Any, seed: int = 0
    ) -> np.ndarray:
        inner = core(model)
        is_cheap = isinstance(model, Reuploading) and isinstance(inner, Perceptron) and inner.n_inputs < 8
        limit = min(
            _PREDICTION_ROWS, max(_PREDICTION_AMPLITUDES >> inner.n_inputs, 32 * encoder.gives_products)
        )
        seeds = np.random.default_rng(seed)

        def run(rows: np.ndarray) -> jax.Array:
            # Shots are drawn afresh for each batch. Other noise is not, so a row's place does not matter.
            key = np.uint32(seeds.integers(2**32) if observer.shots else seed)
            return _observe(observer, model, self._cast(encoder(source[rows])), jax.random.key(key))

        with self._precision():
            model = planned_for_now(model)
            return map_in_batches(run, len(source), limit, least=_LEAST_ROWS * is_cheap)

    def _as_data(self, X: Any, y: Any = None, *, is_new: bool = False) -> Data:
        """Any rows in the one container. Unless the model `is_new`, columns are matched to its own."""
        like = None
        if not is_new:
            check_is_fitted(self)
            like = self.layout_
        elif self.roles and not is_table(X):
            raise ValueError("`roles` would have no effect: `X` is not a DataFrame. Leave it out.")
        if isinstance(X, Data):
            if like is not None:
                X.check_read_like(like)
            return X if y is None else replace(X, y=y)
        X = converted_states(X, self.encoder_.width if like else getattr(self.model, "n_inputs", None))
        if not is_table(X) and not (like and has_columns_of(X, like)):
            return Data(X, y)
        roles = self.roles if is_new else None  # a fitted model's layout holds them
        data = from_frame(X, y, roles or {}, like, reads_bits=self.encoding not in encodings.OF_TABLES)
        _warn(data.notes)
        columns = data.layout.roles if is_new else None
        if left_out := [
            f"{title} ({why})" for title, role, why in columns or () if why and role == "ignored"
        ]:
            _warn([f"These columns are left out: {', '.join(left_out)}. `roles` can keep them."])
        return replace(data, y=y)

    def _read_rows(self, X: Any) -> Any:
        """Checked rows for the fitted model."""
        data = self._as_data(X)
        with data.naming_rows():
            source = self.encoder_.check(data.X, type(self).__name__, self.project_states)
        _warn(self.encoder_.remarks(source, _FAR_OUTSIDE))
        return source

    def _new_rows(self, data: Data) -> tuple[str, Any]:
        """The encoding, and the checked rows."""
        encoding = self.encoding
        if encoding == "auto" and (
            isinstance(self.model, Reuploading) or getattr(self.model, "carrier", "filling") != "filling"
        ):
            encoding = "features"
        n_inputs = getattr(self.model, "n_inputs", None)
        with data.naming_rows():
            encoding, source = encodings.encode_new(data, encoding, n_inputs, self.project_states)
        if isinstance(self.model, Reuploading | NativePerceptron):
            wanted = "bits" if getattr(self.model, "carrier", None) == "filling" else "features"
            if encoding != wanted:
                raise ValueError(
                    f"This {type(self.model).__name__} takes the encoding {wanted!r}, not {encoding!r}."
                )
        settings.check_all_act(self.get_params(deep=False), encoding)
        return encoding, source

    def _fit_encoder(self, encoding: str, samples: Samples, for_native: bool) -> encodings.Encoder:
        encoder = encodings.Encoder.fit(encoding, samples, for_native)
        _warn(encoder.remarks(samples.source, None))
        return encoder

    def _check_settings(self) -> None:
        if self.precision not in PRECISIONS:
            raise ValueError(f"`precision` must be one of {list(PRECISIONS)}, got {self.precision!r}.")
        if self.measure not in (None, *MEASURES):
            raise ValueError(f"`measure` must be one of {list(MEASURES)}, got {self.measure!r}.")
        engines.check_name(self.engine)
        for name in "n_layers", "n_outputs", "n_qubits":
            if getattr(self, name) is not None:
                check_count(getattr(self, name), name)
        if self.model is not None and not isinstance(self.model, Model):
            raise ValueError(
                f"`model` must be a Perceptron or a model built on one, got {type(self.model).__name__}."
            )
        if self.model is not None and any(
            size is not None for size in (self.n_layers, self.n_outputs, self.n_qubits, self.taus)
        ):
            raise ValueError(
                "`model` sets the layers, qubits and times: leave `n_layers`, `n_outputs`, "
                "`n_qubits` and `taus` out."
            )

    def _precision(self) -> Any:
        return jax.enable_x64(self.precision == "double")

    def _cast(self, tree: Any) -> Any:
        """Real floating-point arrays, on the host and in the estimator's precision."""
        dtype = PRECISIONS[self.precision]
        return jax.tree.map(
            lambda array: np.asarray(array, dtype) if array.dtype.kind == "f" else array, tree
        )


def _warn(remarks: Iterable[str]) -> None:
    for remark in remarks:
        warnings.warn(remark, DataWarning, stacklevel=4)
