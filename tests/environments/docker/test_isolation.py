"""What a worker in a real container can and cannot do."""

import ctypes
import os
import secrets
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from environments.docker.docker_daemon import wait_until
from environments.docker.helpers import GPU, printed, run_python
from environments.docker.layers import BANNER
from trtmatrix.environments.base import Launch
from trtmatrix.environments.docker import run_options
from trtmatrix.environments.docker.daemon import Daemon
from trtmatrix.environments.docker.orphans import ENTRY_LABEL
from trtmatrix.errors import HostError


def test_the_entrypoint_runs_and_its_banner_stays_out_of_the_replies(start, dockerd):
    worker = start(env={"OWN": "two words"})
    response = worker.call(os.getenv, 60, key="ENTRYPOINT_RAN")
    assert (response.ending, response.value, response.log) == ("reply", "yes", "")
    assert worker.banner().startswith(BANNER)
    assert worker.call(os.getenv, 60, key="OWN").value == "two words"
    assert [each["Labels"][ENTRY_LABEL] for each in dockerd.containers()] == ["column"]


def test_there_is_no_network_no_gpu_and_nothing_of_the_hosts_variables(start, monkeypatch):
    monkeypatch.setenv("NGC_API_KEY", "nvapi-secret")
    worker = start()
    interfaces = [
        line.split(":")[0].strip() for line in printed(worker, "print(open('/proc/net/dev').read())").splitlines()[2:]
    ]
    assert "lo" in interfaces and not [name for name in interfaces if name.startswith(("eth", "en"))]
    variables = printed(worker, "import os; print(dict(os.environ))")
    assert "'NVIDIA_VISIBLE_DEVICES': 'void'" in variables
    assert "nvapi-secret" not in variables


def test_inputs_are_read_only_and_nothing_else_is_seen(start, tmp_path):
    shown, hidden = tmp_path / "a folder, with: odd=signs", tmp_path / "hidden"
    for folder in (shown, hidden):
        folder.mkdir()
        (folder / "model").write_text("weights")
    worker = start(inputs=[shown])
    assert printed(worker, f"print(open({str(shown / 'model')!r}).read())") == "weights"
    assert "Read-only file system" in run_python(worker, f"open({str(shown / 'model')!r}, 'w')").value[1]
    assert "No such file" in run_python(worker, f"open({str(hidden / 'model')!r})").value[1]
    assert (shown / "model").read_text() == "weights"


def test_scratch_stays_writable_inside_an_input(start):
    worker = start(inputs=[Path(tempfile.gettempdir()).resolve()])
    printed(worker, "import tempfile; tempfile.mkstemp(prefix='made')")
    assert list(worker.scratch.glob("made*"))


def test_files_belong_to_the_user(prepare, python_image, tmp_path, monkeypatch):
    environment = prepare(python_image)
    if os.getuid() == 0:  # Root's files would prove nothing.
        monkeypatch.setattr(os, "getuid", lambda: 4321)
        os.chown(tmp_path, 4321, -1)
    code = "import getpass, pathlib; (pathlib.Path.home() / 'made').write_text(getpass.getuser())"
    with closing(environment.launch(Launch(("-c", code), tmp_path, (), None))) as process:
        wait_until(process.has_ended, "the container")
    assert (tmp_path / "made").stat().st_uid == os.getuid()


@pytest.mark.parametrize("folder", ["/", "/usr", "/opt", "/usr/local"])
def test_a_folder_that_would_hide_the_images_software_is_refused(folder, tmp_path):
    with pytest.raises(HostError, match="would hide the image's own"):
        run_options.mounts(Launch((), tmp_path, (Path(folder),), None))


def test_a_crash_keeps_its_signal(start):
    response = start().call(ctypes.string_at, 60, ptr=0)
    assert (response.ending, response.signal, response.out_of_memory) == ("exit", "SIGSEGV", False)


def test_a_hang_is_ended(start, dockerd):
    worker = start()
    assert run_python(worker, "while True: pass", timeout=0.5).ending == "timeout"
    worker.close()
    assert dockerd.containers() == []


def test_a_worker_over_the_memory_cap_is_killed_and_known_for_it(start, dockerd):
    worker = start(memory=100 * 2**20)
    limits = dockerd.api.inspect_container(dockerd.containers()[0])["HostConfig"]
    assert limits["Memory"] == limits["MemorySwap"] == 100 * 2**20
    response = worker.call(secrets.token_bytes, 60, nbytes=2**30)
    assert (response.ending, response.out_of_memory) == ("exit", True)


def test_one_named_gpu_is_asked_for_in_each_way_that_the_daemon_has(dockerd, tmp_path):
    def requests(info, is_podman=False):
        found = []
        for request in run_options.gpu_requests(info, is_podman, GPU.uuid):
            settings = run_options.container_settings(Daemon(), Launch((), tmp_path, (), GPU), request, 2**30, {})
            assert settings["environment"]["CUDA_VISIBLE_DEVICES"] == GPU.uuid
            host = settings["host_config"]
            devices = [(each["Driver"], each["DeviceIDs"], each["Count"]) for each in host.get("DeviceRequests", ())]
            found.append(devices or (host["Runtime"], settings["environment"]["NVIDIA_VISIBLE_DEVICES"]))
        return found

    by_request, by_cdi = [("", [GPU.uuid], 0)], [("cdi", [f"nvidia.com/gpu={GPU.uuid}"], 0)]
    assert requests({}) == [by_request]
    assert requests({"CDISpecDirs": ["/etc/cdi"], "Runtimes": {"nvidia": {}}}) == [
        by_request,
        by_cdi,
        ("nvidia", GPU.uuid),
    ]
    assert requests({}, is_podman=True) == [by_cdi]
