"""The layers of an image that is shaped like NGC's, made of this host's own Python and libraries."""

import ensurepip
import io
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

BANNER = "== NVIDIA TensorRT =="
#: Like NGC's, it warns of a missing driver on standard output and runs the command all the same.
ENTRYPOINT = f"""#!/bin/sh
echo "{BANNER}"
echo "NVIDIA Release $NVIDIA_TENSORRT_VERSION (build 1)"
echo "WARNING: The NVIDIA Driver was not detected.  GPU functionality will not be available."
export ENTRYPOINT_RAN=yes
exec "$@"
"""
LEFT_OUT = {
    "test",
    "site-packages",
    "dist-packages",
    "idlelib",
    "tkinter",
    "lib2to3",
    "ensurepip",
    "EXTERNALLY-MANAGED",
}


def ngc_config(**variables):
    variables = {
        "PATH": "/usr/local/bin:/bin",
        "LD_LIBRARY_PATH": "/usr/local/lib",
        "PYTHONPATH": "/opt/site:/opt/pip.whl",
        "NVIDIA_VISIBLE_DEVICES": "all",
        "NVIDIA_TENSORRT_VERSION": "99.01",
        "TRT_VERSION": "1.7.1.116+cuda13.0",
        "CUDA_VERSION": "13.0.1.012",
        "CUDA_DRIVER_VERSION": "580.82.07",
    } | variables
    return {
        "Env": [f"{name}={value}" for name, value in variables.items()],
        "Entrypoint": ["/opt/nvidia/nvidia_entrypoint.sh"],
        "WorkingDir": "/workspace",
    }


def python_layer():
    standard = Path(sysconfig.get_path("stdlib"))
    python, shell = Path(sys.executable).resolve(), Path(shutil.which("sh")).resolve()
    files = {"usr/local/bin/python3": python, "bin/sh": shell, "opt/nvidia/nvidia_entrypoint.sh": ENTRYPOINT}
    for part in standard.iterdir():
        if part.name not in LEFT_OUT and not part.name.startswith("config-"):
            files |= tree(part, f"usr/local/lib/{standard.name}/{part.name}")
    wheels = (Path(ensurepip.__file__).with_name("_bundled"), Path("/usr/share/python-wheels"))
    files["opt/pip.whl"] = next(wheel for folder in wheels for wheel in folder.glob("pip-*.whl"))
    files |= libraries([python, shell, *standard.glob("lib-dynload/*.so")])
    return archive(files | {"workspace": None, "tmp": None})


def packages_layer(environment):
    """Return what a virtual environment has installed."""
    (site,) = environment.glob("lib/*/site-packages")
    needed = {name: path for name, path in libraries(site.rglob("*.so*")).items() if not path.is_relative_to(site)}
    return archive(tree(site, "opt/site") | needed)


def tree(source, destination):
    found = [source, *source.rglob("*")]
    return {
        str(destination / path.relative_to(source)): path
        for path in found
        if path.is_file() and ".opt-" not in path.name
    }


def libraries(programs):
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    found = {f"usr/local/lib/{name}": Path(path).resolve() for name, path in re.findall(r"\t(\S+) => (/\S+)", listing)}
    return found | {loader: Path("/", loader).resolve() for loader in re.findall(r"\t/(\S+) \(", listing)}


def archive(files):
    """Return a tar file. Each name maps to a file of this host, to text, or to None for a folder."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        folders = {str(parent): None for name in files for parent in Path(name).parents[:-1]}
        for name, source in sorted((folders | files).items()):
            member = tarfile.TarInfo(name)
            member.mode = 0o755
            data = source.read_bytes() if isinstance(source, Path) else (source or "").encode()
            if source is None:
                member.type = tarfile.DIRTYPE
            elif isinstance(source, Path):
                member.mtime = int(source.stat().st_mtime)  # or Python would compile each module again
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()
