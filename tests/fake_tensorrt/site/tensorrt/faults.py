"""Injects the faults that were given to `fake_tensorrt.make`, and writes the log that `fake_tensorrt.events` reads."""

import ctypes
import hashlib
import json
import os
import subprocess
import time

import numpy as np

from .basics import Severity
from .release import FOLDER, read_config

driver = ctypes.CDLL("libcuda.so.1")

ILLEGAL_ADDRESS = "Error Code 1: Cuda Runtime (an illegal memory access was encountered)"
_OUT_OF_MEMORY = "[defaultAllocator.cpp::allocate::20] Error Code 1: Cuda Runtime (out of memory)"
_REFUSALS = {
    "import": "the library did not load",
    "parse": "Assertion failed: the attributes of this {} are not supported",
    "build": "Error Code 10: Internal Error (Could not find any implementation for node {}.)",
    "load": "Error Code 1: Serialization (Serialization assertion failed in the {} layer.)",
    "run": "Error Code 1: Myelin (Execution of {} failed)",
}

#: How many models this process has parsed, and the "once" faults that belong to the current model.
_models = 0
_claimed = set()
_leaked = []


class Effects:
    """The faults that the caller must apply itself."""

    def __init__(self):
        self.refused = self.operator = None
        self.faults = {}


def begin_model():
    global _models
    _models += 1
    _claimed.clear()


def record_event(stage, operators, **more):
    entry = dict(more, stage=stage, pid=os.getpid(), operators=sorted(operators), time=time.time())
    with open(os.path.join(FOLDER, "events.jsonl"), "a") as journal:
        journal.write(json.dumps(dict(entry, gpu=os.environ.get("CUDA_VISIBLE_DEVICES"))) + "\n")


def inject(stage, operators, logger):
    effects = Effects()
    if driver.fakeFault():
        effects.refused = ILLEGAL_ADDRESS
    for fault in read_config()["faults"]:
        if fault["stage"] == stage and fault["operator"] in ["*", *operators] and _is_due(fault):
            effects.faults[fault["kind"]] = fault
            message = fault["message"] or _REFUSALS[stage].format(fault["operator"])
            if fault["kind"] in ("reject", "gpu-out-of-memory"):
                effects.refused = message if fault["kind"] == "reject" else _OUT_OF_MEMORY
                effects.operator = fault["operator"]
            _act(fault["kind"], fault["amount"], message, logger)
    return effects


def as_read(values, faults):
    """Return an input as the engine's kernels see it."""
    if "tf32" not in faults or values.dtype != np.float32 or os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
        return values
    return ((values.view(np.uint32) + np.uint32(0x1000)) & np.uint32(0xFFFFE000)).view(np.float32)


def corrupt(values, faults):
    """Return an output as a faulty engine computes it."""
    is_float = values.dtype.kind == "f"
    if "wrong" in faults and is_float:
        return (values * (1 + (faults["wrong"]["amount"] or 0.5))).astype(values.dtype)
    if "wrong" in faults:
        return ~values if values.dtype == bool else values + np.ones_like(values)
    if "wrong-small" in faults and is_float and values.size:
        return np.where(np.abs(values) < np.abs(values).max() / 100, 0, values).astype(values.dtype)
    return np.full_like(values, np.nan) if "nan" in faults and is_float else values


def _is_due(fault):
    if fault["when"] != "once":
        return fault["when"] == "always" or _models > 1
    mark = os.path.join(FOLDER, "injected-" + hashlib.sha256(json.dumps(fault, sort_keys=True).encode()).hexdigest())
    if not os.path.exists(mark):
        open(mark, "w").close()
        _claimed.add(mark)
    return mark in _claimed


def _act(kind, amount, message, logger):
    if kind == "raise":
        raise RuntimeError(message)
    if kind == "segfault":
        ctypes.string_at(8)
    elif kind == "abort":
        os.abort()
    elif kind == "exit":
        os._exit(int(1 if amount is None else amount))
    elif kind == "hang":
        ctypes.PyDLL(None).sleep(3600)
    elif kind == "slow":
        time.sleep(amount or 0.05)
    elif kind == "wait":
        while os.path.exists(message):
            time.sleep(0.02)
    elif kind == "log":
        logger.log(Severity.ERROR, message)
    elif kind == "warn":
        logger.log(Severity.WARNING, message)
    elif kind == "flood":
        for _ in range(int((amount or 20) * 16)):
            os.write(1, (b"\x1b[31mtactic \xff\xfe\x00".ljust(127, b".") + b"\n") * 512)
    elif kind == "child":
        record_event("child", [], child=subprocess.Popen(["sleep", "3600"], start_new_session=True).pid)
    elif kind == "eat-memory":
        eaten = [b"x" * (1 << 20) for _ in range(int(amount or 1024))]
        time.sleep(1)
        del eaten
    elif kind == "leak":
        _leaked.append(b"x" * (int(amount) << 20))
    elif kind == "poison":
        driver.fakePoison()
