"""From rows of data to a model's inputs."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from qperceptron.data import Data, Layout
from qperceptron.data.frames import from_frame, is_table
from qperceptron.io.cells import bits_of
from qperceptron.learn import ambiguities
from qperceptron.learn.batches import Selection, chunks
from qperceptron.learn.samples import Samples
from qperceptron.learn.scaling import Ranges, Scaling
from qperceptron.learn.tomography import normalised, projected
from qperceptron.model import DensityMatrices, MatrixProductStates, ProductStates, States, SymmetricStates
from qperceptron.model.arrays import as_array, as_numbers
from qperceptron.model.states import as_states, converted_states, count_inputs, is_register, weights

OF_TABLES = ("features", "angle", "amplitude")
ENCODINGS = ("bits", "states", *OF_TABLES)

_TYPED_TOLERANCE = 1e-3  # on the norms of amplitudes that were rounded to four digits
_NEARLY_NORMALISED = 0.05
_OUTLIER = 6.0  # standard deviations. Further out, an angle would wrap around
_RARE = 3.0  # standard deviations
_INFERENCE_ROWS = 10_000


@dataclass(frozen=True)
class Encoder:
    """An encoding, with what it learnt from the training rows."""

    encoding: str
    n_columns: int
    width: int  # features, or input qubits
    gives_products: bool
    for_native: bool
    scaling: Scaling | None
    ranges: Ranges | None = None  # model files before version 3 have none

    @classmethod
    def fit(cls, encoding: str, samples: Samples, for_native: bool) -> "Encoder":
        source, scaling, ranges = samples.source, None, None
        width = source.shape[1] if encoding in OF_TABLES else count_inputs(source)
        if encoding in OF_TABLES:
            ranges = Ranges.of(Selection(source, samples.rows), samples.weights)
            rows = Selection(source, samples.rows, ranges.filled)
            if encoding == "amplitude":
                width = max(1, (width - 1).bit_length())
            elif for_native or encoding == "angle":
                scaling = Scaling.unit_range(rows)
            else:
                scaling = Scaling.standard(rows, samples.weights)
        gives_products = encoding == "angle" or isinstance(source, ProductStates)
        return cls(encoding, source.shape[1], width, gives_products, for_native, scaling, ranges)

    def check(self, X: Any, estimator: str, project: bool = False) -> Any:
        """New rows, checked."""
        source = encode(X, self.encoding, self.width, project)
        if self.encoding in OF_TABLES and source.shape[1] != self.n_columns:
            raise ValueError(
                f"X has {source.shape[1]} features, but {estimator} is expecting {self.n_columns} features "
                "as input."
            )
        if self.encoding in OF_TABLES and self.ranges is None and np.isnan(source).any():
            raise ValueError(
                f"A value is missing in row {np.isnan(source).any(1).argmax()}, and this model is from "
                "before gaps were filled. Train it again."
            )
        return source

    def completed(self, layout: Layout) -> Layout:
        """The training data's layout, with what later tables need to be read for this encoding."""
        if self.encoding in OF_TABLES:
            return replace(layout, width=self.n_columns, bit_strings=layout.bit_strings or [])
        return replace(
            layout, width=2**self.width if self.encoding == "states" else self.width, bit_strings=None
        )

    def remarks(self, rows: Any, margin: float | None = 0) -> list[str]:
        """How checked rows will be changed. Nothing is said of ranges unless one is passed by `margin`."""
        if self.ranges is None:
            return self._remarks_without_ranges(rows, margin or 0)
        parts, remarks = list(chunks(len(rows))), []
        if gaps := sum(np.count_nonzero(np.isnan(rows[part])) for part in parts):
            remarks.append(f"{gaps} empty cell(s) are filled with their column's mean in the training rows.")
        is_clipped = self.scaling is not None and margin is not None
        if is_clipped and any(self.ranges.count_outside(rows[part], margin or 0) for part in parts):
            remarks.append(
                f"{sum(self.ranges.count_outside(rows[part]) for part in parts)} of {len(rows)} rows "
                "lie outside the training range in some column, which then acts as at the edge of that range."
            )
        return remarks

    def _remarks_without_ranges(self, rows: Any, margin: float) -> list[str]:
        """Older files hold only each column's mean and standard deviation, which do not say where to clip."""
        if self.encoding != "features" or self.for_native or self.scaling is None:
            return []
        limit = _RARE * (1 + 2 * margin)
        if not (count := np.count_nonzero(abs(self.scaling.apply(rows)).max(1) > limit)):
            return []
        return [
            f"{count} of {len(rows)} rows probably lie outside the training range, where this model's "
            "predictions can be far off. It is from before ranges were kept: train it again."
        ]

    def __call__(self, rows: Any) -> Any:
        """A model's inputs for some checked rows."""
        if self.ranges is not None:
            rows = self.ranges.filled(rows)
        if self.encoding == "amplitude":
            padded = np.pad(
                rows / abs(rows).max(1, keepdims=True), ((0, 0), (0, 2**self.width - self.n_columns))
            )
            return normalised(padded)
        if self.scaling is None:
            return np.asarray(rows.amplitudes)[..., 1].astype(float) if self.for_native else rows
        scaled = self.scaling.apply(rows if self.ranges is None else self.ranges.clipped(rows))
        if self.encoding == "features":
            return scaled.clip(0, 1) if self.for_native else scaled.clip(-_OUTLIER, _OUTLIER)
        angles = np.pi / 2 * scaled.clip(0, 1)
        return ProductStates(np.stack([np.cos(angles), np.sin(angles)], -1))


