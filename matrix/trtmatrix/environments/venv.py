"""A virtual environment, made once by uv and kept in the cache."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import filelock

from trtmatrix.environments.interpreter import Interpreter, run_child_process
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import HostError
from trtmatrix.files import cache_dir, digest, write_atomically
from trtmatrix.tempfiles import scratch
from trtmatrix.versions import in_range

#: Written last, so that an interrupted install is repeated. It lists the files that are shorter than recorded even when
#: newly downloaded, as where two packages write one file.
_READY = "trtmatrix-ready"


class VirtualEnvironment(Interpreter):
    @property
    def folder(self) -> Path:
        """Named by content, so that entries with the same requirements share it."""
        stem = re.sub(r"[^\w.]+", "-", self.entry.pip[0])[:40]
        return cache_dir() / "venvs" / f"{stem}-{digest(self.entry.pip, self.entry.python)[:10]}"

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def is_ready(self) -> bool:
        return (self.folder / _READY).exists() and self.python.exists()

    def prepare(self, control: RunControl, *, use_uv_cache: bool = True) -> None:
        """Without uv's cache, removing the environment frees all of its space."""
        if self.is_ready and not self._damaged_files():
            return
        with _locked(self.folder.with_name(self.folder.name + ".lock"), control):
            damage = self._damaged_files() if self.is_ready else None
            if damage is None or damage:
                reason = f" again, since {min(damage)} is cut short" if damage else ""
                control.report(self.entry.name, f"installing {' '.join(self.entry.pip)}{reason}")
                self._install(control, afresh=bool(damage) or not use_uv_cache)

    def fingerprint(self) -> str:
        installed = sorted(path.name for path in self.folder.glob("lib/*/site-packages/*.dist-info"))
        made = (self.folder / _READY).stat().st_mtime_ns
        return digest(installed, made, self.entry.env, os.environ.get("LD_LIBRARY_PATH"))

    def variables(self) -> dict[str, str]:
        variables = {
            name: value for name, value in super().variables().items() if name not in ("PYTHONPATH", "PYTHONHOME")
        }
        # TensorRT 8 does not find the CUDA wheels by itself. They go first, so that no other copy is loaded.
        own = [*self.folder.glob("lib/*/site-packages/tensorrt"), *self.folder.glob("lib/*/site-packages/nvidia/*/lib")]
        search = [*map(str, own), variables.get("LD_LIBRARY_PATH", "")]
        return variables | {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, search))}

    @cached_property
    def folders(self) -> tuple[str, ...]:
        return (*super().folders, str(self.python.resolve().parents[1]))

    def _damaged_files(self) -> set[str]:
        try:
            return truncated_files(self.folder) - set((self.folder / _READY).read_text(encoding="utf-8").splitlines())
        except FileNotFoundError:  # Another run is installing it again.
            return {_READY}

    def _install(self, control: RunControl, *, afresh: bool) -> None:
        """uv hard-links files to its cache, so a truncated file is truncated there too.

        `afresh` bypasses that cache.
        """
        (self.folder / _READY).unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)
        advice = "Check the requirement, the free disk space, and that this host reaches the package index."
        try:
            self._create(control)
            with scratch(self.folder.parent) as empty:
                options = ["--python", str(self.python), *(["--cache-dir", str(empty)] if afresh else [])]
                _uv(["pip", "install", *options, "--", *self.entry.pip], control, advice)
        except BaseException:
            shutil.rmtree(self.folder, ignore_errors=True)  # It may be what filled the disk.
            raise
        short = truncated_files(self.folder)
        if short and not afresh:
            self._install(control, afresh=True)
        else:
            write_atomically(self.folder / _READY, "\n".join(sorted(short)))

    def _create(self, control: RunControl) -> None:
        wanted = self.entry.python
        advice = (
            f"It needs Python {wanted or 3}. Install one with `uv python install '{wanted or 3}'`, pyenv, conda or "
            "the system's packages, and put it on PATH."
        )
        _uv(["venv", "--no-project", "--python", find_python(wanted), str(self.folder)], control, advice)


def find_python(wanted: str) -> str:
    """Return the path of a Python in the range `wanted`, or else the range itself, for uv to find or download."""
    if in_range("{}.{}.{}".format(*sys.version_info), wanted):
        return sys.executable
    # pyenv's shims answer only for the versions that are selected, so uv overlooks the rest.
    versions = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv") / "versions"
    for python in sorted(versions.glob("3.*/bin/python"), reverse=True):
        if in_range(python.parents[1].name, wanted):
            return str(python)
    return wanted


def _uv(arguments: list[str], control: RunControl, advice: str) -> None:
    # Early TensorRT 10 packages would otherwise call pip while they are built, and uv's builds have none.
    variables = {"NVIDIA_TENSORRT_DISABLE_INTERNAL_PIP": "1", **os.environ}
    status, log = run_child_process([_find_uv(), *arguments], variables, control)
    if status != 0:
        cause = re.search(r"^\W*(error|\N{MULTIPLICATION SIGN})\W*(.*)", log, re.MULTILINE | re.DOTALL)
        summary = " ".join(re.sub(r"[\u2500-\u25ff]", "", cause[2] if cause else log).split())
        if len(summary) > 400:  # The deepest cause, such as a full disk, comes last.
            summary = f"{summary[:250]} ... {summary[-150:]}"
        raise HostError(f"uv {arguments[0]} failed: {summary}", advice=advice, log=log)


def _find_uv() -> str:
    try:
        import uv

        return uv.find_uv_bin()
    except (ImportError, FileNotFoundError):
        raise HostError("uv is not installed", advice="Run `pip install uv`.") from None


@contextmanager
def _locked(path: Path, control: RunControl) -> Iterator[None]:
    """Hold a lock that the system releases if this process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path)
    while True:
        try:
            lock.acquire(timeout=0.2)
            break
        except filelock.Timeout:
            control.check()
    try:
        yield
    finally:
        lock.release()


#: The line of a package's RECORD for a module or a shared library: path, hash and size.
_CODE = re.compile(r"^([^,\n]+\.(?:py|so[.\d]*)),[^,\n]*,(\d+)$", re.MULTILINE)


def truncated_files(environment: Path) -> set[str]:
    """Return the modules and libraries that are missing or truncated.

    A library that only some models load would pass the smoke test, and those models would be blamed.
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
