"""The worker's parent process. It reports the worker's crashes, caps its memory, and ends it with the main process.

A thread could not do that, since native code that hangs may hold the GIL. The main process keeps a pipe, the lifeline,
open and never writes to it. However the main process ends, even by SIGKILL, the pipe closes.
"""

import contextlib
import ctypes
import glob
import os
import resource
import select
import shutil
import signal
import subprocess
from typing import List, Optional, Tuple

from . import channel

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def supervise(folder: str, memory_limit: int) -> None:
    """Serve requests in a child process, and tell the main process how that ended."""
    lifeline = os.open(os.path.join(folder, "lifeline"), os.O_RDONLY | os.O_NONBLOCK)
    if _is_closed(lifeline):
        return
    channel.connect(folder)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Crashes are routine here.
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    child = os.fork()
    if child == 0:
        try:
            die_with_parent()
            channel.serve(folder)
        finally:
            os._exit(0)
    status = _watch(child, lifeline, memory_limit)
    _kill_descendants()
    if status is None:
        shutil.rmtree(folder, ignore_errors=True)  # The main process may have been killed before it could.
    else:
        channel.send({"event": "exit", "status": status})


def tether(command: List[str]) -> int:
    """Run a command, with standard input as the lifeline, and return its exit status."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    status = _watch(process.pid, 0, 0)
    _kill_descendants()
    return 1 if status is None else status


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def exit_like_child(status: int) -> None:
    """End this process the way that a child ended, so that the supervisor reports the crash with its stage."""
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(abs(status))


def exit_status(raw: int) -> int:
    """Turn the status from `os.wait` into the exit code, or the signal's number made negative."""
    return -os.WTERMSIG(raw) if os.WIFSIGNALED(raw) else os.WEXITSTATUS(raw)


def _watch(child: int, lifeline: int, memory_limit: int) -> Optional[int]:
    """Return the child's status, or None if the lifeline was closed first."""
    while True:
        ended, raw = os.waitpid(child, os.WNOHANG)
        if ended:
            return exit_status(raw)
        if select.select([lifeline], [], [], 0.05)[0] and _is_closed(lifeline):
            return None
        if memory_limit and max(map(resident_bytes, _process_tree(child))) > memory_limit:
            return -signal.SIGKILL


def _is_closed(lifeline: int) -> bool:
    try:
        return os.read(lifeline, 1) == b""
    except BlockingIOError:
        return False


def _children(pid: int) -> List[int]:
    found: List[int] = []
    for path in glob.glob(f"/proc/{pid}/task/*/children"):
        with contextlib.suppress(OSError), open(path) as listing:
            found += map(int, listing.read().split())
    return found


def _process_tree(pid: int) -> List[int]:
    return [pid] + [member for child in _children(pid) for member in _process_tree(child)]


def resident_bytes(pid: int) -> int:
    try:
        with open(f"/proc/{pid}/statm") as figures:
            resident, shared = figures.read().split()[1:3]
    except OSError:
        return 0
    return (int(resident) - int(shared)) * resource.getpagesize()


def _kill_descendants() -> None:
    """Kill everything that the worker started. As a subreaper, this process inherits each orphan in turn."""
    while True:
        children = [pid for pid, parent in _parents() if parent == os.getpid()]
        if not children:
            return
        for pid in children:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _parents() -> List[Tuple[int, int]]:
    # Slower than `_children`, but every kernel has it.
    pairs = []
    for path in glob.glob("/proc/[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError), open(path, "rb") as figures:
            pairs.append((int(path.split("/")[2]), int(figures.read().rpartition(b")")[2].split()[1])))
    return pairs


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)