def encode_new(
    data: Data, encoding: str, n_inputs: int | None = None, project: bool = False
) -> tuple[str, Any]:
    """The encoding of training rows, which may be "auto", and the rows as `encode` gives them."""
    if encoding in ("auto", "bits") and getattr(data.X, "ndim", 2) == 3:
        data = replace(data, X=as_rows(data.X, n_inputs, data.y))
    is_guess = encoding == "auto" and data.encoding is None and not project
    if encoding == "auto":
        encoding = data.encoding or ("states" if project else infer_encoding(data.X))
    try:
        source = encode(data.X, encoding, n_inputs, project)
    except ValueError as error:
        if not is_guess or encoding == "features" or getattr(data.X, "ndim", 2) != 2:
            raise
        raise ValueError(f'{error} If these are ordinary numbers, set the encoding to "features".') from None
    are_real_vectors = encoding == "states" and isinstance(source, np.ndarray) and not np.iscomplexobj(source)
    if is_guess and are_real_vectors and data.y is not None:
        ambiguities.check_signs_are_free(source, data.y)
    return encoding, source


def encode_split(X_train: Any, y_train: Any, X_test: Any, encoding: str) -> tuple[Any, Any]:
    """Both sets of rows for a classical model: a table's categories and gaps follow the training rows."""
    if is_table(X_train):
        train = from_frame(X_train, y_train, {}, reads_bits=encoding not in OF_TABLES)
        if train.weights is not None:
            raise ValueError("Pass the column of counts as `sample_weight` and `test_weight`, not in `X`.")
        X_train, X_test = train.X, from_frame(X_test, None, {}, train.layout).X
    known, new = encode(X_train, encoding), encode(X_test, encoding)
    if encoding not in OF_TABLES:
        return known, new
    ranges = Ranges.of(Selection(known, np.arange(len(known))), np.ones(len(known)))
    return ranges.filled(known), ranges.filled(new)


def infer_encoding(X: Any) -> str:
    """Tell "bits", "states" and "features" apart. Data that could be either of the first two is refused."""
    try:
        rows = None if issparse(X) else as_rows(X)
    except ValueError:
        if (
            isinstance(X, SymmetricStates)
            or (array := as_array(X, "X")).dtype.kind in "US"
            or array.ndim == 3
        ):
            raise
        rows = None
    if rows is None:
        _as_table(X)  # it names the fault as scikit-learn does
        return "features"
    if not isinstance(rows, np.ndarray) or rows.ndim == 3:
        return "states"
    could_be_states = is_register(rows.shape[1])
    if rows.dtype.kind == "c":
        if not could_be_states:
            raise ValueError(
                f"Complex data not supported, except as states, which have 2**N columns; got {rows.shape[1]}."
            )
        return "states"
    rows = rows[:: math.ceil(len(rows) / _INFERENCE_ROWS)]
    are_bits = ((rows == 0) | (rows == 1)).all(1)
    if are_bits.all() and could_be_states and (rows.sum(1) == 1).all():
        raise ValueError(
            "Every row holds a single 1, so the rows could be shots or basis states. "
            'Set the encoding to "bits" or "states".'
        )
    # Data that is nearly one or the other goes on to the error that names its faulty row.
    are_unit = (np.abs(weights(rows) - 1) <= _NEARLY_NORMALISED).mean() * could_be_states
    if not are_bits.all() and are_unit >= max(0.5, are_bits.mean()):
        return "states"
    return "bits" if (~are_bits).sum() <= max(1, 0.02 * len(rows)) and are_bits.mean() >= 0.5 else "features"


