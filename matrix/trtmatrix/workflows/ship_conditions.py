"""Writes the conditions that `predict` uses: ``python -m trtmatrix.workflows.ship_conditions STORE``."""

from __future__ import annotations

import sys
from pathlib import Path

from trtmatrix.knowledge.derive_conditions import derive_conditions
from trtmatrix.knowledge.prediction import write_shipped
from trtmatrix.workflows.maintenance import open_results

if __name__ == "__main__":
    write_shipped(derive_conditions(open_results(Path(sys.argv[1])).latest().values()))
