"""`check --save-engine`, and the trtexec line of a success."""

import re
import shlex
import subprocess

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fake_tensorrt
from support import networks
from support.fakes import add_targets
from trtmatrix.store.records import ModelId
from trtmatrix.workflows.engines import file_stem

RTX = ("--target", "rtx-1.7", "--require", "build")


@pytest.mark.slow
def test_a_stored_result_still_gives_its_engine_and_its_line_makes_the_same_build(project):
    networks.write(project.folder / "my net.onnx", 'g (float[n,4] "x:0") => (float[n,4] y) { y = Relu("x:0") }')
    line = "trtexec --onnx='my net.onnx' --fp16 --workspace=512 --preview=-fasterDynamicShapes0805"
    assert "--save-engine DIR copies it out" in project.command("check", "--trtexec", line, *RTX).text
    done = project.with_json("check", "--trtexec", line, *RTX, "--save-engine", "kept")
    cell = done.cell()
    assert {f"kept/{path.name}" for path in (project.folder / "kept").iterdir()} == {cell["engine"], cell["graph"]}
    assert (project.folder / cell["engine"]).stat().st_size > 1000
    graph = onnx.shape_inference.infer_shapes(onnx.load(project.folder / cell["graph"])).graph
    assert onnx.TensorProto.FLOAT16 in {value.type.tensor_type.elem_type for value in graph.value_info}
    assert cell["trtexec"] in done.text and "--preview" not in cell["trtexec"]

    pasted = project.with_json("check", "--trtexec", cell["trtexec"], *RTX).cell(outcome="built", precision="fp16")
    assert pasted["trtexec"].partition("--saveEngine")[0] == cell["trtexec"].partition("--saveEngine")[0]
    assert pasted["case_settings"] == {"workspace_mib": 512}


def test_a_failed_engine_is_named_so_and_the_line_of_a_good_one_runs(project):
    add_targets(project, trt=("10.8.0.43", {}))
    faults = {"Sigmoid": "wrong", "Tanh": "reject"}
    python = fake_tensorrt.make(project.folder.parent / "trt", "10.8.0.43", faults, tools=["trtexec"])
    paths = [networks.simple(project.folder / f"{name}.onnx", f"y = {name}(x)") for name in faults]
    resized = "g (float[n,4] x, int64[2] size) => (float[a,b] y) { y = Reshape(x, size) }"
    paths.append(networks.write(project.folder / "good.onnx", resized))
    project.write("kept/Tanh--fp32--trt.engine", "from an earlier run")
    done = project.with_json("check", *paths, "--target", "trt", "--save-engine", "kept", "--junit", "c.xml")
    assert {cell["case"]: cell["engine"] for cell in done.cells} == {
        "good": "kept/good--fp32--trt.engine",
        "Sigmoid": "kept/Sigmoid--fp32--trt.failed.engine",
        "Tanh": None,
    }, done.text
    assert [cell["case"] for cell in done.cells if cell["trtexec"]] == ["good"]
    assert "kept/Tanh--fp32--trt.engine is from an earlier run" in done.text
    assert 'tests="3" failures="2"' in (project.folder / "c.xml").read_text()

    good = done.cell(case="good")
    (project.folder / good["engine"]).unlink()
    program, *words = shlex.split(good["trtexec"])
    assert re.search(r"--optShapes=x:\S+,size:", good["trtexec"])
    subprocess.run([python.with_name(program), *words], cwd=project.folder, check=True, capture_output=True)
    assert (project.folder / good["engine"]).exists()

    refused = project.command("check", *paths, "--target", "trt", "--save-engine", "good.onnx")
    assert (refused.code, "it is not a folder" in refused.text) == (2, True)


names = st.text("aA1./ -_é\n", min_size=1, max_size=6) | st.text(min_size=200, max_size=210)


@given(names, names, names)
def test_different_cells_get_different_safe_file_names(one, other, column):
    stem = file_stem(ModelId(case=one), column)
    assert re.fullmatch(r"[\w][\w.+-]{0,200}", stem, re.ASCII)
    assert (stem == file_stem(ModelId(case=other), column)) == (one == other)
