"""Picks the kind of environment that a catalogue entry describes."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from dataclasses import dataclass

from trtmatrix.config.entries import EnvironmentEntry
from trtmatrix.environments.base import Environment, HostOptions
from trtmatrix.environments.interpreter import Interpreter
from trtmatrix.environments.venv import VirtualEnvironment
from trtmatrix.files import PACKAGE


def environment_for(entry: EnvironmentEntry, options: HostOptions) -> Environment:
    if entry.kind == "container":
        from trtmatrix.environments.container import ContainerEnvironment

        return ContainerEnvironment(entry, options)
    return (Interpreter if entry.kind == "interpreter" else VirtualEnvironment)(entry, options)


def host_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def default_options() -> HostOptions:
    """Cap a worker at three quarters of the host's memory, so that a runaway build does not take the host down."""
    return HostOptions(memory=host_memory() * 3 // 4)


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
    """Return the visible GPUs and, if there are none, why. A child process asks, since a sick driver can hang."""
    try:
        answer = subprocess.run([sys.executable, "-S", BOOT, "gpus"], capture_output=True, timeout=120, check=True)
    except subprocess.SubprocessError:
        return [], "the NVIDIA driver did not answer"
    found = json.loads(answer.stdout.splitlines()[-1])
    return [Gpu(**gpu) for gpu in found["gpus"]], found.get("problem", "")
