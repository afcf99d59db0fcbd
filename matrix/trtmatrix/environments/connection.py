"""The main process's connection to a worker, and the pool of idle workers.

`trtmatrix.worker.channel` describes the pipes.
"""

from __future__ import annotations

import json
import os
import selectors
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from trtmatrix import logs, tempfiles
from trtmatrix.enums import Stage
from trtmatrix.environments.base import Environment, Launch, Process
from trtmatrix.environments.gpus import BOOT, Gpu
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import HostError
from trtmatrix.worker.channel import function_name

START_SECONDS = 300

#: A time limit in seconds for each stage, or a function from the stage (None before the first) to that limit.
Timeout = float | Callable[[Stage | None], float]

_PIPES = ("requests", "replies", "log", "lifeline")
_POLL_SECONDS = 0.2
_STAGE_STEPS = {
    Stage.EXPORT: "exporting",
    Stage.VERIFY: "preparing inputs and the reference",
    Stage.PARSE: "parsing",
    Stage.BUILD: "building",
    Stage.LOAD: "loading the engine",
    Stage.RUN: "running the engine",
}


@dataclass
class WorkerReply:
    """How one request ended."""

    #: `exception`: the worker's own code raised. `exit`: its process ended. `lost`: its supervisor ended too.
    ending: Literal["reply", "exception", "exit", "timeout", "lost"] = "lost"
    value: Any = None
    #: What happened, if the ending is not `reply`.
    message: str = ""
    signal: str | None = None
    #: Whether it was killed for taking too much memory, or Python could get no more.
    out_of_memory: bool = False
    #: The last stage that it announced, and the time spent in each.
    stage: Stage | None = None
    seconds: dict[Stage, float] = field(default_factory=dict)
    log: str = ""


