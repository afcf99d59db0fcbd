"""Each kind of host error, on a real Docker daemon, has its own message and advice."""

import os
import signal
import threading

import pytest

from environments.docker import layers
from environments.docker.helpers import GPU, run_python
from trtmatrix.config.entries import Target
from trtmatrix.environments.container import ContainerEnvironment
from trtmatrix.environments.docker import errors
from trtmatrix.environments.factory import default_options
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import HostError, UnavailableError


def host_error(action, *arguments, **keys):
    with pytest.raises(HostError) as caught:
        action(*arguments, **keys)
    return caught.value


def test_a_missing_image(prepare, registry):
    error = host_error(prepare, f"{registry.host}/nvidia/tensorrt:20.05-py3")
    assert "the registry has no such image" in error.message and "20.05-py3" in error.message
    assert "trtmatrix list" in error.advice


def test_a_refused_login(prepare, locked_registry, registry, tiny_image):
    error = host_error(prepare, tiny_image.reference.replace(registry.host, locked_registry.host))
    assert "refused the login" in error.message
    assert "docker login" in error.advice and "NGC_API_KEY" in error.advice


@pytest.mark.parametrize("name", ["Upper/Case:1", "two words", "a:b:c", "http://127.0.0.1:1/x"])
def test_a_name_that_is_not_an_images(prepare, name):
    assert "not the name of an image" in host_error(prepare, name).message


def test_an_image_for_another_processor_is_unavailable(prepare, registry):
    image = registry.publish("tests/foreign:1", [layers.archive({"a": "b"})], {}, architectures=["s390x"])
    error = host_error(prepare, image.reference)
    assert isinstance(error, UnavailableError) and "this host's processor" in error.message


def test_a_missing_gpu_runtime(start, no_gpu_runtime):
    error = host_error(start, gpu=GPU)
    assert "no GPU runtime" in error.message
    assert "NVIDIA Container Toolkit" in error.advice


def test_no_daemon():
    environment = ContainerEnvironment(Target(image="127.0.0.1:1/any"), default_options())
    error = host_error(environment.prepare, RunControl())
    assert "no Docker daemon answers at unix://" in error.message
    assert "systemctl start docker" in error.advice


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["shut down", "killed"])
def test_a_daemon_that_dies_under_a_worker(start, dockerd, how):
    worker = start()
    stopping = threading.Thread(target=dockerd.stop, args=(how,))
    stopping.start()
    error = host_error(run_python, worker, "import time; time.sleep(60)")
    stopping.join()
    assert "daemon stopped or was restarted" in error.message
    assert "same command again" in error.advice
    assert "daemon stopped" in host_error(type(worker), worker.environment, RunControl()).message
    worker.close()

    dockerd.start()
    again = type(worker)(worker.environment, RunControl())
    assert again.call(os.getenv, 60, key="ENTRYPOINT_RAN").value == "yes"
    again.close()


def test_a_container_killed_from_outside_is_not_blamed_on_the_model(start, dockerd):
    worker = start()
    dockerd.api.kill(dockerd.containers()[0])
    assert "killed from outside" in host_error(run_python, worker, "pass").message


def test_a_cap_too_small_to_start_under(start, registry, python_layer):
    config = layers.ngc_config() | {"Entrypoint": ["python3", "-c", "b'x' * 2**30"]}
    image = registry.publish("tests/python:greedy", [python_layer], config)
    error = host_error(start, image.reference, memory=64 * 2**20)
    assert "more than its 64 MiB" in error.message and "--memory" in error.advice


@pytest.mark.parametrize("pip", [(), ("numpy",)])
def test_an_image_without_python(start, registry, python_layer, pip):
    image = registry.publish("tests/python:hidden", [python_layer], layers.ngc_config(PATH="/bin"))
    error = host_error(start, image.reference, pip=pip)
    assert "python3: not found" in error.message
    assert layers.BANNER in error.log


def test_an_image_whose_entrypoint_is_missing(start, tiny_image):
    assert "the image lacks a program" in host_error(start, tiny_image.reference).message


def test_an_input_that_the_daemon_cannot_see(start, tmp_path):
    assert "does not see this host's folders" in host_error(start, inputs=[tmp_path / "absent"]).message


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("failed to discover GPU vendor from CDI: no known GPU vendor found", "no GPU runtime"),
        ("unresolvable CDI devices nvidia.com/gpu=0", "no GPU runtime"),
        ("Unknown runtime specified nvidia", "no GPU runtime"),
        ("nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.8", "driver is too old"),
        ("failed to register layer: write /usr/lib/x: no space left on device", "disk is full"),
        ('exec: "/entry": permission denied: unknown', 'start: exec: "/entry"'),
    ],
)
def test_what_other_daemons_say(said, cause):
    assert cause in errors.diagnose("start", said, "").message
