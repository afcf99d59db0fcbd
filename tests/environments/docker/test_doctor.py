import pytest

import fake_tensorrt
from environments.docker.helpers import GPU
from trtmatrix.config.catalog import load_catalog
from trtmatrix.environments.doctor import Host, can_run_profile, check_environment


def test_a_host_with_neither_gpu_nor_docker(project):
    project.variables["CUDA_VISIBLE_DEVICES"] = ""
    done = project.command("doctor")
    assert done.code == 0
    assert "no Docker daemon answers" in done.text and "systemctl start docker" in done.text
    assert "can build engines, but not run them: rtx-1.4" in done.text
    assert project.command("doctor", "--profile", "local").code == 0
    assert project.command("doctor", "--profile", "nightly").code == 3


def test_a_host_with_a_gpu_and_a_daemon_but_no_gpu_runtime(project, dockerd, tmp_path, no_gpu_runtime):
    project.variables = fake_tensorrt.gpu_variables(tmp_path, [fake_tensorrt.Gpu("Hopper", "9.0")]) | {
        "NGC_API_KEY": "nvapi-x"
    }
    before = dockerd.tags()
    done = project.command("doctor", "--profile", "nightly")
    assert done.code == 3
    assert "Hopper, compute capability 9.0" in done.text and "NVIDIA Container Toolkit" in done.text
    assert "does not support this GPU: ngc-20.01" in done.text and "needs Docker's GPU runtime: ngc-23.03" in done.text
    assert "nvapi-x" not in done.text and dockerd.tags() == before


@pytest.mark.parametrize(
    ("target", "state", "words"),
    [
        ("ngc-22.08", "missing", "does not support this GPU"),
        ("ngc-25.06", "ok", "build and run"),
        ("ngc-26.09", "warning", "newer driver"),
        ("rtx-1.7", "warning", "does not officially support"),
    ],
)
def test_what_a_well_equipped_host_can_run(target, state, words):
    found = check_environment(load_catalog().targets[target], Host([GPU], has_docker=True, has_gpu_runtime=True))
    assert found.state == state and words in found.text


@pytest.mark.parametrize(("has_docker", "has_gpu_runtime"), [(True, True), (True, False), (False, False)])
def test_a_profile_with_an_image_needs_docker_and_its_gpu_runtime(has_docker, has_gpu_runtime):
    catalog, host = load_catalog(), Host([GPU], has_docker, has_gpu_runtime)
    targets = [check_environment(catalog.targets[name], host) for name in ("rtx-1.6", "ngc-25.06")]
    assert can_run_profile(catalog.profile("nightly"), host, [], targets) == has_gpu_runtime
