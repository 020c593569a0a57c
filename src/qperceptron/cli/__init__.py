"""The command line. Commands import the library only when they run, so that help is quick."""

import atexit
import gc
import io
import logging
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from qperceptron.cli.interrupts import stopping_promptly

if TYPE_CHECKING:
    from qperceptron.cli.measured import Results

app = typer.Typer(
    help="Train quantum perceptrons on states, measured shots or tables, and export them to atoms.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_BY_DATA = "follows the data"
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file written by `train`.")]
_FILES = "Tables, arrays or JSON shots, or - for standard input. NAME=FILE labels a file's rows NAME."
DataFiles = Annotated[list[str], Argument(metavar="DATA...", help=_FILES)]
Tool = Annotated[
    str | None, Option(help="braket, pulser or qiskit: what wrote counts by bit string.", show_default=False)
]
Measured = Annotated[
    bool, Option("--measured", help="The files that follow are results of exported programs, in any order.")
]
Programs = Annotated[
    Path | None,
    Option(metavar="DIR", help="With --measured, the folder that `export` wrote.", show_default="export"),
]
Device = Annotated[
    str | None,
    Option(help="aquila, analog, weighted-analog, digital-analog, or a device file.", show_default=False),
]
Label = Annotated[
    str | None,
    Option(help="A table's label column, by name or number.", show_default="one called label, else the last"),
]
Roles = Annotated[
    list[str] | None,
    Option(
        "--role",
        metavar="COLUMN=ROLE",
        help="Make a column a feature, category, bit string or weight, or ignored; repeat for several.",
        show_default=_BY_DATA,
    ),
]
Header = Annotated[
    bool | None,
    Option("--header/--no-header", help="Whether tables name their columns.", show_default=_BY_DATA),
]
KeepDefects = Annotated[bool, Option("--keep-defects", help="Keep wrongly loaded shots; an empty site is 0.")]
ProjectStates = Annotated[
    bool, Option("--project-states", help="Take the nearest valid states to rounded or measured ones.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
_EXPERIMENTS = (
    "activation, universality, tangent-kernel, scrambling, overlap, energy, witness, metrology, phases, "
    "entanglement, invariant-entanglement, approximation, rydberg, driven-inputs, flip-flop, scaling."
)
_EXPORT_FOLDER = Path("export")
_RESULTS_FOLLOW = "\0"  # no file has this name


class _DataThenResults(TyperCommand):
    """Marks where `--measured` stood among the files, which the parser would forget."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--measured" in args:
            args.insert(args.index("--measured") + 1, _RESULTS_FOLLOW)
        return super().parse_args(ctx, args)


def _results(paths: list[str] | None, programs: Path | None, tool: str | None) -> "Results | None":
    from qperceptron.cli.measured import Results

    if paths is None and programs is not None:
        raise ValueError("--programs goes only with --measured.")
    return None if paths is None else Results(paths, programs or _EXPORT_FOLDER, tool)


def _pairs(arguments: list[str], usage: str) -> dict[str, str]:
    if wrong := [argument for argument in arguments if "=" not in argument]:
        raise ValueError(f"Write {usage}, not {wrong[0]!r}.")
    return dict(argument.rpartition("=")[::2] for argument in arguments)


def _roles(arguments: list[str] | None) -> dict[str, str]:
    return _pairs(arguments or [], "--role COLUMN=ROLE")


def _class_weights(arguments: list[str]) -> str | dict[str, float]:
    if arguments == ["balanced"]:
        return "balanced"
    pairs = _pairs(arguments, "--class-weight balanced, or --class-weight LABEL=WEIGHT")
    return {label: float(weight) for label, weight in pairs.items()}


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
    data: DataFiles,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    encoding: Annotated[
        str, Option(help="bits, states, features, angle, amplitude, or auto to tell from the data.")
    ] = "auto",
    task: Annotated[
        str, Option(help="classification, regression, or auto to tell from the labels.")
    ] = "auto",
    label: Label = None,
    role: Roles = None,
    header: Header = None,
    tool: Tool = None,
    keep_defects: KeepDefects = False,
    project_states: ProjectStates = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write plots, baselines and an unentangled control.")
    ] = None,
    test_fraction: Annotated[
        float | None,
        Option(min=0, max=0.9, help="The share of rows held out, without test arrays.", show_default="0.2"),
    ] = None,
    cv: Annotated[
        int | None,
        Option(min=2, metavar="K", help="Score by K-fold cross-validation, and train on all rows."),
    ] = None,
    refit: Annotated[bool, Option("--refit", help="After scoring, train again on all rows.")] = False,
    class_weight: Annotated[
        list[str] | None, Option(help="balanced, or LABEL=WEIGHT; repeat for several.", show_default=False)
    ] = None,
    layers: Annotated[int | None, Option(min=1, help="Number of layers.", show_default=_BY_DATA)] = None,
    outputs: Annotated[
        int | None, Option(min=1, help="Number of output qubits.", show_default=_BY_DATA)
    ] = None,
    qubits: Annotated[
        int | None, Option(min=1, help="Input qubits, for features.", show_default=_BY_DATA)
    ] = None,
    measure: Annotated[
        str | None, Option(help="outputs, qubits or probabilities.", show_default=_BY_DATA)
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
        int | None,
        Option(min=1, help="Epochs without a better validation loss before stopping.", show_default="20"),
    ] = None,
    reservoir: Annotated[bool, Option("--reservoir", help="Train only the readout, in closed form.")] = False,
    shots: Annotated[int | None, Option(min=1, help="Train with this many shots for each circuit.")] = None,
    gradient: Annotated[
        str | None, Option(help="exact, shift or spsa.", show_default="shift with --shots")
    ] = None,
    device: Device = None,
    route: Annotated[str, Option(help="On a device: native, bits, shelving or auto.")] = "auto",
    noise: Annotated[bool, Option(help="Train against the device's noise.")] = True,
    checkpoint: Annotated[Path | None, Option(help="A file from which an interrupted run resumes.")] = None,
    precision: Annotated[str, Option(help="double or single.")] = "double",
    seed: Annotated[int, Option(min=0, help="Seeds the split, the starting point and the batches.")] = 0,
    as_json: Json = False,
) -> None:
    """Train a model, save it, and print its held-out score beside classical baselines."""
    from qperceptron.cli import inputs, training

    if patience and not validation_fraction:
        raise ValueError("--patience would have no effect: it needs a --validation-fraction.")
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
        "class_weight": _class_weights(class_weight or []),
        "precision": precision,
        "n_qubits": qubits,
        "measure": measure,
        "reservoir": reservoir,
        "shots": shots,
        "gradient": gradient,
        "device": device,
        "route": route,
        "noise": None if noise else False,
        "checkpoint": checkpoint,
        "random_state": seed,
    }
    if patience:
        settings["patience"] = patience
    request = inputs.Request(
        data,
        label,
        tool,
        _roles(role),
        header,
        keep_defects,
        project_states,
        encoding,
        task,
        test_fraction,
        seed,
    )
    training.train(request, settings, training.Outputs(output, report, as_json, cv, refit))


@app.command()
def predict(
    model: Model,
    data: DataFiles,
    label: Label = None,
    role: Roles = None,
    header: Header = None,
    tool: Tool = None,
    keep_defects: KeepDefects = False,
    project_states: ProjectStates = False,
    measured: Measured = False,
    programs: Programs = None,
) -> None:
    """Write each row's prediction, and any class probabilities, to standard output as CSV."""
    from qperceptron.cli import commands, inputs

    request = inputs.Request(data, label, tool, _roles(role), header, keep_defects, project_states)
    commands.predict(model, request, _results(data if measured else None, programs, tool))


@app.command(cls=_DataThenResults)
def evaluate(
    model: Model,
    data: DataFiles,
    label: Label = None,
    role: Roles = None,
    header: Header = None,
    tool: Tool = None,
    keep_defects: KeepDefects = False,
    project_states: ProjectStates = False,
    measured: Measured = False,
    programs: Programs = None,
    as_json: Json = False,
) -> None:
    """Print a model's accuracy, or its R2, on labelled data: simulated, or from `--measured RESULTS...`."""
    from qperceptron.cli import commands, inputs

    paths = None
    if measured or _RESULTS_FOLLOW in data:
        split = data.index(_RESULTS_FOLLOW) if _RESULTS_FOLLOW in data else 0
        data, paths = data[:split], data[split + 1 :]
        if not data or not paths:
            raise ValueError("Give the labelled rows, then the results: MODEL DATA --measured RESULTS...")
    request = inputs.Request(data, label, tool, _roles(role), header, keep_defects, project_states)
    commands.evaluate(model, request, as_json, _results(paths, programs, tool))


@app.command()
def export(
    model: Model,
    data: Annotated[
        list[str] | None,
        Argument(metavar="[DATA...]", help="The rows to run.", show_default="all strings of up to 6 bits"),
    ] = None,
    target: Annotated[
        str | None, Option(help="braket, pulser, qasm or braket-qasm.", show_default="the device's")
    ] = None,
    device: Device = None,
    output: Annotated[
        Path, Option("--output", "--out", "-o", metavar="DIR", help="A new folder.")
    ] = _EXPORT_FOLDER,
    tolerance: Annotated[
        float, Option(help="Refuse if a compiled <Z> is further from the ideal one.")
    ] = 0.05,
    label: Label = None,
    role: Roles = None,
    header: Header = None,
    tool: Tool = None,
    keep_defects: KeepDefects = False,
    project_states: ProjectStates = False,
) -> None:
    """Write the rows' programs and a manifest, with a picture, and the ideal, compiled and noisy outputs."""
    from qperceptron.cli import commands, inputs

    request = inputs.Request(data or [], label, tool, _roles(role), header, keep_defects, project_states)
    commands.export(model, request, target, device, output, tolerance)


@app.command()
def sweep(
    plan: Annotated[
        Path, Argument(metavar="FILE.toml", help="The data, the grid of settings and the seeds.")
    ],
    output: Annotated[
        Path | None,
        Option("--output", "--out", "-o", help="The table of results.", show_default="FILE.results.csv"),
    ] = None,
    jobs: Annotated[
        int | None, Option(min=1, help="Local processes.", show_default="one for each core")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")
    ] = None,
) -> None:
    """Train a grid of settings and seeds, with one row of results for each. Finished runs are skipped."""
    from qperceptron.cli.sweep import sweep

    sweep(plan, output or plan.with_suffix(".results.csv"), jobs, scheduler)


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
    # Imports make very many objects that last, and scanning them for cycles is slow.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    logging.getLogger("jax._src.callback").disabled = True  # it repeats an error as a traceback
    try:
        with stopping_promptly(), warnings.catch_warnings():
            # The commands give these as notes.
            warnings.filterwarnings("ignore", ".*(empty cell|outside the training range)")
            app(prog_name="qperceptron")
    except (ValueError, OSError, MemoryError) as error:
        named = isinstance(error, OSError) and error.filename is not None
        message = f"{error.filename}: {error.strerror}." if named else str(error) or "Out of memory."  # type: ignore[union-attr]
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(1)
