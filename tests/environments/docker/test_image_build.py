"""Adding packages to an image, with the real Dockerfile and pip, from an index on loopback."""

import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

from environments.docker import layers
from environments.docker.helpers import printed
from trtmatrix.environments.docker import image_build
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import HostError


def metadata(name, version, *needs):
    return f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n" + "".join(
        f"Requires-Dist: {n}\n" for n in needs
    )


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    for name, version, *needs in [("extra", "1.0", "numpy"), ("greedy", "1.0", "numpy>=2"), ("numpy", "2.0")]:
        (tmp_path / name).mkdir()
        with zipfile.ZipFile(tmp_path / name / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", f"version = {version!r}")
            wheel.writestr(f"{name}-{version}.dist-info/METADATA", metadata(name, version, *needs))
            wheel.writestr(f"{name}-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{name}-{version}.dist-info/RECORD", "")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.delenv("PIP_EXTRA_INDEX_URL", raising=False)
        monkeypatch.setenv("TRTMATRIX_CACHE", str(tmp_path / "cache"))
        yield
        server.shutdown()


@pytest.fixture(scope="module")
def image(registry, python_layer):
    """It has an old numpy and, like NGC's, a file of constraints."""
    own = {
        "opt/site/numpy-1.17.4.dist-info/METADATA": metadata("numpy", "1.17.4"),
        "etc/pip/constraint.txt": "extra==0.1",
    }
    config = layers.ngc_config(PIP_CONSTRAINT="/etc/pip/constraint.txt")
    return registry.publish("tests/python:numpy", [python_layer, layers.archive(own)], config)


def derived(dockerd):
    return [tag for tag in dockerd.tags() if tag.startswith(image_build.REPOSITORY)]


def test_nothing_is_built_when_nothing_is_lacking(prepare, image, dockerd):
    assert prepare(image.reference, pip=["NumPy<2"]).fingerprint() == prepare(image.reference).fingerprint()
    assert derived(dockerd) == []


def test_what_is_lacking_is_added_once_and_removed_with_the_column(start, prepare, image, dockerd):
    worker = start(image.reference, pip=["numpy", "extra>=1"], remove_images=True)
    assert printed(worker, "import extra, os; print(extra.version, os.environ['ENTRYPOINT_RAN'])") == "1.0 yes"
    assert worker.environment.image_digest() == image.digest
    assert worker.environment.fingerprint() != prepare(image.reference).fingerprint()
    worker.close()

    said = []
    again = prepare(image.reference, RunControl(report=lambda *words: said.append(words)), pip=["extra>=1"])
    assert (said, again.fingerprint(), len(derived(dockerd))) == ([], worker.environment.fingerprint(), 1)
    again.release()
    worker.environment.release()
    assert derived(dockerd) == []


def test_the_images_own_numpy_is_never_replaced_in_passing(prepare, image, dockerd):
    with pytest.raises(HostError, match=r"cannot add greedy to the image: Cannot install") as caught:
        prepare(image.reference, pip=["greedy"])
    assert "numpy==1.17.4" in caught.value.log
    assert derived(dockerd) == []


def test_packages_are_read_from_among_the_banners():
    names = (
        '["torch-2.1.0a0+fe05266.dist-info", "onnx_ir-0.1.7.dist-info", "numpy-1.17.4-py3.6.egg-info", "a.egg-info"]'
    )
    installed = image_build.read_packages(f"{layers.BANNER}\n\ntrtmatrix-packages: {names}\n")
    assert installed == {"torch": "2.1.0a0+fe05266", "onnx-ir": "0.1.7", "numpy": "1.17.4", "a": ""}
    assert image_build.lacking(["torch>=2", "onnx.ir", "a", "a>1", "numpy>=1.20", "onnx"], installed) == [
        "a>1",
        "numpy>=1.20",
        "onnx",
    ]
    assert image_build.pins(["numpy>=1.20"], installed) == ["torch==2.1.0a0+fe05266"]
    assert image_build.read_packages(layers.BANNER) is None


@given(st.lists(st.text()))
def test_an_empty_image_lacks_everything(requirements):
    assert image_build.lacking(requirements, {}) == requirements
