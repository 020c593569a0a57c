"""Stop soon after Ctrl-C or SIGTERM, whatever the command is doing."""

import os
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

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
    Thread(target=_watch, args=[receiver], daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(usual)
        sender.close()


def _watch(receiver: socket.socket) -> None:
    with receiver:
        numbers = (byte[0] for byte in iter(lambda: receiver.recv(1), b""))
        if not any(number in (signal.SIGINT, signal.SIGTERM) for number in numbers):
            return
    time.sleep(_GRACE_SECONDS)
    while DRAFTS:
        time.sleep(_GRACE_SECONDS / 20)
    if sys.stderr.isatty():  # a progress bar hides the cursor
        print(_SHOW_CURSOR, end="", file=sys.stderr, flush=True)
    os._exit(_INTERRUPTED)
