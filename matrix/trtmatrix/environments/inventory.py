"""Holds the code in a virtual environment against the sizes that its packages recorded."""

from __future__ import annotations

import os
import re
from pathlib import Path

#: The line of a package's RECORD for a module or a shared library: path, hash and size.
_CODE = re.compile(r"^([^,\n]+\.(?:py|so[.\d]*)),[^,\n]*,(\d+)$", re.MULTILINE)


def short_files(environment: Path) -> set[str]:
    """Return the modules and libraries that are missing or cut short.

    One that is loaded only for some models would let the trivial engine pass, and put the blame on those models.
    """
    short = set()
    for record in environment.glob("lib/*/site-packages/*.dist-info/RECORD"):
        site = str(record.parents[1])
        for name, size in _CODE.findall(record.read_text(encoding="utf-8", errors="replace")):
            try:
                if os.stat(f"{site}/{name}").st_size < int(size):
                    short.add(name)
            except OSError:
                short.add(name)
    return short
