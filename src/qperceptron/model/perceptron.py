"""The quantum perceptron."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from qperceptron import engines
from qperceptron.compiling import jit
from qperceptron.engines.program import Program
from qperceptron.limits import check_fits
from qperceptron.model import engine_choice, lowering, running
from qperceptron.model.arrays import Array, as_real, check_count, check_positive, is_traced
from qperceptron.model.observables import Measurement, Observables
from qperceptron.model.splitting import Splittable
from qperceptron.model.states import (
    DensityMatrices,
    ProductStates,
    States,
    SymmetricStates,
    as_states,
    guard_traced,
)

# For each parameter, the axes along which it can be tied.
_AXES = {
    "angles": {"layers": 0, "qubits": 2, "inputs": 2},
    "couplings": {"layers": 0, "outputs": 1, "inputs": 2},
    "detuning": {"layers": 0, "outputs": 1},
    "drive": {"layers": 0, "outputs": 1},
    "taus": {},
    "input_drive": {"layers": 0, "inputs": 1},
}
PARAMETERS = tuple(_AXES)
_TOLERANCE = 1e-9
_BYTES_PER_COUPLING = 500  # with its share of angles, gates, gradients and instructions


class Perceptron(Splittable):
    r"""N input qubits coupled to M output qubits, in L layers, run for T evolution times.

    A layer is $U_2 e^{-i \tau H} U_1$, where $U_1$ and $U_2$ rotate every qubit and

    $H = \sum_m (-\Delta_m + \sum_i J_{mi} Z_i) Z_m + \Omega_m X_m + \sum_i \Omega_i X_i / 2$.

    The last term is absent unless there is an `input_drive`. Pulses are then split into steps, to within
    `tolerance`; see `planned`.

    This is an Equinox module: `jit`, `grad`, `vmap` and `scan` work on it. Make one with `from_arrays` or
    `random`. A tied parameter is stored once, with a shorter axis; `arrays` gives the full shapes.

    Examples:
        An output that flips exactly when input 0 is |0>:

        >>> model = Perceptron.from_arrays(
        ...     angles=np.zeros((1, 2, 3, 3)),
        ...     couplings=[[[1, 0]]],
        ...     detuning=[[1]],
        ...     drive=[[np.pi / 2]],
        ...     taus=[1],
        ... )
        >>> z = model.expect(ProductStates.from_bits([[0, 1], [1, 0]]))
        >>> [round(float(value), 3) for value in z[:, 0, 0]]
        [-1.0, 0.758]
    """

    angles: Array
    couplings: Array
    detuning: Array
    drive: Array
    taus: Array
    n_inputs: int = eqx.field(static=True)
    n_outputs: int = eqx.field(static=True)
    n_layers: int = eqx.field(static=True)
    input_drive: Array | None = None
    tolerance: float = eqx.field(static=True, default=_TOLERANCE, repr=False)
    # For each parameter with frozen entries, its name and their mask as bytes, which `jit` can hash.
    # No bytes means all entries.
    frozen: tuple[tuple[str, bytes], ...] = eqx.field(static=True, default=(), repr=False)

    @classmethod
    def from_arrays(
        cls,
        *,
        angles: Any,
        couplings: Any,
        detuning: Any,
        drive: Any,
        taus: Any,
        input_drive: Any = None,
        tolerance: float = _TOLERANCE,
    ) -> "Perceptron":
        """A perceptron with these parameters, all of them trainable.

        Args:
            angles: Shape `(L, 2, N + M, 3)`: $U_1$, then $U_2$. (a, b, c) is exp(-icZ) exp(-ibX) exp(-iaZ).
            couplings: J in rad/us, shape `(L, M, N)`.
            detuning: In rad/us, shape `(L, M)`.
            drive: In rad/us, shape `(L, M)`.
            taus: Evolution times in us, shape `(T,)`.
            input_drive: The inputs' Rabi frequencies in rad/us, shape `(L, N)`. None keeps pulses exact.
            tolerance: The largest error of a value, where pulses are split or on long chains.
        """
        check_positive(tolerance, "tolerance")
        given = dict(zip(PARAMETERS, (angles, couplings, detuning, drive, taus, input_drive), strict=True))
        if input_drive is None:
            del given["input_drive"]
        arrays: dict[str, Any] = {name: as_real(value, name) for name, value in given.items()}
        for name, ndim, axes in ("couplings", 3, "(layers, outputs, inputs)"), ("taus", 1, "(times,)"):
            if arrays[name].ndim != ndim or not arrays[name].size:
                raise ValueError(
                    f"`{name}` must have shape {axes}, none of them 0, got {arrays[name].shape}."
                )
        n_layers, n_outputs, n_inputs = arrays["couplings"].shape
        model = cls(**arrays, n_inputs=n_inputs, n_outputs=n_outputs, n_layers=n_layers, tolerance=tolerance)
        for name, shape in model._full_shapes().items():
            if arrays[name].shape != shape:
                raise ValueError(
                    f"`{name}` must have shape {shape}, since `couplings` gives {n_layers} layers, "
                    f"{n_outputs} outputs and {n_inputs} inputs; got {arrays[name].shape}."
                )
        return model

    @classmethod
    def random(
        cls,
        n_inputs: int,
        n_outputs: int = 1,
        n_layers: int = 1,
        *,
        taus: Any = (1.0,),
        angle_scale: float = 0.1,
        coupling_scale: float = 1.0,
        seed: int | np.random.Generator | None = None,
    ) -> "Perceptron":
        """A starting point for training.

        Angles and couplings are normal with the given widths, detunings are N(0, 1), and drives N(1, 0.1^2).
        """
        for name, count in ("n_inputs", n_inputs), ("n_outputs", n_outputs), ("n_layers", n_layers):
            check_count(count, name)
        size = int(n_layers) * (int(n_inputs) + 1) * (int(n_outputs) + 1)
        check_fits(_BYTES_PER_COUPLING * size, f"A perceptron of {n_layers} layers", "Use a smaller one.")
        rng = np.random.default_rng(seed)
        return cls.from_arrays(
            angles=rng.normal(0, angle_scale, (n_layers, 2, n_inputs + n_outputs, 3)),
            couplings=rng.normal(0, coupling_scale, (n_layers, n_outputs, n_inputs)),
            detuning=rng.normal(0, 1, (n_layers, n_outputs)),
            drive=rng.normal(1, 0.1, (n_layers, n_outputs)),
            taus=taus,
        )

    def expect(
        self,
        states: Any,
        *,
        observables: Observables | None = None,
        offsets: Any = None,
        engine: str = "auto",
    ) -> jax.Array:
        """Expectation values, shape `(B, T, observables)`.

        Args:
            states: An array `(B, 2**N)`, `ProductStates`, `DensityMatrices`, `MatrixProductStates` or
                `SymmetricStates`.
            observables: A `PauliSum`, a string such as "X0 Z1", a dict of strings and coefficients, or a
                list of these. By default, Z on each output.
            offsets: Added to U1's angles for each state, shape `(B, L, N + M, 3)`: data re-uploading.
            engine: "auto" takes the cheapest; see `explain`. "kernel" and "xla" hold state vectors, and "xla"
                also has forward and higher derivatives. "expansion" and "mps" scale to long chains.
        """
        return self._start(
            states, Measurement.of(observables, self.n_inputs, self.n_outputs), offsets, engine
        )

    def expect_truncated(
        self, states: Any, *, max_bond: int | None = None, observables: Observables | None = None
    ) -> tuple[jax.Array, jax.Array]:
        """`expect` on the matrix-product engine, and the weight that it cut from each state, shape `(B, T)`.

        Bonds follow the model's `tolerance`, up to `max_bond`.
        """
        states, measurement = (
            as_states(states, self.n_inputs),
            Measurement.of(observables, self.n_inputs, self.n_outputs),
        )
        if max_bond is None:
            engine_choice.choose(self, states, measurement.strings, "mps")
        else:
            check_count(max_bond, "max_bond")
            engine_choice.check_chain(self, states, measurement.strings)
        return _run_truncated(self, states, measurement, max_bond)

    def explain(self, states: Any, *, observables: Observables | None = None) -> str:
        """Which engine `expect` picks for these states, and what each would cost."""
        measurement = Measurement.of(observables, self.n_inputs, self.n_outputs)
        return engine_choice.explain(self, as_states(states, self.n_inputs), measurement.strings)

    def evolve(self, states: Any, *, offsets: Any = None, engine: str = "auto") -> jax.Array:
        """Final amplitudes, shape `(B, T, 2**(N + M))`, global phase included.

        `DensityMatrices` give final density matrices, shape `(B, T, 2**(N + M), 2**(N + M))`.
        `SymmetricStates` give amplitudes over Dicke states and outputs, shape `(B, T, (N + 1) * 2**M)`.
        """
        return self._start(states, None, offsets, engine)

    def probabilities(self, states: Any, *, offsets: Any = None, engine: str = "auto") -> jax.Array:
        """The chance of each bit string of inputs and outputs, shape `(B, T, 2**(N + M))`."""
        final = self.evolve(states, offsets=offsets, engine=engine)
        if final.ndim == 4:  # density matrices
            return final.diagonal(axis1=2, axis2=3).real
        return final.real**2 + final.imag**2

    def effective_operators(
        self, observables: Observables | None = None, *, engine: str = "auto"
    ) -> jax.Array:
        """Matrices W with `expect(psi)` equal to <psi|W|psi>, shape `(T, observables, 2**N, 2**N)`."""
        measurement = Measurement.of(observables, self.n_inputs, self.n_outputs)
        return _effective_operators(self._ready(), measurement, engines.choose(engine))

    def unitary(self, *, engine: str = "auto") -> jax.Array:
        """The evolution of inputs and outputs as matrices, shape `(T, 2**(N + M), 2**(N + M))`."""
        return _unitary(self._ready(), engines.choose(engine))

    def tie(self, **axes: str | Sequence[str]) -> "Perceptron":
        """Share parameters along axes. The first entry along each axis becomes the shared value.

        `angles="qubits"` makes every rotation global, and `angles="inputs"` leaves the outputs their own.
        `couplings` can be tied across "inputs" and "outputs", `detuning` and `drive` across "outputs", and
        all of these across "layers". `input_drive` can be tied across "inputs" and "layers".

        Examples:
            >>> Perceptron.random(4, n_layers=3).tie(couplings="layers").couplings.shape
            (1, 1, 4)
        """
        arrays, trainable = self._stored(), self.trainable()._stored()
        for name, across in axes.items():
            for label in [across] if isinstance(across, str) else across:
                if label not in _AXES[self._known(name)]:
                    raise ValueError(f"`{name}` can be tied across {list(_AXES[name])}, not {label!r}.")
                axis, kept = _AXES[name][label], np.array([0])
                if (name, label) == ("angles", "inputs") and (length := arrays[name].shape[axis]) > 1:
                    kept = np.r_[0, length - self.n_outputs : length]
                arrays[name], trainable[name] = (each[name].take(kept, axis) for each in (arrays, trainable))
        return replace(self, **arrays)._with_trainable(trainable)

    def freeze(self, *names: str, **masks: Any) -> "Perceptron":
        """Give whole parameters, or the entries where a mask is true, a zero gradient and no updates.

        Examples:
            >>> model = Perceptron.random(2).freeze("taus", couplings=[True, False])
            >>> model.trainable().couplings.tolist()
            [[[False, True]]]
        """
        trainable = self.trainable()._stored()
        for name, mask in {**masks, **dict.fromkeys(names, True)}.items():
            shape = trainable[self._known(name)].shape
            try:
                trainable[name] = trainable[name] & ~np.broadcast_to(np.asarray(mask, bool), shape)
            except ValueError:
                raise ValueError(
                    f"The mask for `{name}` must broadcast to {shape}, got {np.shape(mask)}."
                ) from None
        return self._with_trainable(trainable)

    def unfreeze(self, *names: str) -> "Perceptron":
        """Make the named parameters trainable again; with no name, all of them."""
        thawed = {self._known(name) for name in names or self._stored()}
        return replace(self, frozen=tuple(entry for entry in self.frozen if entry[0] not in thawed))

    def trainable(self) -> "Perceptron":
        """A pytree like this one that is true where an entry is not frozen."""
        masks: dict[str, Any] = {name: np.ones(array.shape, bool) for name, array in self._stored().items()}
        for name, mask in self.frozen:
            masks[name] &= ~np.frombuffer(mask, bool).reshape(masks[name].shape) if mask else False
        return replace(self, **masks)

    def arrays(self) -> dict[str, Any]:
        """The arguments of `from_arrays` that give the same dynamics, with tied values repeated."""
        arrays, trainable = self._stored(), self.trainable()._stored()
        for name, _ in self.frozen:
            arrays[name] = jnp.where(trainable[name], arrays[name], jax.lax.stop_gradient(arrays[name]))
        if (length := self.angles.shape[2]) not in (1, self.n_inputs + self.n_outputs):
            arrays["angles"] = arrays["angles"][:, :, np.r_[[0] * self.n_inputs, 1:length]]
        return {name: jnp.broadcast_to(arrays[name], shape) for name, shape in self._full_shapes().items()}

    def program(self, offsets: jax.Array | None = None) -> Program:
        """The operations that the engines run."""
        self.check_shapes()
        if self.input_drive is None:
            arrays = self.arrays()
            return lowering.exact(*lowering.rotations(arrays["angles"], offsets), lowering.pulse(arrays))
        ready = self._with_steps()._checked()
        return lowering.driven(ready.arrays(), offsets).split(ready.steps).program(self.n_outputs)

    def steps_needed(self) -> jax.Array | None:
        return None if self.input_drive is None else _steps_needed(self)

    def check_shapes(self) -> None:
        """Raise `ValueError` unless each parameter has its full shape, or one that `tie` makes."""
        for name, full in self._full_shapes().items():
            shape = getattr(self, name).shape
            allowed = [
                {length, 1} if axis in _AXES[name].values() else {length} for axis, length in enumerate(full)
            ]
            if name == "angles":
                allowed[2].add(1 + self.n_outputs)
            if len(shape) != len(full) or not all(map(set.__contains__, allowed, shape)) or 0 in shape:
                raise ValueError(
                    f"`{name}` has shape {shape}, which is neither {full} nor a tied form of it."
                )

    def check_offsets(self, offsets: Any, states: States) -> jax.Array | None:
        """`offsets` as an array, if they fit the model and the states."""
        if offsets is None:
            return None
        offsets, shape = (
            as_real(offsets, "offsets"),
            (len(states), self.n_layers, self.n_inputs + self.n_outputs, 3),
        )
        if offsets.shape != shape:
            raise ValueError(f"`offsets` must have shape {shape}, got {offsets.shape}.")
        if isinstance(states, DensityMatrices | SymmetricStates):
            raise ValueError(f"`offsets` do not go with `{type(states).__name__}`.")
        return offsets

    def _ready(self) -> "Perceptron":
        return self if self.input_drive is None else self._with_steps()

    def _start(self, states: Any, measurement: Measurement | None, offsets: Any, engine: str) -> jax.Array:
        states = as_states(states, self.n_inputs, guard=False)
        offsets = self.check_offsets(offsets, states)
        engine = self._engine_for(states, measurement, engine)
        return _run(self._ready(), states, measurement, offsets, engine, is_traced(states))

    def _known(self, name: str) -> str:
        if name not in self._stored():
            raise ValueError(
                f"There is no parameter {name!r}. The parameters are {', '.join(self._stored())}."
            )
        return name

    def _engine_for(self, states: States, measurement: Measurement | None, name: str) -> str:
        symmetric = isinstance(states, SymmetricStates)
        if symmetric and (self.couplings.shape[2] > 1 or self.angles.shape[2] > 1 + self.n_outputs):
            raise ValueError(
                '`SymmetricStates` need equal inputs: use `model.tie(angles="inputs", couplings="inputs")`.'
            )
        if measurement is None:
            return engines.choose(name, symmetric)
        return engine_choice.choose(self, states, measurement.strings, name)

    def _stored(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in PARAMETERS if getattr(self, name) is not None}

    def _full_shapes(self) -> dict[str, tuple[int, ...]]:
        fields = self.n_layers, self.n_outputs
        angles = self.n_layers, 2, self.n_inputs + self.n_outputs, 3
        shapes = (
            angles,
            (*fields, self.n_inputs),
            fields,
            fields,
            (self.taus.size,),
            (self.n_layers, self.n_inputs),
        )
        return dict(zip(self._stored(), shapes, strict=False))

    def _with_trainable(self, trainable: dict[str, np.ndarray]) -> "Perceptron":
        frozen = tuple(
            (name, (~mask).tobytes() * bool(mask.any())) for name, mask in trainable.items() if not mask.all()
        )
        return replace(self, frozen=frozen)


@jit
def _steps_needed(model: Perceptron) -> jax.Array:
    return lowering.driven(model.arrays(), None).steps_needed(model.tolerance)


@partial(jit, static_argnames=("engine", "guard"))
def _run(
    model: Perceptron, states: States, measurement: Measurement | None, offsets: Any, engine: str, guard: bool
) -> jax.Array:
    if guard:  # on the smallest input of the engine: it is copied, and a gradient needs no output
        model = replace(model, taus=guard_traced(model.taus, states))
    if measurement is None:
        return running.evolve(model.program(offsets), states, engine)
    program = model.program(offsets)
    if engine == "mps":
        return running.expect_truncated(program, states, measurement, model.tolerance)[0]
    if engine == "expansion":
        assert isinstance(states, ProductStates)
        return running.expect_expanded(program, states, measurement, model.tolerance)
    return running.expect(program, states, measurement, engine)


@partial(jit, static_argnames="max_bond")
def _run_truncated(
    model: Perceptron, states: States, measurement: Measurement, max_bond: int | None
) -> tuple[jax.Array, jax.Array]:
    return running.expect_truncated(model.program(), states, measurement, model.tolerance, max_bond)


@partial(jit, static_argnames="engine")
def _effective_operators(model: Perceptron, measurement: Measurement, engine: str) -> jax.Array:
    return running.effective_operators(model.program(), measurement, engine)


@partial(jit, static_argnames="engine")
def _unitary(model: Perceptron, engine: str) -> jax.Array:
    return running.unitary(model.program(), engine)
