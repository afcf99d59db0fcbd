"""The worker's end of the connection to the main process.

It uses named pipes in a shared folder, which work the same in and out of containers: ``requests`` and ``replies`` hold
one JSON object a line, and ``log`` takes standard output and error. So banners and library output never mix with
replies. A request names a function and its arguments. Before the reply, ``stage`` and ``step`` events say how far the
work has come.
"""

import contextlib
import ctypes
import importlib
import json
import os
import sys
import traceback
from typing import Any, Callable, Dict, Iterator

#: Opens each stage's part of the log.
STAGE_MARK = "--- {} ---"
#: A cell's timing cache, beside its engine. The main process puts it there before a build, and keeps it afterwards.
TIMING_CACHE_FILE = "timing.cache"

# Holds the descriptor of ``replies``. Not a global, since trtmatrix's own tasks import this module under a second name.
_REPLIES = "TRTMATRIX_REPLIES"


def connect(folder: str) -> None:
    os.environ[_REPLIES] = str(os.open(os.path.join(folder, "replies"), os.O_WRONLY))
    log = os.open(os.path.join(folder, "log"), os.O_WRONLY)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)
    nothing = os.open(os.devnull, os.O_RDONLY)  # A case that calls `input` must not hang.
    os.dup2(nothing, 0)
    os.close(nothing)


def send(message: Dict[str, Any]) -> None:
    """Send a message, after everything printed so far, so that the main process has the whole log when it arrives."""
    sys.stdout.flush()
    sys.stderr.flush()
    ctypes.CDLL(None).fflush(None)
    data = json.dumps(message).encode() + b"\n"
    while data:
        data = data[os.write(int(os.environ[_REPLIES]), data) :]


def log(text: str) -> None:
    """Write a line to the log, unbuffered and whatever the locale, so that it survives a crash."""
    os.write(2, text.encode("utf-8", "replace") + b"\n")


def enter(stage: str) -> None:
    """Announce a stage before starting it, so that a crash or a hang is attributed to it."""
    log(STAGE_MARK.format(stage))
    if _REPLIES in os.environ:
        send({"event": "stage", "stage": stage})


def step(text: str) -> None:
    """Say what is being done within a stage, for the display of progress."""
    if _REPLIES in os.environ:
        send({"event": "step", "text": text})


def describe(error: BaseException) -> str:
    """Return an exception's type and the start of its text, on one line."""
    return "{}: {}".format(type(error).__name__, " ".join(str(error).split())[:1000])


@contextlib.contextmanager
def exit_stray_forks() -> Iterator[None]:
    """End any process that is forked inside the block and leaves it. It would send a second reply."""
    pid = os.getpid()
    try:
        yield
    finally:
        if os.getpid() != pid:
            os._exit(0)


def function_name(function: Callable[..., Any]) -> str:
    """Return ``module:function``. A module of this package is named relatively, since the package's name varies."""
    module, own = function.__module__, __name__.rpartition(".")[0]
    return "{}:{}".format(module[len(own) :] if module.startswith(own + ".") else module, function.__name__)


def _call_by_name(call: str, arguments: Dict[str, Any]) -> Any:
    module, _, name = call.partition(":")
    function = getattr(importlib.import_module(module, __package__), name)
    return function(**arguments)


def answer(function: Callable[..., Any], arguments: Dict[str, Any]) -> Dict[str, Any]:
    """Call a function, and return the event that reports its value or its exception."""
    try:
        with exit_stray_forks():
            value = function(**arguments)
        return {"event": "reply", "value": value}
    except (Exception, SystemExit) as error:
        log(traceback.format_exc())
        return {"event": "exception", "message": describe(error)}


def serve(folder: str) -> None:
    os.chdir(folder)
    with open("requests", "rb") as requests:
        send({"event": "ready"})
        for line in requests:
            send(answer(_call_by_name, json.loads(line.decode())))
