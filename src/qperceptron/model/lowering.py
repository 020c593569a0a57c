"""From a perceptron's arrays, as `Perceptron.arrays` gives them, to the operations of a program."""

import jax
import jax.numpy as jnp

from qperceptron.engines import gates
from qperceptron.engines.program import ConditionalRotation, Operation, Program, Rotation
from qperceptron.model.splitting import Pulses

Arrays = dict[str, jax.Array]


def rotations(angles: jax.Array, offsets: jax.Array | None = None) -> tuple[jax.Array, jax.Array]:
    """The gates U1 and U2, each of shape `(layers, states or 1, qubits, 4)`."""
    if offsets is None:
        first, second = jnp.unstack(gates.from_euler(angles[:, None]), axis=2)
        return first, second
    return gates.from_euler(angles[:, None, 0] + offsets.swapaxes(0, 1)), gates.from_euler(angles[:, None, 1])


def pulse(arrays: Arrays) -> ConditionalRotation:
    """Every layer's pulse, without the input drive."""
    _, n_outputs, n_inputs = arrays["couplings"].shape
    return ConditionalRotation(
        arrays["couplings"][:, None, None],
        arrays["detuning"][:, None, None],
        arrays["drive"][:, None, None],
        arrays["taus"][None, None],
        controls=tuple(range(n_inputs)),
        targets=tuple(range(n_inputs, n_inputs + n_outputs)),
    )


def exact(first: jax.Array, second: jax.Array, pulse: ConditionalRotation, *more: Operation) -> Program:
    """Layers of a pulse and `more` between two gates. Each layer's U2 is merged into the next one's U1."""
    merged = jnp.concatenate([first[:1], gates.compose(first[1:], second[:-1])])
    blocks = (Rotation(merged[:, :, None]), pulse, *more), (Rotation(second[-1:, :, None]),)
    return Program(blocks, len(pulse.controls), len(pulse.targets))


def driven(arrays: Arrays, offsets: jax.Array | None) -> Pulses:
    """The layers of a perceptron with any input drive, ready for splitting."""
    n_layers, n_outputs, n_inputs = arrays["couplings"].shape
    input_drive = arrays.get("input_drive", jnp.zeros_like(arrays["couplings"][:, 0]))
    x = jnp.concatenate([input_drive / 2, arrays["drive"]], 1)
    z = jnp.pad(-arrays["detuning"], ((0, 0), (n_inputs, 0)))
    return Pulses(
        *rotations(arrays["angles"], offsets),
        fields=jnp.stack([x, jnp.zeros_like(x), z], -1),
        energies=arrays["couplings"].reshape(n_layers, 1, -1),
        taus=arrays["taus"],
        terms=tuple((i, n_inputs + m) for m in range(n_outputs) for i in range(n_inputs)),
    )
