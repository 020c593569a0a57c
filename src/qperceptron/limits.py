"""Refuse work that cannot fit in memory before starting it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_UNITS = ("bytes", "kB", "MB", "GB", "TB", "PB", "EB")
_ALWAYS_FITS = 1 << 26  # asking the system takes longer than a small job
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# In versions 2 and 1: the limit, the use, and the part of that which only caches files.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "{}_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_{}_file"),
}


class TooLargeError(MemoryError, ValueError):
    """A job needs more memory than is free."""


def free_memory() -> int:
    """The bytes left on the machine, under `ulimit`, and in a container or a cluster's job."""
    return max(0, min([psutil.virtual_memory().available, *_below_ulimits(), *_below_cgroups()]))


def _below_ulimits() -> Iterator[int]:
    process = psutil.Process()
    for name, used in (("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")) if psutil.LINUX else ():
        if (limit := process.rlimit(getattr(psutil, name))[0]) != psutil.RLIM_INFINITY:
            yield limit - getattr(process.memory_info(), used)


def _below_cgroups() -> Iterator[int]:
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        for group in Path(path), *Path(path).parents:
            with suppress(OSError, ValueError):  # a level that is not mounted, or whose limit is "max"
                folder = _CGROUPS / controller / group.relative_to("/")
                limit, used, cache = _CGROUP_FILES[controller]
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                spare = int((folder / limit).read_text()) - int((folder / used).read_text())
                yield spare + sum(int(counts.get(cache.format(kind), 0)) for kind in ("active", "inactive"))


def fits(needed: int) -> bool:
    return needed <= _ALWAYS_FITS or needed <= free_memory()


def check_fits(needed: int, what: str, way_out: str, available: int | None = None) -> None:
    """Raise `TooLargeError` unless `needed` bytes fit in `available`: by default, the free memory."""
    if needed <= _ALWAYS_FITS:
        return
    if available is None:
        available = free_memory()
    if needed > available:
        raise TooLargeError(
            f"{what} would need {describe_size(needed)} of memory, but {describe_size(available)} is free. "
            f"{way_out}"
        )


def describe_size(count: int) -> str:
    if count >= 1000 ** len(_UNITS):
        return f"about 2^{count.bit_length() - 1} bytes"
    power = (len(str(count)) - 1) // 3
    return f"{count / 1000**power:.3g} {_UNITS[power]}"
