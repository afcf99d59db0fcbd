"""A Docker daemon, a registry and images, for any test that asks. Each is made once in a session."""

import shutil
from contextlib import ExitStack, closing, suppress

import pytest
from docker.errors import APIError

from environments.docker import layers
from environments.docker.docker_daemon import PrivateEngine
from environments.docker.registries import Gateway, Registry
from environments.docker.targets import MISBEHAVING
from trtmatrix.config.catalog import load_catalog
from trtmatrix.config.entries import Target
from trtmatrix.environments.base import HostOptions
from trtmatrix.environments.connection import Worker
from trtmatrix.environments.container import ContainerEnvironment
from trtmatrix.environments.factory import default_options, environment_for
from trtmatrix.environments.run_control import RunControl


@pytest.fixture
def no_other_docker(monkeypatch, tmp_path):
    """Hide from a test the developer's own Docker daemon, logins and key."""
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path.parent}/none.sock")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.setenv("TRTMATRIX_ENGINE_WAIT", "0")
    for name in ("DOCKER_CONTEXT", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH", "NGC_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def private_dockerd():
    with closing(PrivateEngine()) as dockerd:
        yield dockerd


@pytest.fixture
def dockerd(private_dockerd, no_other_docker, monkeypatch):
    private_dockerd.start()
    monkeypatch.setenv("DOCKER_HOST", private_dockerd.address)
    yield private_dockerd
    private_dockerd.start()
    left = private_dockerd.containers()
    for container in left:
        with suppress(APIError):
            private_dockerd.api.remove_container(container, force=True)
    assert not left, "the test left containers behind"


@pytest.fixture
def no_gpu_runtime():
    if shutil.which("nvidia-container-runtime-hook"):
        pytest.skip("this host has the NVIDIA Container Toolkit, which any Docker daemon on it finds")


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    with closing(Registry(tmp_path_factory.mktemp("registry"))) as registry:
        yield registry


@pytest.fixture(scope="session")
def locked_registry(registry):
    """The same images, behind a password."""
    with closing(Registry(registry.storage, locked=True)) as locked:
        yield locked


@pytest.fixture
def gateway(registry):
    with closing(Gateway(registry)) as gateway:
        yield gateway


@pytest.fixture(scope="session")
def python_layer():
    return layers.python_layer()


@pytest.fixture(scope="session")
def python_image(registry, python_layer):
    """NGC's banner and entrypoint around a bare Python."""
    return registry.publish("tests/python:1", [python_layer], layers.ngc_config()).reference


@pytest.fixture(scope="session")
def rtx_layers(python_layer):
    (target,) = load_catalog().select_targets(["rtx-1.7"])
    environment = environment_for(target, default_options())
    environment.prepare(RunControl())
    misbehaving = layers.archive({"opt/site/sitecustomize.py": MISBEHAVING})
    return [python_layer, layers.packages_layer(environment.folder), misbehaving]


@pytest.fixture(scope="session")
def rtx(registry, rtx_layers):
    """An NGC-shaped image that holds the real TensorRT-RTX."""
    return registry.publish("nvidia/tensorrt:99.01-py3", rtx_layers, layers.ngc_config())


@pytest.fixture
def tiny_image(registry, tmp_path):
    """An image whose layers no Docker daemon has yet. It can be pulled, but not run."""
    content = [layers.archive({f"file{number}": str(tmp_path) * 2000}) for number in range(2)]
    return registry.publish(f"tests/tiny:{tmp_path.name}", content, layers.ngc_config())


@pytest.fixture
def prepare(dockerd):
    """Prepare an environment of an image. It is released when the test ends."""
    with ExitStack() as stack:

        def prepare(image, control=None, memory=2**30, remove_images=False, **keys):
            environment = ContainerEnvironment(
                Target(name="column", image=image, **keys), HostOptions(memory, remove_images)
            )
            stack.callback(environment.release)
            environment.prepare(control or RunControl())
            return environment

        yield prepare


@pytest.fixture
def start(prepare, python_image):
    """Start a worker in a container. It is closed when the test ends."""
    with ExitStack() as stack:

        def start(image=python_image, inputs=(), gpu=None, **keys):
            return stack.enter_context(closing(Worker(prepare(image, **keys), RunControl(), inputs=inputs, gpu=gpu)))

        yield start
