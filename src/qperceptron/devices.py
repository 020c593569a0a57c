"""Where a computation runs, on a machine that has a card: a GPU, or another of JAX's accelerators.

Compiling for a card and waiting for it cost more than a small job does. So each of the library's own compiled
calls is first traced for the CPU, with the card on offer. An engine that would gain from the card claims it.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

import jax

# Set by the command line, whose process runs one job. It then need not start a card that it will not use.
ONLY_JOB = ContextVar("only_job", default=False)

_card_is_on_offer = ContextVar("card_is_on_offer", default=False)


def on_card() -> bool:
    """Whether JAX would put a new computation on a card."""
    chosen = jax.default_device.value
    if chosen is None:
        return jax.default_backend() != "cpu"
    return getattr(chosen, "platform", chosen) != "cpu"


def card_on_offer() -> bool:
    """Whether the computation that is being traced for the CPU may still move to the card."""
    return _card_is_on_offer.get()


def claim_card() -> None:
    """Move the computation that is being traced to the card, if that is on offer."""
    if card_on_offer():
        raise _CardClaimedError


def card_memory() -> int | None:
    """The bytes that JAX may take on the card, if it says."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


@contextmanager
def without_card() -> Iterator[None]:
    """Keep a whole job on the CPU, down to its smallest operations."""
    if ONLY_JOB.get() and not _chosen_platforms():
        jax.config.update("jax_platforms", "cpu")  # it acts only if JAX has not yet computed anything
    with jax.default_device(jax.local_devices(backend="cpu")[0] if _has_cpu() else None):
        yield


def share_card() -> None:
    """For a process among several: take the card's memory as needed, not 75% of it at the start."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def offering_card(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function to compile for `run_where_cheapest`. If an engine claims the card, it computes nothing."""

    @wraps(function)
    def attempt(*args: Any, **kwargs: Any) -> Any:
        token = _card_is_on_offer.set(True)
        try:
            return function(*args, **kwargs)
        except _CardClaimedError:
            return _Claimed()
        finally:
            _card_is_on_offer.reset(token)

    return attempt


def run_where_cheapest(arguments: Any, *, offering: Callable[[], Any], plain: Callable[[], Any]) -> Any:
    """Run `offering` on the CPU, and if it claims the card, `plain` there.

    Arguments that the user has put on a device, as with `jax.device_put(array, device)`, decide it instead.
    """
    for leaf in jax.tree.leaves(arguments):
        if isinstance(leaf, jax.Array) and leaf.committed:
            with jax.default_device(leaf.addressable_shards[0].device):
                return plain()
    if on_card() and _has_cpu():
        with jax.default_device(jax.local_devices(backend="cpu")[0]):
            result = offering()
        if not isinstance(result, _Claimed):
            return result
    return plain()


def _chosen_platforms() -> str | None:
    return jax.config.jax_platforms  # type: ignore[attr-defined]


def _has_cpu() -> bool:
    return "cpu" in (_chosen_platforms() or "cpu")


class _CardClaimedError(Exception):
    """It ends the tracing for the CPU."""


@jax.tree_util.register_static
class _Claimed:
    """A result without arrays, so that `jit` remembers the claim and later calls skip the tracing."""
