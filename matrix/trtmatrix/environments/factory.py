"""Picks the kind of environment that a catalogue entry describes."""

from __future__ import annotations

import os

from trtmatrix.config.entries import EnvironmentEntry
from trtmatrix.environments.base import Environment, HostOptions
from trtmatrix.environments.interpreter import Interpreter
from trtmatrix.environments.venv import VirtualEnvironment


def environment_for(entry: EnvironmentEntry, options: HostOptions) -> Environment:
    if entry.kind == "container":
        from trtmatrix.environments.container import ContainerEnvironment  # The Docker SDK is slow to import.

        return ContainerEnvironment(entry, options)
    return (Interpreter if entry.kind == "interpreter" else VirtualEnvironment)(entry, options)


def host_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def default_options() -> HostOptions:
    """Cap a worker at three quarters of the host's memory, so that a runaway build does not take the host down."""
    return HostOptions(memory=host_memory() * 3 // 4)
