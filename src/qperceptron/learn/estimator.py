"""The training that the classifier and the regressor share."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import jax
import numpy as np
from sklearn.utils.validation import check_is_fitted

from qperceptron import rydberg
from qperceptron.data import Data
from qperceptron.io.files import PathLike
from qperceptron.learn import (
    architectures,
    batches,
    defaults,
    encodings,
    modelfile,
    placement,
    readback,
    ridge,
)
from qperceptron.learn.base import QPBase
from qperceptron.learn.checkpoints import Checkpoint
from qperceptron.learn.fitting import Fitter, Network
from qperceptron.learn.observing import Observer, core, perceptrons, reads_only_outputs
from qperceptron.learn.readouts import Readout
from qperceptron.learn.samples import Samples, as_weights
from qperceptron.learn.settings import PATIENCE, check_all_act, check_training
from qperceptron.learn.training import TrainResult
from qperceptron.model import ProductStates, Reuploading
from qperceptron.rydberg.exporting import CIRCUIT_TARGETS
from qperceptron.rydberg.manifest import model_fingerprint, row_fingerprints
from qperceptron.rydberg.noise import QUIET, Noise

_TUNING_SHARE = 0.4  # of the steps and of the learning rate, in the second run, which is on noisy atoms
_MOST_REPEATS = 4
_FREE_TO_CHANGE = ("verbose", "checkpoint", "parallel")  # when a run resumes

SETTINGS = """
    Where a setting is None, it follows the data: see `docs/training.md`.

    Args:
        encoding: "bits" for measured shots, "states" for quantum states, "features" for a table of numbers,
            or "auto" to tell from the data. "angle" and "amplitude" turn a table into states, untrained.
        n_layers: The number of layers.
        n_outputs: The number of output qubits.
        n_qubits: For "features", the number of input qubits.
        taus: The evolution times in us. They are not trained.
        model: A model to start from, in place of those four: a `Perceptron`, `Stack`, `Reuploading`,
            `RydbergPerceptron` or `NativePerceptron`. Its ties and frozen entries hold.
        measure: What the readout sees at each time: <Z> of the "outputs", <Z> of all "qubits", or the
            "probabilities" of all bit strings.
        precision: "double" or "single", whatever JAX's own setting is.
        engine: As in `Perceptron.expect`.
        random_state: A seed for the starting point, the splits, the batches and the noise.
        roles: For some columns of a DataFrame, "feature", "category", "bit string", "weight" or "ignored".
            The others get their roles by the rules in `docs/data.md`.
        project_states: Replace rounded or measured states by the nearest valid ones.
        optimizer: "adam", "adagrad", "sgd", or an Optax optimiser, which brings its own learning rate.
        learning_rate: The first step's rate. It falls to zero along half a cosine.
        weight_decay: The weight of the squared parameters, against the summed loss. For "features", it is by
            default chosen by validation inside the training data.
        epochs: Passes over the data.
        batch_size: Most rows in one step.
        validation_fraction: The share of rows that is set aside to choose the best epoch.
        patience: With validation, stop after this many epochs that do not improve on it.
        entangled: If False, all couplings are zero and every qubit is read: a control.
        reservoir: Keep the random model as it is, and solve for the readout in closed form.
        shots: Train on values that are each measured with this many shots.
        gradient: "shift" measures slopes too, and is the default with `shots`; "spsa" takes two values of the
            loss in a step; "exact" differentiates the simulation.
        device: Train within this device's limits: a name, a file, or a `rydberg.Device`.
        route: On a device, "native", "bits" or "shelving". "auto" is "native" for bits and features.
        noise: A `rydberg.Noise` to train against and to predict with. None is the device's; False is none.
        warm_start: Continue from the fitted model.
        checkpoint: A file from which an interrupted `fit` resumes, to the result of an unbroken one.
        parallel: Divide each batch among all of JAX's devices, on all hosts.
        verbose: Show a progress bar.
