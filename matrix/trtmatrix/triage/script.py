"""Shows one TensorRT failure by itself. It needs Python 3.6 or newer, numpy and TensorRT.

    python3 repro.py [PLUGIN_LIBRARY]...

job.json says what to build and run, tensors.bin holds the inputs and the expected outputs, and runner/ holds the
calls to TensorRT: see runner/building.py and runner/execution.py. The exit code is 1 if the model fails, 0 if it
passes, and 3 if this host cannot tell.
"""

# ruff: noqa: UP006, UP035, B905
import importlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from typing import Any, Dict, List, Tuple

HERE = os.path.dirname(os.path.abspath(__file__))
STAGES = ("parse", "build", "load", "run", "compare")
FAILED, PASSED, UNTESTED = 1, 0, 3


def main() -> int:
    """Do the work in a child process, so that a crash or a hang can be told in words."""
    with open(os.path.join(HERE, "job.json"), encoding="utf-8") as stream:
        spec = json.load(stream)
    if sys.argv[1:2] == ["--child"]:
        return work(spec, sys.argv[2], sys.argv[3:])
    plugins = [os.path.abspath(path) for path in sys.argv[1:]] or [library(name) for name in spec["plugins"]]
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as output:
        command = [sys.executable, "-B", "-u", os.path.abspath(__file__), "--child", scratch, *plugins]
        variables = dict(os.environ, CUDA_MODULE_LOADING=os.environ.get("CUDA_MODULE_LOADING", "LAZY"))
        child = subprocess.Popen(command, cwd=scratch, env=variables, stdout=output, stderr=output)
        ending = wait(child, spec["seconds"])
        output.seek(0)
        log = output.read()
        sys.stdout.buffer.write(log)
        code, words = judge(spec, scratch, ending, log.decode("utf-8", "replace"))
    sys.stdout.buffer.write(f"\n{words}\n".encode())
    return code


def library(name: str) -> str:
    return os.path.join(HERE, name) if os.path.exists(os.path.join(HERE, name)) else name


def wait(child: Any, seconds: float) -> str:
    try:
        status = child.wait(seconds)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
        return f"no answer within {seconds:g} s"
    return "killed by " + signal.Signals(-status).name if status < 0 else f"exit status {status}"


def judge(spec: Dict[str, Any], scratch: str, ending: str, log: str) -> Tuple[int, str]:
    stages = re.findall(r"^--- (\w+) ---$", log, re.MULTILINE)
    verdict = os.path.join(scratch, "verdict.json")
    if os.path.exists(verdict):
        with open(verdict, encoding="utf-8") as stream:
            code, words = json.load(stream)
    else:
        code, words = FAILED if stages and "Traceback" not in log else UNTESTED, ending
    if code == FAILED:
        errors = re.findall(r"^\[[EF]\] (.*)", log, re.MULTILINE)[:1]
        trouble = [line for line in errors if any(re.search(sign, line) for sign in spec["signs_of_host_trouble"])]
        if trouble:
            return UNTESTED, "NOT TESTED: " + trouble[0]
        return code, f"FAILED at {stages[-1]}: {words}"
    return code, ("PASSED: " if code == PASSED else "NOT TESTED: ") + words


def work(spec: Dict[str, Any], scratch: str, plugins: List[str]) -> int:
    verdict = attempt(spec, scratch, plugins)
    with open(os.path.join(scratch, "verdict.json"), "w", encoding="utf-8") as stream:
        json.dump(verdict, stream)
    return 0


def attempt(spec: Dict[str, Any], scratch: str, plugins: List[str]) -> Tuple[int, str]:
    target, tensors = (importlib.import_module("runner." + name) for name in ("target", "tensors"))
    try:
        found = target.identify(spec["product"], spec["frontend"], plugins)
    except ModuleNotFoundError:  # It may be wanted on the other product, TensorRT or TensorRT-RTX.
        found = target.identify(None, spec["frontend"], plugins)
    print(found["product"], found["version"], "on", found["gpus"][0]["name"] if found["gpus"] else "no GPU")
    job = dict(spec["job"], engine=os.path.join(scratch, "engine.plan"), outputs=os.path.join(scratch, "outputs.bin"))
    job.update({key: os.path.join(HERE, job[key]) for key in ("model", "fp16_model", "tensors") if job[key]})
    job.update(build=True, run=bool(found["gpus"] and job["samples"]), latency=False)
    reply = found if "absent" in found else target.run_cell(spec["frontend"], job)
    if "absent" in reply:
        return UNTESTED, reply["absent"]
    if "rejected" in reply:
        return FAILED, reply["rejected"]
    if not job["run"] or not spec["expected"]:
        words = "the engine {}, and its numbers were not checked".format("ran" if job["run"] else "was built")
        has_cleared = STAGES.index(spec["stage"]) <= STAGES.index("run" if job["run"] else "build")
        return PASSED if has_cleared else UNTESTED, words
    print("--- compare ---")
    for slots, expected, allowed in zip(reply["outputs"], spec["expected"], spec["allowed"]):
        outputs = tensors.read(job["outputs"], slots)
        wanted, margins = (tensors.read(job["tensors"], each) for each in (expected, allowed))
        for name in wanted:
            if name not in outputs:
                return FAILED, f"output '{name}' is missing"
            arrays = [as_array(tensors, group[name]) for group in (outputs, wanted, margins)]
            problem = difference(arrays[0], arrays[1], arrays[2], name in spec["in_any_order"])
            if problem:
                return FAILED, f"output '{name}' {problem}"
    return PASSED, "the outputs match the reference"


def as_array(tensors: Any, tensor: Any) -> Any:
    import numpy as np

    if tensor.dtype == "bfloat16":  # It is the upper half of a float.
        return (np.frombuffer(tensor.data, np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(tensor.shape)
    if tensor.dtype == "bool" or tensor.dtype not in tensors.NUMPY_TYPES:
        values = np.frombuffer(tensor.data, np.uint8)
        return values.reshape(tensor.shape) if values.size == np.prod(tensor.shape) else values
    return tensors.to_array(tensor)


def difference(found: Any, wanted: Any, allowed: Any, in_any_order: bool) -> str:
    """An infinite margin marks padding, which may hold anything."""
    import numpy as np

    if found.shape != wanted.shape:
        return f"has shape {list(found.shape)}, expected {list(wanted.shape)}"
    allowed = allowed if allowed.shape == wanted.shape else np.zeros(wanted.shape)
    counts = np.isfinite(allowed)
    found, wanted, allowed = found[counts].astype(float), wanted[counts].astype(float), allowed[counts]
    if in_any_order and wanted.size:
        found, wanted, allowed = np.sort(found), np.sort(wanted), allowed.max()
    with np.errstate(invalid="ignore"):
        wrong = ~((found == wanted) | (np.isnan(found) & np.isnan(wanted)) | (np.abs(found - wanted) <= allowed))
    if not wrong.any():
        return ""
    first = wrong.argmax()
    example = f"such as {found[first]:.6g} in place of {wanted[first]:.6g}"
    return f"is wrong in {wrong.sum()} of {wrong.size} values, {example}"


if __name__ == "__main__":
    sys.exit(main())
