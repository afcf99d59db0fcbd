"""Runs a program that cannot outlive this process, however that ends."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from contextlib import closing

from trtmatrix.environments.control import Control
from trtmatrix.environments.gpus import BOOT
from trtmatrix.environments.interpreter import LocalProcess


def run_tethered(command: Sequence[str], variables: Mapping[str, str], control: Control) -> tuple[int, str]:
    """Return its exit code, or the signal's number made negative, and all that it printed."""
    with closing(LocalProcess([sys.executable, "-S", BOOT, "tether", *command], variables)) as process:
        while (status := process.status) is None:
            control.sleep(0.05)
        # The tether exits with the negative number, of which the system keeps one byte.
        return status - 256 if status > 128 else status, process.output()
