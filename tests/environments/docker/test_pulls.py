import threading

import pytest

from environments.docker.docker_daemon import wait_until
from environments.docker.registries import store_login
from trtmatrix.environments.docker import errors, pull
from trtmatrix.environments.docker.registry import login_for
from trtmatrix.environments.run_control import RunControl
from trtmatrix.errors import HostError, StoppedError

KEY = "nvapi-secret"


@pytest.fixture
def through_gateway(tiny_image, gateway):
    return tiny_image.reference.replace(gateway.behind, gateway.host)


def test_a_pull_shows_progress_records_the_digest_and_is_not_repeated(prepare, tiny_image):
    said = []
    control = RunControl(report=lambda subject, activity: said.append((subject, activity)))
    assert prepare(tiny_image.reference, control).image_digest() == tiny_image.digest
    assert said[-1][0] == "column" and said[-1][1].endswith("2 of 2 layers")
    said.clear()
    assert prepare(tiny_image.reference, control).image_digest() == tiny_image.digest
    assert said == []


def test_an_image_can_be_pinned_by_digest(prepare, tiny_image):
    pinned = f"{tiny_image.reference.rpartition(':')[0]}@{tiny_image.digest}"
    assert prepare(pinned).image_digest() == tiny_image.digest


def test_a_pull_is_tried_again_when_the_registry_fails(prepare, through_gateway, gateway, tiny_image, monkeypatch):
    monkeypatch.setattr(pull, "RETRY_SECONDS", (0, 0))
    gateway.down = True
    with pytest.raises(HostError, match="503"):
        prepare(through_gateway)

    def recover(subject, activity):
        gateway.down &= "trying again" not in activity

    assert prepare(through_gateway, RunControl(report=recover)).image_digest() == tiny_image.digest


def test_a_stalled_pull_can_be_stopped(prepare, through_gateway, gateway):
    gateway.stalled, control = True, RunControl()

    def stop():
        wait_until(lambda: any("/blobs/" in path for path, _ in gateway.seen), "the download")
        control.stop()

    threading.Thread(target=stop).start()
    with pytest.raises(StoppedError):
        prepare(through_gateway, control)


def test_nothing_is_fetched_if_the_image_would_not_fit(prepare, through_gateway, gateway):
    with pytest.raises(HostError, match="it needs 900000 GB, and the daemon's disk has") as caught:
        prepare(through_gateway, disk_gb=900_000)
    assert "--remove-images" in caught.value.advice
    assert gateway.seen == []


def test_an_image_is_removed_after_the_last_column_that_shares_it(prepare, tiny_image, dockerd):
    first, second = (prepare(tiny_image.reference, remove_images=True) for _ in range(2))
    first.release()
    assert tiny_image.reference in dockerd.tags()
    second.release()
    assert tiny_image.reference not in dockerd.tags()


def test_an_image_that_the_user_had_is_never_removed(prepare, tiny_image, dockerd):
    dockerd.api.pull(tiny_image.reference)
    prepare(tiny_image.reference, remove_images=True).release()
    assert tiny_image.reference in dockerd.tags()


def test_what_docker_login_stored_is_used(prepare, tiny_image, registry, locked_registry, tmp_path):
    store_login(tmp_path, locked_registry.host)
    assert (
        prepare(tiny_image.reference.replace(registry.host, locked_registry.host)).image_digest() == tiny_image.digest
    )


def test_the_ngc_key_goes_to_no_other_registry(prepare, through_gateway, gateway, monkeypatch):
    monkeypatch.setenv("NGC_API_KEY", KEY)
    prepare(through_gateway)
    assert {login for _, login in gateway.seen} == {None, "Bearer granted"}


def test_the_ngc_key_is_for_ngc_alone_and_never_shown(monkeypatch):
    monkeypatch.setenv("NGC_API_KEY", KEY + "\n")
    assert pull.ngc_login("nvcr.io/nvidia/tensorrt:25.06-py3")["password"] == KEY
    for other in ("nvcr.io.example.com/nvidia/tensorrt", "example.com/nvcr.io/tensorrt", "nvidia/cuda"):
        assert pull.ngc_login(other) is None
    assert login_for("nvcr.io/nvidia/tensorrt", "https://nvcr.io/proxy_auth") == ("$oauthtoken", KEY)
    for elsewhere in ("https://example.com/proxy_auth", "http://nvcr.io/proxy_auth"):
        assert login_for("nvcr.io/nvidia/tensorrt", elsewhere) is None
    error = errors.diagnose("pull", f"unauthorized: bad password {KEY}", "")
    assert KEY not in error.message + error.log
