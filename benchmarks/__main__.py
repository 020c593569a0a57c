"""Time the library beside its peers, and measure its accuracy. Run it on an idle machine.

python benchmarks [SUITE[.PART] ...] [--rounds 3] [--data DIR]
"""

import argparse
from importlib import import_module
from pathlib import Path

SUITES = ("steps", "features", "rings", "chains", "tables", "hardware", "gpu")


def main():
    parser = argparse.ArgumentParser(prog="python benchmarks", description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="*", default=SUITES, help=f"of {', '.join(SUITES)}; or SUITE.PART")
    parser.add_argument("--rounds", type=int, default=3, help="fresh processes for each contender")
    parser.add_argument("--data", type=Path, help="public data; without it, the parts that need it skip")
    parser.add_argument("--shapes", nargs="+", help="for `steps`: names, or five numbers like 10,3,2,1,37")
    options = parser.parse_args()
    for name in options.suites:
        suite, _, chosen = name.partition(".")
        if suite not in SUITES:
            parser.error(f"there is no suite {suite!r}")
        parts = {part.__name__: part for part in import_module(suite).PARTS}
        if chosen and chosen not in parts:
            parser.error(f"the parts of {suite} are {', '.join(parts)}")
        for part in [parts[chosen]] if chosen else parts.values():
            part(options)


if __name__ == "__main__":
    main()
