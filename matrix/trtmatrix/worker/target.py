"""The requests that a target's worker answers."""

import gc
import os
import platform
from typing import Any, Dict, List, Optional

import numpy as np

from . import channel, tensors
from .building import may_use_tf32, precision_built
from .frontends import FRONTENDS
from .frontends.python_api import PythonApi
from .io_check import check_io_tensors, fit_feeds
from .job import TF32_VARIABLE, CellReply, Job, Rejected, Status, TargetInfo, Unsupported
from .library import TrtLibrary
from .supervisor import resident_bytes

#: A worker that has grown by this many bytes since its first cell is replaced, so that leaks do not add up.
GROWTH_LIMIT = 2 << 30

_baseline_bytes = 0
#: Set by `identify`, which is always the first request.
_library: TrtLibrary


def identify(product: Optional[str], frontend: str, plugins: List[str], true_fp32: bool = False) -> TargetInfo:
    """Load TensorRT, and return the versions that were loaded and the visible GPUs."""
    global _library
    if true_fp32:  # TensorRT-RTX ignores the builder's TF32 flag, but not this variable.
        os.environ[TF32_VARIABLE] = "0"
    _library = TrtLibrary(product, plugins)
    versions = dict(_library.loaded_versions(), python=platform.python_version(), numpy=np.__version__)
    problem = ""
    try:
        versions.update(FRONTENDS[frontend].versions(_library))
    except Unsupported as error:
        problem = str(error)
    return TargetInfo(_library.product, _library.version, versions, _library.gpus, _library.gpu_problem, problem)


def run_cell(frontend: str, job: Dict[str, Any]) -> CellReply:
    """Run the stages that `job`, a `Job` as a dictionary, asks for. The caller compares the outputs."""
    front = FRONTENDS[frontend](_library, Job(**job))
    try:
        reply = _run_stages(front, front.job)
    except (Rejected, Unsupported) as error:
        reply = error.reply
    except RuntimeError as error:
        # The bindings raise exactly this type. A subclass, such as NotImplementedError, is a bug in the worker.
        if type(error) is not RuntimeError:
            raise
        channel.log("[E] " + channel.describe(error))
        reply = CellReply(Status.REJECTED, channel.describe(error))
    finally:
        front.close()
    gc.collect()  # Output allocators are in reference cycles, and hold GPU memory until they are collected.
    if not _baseline_bytes:
        _record_baseline()
    return reply._replace(
        healthy=_library.clean_up() and resident_bytes(os.getpid()) < _baseline_bytes + GROWTH_LIMIT,
        precision_built=front.precision_built or None,
        strongly_typed=_library.strongly_typed,
        may_use_tf32=may_use_tf32(_library, front.job),
    )


def _record_baseline() -> None:
    """Note the memory in use after the first cell, when every library has been loaded."""
    global _baseline_bytes
    _baseline_bytes = resident_bytes(os.getpid())
    if hasattr(gc, "freeze"):  # From Python 3.7. Scanning the modules' objects takes as long as a small build.
        gc.freeze()


def _run_stages(frontend: PythonApi, job: Job) -> CellReply:
    if job.parse_only:
        frontend.parse_only()
        return CellReply()
    if job.build:
        frontend.build()
        frontend.precision_built = precision_built(_library, job)
    if not job.run:
        return CellReply()
    channel.enter("load")
    io_tensors = frontend.load()
    check_io_tensors(job.io_tensors(), io_tensors)

    channel.enter("run")
    written = []
    outputs: Dict[str, tensors.Tensor] = {}
    with open(job.outputs, "wb") as stream:
        for sample in job.samples:
            feeds = tensors.read(job.tensors, sample)
            feeds.update({name: outputs[source] for name, source in job.feedback.items() if outputs})
            outputs = frontend.infer(fit_feeds(feeds, io_tensors))
            written.append(tensors.write(stream, outputs))
    timings = frontend.timings(fit_feeds(tensors.read(job.tensors, job.samples[0]), io_tensors)) if job.latency else []
    return CellReply(outputs=written, timings=timings)
