"""Targets are installed one at a time within the free disk."""

import shutil
from types import SimpleNamespace

import pytest

from fake_tensorrt.wheel import make_wheel
from trtmatrix.config.entries import Target
from trtmatrix.environments.disk_space import installed
from trtmatrix.environments.factory import default_options
from trtmatrix.environments.run_control import RunControl
from trtmatrix.environments.venv import VirtualEnvironment
from trtmatrix.errors import HostError


def test_only_what_it_installed_is_removed_and_only_if_space_is_short(tmp_path, monkeypatch):
    monkeypatch.setenv("TRTMATRIX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    wheel, options, control = make_wheel(tmp_path), default_options(), RunControl()
    targets = {
        name: Target(name=name, pip=(str(wheel),), python=f">=3.{number}", disk_gb=size)
        for number, (name, size) in enumerate({"own": 10, "a": 10, "b": 10, "c": 10, "huge": 30}.items())
    }

    def present():
        return [name for name, target in targets.items() if VirtualEnvironment(target, options).is_ready]

    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=(35 - 10 * len(present())) * 10**9))
    VirtualEnvironment(targets["own"], options).prepare(control)
    seen = []
    for name in ("own", "a", "b", "c"):
        with installed(targets[name], options, control):
            seen.append(present())
    assert seen == [["own"], ["own", "a"], ["own", "a", "b"], ["own", "b", "c"]]
    # A link to uv's cache would keep the space in use after a removal.
    libraries = list(VirtualEnvironment(targets["c"], options).folder.glob("lib/*/site-packages/tensorrt/*.py"))
    assert {path.stat().st_nlink for path in libraries} == {1}
    refusal = r"huge needs about 32.0 GB of disk space, and 25.0 GB is free"
    with pytest.raises(HostError, match=refusal), installed(targets["huge"], options, control):
        pass
    assert present() == ["own"]
