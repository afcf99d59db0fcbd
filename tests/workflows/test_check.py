"""`trtmatrix check`: on real TensorRT-RTX as far as it gets without a GPU, and on fakes beyond that."""

import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import fake_tensorrt
from support import networks
from support.fakes import add_targets
from trtmatrix.config.catalog import load_catalog
from trtmatrix.environments.gpus import Gpu
from trtmatrix.workflows import selection

RTX = ("--target", "rtx-1.7", "--require", "build")
WEIGHTS = np.ones((4, 16), np.float32)


def test_files_as_people_have_them_build(project, tmp_path):
    folder = tmp_path / "mes modèles"
    typed = """g (int64[2,n] ids, uint8[1,3,h,w] "image:0", bool[4] keep, float[5,4] table)
        => (float[2,n,4] y, float[1,3,h,w] pixels)
        { rows = Gather(table, ids) y = Where(keep, rows, zero) pixels = Cast <to = 1> ("image:0") }"""
    paths = [
        networks.simple(folder / "v1" / "réseau final.onnx", "y = Add(x, w)", external=True, w=WEIGHTS),
        networks.simple(folder / "v2" / "réseau final.onnx", "y = Mul(x, w)", w=WEIGHTS),
        networks.write(folder / "typed.onnx", typed, table=np.ones((5, 4), np.float32), zero=np.float32(0)),
        networks.write(folder / "half.onnx", "g (float16[4] x) => (float16[4] y) { y = Relu(x) }"),
        networks.simple(folder / "future.onnx"),
    ]
    future = onnx.load(paths[-1])
    future.ir_version = 99
    onnx.save(future, paths[-1])
    done = project.with_json("check", *paths, *RTX)
    assert done.code == 0, done.text
    assert {cell["case"] for cell in done.cells} == {"v1/réseau final", "v2/réseau final", "typed", "half", "future"}
    assert {(cell["outcome"], cell["export"]["verdict"]["outcome"]) for cell in done.cells} == {("built", "pass")}
    assert done.cell(case="half")["precision"] == "fp16"
    assert "1x3x224x224 and 1x3x256x256" in done.text


def test_without_a_gpu_the_numbers_are_not_checked_and_the_results_stay_private(project):
    networks.simple(project.folder / "secret.onnx")
    subprocess.run(["git", "init", "-q"], cwd=project.folder, check=True)
    done = project.command("check", "secret.onnx", "--target", "rtx-1.7")
    assert done.code == 3
    assert "numbers were not checked" in done.text
    assert (project.folder / "trtmatrix-private/site/index.html").exists()
    status = subprocess.run(["git", "status", "--short"], cwd=project.folder, capture_output=True, text=True)
    assert status.stdout == "?? secret.onnx\n"
    assert project.with_json("check", "secret.onnx", *RTX).cell()["reused"]

    project.graph_case("public")
    run = ("run", "--case", "public", "--target", "rtx-1.7")
    assert project.command(*run).code == 0
    for mixing in (
        ("check", "secret.onnx", *RTX, "--out", "reports"),
        ("merge", "trtmatrix-private", "--out", "reports"),
        (*run, "--out", "trtmatrix-private"),
    ):
        done = project.command(*mixing)
        assert (done.code, "private" in done.text) == (2, True)
    assert len(list(project.folder.glob("reports/runs/*.xz"))) == 1


def test_a_rejection_names_the_node_every_unsupported_operator_and_the_known_case(project):
    known = """
        triggers = ["Frobnicate"]
        variants.by-hand = { workaround = true, description = "Write it out." }
        expect = [{ product = "tensorrt-rtx", stage = "parse", message = "Plugin not found", evidence = "reported" }]
    """
    project.graph_case("frobnicate", toml=known)
    project.graph_case("unrelated", toml=known.replace("Frobnicate", "Other"))
    networks.simple(project.folder / "m.onnx", "[first] a = Frobnicate(x) b = Relu(a) y = Twiddle(b)")
    done = project.with_json("check", "m.onnx", *RTX)
    assert done.code == 1
    assert "node 'first', operator Frobnicate" in done.text
    assert {"Frobnicate", "Twiddle"} <= {each["operator"] for each in done.cells[0]["blockers"]}
    assert "workaround (frobnicate/by-hand): Write it out." in done.text
    assert [each["case"] for each in done.cell()["known_cases"]] == ["frobnicate"]


