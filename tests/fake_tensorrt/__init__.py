"""Fakes what CI cannot have: a GPU, and TensorRT 6 to 11.

`make` writes a Python whose `tensorrt` computes with ONNX Runtime, has the API of the release that is asked for, and
misbehaves on request. `gpu_variables` lets the main process see the same GPUs.

    python = fake_tensorrt.make(tmp_path / "trt", "8.5.3.1", {"Sigmoid": "wrong", "Tanh": Fault("segfault", "run")})
    subprocess.run(["trtmatrix", "check", model, "--target", f"python:{python}"],
                   env=os.environ | fake_tensorrt.gpu_variables(tmp_path))
"""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from support.project import program

HERE = Path(__file__).parent

#: One release of each generation of the API.
GENERATIONS = ("6.0.1.5", "7.2.3.4", "8.4.1.5", "8.5.3.1", "10.8.0.43", "11.0.0.114")

#: Each kind of fault, and the stage in which it occurs by default.
_STAGES = {
    "reject": "parse",  # refuses, and logs `message`; at "load" it is an engine that will not load
    "raise": "parse",  # a RuntimeError from the bindings
    "segfault": "build",
    "abort": "build",
    "exit": "build",  # with status `amount`
    "hang": "build",  # in native code, holding the interpreter's lock
    "slow": "run",  # for `amount` seconds
    "wait": "build",  # for as long as the file that `message` names exists
    "log": "build",  # logs `message` as an error, and carries on
    "warn": "build",  # logs `message` as a warning
    "reject-batch": "build",  # refuses a profile in which a first axis can exceed `amount`
    "reject-feeding": "build",  # refuses a graph in which one node of the operator depends on another
    "reject-optimized": "build",  # refuses, unless the optimization level is 0
    "reject-level-5": "build",  # refuses at that optimization level only
    "fp32-only": "build",  # takes the FP16 flag, and chooses FP32 for every layer
    "flood": "build",  # logs `amount` MiB, not all of it UTF-8
    "child": "build",  # leaves a process in a session of its own; `events` has its pid
    "eat-memory": "build",  # takes `amount` MiB, and carries on if it is still alive
    "leak": "build",  # takes `amount` MiB and never frees it
    "gpu-out-of-memory": "build",
    "poison": "run",  # an illegal address: CUDA fails in this process from then on
    "rename": "load",  # the first output
    "wrong-shape": "load",  # an output that a node of the operator computes has the size 1 along each axis
    "wrong": "run",  # floats are off by the fraction `amount`, integers by one, and booleans are flipped
    "wrong-node": "run",  # the first output of each node of the operator is off by the fraction `amount`
    "wrong-fused": "run",  # likewise, but only where another node reads it and it is no output of the model
    "wrong-small": "run",  # zeroes the floats below a hundredth of the largest
    "tf32": "run",  # as TensorRT-RTX: rounds to TF32 whatever the flag says, unless NVIDIA_TF32_OVERRIDE is 0
    "nan": "run",
    "unwritten": "run",  # leaves the output buffers as they were
}


@dataclass(frozen=True)
class Fault:
    kind: str
    #: "parse", "build", "load" or "run". Under the key "*" also "import".
    stage: str | None = None
    #: "always"; "once", in the first cell that meets it; or "warm", in a process that has parsed a model before.
    when: str = "always"
    amount: float | None = None
    message: str | None = None


@dataclass(frozen=True)
class Gpu:
    name: str = "Fake GPU"
    compute_capability: str = "8.6"
    gib: int = 8


