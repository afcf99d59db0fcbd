"""The `timing_cache` setting: the builder takes its timings of tactics from a file, and adds those that it makes."""

import os
from typing import Any

from . import channel
from .job import Job, Unsupported
from .library import Library


def path_for(library: Library, job: Job) -> str:
    """Return the file's path, or nothing if the job asks for no cache."""
    if not job.settings.get("timing_cache"):
        return ""
    if library.product == "tensorrt-rtx" or not hasattr(library.trt, "ITimingCache"):  # RTX times no tactics.
        raise Unsupported("this release has no timing_cache")
    return os.path.join(os.path.dirname(job.engine), channel.TIMINGS_FILE)


def attach(library: Library, config: Any, job: Job) -> Any:
    """Give the cache, if any, to `config`. It is returned, since it must live until the engine is built."""
    path = path_for(library, job)
    if not path:
        return None
    known = b""
    if os.path.exists(path):
        with open(path, "rb") as saved:
            known = saved.read()
    cache = config.create_timing_cache(known)
    if cache is None or not config.set_timing_cache(cache, False):
        raise ValueError("the builder refused its timing cache")  # Not Rejected: the model has no part in it.
    channel.log("[I] The timing cache starts with {} bytes".format(len(known)))
    return cache


def save(library: Library, cache: Any, job: Job) -> None:
    if cache is not None:
        with open(path_for(library, job), "wb") as saved:
            saved.write(cache.serialize())
