"""Fit many estimators on the same data, on local processes or on a Dask cluster."""

import os
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import suppress
from threading import Thread
from typing import Any

import joblib
import psutil

from qperceptron import devices
from qperceptron.extras import require

_CONNECT_SECONDS = 10
_WATCH_SECONDS = 0.2


def fit_and_score(name: str, estimator: Any, arrays: tuple[Any, ...]) -> tuple[str, dict[str, Any]]:
    """Results to six digits, which is as far as they agree between machines. A refusal is a result too."""
    devices.share_card()
    X_train, y_train, X_test, y_test = arrays
    try:
        estimator.fit(X_train, y_train)
        numbers = {
            "test_score": estimator.score(X_test, y_test),
            "train_score": estimator.score(X_train, y_train),
        }
    except Exception as error:  # one run must not end the others
        return name, {"error": " ".join(str(error).split()) or type(error).__name__}
    if len(estimator.loss_curve_):
        numbers["loss"] = estimator.loss_curve_[-1]
    rounded = {key: float(f"{value:.6g}") for key, value in numbers.items()}
    return name, {"metric": "accuracy" if hasattr(estimator, "classes_") else "r2", **rounded}


def _end_with(parent: int) -> None:
    """The workers of a killed sweep would train on, for nobody."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_WATCH_SECONDS)
        os._exit(1)

    Thread(target=watch, daemon=True).start()


def run(
    estimators: dict[str, Any], arrays: tuple[Any, ...], *, jobs: int | None, scheduler: str | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each estimator's name and results, as it finishes. `arrays` are those of `fit_and_score`."""
    if not estimators:
        return
    if scheduler is None:
        parallel = joblib.Parallel(
            min(jobs or joblib.cpu_count(), len(estimators)),
            return_as="generator_unordered",
            batch_size=1,
            initializer=_end_with,
            initargs=(os.getpid(),),
        )
        try:
            yield from parallel(joblib.delayed(fit_and_score)(*each, arrays) for each in estimators.items())
        except BrokenExecutor:
            raise OSError(
                "A worker process was killed, perhaps for its memory. Run again, with fewer --jobs."
            ) from None
        return
    distributed = require("distributed", "cluster")
    with distributed.Client(scheduler, timeout=_CONNECT_SECONDS) as client:
        # Scattered data would die with its worker. As a task, the scheduler can make it again.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = client.submit(tuple, arrays, pure=False)
        futures = {
            client.submit(fit_and_score, *each, shared, pure=False): each[0] for each in estimators.items()
        }
        for future in distributed.as_completed(futures):
            try:
                yield future.result()
            except distributed.KilledWorker:
                yield futures[future], {"error": "Every worker that tried this run was killed."}
            except CancelledError:
                raise OSError(
                    f"The scheduler {scheduler} was lost. Run again: finished runs are kept."
                ) from None