def test_a_pasted_trtexec_line(project):
    networks.write(project.folder / "m.onnx", 'g (float[n,4] "x:0") => (float[n,4] y) { y = Relu("x:0") }')
    line = (
        "trtexec --onnx=m.onnx --explicitBatch --minShapes='x:0':1x4 --optShapes='x:0':3x4 --maxShapes='x:0':8x4"
        " --workspace=512 --fp16 --useDLACore=0 --plugins=gone.so"
    )
    done = project.with_json("check", "--trtexec", line, *RTX)
    assert done.code == 0, done.text
    assert done.cell(outcome="built", precision="fp16")["case_settings"] == {"workspace_mib": 512}
    for words in ("3x4 and 1x4 and 8x4", "Not applied: --useDLACore=0", "Not applied: --plugins=gone.so"):
        assert words in done.text


def test_a_flag_that_the_release_lacks_is_named_and_the_model_still_checked(project):
    networks.simple(project.folder / "m.onnx")
    line = "trtexec --onnx=elsewhere.onnx --buildOnly --preview=-fasterDynamicShapes0805"
    done = project.with_json("check", "m.onnx", "--trtexec", line, *RTX)
    assert (done.code, done.cell()["outcome"]) == (0, "built")
    assert "the release lacks it: -FASTER_DYNAMIC_SHAPES_0805" in done.text


def test_bad_input_is_refused_before_any_environment_is_made(project, tmp_path):
    project.variables["TRTMATRIX_CACHE"] = str(tmp_path / "cache")
    project.write("pointer.onnx", "version https://git-lfs.github.com/spec/v1\n")
    networks.simple(project.folder / "m.onnx")
    for arguments, words in ((["m.onnx", "pointer.onnx"], "Git LFS"), (["m.onnx", "--shapes", "x:1x1"], "not fit")):
        done = project.command("check", *arguments)
        assert (done.code, len(done.text.splitlines()), words in done.text) == (2, 1, True)
    assert not (tmp_path / "cache" / "venvs").exists()
    assert not (project.folder / "trtmatrix-private").exists()


def test_numbers_are_checked_only_where_a_wrong_engine_would_fail(project):
    faults = {"Sigmoid": "wrong", "Sin": "wrong", "Tanh": fake_tensorrt.Fault("segfault", "run")}
    add_targets(project, good=("10.8.0.43", {}), bad=("10.9.0.34", faults))
    bodies = {
        "wrong": "y = Sigmoid(x)",
        "crash": "y = Tanh(x)",
        "chaotic": "s = Constant <value_float = 1e7> () m = Mul(x, s) y = Sin(m)",
    }
    paths = [networks.simple(project.folder / f"{name}.onnx", body, shape="n,16") for name, body in bodies.items()]
    done = project.with_json("check", *paths, "--target", "good", "--target", "bad")
    assert done.code == 1
    assert {(cell["case"], cell["target"]): (cell["outcome"], cell["stage"]) for cell in done.cells} == {
        ("wrong", "good"): ("pass", "compare"),
        ("wrong", "bad"): ("fail", "compare"),
        ("crash", "good"): ("pass", "compare"),
        ("crash", "bad"): ("crash", "run"),
        ("chaotic", "good"): ("ran", "compare"),
        ("chaotic", "bad"): ("ran", "compare"),
    }
    assert "correct: good (10.8.0.43)" in done.text
    assert "the model is too sensitive to check in FP32" in done.text


def test_a_model_whose_sizes_cannot_be_guessed_is_left_unchecked(project):
    add_targets(project, good=("10.8.0.43", {}))
    networks.simple(project.folder / "fine.onnx")
    networks.simple(project.folder / "m.onnx", "k = Gather(x, far) y = Add(x, k)", shape="n", far=np.int64([20000]))
    done = project.with_json("check", "m.onnx", "fine.onnx", "--target", "good")
    assert (done.code, done.cell(case="m")["outcome"], "--shapes" in done.text) == (3, "skipped", True)
    np.savez(project.folder / "real.npz", x=np.arange(20001))
    assert project.command("check", "m.onnx", "--target", "good", "--inputs", "real.npz").code == 0


