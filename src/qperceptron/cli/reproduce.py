"""`reproduce`."""

from pathlib import Path

from qperceptron import experiments
from qperceptron.cli.output import note, print_table


def reproduce(names: list[str], out: Path) -> None:
    experiments.check_names(names)
    for name in dict.fromkeys(names or experiments.EXPERIMENTS):
        note(f"Running {name} ...")
        results = experiments.reproduce(name, out)
        print_table(
            ["Claim", "Paper", "Ours", "Target", "Met"],
            (
                (c.name, c.paper, f"{c.ours:.4g}", f"{c.target:g}", "yes" if c.met else "NO")
                for c in results.claims
            ),
        )
        print(*results.notes, sep="\n")
        note(f"Wrote results.json and {', '.join(results.figures)} to {out / name}.")
