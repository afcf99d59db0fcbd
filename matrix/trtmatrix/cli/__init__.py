"""The ``trtmatrix`` command. Each command imports what it needs only when it runs, so that ``--help`` is quick."""

from trtmatrix.cli.app import main

__all__ = ["main"]