def test_a_custom_operator_needs_its_plugin(project):
    add_targets(project, good=("10.8.0.43", {}))
    networks.simple(project.folder / "m.onnx", "y = Custom(x)")
    assert project.with_json("check", "m.onnx", "--target", "good").cell()["stage"] == "parse"
    done = project.with_json(
        "check", "m.onnx", "--target", "good", "--plugins", fake_tensorrt.make_plugin(project.folder, "Custom")
    )
    assert (done.code, done.cell()["outcome"]) == (0, "ran")


@pytest.mark.slow
def test_engines_across_releases(project):
    add_targets(project, old=("8.5.3.1", {}), mid=("10.3.0", {}), new=("10.8.0.43", {}))
    networks.simple(project.folder / "m.onnx")
    done = project.with_json(
        "check", "m.onnx", "--portability", *("--target", "old", "--target", "mid", "--target", "new")
    )
    grid = {
        (pair["version_compatible"], pair["built_on"], pair["loaded_on"]): (pair["outcome"], pair["stage"])
        for pair in done.document["portability"]
    }
    assert done.code == 0
    assert {grid[False, name, name] for name in ("old", "mid", "new")} == {("pass", "compare")}
    assert grid[False, "mid", "new"] == ("fail", "load")
    assert grid[True, "mid", "new"] == ("pass", "compare")
    assert grid[True, "old", "old"][0] == "skipped" and (True, "old", "new") not in grid
    assert "version-compatible engines" in done.text and "refused" in done.text


def test_without_a_gpu_no_engine_is_said_to_be_portable(project):
    networks.simple(project.folder / "m.onnx")
    done = project.with_json("check", "m.onnx", "--portability", "--target", "rtx-1.[67]")
    carried = [pair for pair in done.document["portability"] if pair["built_on"] != pair["loaded_on"]]
    assert (done.code, {pair["outcome"] for pair in carried}) == (3, {"skipped"})


def test_no_image_is_pulled_unasked(monkeypatch, tmp_path):
    monkeypatch.setenv("TRTMATRIX_CACHE", str(tmp_path))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    catalog = load_catalog()
    rtx = [name for name in catalog.targets if name.startswith("rtx-")]
    assert selection.default_targets(catalog) == (rtx, [])
    gpu = Gpu(uuid="GPU-0", name="A GPU", compute_capability="8.6", driver="580", memory=8 << 30)
    monkeypatch.setattr(selection, "find_gpus", lambda: ([gpu], ""))
    names, absent = selection.default_targets(catalog)
    assert names[:-1] == rtx and catalog.targets[names[-1]].kind == "venv"
    assert "ngc-25.06" in absent


@pytest.mark.slow
def test_a_model_over_two_gigabytes_is_not_held_by_the_main_process(project):
    body = "a = Gather(one, x) b = Gather(two, x) y = Add(a, b)"
    model = onnx.load(networks.write(project.folder / "m.onnx", f"g (int64[8] x) => (float[8,1024] y) {{ {body} }}"))
    rows, size = 280_000, 280_000 * 1024 * 4
    for number, name in enumerate(("one", "two")):
        table = model.graph.initializer.add(name=name, data_type=TensorProto.FLOAT, dims=[rows, 1024])
        table.data_location = TensorProto.EXTERNAL
        for key, value in (("location", "m.data"), ("offset", number * size), ("length", size)):
            table.external_data.add(key=key, value=str(value))
    (project.folder / "m.onnx").write_bytes(model.SerializeToString())
    with (project.folder / "m.data").open("wb") as weights:
        weights.truncate(2 * size)
    # Not ru_maxrss, which starts at the peak of the parent process.
    peak = "open('/proc/self/status').read().split('VmHWM:')[1].split()[0]"
    measure = f"import atexit; atexit.register(lambda: print({peak}))"
    program = f"{measure}; from trtmatrix.cli.app import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "check", "m.onnx", *RTX], cwd=project.folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
    assert "no reference" not in done.stdout
    assert int(done.stdout.split()[-1]) * 1024 < size / 2
    shutil.rmtree(project.folder)
