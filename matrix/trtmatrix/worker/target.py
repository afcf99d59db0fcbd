"""The requests that a target's worker answers."""

import gc
import os
import platform
from typing import Any, Dict, List, Optional

import numpy as np

from . import channel, tensors
from .building import may_use_tf32, precision_built
from .frontends import FRONTENDS
from .frontends.base import Frontend
from .interface import check_ports, fit_feeds
from .job import Job, Rejected, Unsupported
from .library import Library
from .supervisor import resident_bytes

#: A worker that has grown by this many bytes since its first cell is replaced, so that no leak adds up over a night.
GROWTH_LIMIT = 2 << 30

_settled_size = 0
#: Set by `identify`, which is always the first request.
_library: Library


def identify(product: Optional[str], frontend: str, plugins: List[str], true_fp32: bool = False) -> Dict[str, Any]:
    """Load TensorRT, and return the versions and GPUs that are really there."""
    global _library
    if true_fp32:  # NVIDIA's libraries all obey this, where TensorRT-RTX ignores the builder's flag.
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
    _library = Library(product, plugins)
    found: Dict[str, Any] = dict(_library.visible, product=_library.product, version=_library.version)
    found["versions"] = dict(_library.loaded_versions(), python=platform.python_version(), numpy=np.__version__)
    try:
        found["versions"].update(FRONTENDS[frontend].versions(_library))
    except Unsupported as absent:
        found["absent"] = str(absent)
    return found


def run_cell(frontend: str, job: Dict[str, Any]) -> Dict[str, Any]:
    """Take a model as far as the job asks. The controller does the comparing."""
    route = FRONTENDS[frontend](_library, Job(**job))
    try:
        reply = _go_through_stages(route, route.job)
    except Unsupported as absent:
        reply = {"absent": str(absent), "advice": absent.advice}
    except Rejected as rejected:
        reply = dict(rejected.details, rejected=str(rejected))
    except RuntimeError as error:
        # The bindings raise just this type. A subclass, such as NotImplementedError, is a fault of ours.
        if type(error) is not RuntimeError:
            raise
        channel.log("[E] " + channel.describe(error))
        reply = {"rejected": channel.describe(error)}
    finally:
        route.close()
    gc.collect()  # Output allocators lie in cycles, and hold on to GPU memory until they go.
    if not _settled_size:
        _settle_in()
    is_sound = _library.settle() and resident_bytes(os.getpid()) < _settled_size + GROWTH_LIMIT
    reply.update(strongly_typed=_library.strongly_typed, tf32=may_use_tf32(_library, route.job))
    return dict(reply, precision_built=route.precision_built or None, sound=is_sound)


def _settle_in() -> None:
    """Called after the first cell, when all that stays has been loaded."""
    global _settled_size
    _settled_size = resident_bytes(os.getpid())
    if hasattr(gc, "freeze"):  # From Python 3.7. Going over the modules' objects takes as long as a small build.
        gc.freeze()


def _go_through_stages(route: Frontend, job: Job) -> Dict[str, Any]:
    if job.build:
        route.build()
        route.precision_built = precision_built(_library, job)
    if not job.run:
        return {}
    channel.enter("load")
    ports = route.load()
    check_ports(job.ports, ports)

    channel.enter("run")
    written = []
    outputs: Dict[str, tensors.Tensor] = {}
    with open(job.outputs, "wb") as stream:
        for sample in range(len(job.samples)):
            feeds = job.feeds(sample)
            feeds.update({name: outputs[source] for name, source in job.feedback.items() if outputs})
            outputs = route.infer(fit_feeds(feeds, ports))
            written.append(tensors.write(stream, outputs))
    return {"outputs": written, "timings": route.timings(fit_feeds(job.feeds(0), ports)) if job.latency else []}
