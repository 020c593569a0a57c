"""The command line. Commands import the library only when they run, so that help is quick."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer(
    help="Train quantum perceptrons on states or measured shots, and apply them to new data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Model = Annotated[Path, Argument(metavar="MODEL", help="A model file written by `train`.")]
DataFile = Annotated[Path, Argument(metavar="DATA", help="An .npz file or a CSV table.")]
Label = Annotated[
    str | None,
    Option(
        help="A table's label column, by name or number.", show_default="label, class, target, y, or the last"
    ),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
_EXPERIMENTS = (
    "activation, universality, tangent-kernel, scrambling, overlap, energy, witness, metrology, phases, "
    "entanglement, invariant-entanglement, approximation."
)
_BY_DATA = "follows the data"


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("qperceptron"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def train(
    data: Annotated[
        list[Path], Argument(metavar="DATA...", help=".npz files or CSV tables; their rows are joined.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    encoding: Annotated[str, Option(help="bits, states, or auto to tell from the data.")] = "auto",
    label: Label = None,
    test_fraction: Annotated[
        float, Option(min=0, max=0.9, help="The share of rows held out, if the data has no test arrays.")
    ] = 0.2,
    layers: Annotated[int | None, Option(min=1, help="Number of layers.", show_default=_BY_DATA)] = None,
    outputs: Annotated[
        int | None, Option(min=1, help="Number of output qubits.", show_default=_BY_DATA)
    ] = None,
    tau: Annotated[
        list[float] | None, Option(help="An evolution time in us; repeat for several.", show_default=_BY_DATA)
    ] = None,
    readout: Annotated[str, Option(help="softmax, tanh or softsign.")] = "softmax",
    optimizer: Annotated[str, Option(help="adam, adagrad or sgd.")] = "adam",
    learning_rate: Annotated[
        float | None, Option(help="The first step's rate.", show_default="by optimizer")
    ] = None,
    weight_decay: Annotated[
        float | None, Option(min=0, help="Regularisation.", show_default=_BY_DATA)
    ] = None,
    epochs: Annotated[int | None, Option(min=1, help="Passes over the data.", show_default=_BY_DATA)] = None,
    batch_size: Annotated[
        int | None, Option(min=1, help="Most rows in a step.", show_default=_BY_DATA)
    ] = None,
    validation_fraction: Annotated[
        float, Option(min=0, max=0.9, help="The share of training rows that decide when to stop early.")
    ] = 0.0,
    patience: Annotated[
        int, Option(min=1, help="Epochs without a better validation loss before stopping.")
    ] = 20,
    precision: Annotated[str, Option(help="double or single.")] = "double",
    seed: Annotated[int, Option(min=0, help="Seeds the split, the starting point and the batches.")] = 0,
    as_json: Json = False,
) -> None:
    """Train a classifier, save it, and print its held-out accuracy beside classical baselines."""
    from qperceptron.cli import commands

    settings = {
        "n_layers": layers,
        "n_outputs": outputs,
        "taus": tau,
        "readout": readout,
        "optimizer": optimizer,
        "learning_rate": learning_rate,
        "weight_decay": weight_decay,
        "epochs": epochs,
        "batch_size": batch_size,
        "validation_fraction": validation_fraction,
        "patience": patience,
        "precision": precision,
    }
    commands.train(data, output, encoding, label, test_fraction, seed, settings, as_json)


@app.command()
def predict(model: Model, data: DataFile, label: Label = None) -> None:
    """Write each row's predicted label and class probabilities to standard output, as CSV."""
    from qperceptron.cli import commands

    commands.predict(model, data, label)


@app.command()
def evaluate(model: Model, data: DataFile, label: Label = None, as_json: Json = False) -> None:
    """Print a model's accuracy on labelled data."""
    from qperceptron.cli import commands

    commands.evaluate(model, data, label, as_json)


@app.command()
def reproduce(
    names: Annotated[
        list[str] | None,
        Argument(metavar="[NAME...]", help=_EXPERIMENTS, show_default="all, with an HTML report"),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Figures and results.json go to DIR/NAME.")] = Path(
        "results"
    ),
) -> None:
    """Run the papers' experiments, and compare their claims with what comes out."""
    from qperceptron.cli.reproduce import reproduce

    reproduce(names or [], out)


@app.command()
def example(
    output: Annotated[Path, Argument(metavar="FILE.npz", help="The file to write.")],
) -> None:
    """Write example data for `train`: noisy states of 8 atoms in the Z2, Z3 and Z4 phases."""
    from qperceptron.cli import commands

    commands.example(output)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # what `predict` writes, the table reader must read
    try:
        app(prog_name="qperceptron")
    except (ValueError, OSError, MemoryError) as error:
        named = isinstance(error, OSError) and error.filename is not None
        message = f"{error.filename}: {error.strerror}." if named else str(error) or "Out of memory."  # type: ignore[union-attr]
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(1)
