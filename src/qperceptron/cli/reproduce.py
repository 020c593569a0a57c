"""`reproduce`."""

import time
from pathlib import Path

from qperceptron import experiments
from qperceptron.cli.output import note, print_table


def reproduce(names: list[str], out: Path) -> None:
    experiments.check_names(names)
    chosen, done = dict.fromkeys(names or experiments.EXPERIMENTS), {}
    if not names:
        experiments.check_report(out)
    for name in chosen:
        experiments.check_folder(out / name, experiments.FIGURES[name])
    for name in chosen:
        note(f"Running {name} ...")
        start = time.perf_counter()
        done[name] = results = experiments.reproduce(name, out)
        print_table(experiments.CLAIM_HEADER, (claim.cells() for claim in results.claims))
        for text in results.notes:
            print(text)
        note(f"Wrote {out / name} in {time.perf_counter() - start:.0f} s.")
    if not names:
        note(f"Wrote {experiments.write_report(done, out)}.")
