"""How long a training will take, said early and in whole lines, which a log file keeps."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Timer

LONG_SECONDS = 60.0  # of a shorter training, nothing is said
SLOW_START_SECONDS = 15.0
_SAMPLE_SECONDS = 2.0  # of steps, before the first estimate
_SECONDS_BETWEEN_ESTIMATES = 600.0

_logger = logging.getLogger("qperceptron")


class Forecast:
    """It times the steps of a run, of which `n_steps` remain. The first compiles, so it does not count."""

    def __init__(self, n_steps: int, is_verbose: bool) -> None:
        self._n_steps, self._is_verbose = n_steps, is_verbose
        self._n_done, self._seconds, self._due = 0, 0.0, _SAMPLE_SECONDS

    @contextmanager
    def step(self) -> Iterator[None]:
        start = time.monotonic()
        if self._n_done:
            yield
            self._seconds += time.monotonic() - start
        else:
            with self._explaining_a_wait():
                yield
        self._n_done += 1
        if self._seconds >= self._due:
            self._due = self._seconds + _SECONDS_BETWEEN_ESTIMATES
            each, n_left = self._seconds / max(self._n_done - 1, 1), self._n_steps - self._n_done
            if each * n_left >= LONG_SECONDS:
                _logger.warning(
                    f"Estimated time left: about {_describe(each * n_left)}, for {n_left:,} steps of "
                    f"{each:.2g} s. Fewer epochs, layers or qubits are quicker."
                )

    @contextmanager
    def _explaining_a_wait(self) -> Iterator[None]:
        wait = SLOW_START_SECONDS if self._is_verbose else LONG_SECONDS
        message = (
            f"The first of {self._n_steps:,} steps is not done after {wait:.0f} s. Unless it is only "
            f"compiling, the estimated time is over {_describe(wait * self._n_steps)}. The second will tell."
        )
        timer = Timer(wait, _logger.warning, [message])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()


def _describe(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:,.1f} hours"