class Worker:
    """A running worker. One thread uses it at a time."""

    def __init__(
        self, environment: Environment, control: RunControl, *, gpu: Gpu | None = None, inputs: Iterable[Path] = ()
    ) -> None:
        self.environment = environment
        self.gpu = gpu
        self.inputs = tuple(dict.fromkeys([BOOT.parent, *inputs]))
        #: The number of cells that it has served.
        self.served = 0
        #: The model that its last cell only parsed, and accepted.
        self.parsed: Path | None = None
        self.is_alive = True
        self._control = control
        self._process: Process | None = None
        self._pipes: dict[str, int] = {}
        self._received = bytearray()
        self._selector = selectors.PollSelector()
        #: A folder that the worker can write to.
        self.scratch = tempfiles.make_scratch()
        try:
            self._start()
        except BaseException:
            self.close()
            raise

    def sees(self, folders: Iterable[Path]) -> bool:
        """Say whether it can read these folders. A container's are fixed when it starts."""
        if self.environment.entry.kind != "container":
            return True
        return all(any(folder.is_relative_to(known) for known in self.inputs) for folder in folders)

    def call(self, function: Callable[..., object] | str, timeout: Timeout, /, **arguments: Any) -> WorkerReply:
        """Run a module-level function, or the one with this name, in the worker. It takes and returns JSON values."""
        request = {"call": function if isinstance(function, str) else function_name(function), "arguments": arguments}
        return self._exchange(json.dumps(request).encode() + b"\n", timeout)

    def scrub(self, text: str) -> str:
        text = text.replace(str(self.scratch), "<scratch>")
        return logs.without_local_paths(logs.printable(text), *self.environment.folders)

    def close(self) -> None:
        self.is_alive = False
        while self._pipes:
            os.close(self._pipes.popitem()[1])
        if self._process is not None:
            self._process.close()
            self._process = None
        shutil.rmtree(self.scratch, ignore_errors=True)

    def _start(self) -> None:
        for name in _PIPES:
            os.mkfifo(self.scratch / name, 0o600)
            # Open at both ends, so that opening never waits for the other side.
            self._pipes[name] = os.open(self.scratch / name, os.O_RDWR | os.O_NONBLOCK)
        for name in ("replies", "log"):
            self._selector.register(self._pipes[name], selectors.EVENT_READ)
        arguments = (str(BOOT), "serve", str(self.scratch), str(self.environment.options.memory))
        self._process = self.environment.launch(Launch(arguments, self.scratch, self.inputs, self.gpu))
        greeting = self._exchange(b"", START_SECONDS)
        if greeting.ending != "reply":
            cause = greeting.log.strip().rpartition("\n")[2] or greeting.message
            advice = "Check that the environment has a working Python 3.6 or newer."
            raise HostError(f"the worker did not start: {cause}", advice=advice, log=greeting.log)

    def banner(self) -> str:
        """Return what the environment printed before the worker took over."""
        return self.scrub(self._process.output()) if self._process else ""

    def _exchange(self, request: bytes, timeout: Timeout) -> WorkerReply:
        reply, log = WorkerReply(), logs.LogClipper()
        self.is_alive = False  # until it has answered
        entered = time.monotonic()
        for event in self._events(request, log):
            elapsed = time.monotonic() - entered
            if reply.stage is not None:
                reply.seconds[reply.stage] = round(elapsed, 3)
            if event["event"] == "stage":
                reply.stage, entered = Stage(event["stage"]), time.monotonic()
                self._control.step(_STAGE_STEPS.get(reply.stage, reply.stage))
            elif event["event"] == "step":
                self._control.step(event["text"])
            elif event["event"] not in ("waiting", "flushed"):
                self._record_ending(reply, event)
                break
            elif elapsed > (limit := timeout(reply.stage) if callable(timeout) else timeout):
                reply.ending, reply.message = "timeout", f"no answer within {limit:g} s"
                break
        self._drain(log)
        reply.log = (self.banner() if reply.ending == "lost" else "") + self.scrub(log.text())
        return reply

    def _events(self, request: bytes, log: logs.LogClipper) -> Iterator[dict[str, Any]]:
        """Send the request, and yield what comes back, with a `waiting` event whenever there is nothing new."""
        assert self._process is not None
        asked = time.monotonic()
        while True:
            self._control.check()
            with suppress(BlockingIOError):
                request = request[os.write(self._pipes["requests"], request) :] if request else b""
            line, complete, rest = self._received.partition(b"\n")
            if complete:
                self._received = rest
                yield json.loads(line)
                continue
            ended = False
            if time.monotonic() - asked > _POLL_SECONDS:
                ended, asked = self._process.has_ended(), time.monotonic()
            self._selector.select(0.002 if request else _POLL_SECONDS)
            self._drain(log)
            data = self._read("replies")
            self._received += data
            yield {"event": "lost" if ended and not data else "waiting"}

    def _record_ending(self, reply: WorkerReply, event: dict[str, Any]) -> None:
        if event["event"] in ("ready", "reply"):
            reply.ending, reply.value = "reply", event.get("value")
            self.is_alive = True
        elif event["event"] == "exception":
            reply.ending, reply.message = "exception", self.scrub(event["message"])
            reply.out_of_memory = reply.message.partition(":")[0].endswith("MemoryError")
        elif event["event"] == "lost":
            reply.ending, reply.message = "lost", "the worker vanished"
        elif event["status"] >= 0:
            reply.ending, reply.message = "exit", f"the process exited with status {event['status']}"
        else:
            reply.ending, reply.signal = "exit", signal_name(-event["status"])
            reply.message = f"killed by {reply.signal}"
            # Nothing under test sends itself SIGKILL. The kernel does, when memory runs out.
            reply.out_of_memory = reply.signal == "SIGKILL"

    def _drain(self, log: logs.LogClipper) -> None:
        log.feed(self._read("log"))

    def _read(self, pipe: str) -> bytes:
        """Return all that the pipe holds, which is less than is asked for."""
        try:
            return os.read(self._pipes[pipe], 1 << 20)
        except BlockingIOError:
            return b""


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


class WorkerPool:
    """Workers of any environment. Above `limit`, which includes busy workers, the longest idle one is closed."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._idle: list[Worker] = []
        self._lent = 0
        self._lock = threading.Lock()

    @contextmanager
    def lease(self, is_suitable: Callable[[Worker], bool], start: Callable[[], Worker]) -> Iterator[Worker]:
        """Lend a suitable idle worker, or a new one from `start`. It returns to the pool only if it is still alive."""
        with self._lock:
            worker = next((each for each in reversed(self._idle) if is_suitable(each)), None)
            if worker is not None:
                self._idle.remove(worker)
            self._lent += 1
        try:
            self._make_room()
            worker = worker or start()
            yield worker
        except BaseException:
            if worker is not None:
                worker.close()
            raise
        finally:
            with self._lock:
                self._lent -= 1
        self.put(worker)

    def put(self, worker: Worker) -> None:
        if not worker.is_alive:
            worker.close()
            return
        with self._lock:
            self._idle.append(worker)
        self._make_room()

    def _make_room(self) -> None:
        with self._lock:
            surplus = self._idle.pop(0) if self._idle and len(self._idle) + self._lent > self._limit else None
        if surplus is not None:
            surplus.close()

    def close(self, chosen: Callable[[Worker], bool] = lambda worker: True) -> None:
        with self._lock:
            leaving = [worker for worker in self._idle if chosen(worker)]
            self._idle = [worker for worker in self._idle if worker not in leaving]
        with ThreadPoolExecutor() as closers:
            list(closers.map(Worker.close, leaving))
