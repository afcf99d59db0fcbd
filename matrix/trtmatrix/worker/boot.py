"""Starts the worker in a Python that does not have trtmatrix installed.

python boot.py serve FOLDER MEMORY_BYTES    answer requests through the pipes in FOLDER
python boot.py tether COMMAND...            run a command until standard input closes
python boot.py gpus                         print the visible GPUs as JSON
"""

import importlib
import json
import os
import sys
import types

PACKAGE = "trtmatrix_worker"


def main() -> None:
    folder = os.path.dirname(os.path.realpath(__file__))
    # Python put this folder on the path, where names such as `cuda` would hide real packages.
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != folder]
    package = sys.modules[PACKAGE] = types.ModuleType(PACKAGE)
    package.__path__ = [folder]

    action, arguments = sys.argv[1], sys.argv[2:]
    if action == "gpus":
        print(json.dumps(importlib.import_module(PACKAGE + ".cuda").list_gpus()))
    elif action == "tether":
        sys.exit(importlib.import_module(PACKAGE + ".supervisor").tether(arguments))
    else:
        importlib.import_module(PACKAGE + ".supervisor").supervise(arguments[0], int(arguments[1]))


if __name__ == "__main__":
    main()
