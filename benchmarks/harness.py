"""Timing in fresh processes, and tables in Markdown."""

import multiprocessing
import re
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Timing(NamedTuple):
    first: float  # seconds, with building and compiling
    later: float  # the median of the calls after it
    peak: float  # MB, of the whole process
    result: Any


def peak_mb(who=resource.RUSAGE_SELF):
    if who == resource.RUSAGE_SELF and sys.platform == "linux":  # there, `ru_maxrss` starts at the parent's
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def time_calls(build, *arguments, seconds=1.0, least=2):
    """`build(*arguments)` returns the function to time. It is repeated `least` times, and for `seconds`."""
    times, start = [], time.perf_counter()
    function = build(*arguments)
    while len(times) <= least or sum(times[1:]) < seconds:
        result = function()
        times.append(time.perf_counter() - start)
        start = time.perf_counter()
    return Timing(times[0], float(np.median(times[1:])), peak_mb(), result)


def in_new_process(function, *arguments, **options):
    """So that its first call and its peak memory are its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()


def race(contenders, rounds, **options):
    """The median `Timing` of each `(build, *arguments)`. Rounds alternate, so that drift hits all alike."""
    runs = [[in_new_process(time_calls, *each, **options) for each in contenders] for _ in range(rounds)]
    return [
        Timing(*np.median([timing[:3] for timing in own], 0), own[0].result)
        for own in zip(*runs, strict=True)
    ]


def header(title, *names):
    print(f"\n{title}\n")
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def digits(value):
    """Three significant digits, without an exponent."""
    return np.format_float_positional(value, 3, fractional=False, trim="-")