def make(
    folder, version="10.8.0.43", faults=None, *, gpus=1, python=sys.executable, tools=(), packages=(), full_dims=False
) -> Path:
    """Return an interpreter for ``--target python:PATH``. Calling this again on a folder changes what it does.

    `faults` maps an operator, or "*" for any model, to a kind of fault, a `Fault`, or a list of them. `gpus` is a
    number or a list of `Gpu`; a worker started under `gpu_variables` has those instead. `tools` may name "trtexec",
    "onnx2trt" and "onnx-tensorrt". `packages` are more folders to import from. `full_dims` gives TensorRT 6 the parser
    of the branch 6.0-full-dims, in place of the one that it comes with.
    """
    folder = Path(folder).resolve()
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    _configure(folder, {"version": version, "full_dims": full_dims}, faults or {})
    search = [HERE / "site", *([HERE / "backend"] if "onnx-tensorrt" in tools else []), *packages]
    wrapper = _write_script(
        folder / "bin" / "python",
        f"export FAKE_TENSORRT={_quote(folder)} PYTHONPATH={_quote(os.pathsep.join(map(str, search)))}",
        f'export LD_LIBRARY_PATH={_quote(_driver(folder))} PATH={_quote(folder / "bin")}:"$PATH"',
        f'[ -n "${{FAKE_TENSORRT_GPUS+set}}" ] || export FAKE_TENSORRT_GPUS={_quote(_list_gpus(gpus))}',
        f'exec {_quote(python)} "$@"',
    )
    for tool in {"trtexec", "onnx2trt"} & set(tools):
        _write_script(folder / "bin" / tool, f'exec {_quote(wrapper)} {_quote(HERE / "tools" / f"{tool}.py")} "$@"')
    return wrapper


def set_faults(python, faults):
    """Change how a fake TensorRT misbehaves, also in the workers that are up."""
    folder = Path(python).parents[1]
    _configure(folder, json.loads((folder / "fake_tensorrt.json").read_text()), faults)


def gpu_variables(folder, gpus=1) -> dict[str, str]:
    """Return the variables under which new processes see `gpus`: a number, or a list of `Gpu`."""
    search = [str(_driver(Path(folder).resolve())), os.environ.get("LD_LIBRARY_PATH")]
    return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, search)), "FAKE_TENSORRT_GPUS": _list_gpus(gpus)}


def events(python) -> list[dict]:
    """Return what a fake TensorRT has done so far: each stage's `stage`, `pid`, `operators`, `gpu` and `time`.

    A "build" also has the builder's `config`, and a "child" has the pid that was left as `child`.
    """
    journal = Path(python).parents[1] / "events.jsonl"
    return [json.loads(line) for line in journal.read_text().splitlines()] if journal.exists() else []


def make_plugin(folder, operator, *, registers_itself=True) -> Path:
    """Return a plugin library whose `operator` copies its input. The newer kind waits to be asked for its creators."""
    library = Path(folder) / f"lib{operator}.so"
    source = f'const char *{"fakeRegistered" if registers_itself else "getCreators"}() {{ return "{operator}"; }}'
    subprocess.run(
        [program("gcc"), "-shared", "-fPIC", "-x", "c", "-o", library, "-"], input=source.encode(), check=True
    )
    return library


def _configure(folder, release, faults):
    listed = [
        _describe(operator, fault)
        for operator, given in faults.items()
        for fault in (given if isinstance(given, list) else [given])
    ]
    (folder / "fake_tensorrt.json").write_text(json.dumps(release | {"faults": listed}))


def _describe(operator, fault):
    fault = Fault(fault) if isinstance(fault, str) else fault
    assert fault.kind in _STAGES, f"the kinds of fault are {', '.join(_STAGES)}"
    assert fault.when in ("always", "once", "warm")
    return asdict(fault) | {"operator": operator, "stage": fault.stage or _STAGES[fault.kind]}


def _list_gpus(gpus):
    gpus = [Gpu()] * gpus if isinstance(gpus, int) else gpus
    return "".join(f"{gpu.name},{gpu.compute_capability},{gpu.gib};" for gpu in gpus)


_compiled: list[bytes] = []


def _driver(folder):
    """Put the driver under `folder`, and return where. It is compiled once in each process."""
    library = folder / "driver" / "libcuda.so.1"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        if not _compiled:
            command = [
                program("gcc"),
                "-shared",
                "-fPIC",
                "-Wl,-soname,libcuda.so.1",
                "-o",
                library,
                HERE / "libcuda.c",
            ]
            subprocess.run(command, check=True)
            _compiled.append(library.read_bytes())
        library.write_bytes(_compiled[0])
        library.with_name("libcudart.so").symlink_to(library.name)
    return library.parent


def _write_script(path, *lines):
    path.write_text("\n".join(["#!/bin/sh", *lines, ""]))
    path.chmod(0o755)
    return path


def _quote(value):
    return shlex.quote(str(value))
