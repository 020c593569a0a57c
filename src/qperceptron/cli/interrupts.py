"""Stop soon after Ctrl-C or SIGTERM, whatever the command is doing."""

import atexit
import os
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

from qperceptron.drafts import DRAFTS

_GRACE_SECONDS = 1.0
_INTERRUPTED = 130
_SHOW_CURSOR = "\x1b[?25h\n"


@contextmanager
def stopping_promptly() -> Iterator[None]:
    """Python acts on a signal only between its own instructions, and an import can even swallow one.

    So a thread ends the process if KeyboardInterrupt has not done so after a moment.
    """
    # A cluster's time limit then saves the checkpoint and removes drafts, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    usual = signal.set_wakeup_fd(sender.fileno())
    signalled = Event()
    Thread(target=_watch, args=[receiver, signalled], daemon=True).start()
    atexit.register(_skip_destructors, signalled)  # it runs after the handlers of later imports
    try:
        yield
    finally:
        signal.set_wakeup_fd(usual)
        sender.close()


def _skip_destructors(signalled: Event) -> None:
    """XLA may still be compiling on another thread, and would abort when its libraries are torn down."""
    if signalled.is_set():
        try:
            sys.stdout.flush()
        finally:
            os._exit(_INTERRUPTED)


def _watch(receiver: socket.socket, signalled: Event) -> None:
    with receiver:
        numbers = (byte[0] for byte in iter(lambda: receiver.recv(1), b""))
        if not any(number in (signal.SIGINT, signal.SIGTERM) for number in numbers):
            return
    signalled.set()
    time.sleep(_GRACE_SECONDS)
    while DRAFTS:
        time.sleep(_GRACE_SECONDS / 20)
    if sys.stderr.isatty():  # a progress bar hides the cursor
        print(_SHOW_CURSOR, end="", file=sys.stderr, flush=True)
    os._exit(_INTERRUPTED)
