"""Shows one TensorRT failure by itself. It needs Python 3.6 or newer, numpy and TensorRT.

    python3 repro.py [PLUGIN_LIBRARY]...

job.json says what to build and run, tensors.bin holds the inputs and the expected outputs, and runner/ holds the
calls to TensorRT and the comparison: see building.py, execution.py and compare.py there. The exit code is 1 if the
model fails, 0 if it passes, and 3 if this host cannot tell.
"""

# ruff: noqa: UP006, UP035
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
NO_GPU = " on no GPU\n"


def main() -> int:
    """Do the work in a child process, so that a crash or a hang can be reported."""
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
        host_error = "" if stages[-1] == "compare" else find_host_error(spec, log, stages[-1])
        if host_error:
            return UNTESTED, "NOT TESTED: " + host_error
        return code, f"FAILED at {stages[-1]}: {words}"
    return code, ("PASSED: " if code == PASSED else "NOT TESTED: ") + words


def find_host_error(spec: Dict[str, Any], log: str, stage: str) -> str:
    """Return the line which shows that the host is the cause, if there is one."""
    sys.dont_write_bytecode = True
    logs = importlib.import_module("runner.log_parser")
    section = logs.stage_log(log, stage)
    found = logs.find_error_pattern(
        logs.find_logged_error(log, stage).message, section, spec["signs"], has_gpu=NO_GPU not in log
    )
    return found[1] if found else ""


def work(spec: Dict[str, Any], scratch: str, plugins: List[str]) -> int:
    verdict = attempt(spec, scratch, plugins)
    with open(os.path.join(scratch, "verdict.json"), "w", encoding="utf-8") as stream:
        json.dump(verdict, stream)
    return 0


def attempt(spec: Dict[str, Any], scratch: str, plugins: List[str]) -> Tuple[int, str]:
    target = importlib.import_module("runner.target")
    request = spec["frontend"], plugins, bool(spec["job"]["settings"].get("true_fp32"))
    try:
        found = target.identify(spec["product"], *request)
    except ModuleNotFoundError:  # The user may be trying the other product, TensorRT or TensorRT-RTX.
        found = target.identify(None, *request)
    print(found.product, found.version, "on", found.gpus[0]["name"] if found.gpus else "no GPU")
    job = dict(spec["job"], engine=os.path.join(scratch, "engine.plan"), outputs=os.path.join(scratch, "outputs.bin"))
    job.update({key: os.path.join(HERE, job[key]) for key in ("model", "fp16_model", "tensors") if job[key]})
    job.update(build=True, run=bool(found.gpus and job["samples"]), latency=False)
    if found.frontend_problem:
        return UNTESTED, found.frontend_problem
    reply = target.run_cell(spec["frontend"], job)
    if reply.status != target.Status.DONE:
        return FAILED if reply.status == target.Status.REJECTED else UNTESTED, reply.message
    if not job["run"] or not spec["expected"]:
        words = "the engine {}, and its numbers were not checked".format("ran" if job["run"] else "was built")
        has_cleared = STAGES.index(spec["stage"]) <= STAGES.index("run" if job["run"] else "build")
        return PASSED if has_cleared else UNTESTED, words
    print("--- compare ---")
    return compare(spec, job, reply.outputs)


def compare(spec: Dict[str, Any], job: Dict[str, Any], outputs: List[Any]) -> Tuple[int, str]:
    """Judge the outputs with the code and the allowances that trtmatrix used."""
    comparison, rows, tolerance = (
        importlib.import_module("runner." + name) for name in ("compare", "rows", "tolerance")
    )
    allowances = [
        {
            name: tolerance.Allowance(**each["flags"], **read(job["tensors"], each["arrays"]))
            for name, each in sample.items()
        }
        for sample in spec["allowances"]
    ]
    rules = rows.Rules(tolerance.Tolerance(*spec["tolerance"]), spec["sets"], spec["counts"])
    actual = [read(job["outputs"], slots) for slots in outputs]
    difference = comparison.compare_samples(
        actual, [read(job["tensors"], s) for s in spec["expected"]], rules, allowances
    )
    if difference.problem:
        return FAILED, difference.problem
    return (UNTESTED, difference.doubt) if difference.doubt else (PASSED, "the outputs match the reference")


def read(path: str, slots: Dict[str, Any]) -> Dict[str, Any]:
    tensors = importlib.import_module("runner.tensors")
    return {name: as_array(tensors, tensor) for name, tensor in tensors.read(path, slots).items()}


def as_array(tensors: Any, tensor: Any) -> Any:
    """Another type that numpy lacks is given as bytes, which must then be equal."""
    import numpy as np

    if tensor.dtype == "bfloat16":  # It is the upper half of a float.
        return (np.frombuffer(tensor.data, np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(tensor.shape)
    if tensor.dtype not in tensors.NUMPY_TYPES:
        values = np.frombuffer(tensor.data, np.uint8)
        return values.reshape(tensor.shape) if values.size == np.prod(tensor.shape) else values
    return tensors.to_array(tensor)


if __name__ == "__main__":
    sys.exit(main())
