"""Turns Ctrl-C, SIGTERM and SIGHUP into an orderly stop."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from trtmatrix.environments.run_control import RunControl


@contextmanager
def stopping_on_signals(control: RunControl) -> Iterator[None]:
    """Python runs a handler in the main thread, but does not wake that thread if the system gave the signal to another.

    It could sleep until a build ends. So a thread of its own listens too.
    """
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)
    heard, told = os.pipe()
    os.set_blocking(told, False)

    def listen() -> None:
        with open(heard, "rb", buffering=0) as stream:
            while arrived := stream.read(1):
                if arrived[0] in numbers:
                    control.stop()

    threading.Thread(target=listen, daemon=True).start()
    with ExitStack() as stack:
        stack.callback(os.close, told)
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(told))
        for number in numbers:
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: control.stop()))
        yield