"""


@dataclass(repr=False, eq=False)
class QPEstimator(QPBase):
    _: KW_ONLY
    optimizer: Any = "adam"
    learning_rate: float | None = None
    weight_decay: float | None = None
    epochs: int | None = None
    batch_size: int | None = None
    validation_fraction: float = 0.0
    patience: int | None = PATIENCE
    entangled: bool = True
    reservoir: bool = False
    shots: int | None = None
    gradient: str | None = None
    device: Any = None
    route: str = "auto"
    noise: Any = None
    warm_start: bool = False
    checkpoint: Any = None
    parallel: bool = False
    verbose: bool = False

    def predict(self, X: Any) -> np.ndarray:
        """The most likely label, or the estimated targets, of each row."""
        return self.predict_from(self.expectations(X))

    def predict_from(self, values: Any) -> np.ndarray:
        """Predictions from values like those of `expectations`, however they were measured."""
        raise NotImplementedError

    def read_back(
        self, results: Any, programs: rydberg.Export | PathLike, *, X: Any = None, tool: str | None = None
    ) -> readback.Readback:
        """Match the results of exported programs to their rows, and name the rows that have none.

        A result is matched by the program that it holds, or else by its name, and never by its position.
        Several results of one program are pooled. A result that matches no program is refused.

        Args:
            results: A list of files, folders, runs or vendors' results, in any order; or a dict from the
                programs' names to such results.
            programs: The `Export`, or the folder that it was saved as.
            X: The rows to look for, in any order. By default, all that were exported.
            tool: As in `io.read_shots`.
        """
        check_is_fitted(self)
        rows = None if X is None else row_fingerprints(*self._exported_inputs(self._read_rows(X)))
        observer = Observer(self.measure_)
        return readback.read_back(self.model_, observer, results, programs, rows, tool, self._fingerprint())

    def measured_values(
        self, results: Any, programs: rydberg.Export | PathLike | None = None, *, tool: str | None = None
    ) -> np.ndarray:
        """Values for `predict_from`, for every exported row in its order. As `read_back`, without gaps."""
        if programs is None:
            raise ValueError(
                "Results are matched to rows through their export, never by position. Pass the `Export`, or "
                "its folder: `measured_values(results, export)`."
            )
        measured = self.read_back(results, programs, tool=tool)
        if measured.gaps:
            raise ValueError(" ".join([*measured.notes, *measured.gaps, "`read_back` gives the other rows."]))
        return measured.values

    def _fingerprint(self) -> str:
        """Of all that turns a row into a program. Reservoirs of one seed differ only in their scaling."""
        return model_fingerprint((self.model_, self.encoder_.scaling))

    def _exported_inputs(self, source: Any) -> tuple[Any, Any]:
        """The inputs and the offsets that `rydberg.export` takes for checked rows."""
        inputs = self.encoder_(source[np.arange(len(source))])
        if not isinstance(self.model_, Reuploading):
            return inputs, None
        with jax.enable_x64(True):
            return self.model_.upload(inputs)

    def export(
        self, X: Any, target: str | None = None, *, device: Any = None, **options: Any
    ) -> rydberg.Export:
        """As `rydberg.export` for the rows of `X`, with predictions from the outputs."""
        source = self._read_rows(X)
        model, (inputs, offsets) = core(self.model_), self._exported_inputs(source)
        options.setdefault("offsets", offsets)
        if device is None and target not in CIRCUIT_TARGETS:
            device = self.device_
        options.setdefault("route", self.route)
        if self.noise and target not in CIRCUIT_TARGETS:
            options.setdefault("noise", self.noise)
        result = rydberg.export(
            model, inputs, target, device=device, all_qubits=self.measure_ != "outputs", **options
        )
        values = result.outputs
        if self.measure_ != "outputs":
            values = {
                "ideal": self._run(
                    self.model_, self.encoder_, Observer(self.measure_), source[: len(values["ideal"])]
                )
            }
        fingerprint = self._fingerprint()
        return replace(
            result,
            predictions={name: self.predict_from(each) for name, each in values.items()},
            manifest=[replace(entry, model_fingerprint=fingerprint) for entry in result.manifest],
        )

    def was_trained_on(self, X: Any) -> np.ndarray:
        """For each row, whether it equals a training row. A score on such rows flatters the model."""
        source = self._read_rows(X)
        return np.isin(batches.row_hashes(source), self.row_hashes_)

    def describe(self) -> str:
        """The fitted model's sizes and settings, in one line."""
        check_is_fitted(self)
        inner, observer = core(self.model_), Observer(self.measure_)
        facts = [f"inputs {inner.n_inputs}", f"outputs {Observer().n_measured(inner)}"]
        facts += [f"layers {sum(each.n_layers for each in perceptrons(inner))}"] * bool(perceptrons(inner))
        facts += [
            f"times {observer.shape(inner)[0]}",
            f"reading the {self.measure_}",
            f"weight decay {self.weight_decay_:.3g}",
        ]
        facts += [f"for {self.device_.name}"] if self.device_ else []
        facts += ["with noise"] * (getattr(inner, "noise", QUIET) != QUIET)
        facts += [f"{self.shots_used_:,} shots spent"] * bool(self.shots_used_)
        return ", ".join([*facts, f"{self.precision} precision"])

    def save(self, path: PathLike) -> None:
        """Write the estimator to exactly `path`. An earlier file is replaced only by a complete one."""
        check_is_fitted(self)
        modelfile.save(self, path)

    def _scores(self, values: Any, method: Any) -> np.ndarray:
        check_is_fitted(self)
        values, wanted = np.asarray(values, float), self.readout_.weights.shape[:2]
        if values.shape[1:] != wanted:
            raise ValueError(
                f"The values must have shape (rows, {wanted[0]}, {wanted[1]}), got {values.shape}."
            )
        return method(self.readout_, values)

    def _is_warm(self) -> bool:
        return self.warm_start and hasattr(self, "model_")

    def _training_rows(self, X: Any, y: Any) -> tuple[Data, str, Any]:
        """The data, its encoding, and its checked rows."""
        self._check_settings()
        data = self._as_data(X, y, is_new=not self._is_warm())
        if not self._is_warm():
            return data, *self._new_rows(data)
        architectures.check_unchanged(self)
        check_all_act(self.get_params(deep=False), self.encoding_)
        return data, self.encoding_, self._read_rows(data)

    def _samples(self, data: Data, encoding: str, source: Any, targets: np.ndarray, weights: Any) -> Samples:
        """Whole weights beside bits count shots. Where some are held out, they are so one by one."""
        weights = as_weights(weights, len(source))
        if encoding == "bits" and self._holds_rows_out and data.weights is None and not (weights % 1).any():
            counts = Data(np.ones((len(source), 1)), weights=weights, encoding="bits")
            return Samples.of(counts, source, targets, None)
        return Samples.of(data, source, targets, weights)

    @property
    def _holds_rows_out(self) -> bool:
        return bool(self.validation_fraction or self.reservoir)  # a reservoir's penalty is cross-validated

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, Any, Any]:
        """The predictions, the truth, and the weights, which count a histogram's shots."""
        data = self._as_data(X, y)
        if data.is_histogram:
            sample_weight = data.weights * as_weights(sample_weight, len(data))
        return self.predict(data), data.labels, sample_weight

    def _fit(self, data: Data, encoding: str, samples: Samples, kind: str, n_classes: int) -> Self:
        """`n_classes` counts the targets if `kind` is "linear". `samples` come from `_tidied`."""
        device = None if self.device is None else rydberg.get_device(self.device)
        noise = self.noise or (QUIET if device is None or self.noise is False else device.noise)
        route = architectures.choose_route(self.route, encoding, device)
        is_native = route == "native" or isinstance(self.model, rydberg.NativePerceptron)
        encoder = self.encoder_ if self._is_warm() else self._fit_encoder(encoding, samples, is_native)
        if route == "shelving" and not encoder.gives_products:
            raise rydberg.DeviceError(
                "No route prepares entangled or mixed states: give product states, shape (rows, N, 2)."
            )
        n_scores = Readout.count_scores(kind, n_classes)
        problem = defaults.Problem(
            encoding,
            encoder.width,
            encoder.gives_products,
            len(samples),
            n_classes * (kind != "linear"),
            n_scores,
            "native" if is_native else route,
            noise != QUIET or is_native or reads_only_outputs(self.model),
            np.inf if device is None else device.max_duration,
        )
        settings = self.get_params(deep=False)
        plan = defaults.plan(problem, settings)
        if route == "native":
            architectures.check_native(settings)
        checkpoint = (
            None
            if self.checkpoint is None
            else Checkpoint(
                self.checkpoint, _identity(settings, self.model_ if self._is_warm() else self.model)
            )
        )
        rng = np.random.default_rng(
            checkpoint.seed if checkpoint and self.random_state is None else self.random_state
        )
        if self.parallel and self.random_state is None and jax.process_count() > 1:
            raise ValueError("Several processes need one `random_state`.")

        may_be_larger = self.model is not None or self._is_warm() or self.parallel
        place = placement.for_training(plan, encoder.width, len(samples), may_be_larger=may_be_larger)
        with self._precision(), place:
            model = (
                self.model_
                if self._is_warm()
                else architectures.starting_model(self.model, plan, encoder.width, device, rng)
            )
            observer = Observer(
                self.measure_ if self._is_warm() else plan.measure,
                self.engine,
                self.shots,
                plan.gradient == "shift",
                training=True,
            )
            observer.check(model, encoder.width, noisy=noise != QUIET)
            readout: Readout = (
                self.readout_  # type: ignore[has-type]
                if self._is_warm()
                else Readout.random(kind, *observer.shape(model), n_classes, seed=rng)
            )
            network, anchors = self._cast(((model, readout), architectures.anchors(self.model, model)))
            options = {
                "progress": self.verbose,
                "checkpoint": checkpoint,
                "devices": jax.devices() if self.parallel else None,
            }
            fitter = Fitter(plan, observer, lambda rows: self._cast(encoder(rows)), anchors, rng, options)
            if self.reservoir:
                result, decay = self._solve(fitter, network, encoder, samples, noise, device)
            else:
                result, decay = self._train(fitter, network, samples, noise, device)
        hashes = batches.row_hashes(samples.source)[samples.rows]
        self.row_hashes_ = np.union1d(hashes, self.row_hashes_ if self._is_warm() else hashes)  # type: ignore[has-type]
        self._remember(
            result.model[0], encoder, observer.measure, self.layout_ if self._is_warm() else data.layout
        )
        self.readout_ = jax.tree.map(np.array, result.model[1])
        self.loss_curve_, self.validation_curve_ = result.losses, result.validation_losses
        self.weight_decay_, self.shots_used_, self.device_ = decay, fitter.shots_used, device
        return self

    def _train(
        self, fitter: Fitter, network: Network, samples: Samples, noise: Noise, device: Any
    ) -> tuple[TrainResult[Network], float]:
        plan = fitter.plan
        if self._is_warm():
            decay = self.weight_decay_ if self.weight_decay is None else self.weight_decay
            if noise != getattr(core(network[0]), "noise", QUIET) and self.noise is not None:
                network = self._cast(architectures.on_atoms(network[0], noise, plan, device)), network[1]
            return fitter.fit(network, samples, decay), decay
        decay = fitter.choose_decay(network, samples)
        result = fitter.fit(network, samples, decay)
        for _ in range(plan.starts - 1 if self.model is None else 0):
            start = architectures.starting_model(None, plan, network[0].n_inputs, device, fitter.rng)
            other = fitter.fit((self._cast(start), network[1]), samples, decay)
            result = other if other.losses[-1] < result.losses[-1] else result
        if noise == QUIET and plan.route != "shelving":
            return result, decay
        # Noisy steps cost many times as much, so they start from the model that the quiet ones found.
        model = self._cast(architectures.on_atoms(result.model[0], noise, plan, device))
        fitter.observer = replace(fitter.observer, shift=False)
        tuning = {
            "steps": round(_TUNING_SHARE * plan.steps),
            "learning_rate": _TUNING_SHARE * plan.learning_rate,
        }
        tuned = fitter.fit((model, result.model[1]), samples, decay, **tuning)
        return result.followed_by(tuned), decay

    def _solve(
        self,
        fitter: Fitter,
        network: Network,
        encoder: encodings.Encoder,
        samples: Samples,
        noise: Noise,
        device: Any,
    ) -> tuple[TrainResult[Network], float]:
        model, readout = network
        if noise != QUIET:
            model = architectures.on_atoms(model, noise, fitter.plan, device)
        observer = replace(fitter.observer, shift=False, training=False)

        def part(rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            own = samples[rows]
            values = self._run(
                model,
                encoder,
                observer,
                own.source[own.rows],
                int(fitter.rng.integers(2**31)) * bool(self.shots),
            )
            return values.reshape(len(own), -1), readout.wanted_scores(own.targets), own.weights

        weights, bias, penalty, error = ridge.solve(
            map(part, batches.chunks(len(samples))), samples.size, self.weight_decay
        )
        # For codes of -1 and +1 with Gaussian errors, this gain makes the scores half the log-odds.
        gain = 1 if readout.kind == "linear" else 1 / max(error, 0.01)
        readout = replace(readout, weights=gain * weights.reshape(readout.weights.shape), bias=gain * bias)
        fitter.shots_used = len(samples) * observer.shape(model)[0] * (self.shots or 0)
        return TrainResult(self._cast((model, readout)), np.empty(0), np.empty(0), 0, 0), penalty

    def _tidied(self, encoding: str, samples: Samples) -> Samples:
        """Rows of a table are merged and sorted. So are shots, if the different ones fit in one batch."""
        samples, source = samples[samples.weights > 0], samples.source
        if encoding in encodings.OF_TABLES:
            # Weights far above 1 are shares of a population, and would drown every weight decay.
            excess = max(1, samples.weights.mean() / _MOST_REPEATS)
            return replace(samples, weights=samples.weights / excess).merged(source)
        if encoding == "bits" and not self._holds_rows_out:
            assert isinstance(source, ProductStates)
            merged = samples.merged(np.asarray(source.amplitudes)[..., 1])
            return merged if len(merged) <= (self.batch_size or 32) else samples
        return samples

    def _check_settings(self) -> None:
        super()._check_settings()
        check_training(self.get_params(deep=False))


def _identity(settings: dict[str, Any], model: Any) -> dict[str, Any]:
    """The settings that decide a run's result. `train` itself compares the data, the seed and the shapes."""
    plain = {
        name: value
        for name, value in settings.items()
        if name not in (*_FREE_TO_CHANGE, "model", "random_state")
    }
    start = [batches.digest([np.atleast_1d(leaf)]) for leaf in jax.tree.leaves(model)]
    if isinstance(weights := plain.get("class_weight"), Mapping):
        plain["class_weight"] = sorted(map(repr, weights.items()))
    return plain | modelfile.plain_method(settings["taus"], settings["optimizer"]) | {"model": start}
