"""The shipped catalogue, and ``trtmatrix list``."""

import json
import tomllib

import pytest

from environments.docker import layers
from environments.docker.registries import describe, store_login
from trtmatrix.config.catalog import load_catalog
from trtmatrix.environments.docker.registry import Repository
from trtmatrix.errors import HostError
from trtmatrix.versions import in_range, release

MINORS = [(6, 0), (7, 0), (7, 1), (7, 2), (8, 0), (8, 2), (8, 4), (8, 5), (8, 6)]
MINORS += [(10, minor) for minor in range(17)] + [(11, minor) for minor in range(5)]


def test_every_minor_has_an_image_and_one_place_in_the_nightly_profile():
    catalog = load_catalog()
    assert catalog.problems == {}
    with_image = {release(each.version)[:2] for each in catalog.select_targets(["ngc-*"])}
    assert set(MINORS) - with_image == {(10, 12)}
    nightly = catalog.profile("nightly")
    targets = catalog.select_targets(nightly.targets)
    from_7_on = [minor for minor in MINORS if minor >= (7, 0)]  # The parser of TensorRT 6 cannot take the cases.
    assert [release(each.version)[:2] for each in targets][: len(from_7_on)] == from_7_on
    assert all(in_range("7.5", each.compute_capability) for each in targets)  # A T4 runs them all.
    assert catalog.select_exporters(nightly.exporters)


def test_which_image_has_a_release(project):
    done = project.command("list", "--tensorrt", "10.8")
    assert [line.split()[:3] for line in done.text.splitlines()[1:]] == [
        ["ngc-25.01", "10.8.0.43", "nvcr.io/nvidia/tensorrt:25.01-py3"],
        ["trt-10.8", "10.8.0.43", "tensorrt-cu12==10.8.0.43"],
    ]
    assert "Nearest: 8.6.3.1 in ngc-24.03, 10.0.1" in project.command("list", "--tensorrt", "9").text


def test_a_broken_entry_is_named_and_the_rest_is_listed(project):
    project.graph_case("own-relu")
    project.write("containers/own.toml", '[targets.good]\nimage = "a"\nnote = "[bold]x"\n[targets.bad]\nimag = "a"')
    done = project.with_json("list")
    assert done.code == 0 and "Did you mean 'image'?" in done.text and "[bold]x" in done.text
    names = {row["name"] for kind in ("cases", "targets", "exporters", "profiles") for row in done.document[kind]}
    assert {"own-relu", "shufflenet-v2", "good", "torch-2.14", "nightly"} <= names and "bad" not in names
    printed = json.loads(project.command("list", "profiles", "night*", "--json", "-").text.partition("\n")[2])
    assert [(row["name"], row["reuse"]) for row in printed["profiles"]] == [("nightly", False)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["target"], "Did you mean 'targets'?"),
        (["--tensorrt", "ten"], "not a version range"),
        (["cases", "--torch", "2"], "--torch among exporters"),
        (["--since", "25.06"], "need --refresh"),
    ],
)
def test_bad_usage(project, arguments, words):
    done = project.command("list", *arguments)
    assert done.code == 2 and words in done.text


@pytest.fixture(scope="module")
def mirror(registry):
    """Publish old, known and new tags under mirror/, and return the digest of their one layer."""
    layer = layers.archive({"large": "gigabytes"})
    for name, variables, architectures in [
        ("tensorrt:25.04-py3", {"TRT_VERSION": "10.9.0.34"}, ()),
        ("tensorrt:25.06-py3", {}, ()),
        ("tensorrt:98.01-py3", {"TRT_VERSION": "97.0.0.1+cuda20.1"}, ("arm64", "amd64")),
        ("tensorrt:98.01-py3-igpu", {}, ()),
        ("pytorch:98.02-py3", {"PYTORCH_VERSION": "9.1.0a0+abc"}, ()),
    ]:
        registry.publish(f"mirror/nvidia/{name}", [layer], layers.ngc_config(**variables), architectures)
    return describe("", layer)["digest"]


def test_refresh_prints_new_tags_and_fetches_no_layer(project, mirror, gateway):
    project.variables["NGC_API_KEY"] = "nvapi-secret"
    found = tomllib.loads(project.command("list", "--refresh", "--registry", f"{gateway.host}/mirror").text)
    assert found["targets"] == {
        "ngc-98.01": {
            "image": f"{gateway.host}/mirror/nvidia/tensorrt:98.01-py3",
            "product": "tensorrt",
            "version": "97.0.0.1",
            "cuda": "13.0.1",
            "driver": "580.82.07",
            "disk_gb": 20,
            "pip": ["numpy"],
        }
    }
    assert {name: entry["version"] for name, entry in found["exporters"].items()} == {"ngc-pytorch-98.02": "9.1.0a0"}
    assert not [path for path, _ in gateway.seen if mirror in path]
    assert {login for _, login in gateway.seen} == {None, "Bearer granted"}


def test_refresh_adds_to_a_file_once_and_keeps_what_it_held(project, mirror, registry):
    own = project.write("containers/own.toml", '# Ours.\n[targets.own]\nimage = "a"')
    arguments = ("list", "--refresh", "--registry", f"{registry.host}/mirror", "--since", "25.01", "--output", own)
    assert "ngc-25.04, ngc-98.01, ngc-pytorch-98.02" in project.command(*arguments).text
    assert "no new tags" in project.command(*arguments).text
    assert own.read_text().startswith("# Ours.\n[targets.own]")
    catalog = load_catalog([own.parent])
    assert catalog.problems == {} and catalog.targets["ngc-25.04"].compute_capability == ">=7.5,<=12"


def test_tags_that_come_in_pages(mirror, registry):
    name = f"{registry.host}/mirror/nvidia/tensorrt"
    assert sorted(Repository(name, page_size=2).tags()) == sorted(Repository(name).tags())


def test_a_locked_registry_takes_the_stored_login(mirror, locked_registry, tmp_path):
    name = f"{locked_registry.host}/mirror/nvidia/pytorch"
    with pytest.raises(HostError, match="refused the login"):
        Repository(name).tags()
    store_login(tmp_path, locked_registry.host)
    assert Repository(name).tags() == ["98.02-py3"]


def test_since_must_be_a_month(project, gateway):
    done = project.command("list", "--refresh", "--registry", gateway.host, "--since", "2025")
    assert done.code == 2 and "not a month" in done.text and gateway.seen == []


def test_a_registry_without_the_repository(project, registry):
    done = project.command("list", "--refresh", "--registry", f"{registry.host}/nothing")
    assert done.code == 3 and "no such image" in done.text