def _as_table(X: Any) -> np.ndarray:
    rows = check_array(X, dtype=(np.float64, np.float32), ensure_all_finite=False, input_name="X")
    for start in range(0, len(rows), _INFERENCE_ROWS):
        if len(wrong := np.argwhere(np.isinf(rows[start : start + _INFERENCE_ROWS]))):
            raise ValueError(f"`X` holds infinity in row {start + wrong[0, 0]}, column {wrong[0, 1]}.")
    return rows


def as_rows(X: Any, n_bits: int | None = None, y: Any = None) -> States:
    """An array with a row for each sample, or a batch of states. Bit strings become rows of bits.

    A lattice of bits is flattened. Labels `y` help to tell it from groups of shots. It needs no second look
    if it has the `n_bits` that a model takes.
    """
    X = converted_states(X)
    if isinstance(X, SymmetricStates):
        raise ValueError("An estimator does not take `SymmetricStates`: train on them with `learn.train`.")
    if isinstance(X, ProductStates | DensityMatrices | MatrixProductStates):
        return X
    rows = as_array(X, "X")
    if rows.dtype.kind == "O" and rows.size:
        rows = as_array(rows.tolist(), "X")  # pandas holds text and nullable numbers as objects
    if rows.dtype.kind in "US" and rows.size and rows.shape[1:] in ((), (1,)):
        return bits_of(rows.astype(str).ravel())
    rows = np.asarray(as_numbers(rows, "X"))
    if rows.ndim not in (2, 3) or not rows.size:
        hint = " For one sample, pass `X[None]`." if rows.ndim == 1 and rows.size else ""
        raise ValueError(f"`X` must have a row of values for each sample, got shape {rows.shape}.{hint}")
    if rows.ndim == 2 or not _is_column_or_lattice(rows):
        return rows
    if rows[0].size != n_bits:
        ambiguities.check_is_lattice(rows, y)
    return rows.reshape(len(rows), -1)


def _is_column_or_lattice(rows: np.ndarray) -> bool:
    """Whether samples are kets as columns, or grids of bits that are not valid states."""
    if rows.shape[2] == 1:
        return True
    if rows.dtype.kind == "c" or ((rows != 0) & (rows != 1)).any():
        return False
    are_qubits = rows.shape[2] == 2 and (rows.sum(2) == 1).all()
    return not are_qubits and not ((rows.sum((1, 2)) == 1) & (rows.trace(axis1=1, axis2=2) == 1)).all()


def encode(X: Any, encoding: str, n_inputs: int | None = None, project: bool = False) -> Any:
    """A checked table, or checked states on the host, whose amplitudes are normalised to the last digit."""
    if encoding not in ENCODINGS:
        raise ValueError(f"`encoding` must be one of {['auto', *ENCODINGS]}, got {encoding!r}.")
    if encoding in OF_TABLES:
        table = _as_table(X)
        if encoding == "amplitude" and not (filled := table.any(1)).all():
            raise ValueError(
                f'In row {filled.argmin()}, all values are zero, which gives no state. Use "features".'
            )
        return table
    rows = as_rows(X, n_inputs)
    if isinstance(rows, MatrixProductStates) and encoding == "states":
        return as_states(rows, n_inputs)
    if encoding == "bits":
        if not isinstance(rows, np.ndarray):
            raise ValueError(f'The encoding "bits" takes zeros and ones, got {type(rows).__name__}.')
        bits = ProductStates.from_bits(rows)
        if n_inputs not in (None, count_inputs(bits)):
            raise ValueError(
                f"The model takes {n_inputs} bits in a row, but the data has {count_inputs(bits)}."
            )
        return bits
    if isinstance(rows, np.ndarray) and rows.ndim == 3:
        # Two qubits' amplitudes have squares that sum to 2; a one-qubit density matrix's sum to at most 1.
        is_product = rows.shape[2] == 2 and (
            rows.shape[1] != 2 or np.nanmedian((abs(rows) ** 2).sum((1, 2))) > 1.5
        )
        rows = ProductStates(rows) if is_product else DensityMatrices(rows)
    try:
        return normalised(as_states(projected(rows) if project else rows, n_inputs, _TYPED_TOLERANCE))
    except ValueError as error:
        if project or not any(fault in str(error) for fault in ("normalised", "Hermitian", "eigenvalue")):
            raise
        raise ValueError(
            f"{error} For rounded or measured states, --project-states (`project_states=True`) takes the "
            "nearest valid ones."
        ) from None
