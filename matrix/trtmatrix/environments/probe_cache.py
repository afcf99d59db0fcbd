"""Caches what an environment reported about itself, so that a run with nothing to do starts no worker."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from trtmatrix.environments.base import Environment
from trtmatrix.files import cache_dir, code_digest, digest, write_atomically


def cached_probe(environment: Environment, context: object, ask: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Return what `ask` gave last time, if the environment, the smoke test's code and `context` are still the same."""
    fingerprint = environment.fingerprint()
    if fingerprint is None:
        return ask()
    code = code_digest("worker/**/*.py", "runner/smoke_test.*")
    path = cache_dir() / "observed" / f"{digest(fingerprint, context, code)}.json"
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    answer = ask()
    with suppress(OSError):  # If the disk is full, the probe just runs again next time.
        write_atomically(path, json.dumps(answer))
    return answer
