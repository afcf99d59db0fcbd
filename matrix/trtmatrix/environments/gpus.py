"""The GPUs of this host."""

from __future__ import annotations

import json
import subprocess
import sys
from dataclasses import dataclass

from trtmatrix.files import PACKAGE

#: The script that starts a worker in any Python.
BOOT = PACKAGE / "worker" / "boot.py"


@dataclass(frozen=True)
class Gpu:
    #: As ``CUDA_VISIBLE_DEVICES`` and Docker take it.
    uuid: str
    name: str
    compute_capability: str
    #: In bytes.
    memory: int
    driver: str


def find_gpus() -> tuple[list[Gpu], str]:
    """Return the visible GPUs and, if there are none, why. A child process asks, since a faulty driver can hang."""
    try:
        answer = subprocess.run([sys.executable, "-S", BOOT, "gpus"], capture_output=True, timeout=120, check=True)
    except subprocess.SubprocessError:
        return [], "the NVIDIA driver did not answer"
    gpus, problem = json.loads(answer.stdout.splitlines()[-1])
    return [Gpu(**gpu) for gpu in gpus], problem
