"""Refuse work that cannot fit in memory before starting it."""

import psutil

_UNITS = ("bytes", "kB", "MB", "GB", "TB", "PB", "EB")
_ALWAYS_FITS = 1 << 26  # asking the system takes longer than a small job


class TooLargeError(MemoryError, ValueError):
    """A job needs more memory than is free."""


def fits(needed: int) -> bool:
    return needed <= _ALWAYS_FITS or needed <= psutil.virtual_memory().available


def check_fits(needed: int, what: str, way_out: str, available: int | None = None) -> None:
    """Raise `TooLargeError` unless `needed` bytes fit in `available`: by default, the free memory."""
    if needed <= _ALWAYS_FITS:
        return
    if available is None:
        available = psutil.virtual_memory().available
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
