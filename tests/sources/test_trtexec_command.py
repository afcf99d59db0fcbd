"""Shape options and trtexec lines, as they are pasted from bug reports."""

import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtmatrix.config.entries import Settings, setting_words
from trtmatrix.errors import InputError
from trtmatrix.sources.check_options import describe_shapes, parse_shapes
from trtmatrix.sources.trtexec_command import read_trtexec


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("a:1x3x8x8,b:2", {"a": (1, 3, 8, 8), "b": (2,)}),
        ("image_tensor:0:1x3", {"image_tensor:0": (1, 3)}),
        ("'onnx::Conv_1':1x3,\\'x:0\\':4", {"onnx::Conv_1": (1, 3), "x:0": (4,)}),
        ("a:[1,80,1] b:[2, 3]", {"a": (1, 80, 1), "b": (2, 3)}),
        ("image:0x240x320x3", {"image": (0, 240, 320, 3)}),
        ("a:scalar", {"a": ()}),
        ("1x3x8x8", {"*": (1, 3, 8, 8)}),
    ],
)
def test_shapes(text, shapes):
    assert parse_shapes(text) == shapes


@pytest.mark.parametrize("text", ["", "a", "a:1xx3", "a:1x", "a:-1x3", "a:1,a:2", "a:[1,b]", "a:1x3,4"])
def test_bad_shapes_name_the_option(text):
    with pytest.raises(InputError, match="--min-shapes"):
        parse_shapes(text, "--min-shapes")


names = st.from_regex(r"[a-zé/][\w:./]{0,12}", fullmatch=True)


@given(st.dictionaries(names, st.lists(st.integers(0, 9999), max_size=5).map(tuple), min_size=1, max_size=4))
def test_shapes_survive_being_written(shapes):
    assert parse_shapes(describe_shapes(shapes)) == shapes


def test_a_line_from_tensorrt_7():
    pasted = read_trtexec("./trtexec --onnx=m.onnx --explicitBatch=12 --workspace=4096 --fp16 --useDLACore=0 --verbose")
    assert (pasted.model, pasted.check_options.precision) == (Path("m.onnx"), "fp16")
    assert pasted.check_options.settings.workspace_mib == 4096
    assert (pasted.refused, pasted.ignored) == (["--useDLACore=0"], ["--explicitBatch", "--verbose"])


def test_a_line_from_tensorrt_8_over_several_lines():
    check_options = read_trtexec(
        "$ /usr/src/tensorrt/bin/trtexec --onnx='my model.onnx' --buildOnly \\\n --minShapes=\\'x:0\\':0x3 \\\n"
        " --optShapes=\\'x:0\\':2x3 --maxShapes=\\'x:0\\':8x3 --preview=-fasterDynamicShapes0805"
        " --tacticSources=-cublasLt,+CUDNN --noTF32 2>&1 | tee --append log"
    ).check_options
    assert (check_options.min_shapes, check_options.max_shapes, check_options.precision) == (
        {"x:0": (0, 3)},
        {"x:0": (8, 3)},
        "fp32",
    )
    assert check_options.settings.preview_features == {"FASTER_DYNAMIC_SHAPES_0805": False}
    assert check_options.settings.tactic_sources == {"CUBLAS_LT": False, "CUDNN": True}


def test_the_line_that_trtexec_10_echoes():
    pasted = read_trtexec(
        r"&&&& FAILED TensorRT.trtexec [TensorRT v100800] [b43] # C:\trt\trtexec.exe --onnx=models\a.onnx --best"
        " --memPoolSize=workspace:2G --staticPlugins=a.so --builderOptimizationLevel=0 --vc --stronglyTyped"
    )
    assert (pasted.model, pasted.plugins) == (Path("models/a.onnx"), [Path("a.so")])
    assert pasted.check_options.settings.changed() == {
        "workspace_mib": 2048,
        "optimization_level": 0,
        "version_compatible": 1,
    }
    assert [flag.split()[0] for flag in pasted.refused] == ["--best", "--stronglyTyped"]


def test_a_line_that_a_forum_mangled():
    pasted = read_trtexec(
        "docker run --gpus all img trtexec \u2013onnx=a.onnx minShapes=x:[1, 80, 1] \u2014optShapes x:2"
    )
    assert (pasted.model, pasted.refused) == (Path("a.onnx"), [])
    assert (pasted.check_options.min_shapes, pasted.check_options.opt_shapes) == ({"x": (1, 80, 1)}, {"x": (2,)})


def test_trtexec_allows_tf32_unless_told_not_to():
    assert read_trtexec("--onnx=a.onnx").check_options.precision == "tf32"


def test_input_files_are_applied_only_if_they_exist(tmp_path):
    (tmp_path / "x.bin").touch()
    assert read_trtexec(f"--loadInputs=x:0:{tmp_path}/x.bin").check_options.raw_inputs == {"x:0": f"{tmp_path}/x.bin"}
    assert read_trtexec("--loadInputs=x:gone.bin").refused == ["--loadInputs=x:gone.bin"]


flags = st.sampled_from(["onnx", "shapes", "workspace", "memPoolSize", "preview", "tacticSources", "loadInputs", "x"])


@given(st.lists(st.tuples(flags, st.text("ax:,+-09.'\"[]GM \\~", max_size=12)), min_size=1, max_size=3))
def test_any_line_is_read_or_refused_in_a_sentence(words):
    try:
        assert read_trtexec(" ".join(f"--{name}={value}" for name, value in words)).check_options.precision == "tf32"
    except InputError as error:
        assert "--trtexec" in str(error)


def test_layer_precisions_need_a_constraint_as_in_trtexec():
    line = "--onnx=m.onnx --fp16 --layerPrecisions=*:fp16,'/a/b:0':fp32 --layerOutputTypes=top:fp32+int32"
    settings = read_trtexec(f"{line} --precisionConstraints=obey").check_options.settings
    assert settings.changed() == {
        "precision_constraints": "obey",
        "layer_precisions": {"*": "fp16", "/a/b:0": "fp32"},
        "layer_output_types": {"top": "fp32+int32"},
    }
    assert Settings(**tomllib.loads("\n".join(setting_words(settings.changed())))) == settings
    assert [flag.split()[0] for flag in read_trtexec(line).refused] == ["--layerPrecisions", "--layerOutputTypes"]
    assert read_trtexec("--layerPrecisions=a:fp99").refused == ["--layerPrecisions=a:fp99"]


def test_flags_that_other_arguments_replace_are_named():
    command = read_trtexec("trtexec --onnx=a.onnx --fp16 --shapes=x:1")
    used = command.check_options.model_copy(update={"precision": "fp32"})
    assert list(command.notices([Path("b.onnx")], used)) == [
        ("Replaced by your other arguments: --onnx=a.onnx, --fp16", False)
    ]
