"""The two forms of ONNX's own tests, read from the exports that the real command uses."""

import shutil
from collections import Counter

import onnx
import pytest

import fake_tensorrt
from trtmatrix.errors import HostError
from trtmatrix.reference.comparison import compare
from trtmatrix.reference.runtimes import run_reference
from trtmatrix.sources.onnx_suite.source import INDEX, SuiteSource, suite_sources


@pytest.fixture(scope="module")
def model_sources():
    return {model_source.label.title.removeprefix("onnx/test_"): model_source for model_source in suite_sources()}


@pytest.fixture(scope="module")
def exports(model_sources):
    return {name: model_source.make(None) for name, model_source in model_sources.items()}


def test_every_test_is_there_and_decompositions_count_for_no_operator(exports):
    assert Counter(export.label.variant for export in exports.values())["default"] > 1600
    for name, export in exports.items():
        facts = export.manifest.facts
        assert len(facts.triggers) == (0 if "_expanded" in name else 1), name
        assert (facts.missing_triggers, facts.versions) == ((), {"onnx": onnx.__version__})


@pytest.mark.parametrize(
    ("name", "opset", "inputs"),
    [
        ("reduce_mean_keepdims_example", 13, ["data"]),
        ("basic_conv_with_padding", 13, ["x"]),
        ("top_k", 13, ["x"]),
        ("quantizelinear", 13, ["x"]),
        # Each of these has a mode, an attribute, a type or a rank that no older opset has.
        ("reshape_allowzero_reordered", 14, ["data"]),
        ("scatter_elements_with_duplicate_indices", 16, ["data", "indices", "updates"]),
        ("scatter_elements_with_reduction_max", 18, ["data", "indices", "updates"]),
        ("gridsample_bilinear", 16, ["X", "Grid"]),
        ("gridsample_volumetric_bilinear_align_corners_0", 20, ["X", "Grid"]),
        ("roialign_aligned_true", 16, ["X", "rois", "batch_indices"]),
        ("wrap_pad", 19, ["x"]),
        ("cast_FLOAT_to_FLOAT8E4M3FN", 19, ["input"]),
    ],
)
def test_the_realistic_form_has_constants_and_the_oldest_opset_that_means_the_same(exports, name, opset, inputs):
    export, original = exports[f"{name}/realistic"], exports[name]
    assert (export.manifest.facts.opset, list(next(export.inputs()))) == (opset, inputs)
    assert not compare(export.expected(), original.expected(), "fp32", export.workload.compare).problem


def test_the_realistic_form_has_no_outputs_that_only_training_wants(exports):
    original, export = (exports[f"layer_normalization_default_axis{form}"] for form in ("", "/realistic"))
    assert (list(next(original.expected())), list(next(export.expected()))) == (["Y", "Mean", "InvStdDev"], ["Y"])
    assert (export.manifest.facts.opset, list(next(export.inputs()))) == (17, ["X"])
    assert (next(export.expected())["Y"] == next(original.expected())["Y"]).all()
    outputs = run_reference("onnxruntime", export.model, list(export.inputs()), {}).outputs
    assert not compare(outputs, export.expected(), "fp32", export.workload.compare).problem


def test_a_test_that_is_realistic_already_has_one_form(exports):
    assert {"abs", "add", "gelu_default_1"} <= exports.keys()
    assert not {"abs/realistic", "add/realistic", "gelu_default_1/realistic"} & exports.keys()


def test_a_runtime_finds_the_expected_outputs_in_each_rewritten_reduction(exports):
    chosen = [export for name, export in exports.items() if name.startswith("reduce_") and "/" in name]
    assert len(chosen) > 50
    for export in chosen:
        outputs = run_reference("onnx.reference", export.model, list(export.inputs()), {}).outputs
        assert not compare(outputs, export.expected(), "fp32", export.workload.compare).problem, export.label.title


@pytest.mark.parametrize(
    ("name", "has_inputs", "has_reference"),
    [
        ("bernoulli", True, False),
        ("bernoulli_expanded", True, False),
        ("training_dropout", True, False),
        ("training_dropout/realistic", True, False),
        ("training_dropout_zero_ratio", True, True),
        ("dropout_default", True, True),
        ("constant", True, True),
        ("string_concat", False, False),
        ("identity_sequence", False, False),
        ("optional_get_element_optional_tensor", False, False),
    ],
)
def test_what_can_be_run_and_compared(exports, name, has_inputs, has_reference):
    workload = exports[name].workload
    assert (bool(workload.samples), bool(workload.expected)) == (has_inputs, has_reference)


@pytest.mark.parametrize(
    ("name", "flag", "compared_as"),
    [
        ("abs", "fp32", "fp32"),
        ("cast_FLOAT_to_FLOAT16", "fp16", "fp16"),
        ("dequantizelinear/realistic", "int8", "fp32"),
    ],
)
def test_the_builder_gets_the_flag_that_the_graph_needs_and_the_graph_as_it_is(exports, name, flag, compared_as):
    export = exports[name]
    assert (export.workload.precision, export.workload.compared_as) == (flag, compared_as)
    assert export.fp16_model == (export.model if flag == "fp16" else None)


def test_a_damaged_export_is_a_host_error_and_has_the_suite_written_again(model_sources, tmp_path):
    copy = SuiteSource(tmp_path, "test_abs", "default")
    shutil.copytree(model_sources["abs"].folder, copy.folder)
    (tmp_path / INDEX).write_text("[]")
    (copy.folder / "tensors.bin").write_bytes(b"")
    with pytest.raises(HostError, match="test_abs is damaged"):
        copy.make(None)
    assert not (tmp_path / INDEX).exists()


def test_a_real_release_takes_the_realistic_form_where_it_refuses_the_other(project):
    project.variables["CUDA_VISIBLE_DEVICES"] = ""
    finished = project.run("--suite", "onnx", "--case", "test_reduce_mean_keepdims_example", "--target", "rtx-1.7")
    assert finished.code == 0
    assert {cell["variant"]: cell["outcome"] for cell in finished.cells} == {"default": "fail", "realistic": "built"}


def test_the_suite_fails_a_run_only_by_regressing(project, tmp_path):
    python = fake_tensorrt.make(tmp_path / "trt", faults={"Sigmoid": "wrong"})
    project.variables |= fake_tensorrt.gpu_variables(tmp_path)
    names = ("test_abs", "test_sigmoid", "test_training_dropout/realistic")
    run = ("--suite", "onnx", *(f"--case={name}" for name in names), "--target", f"python:{python}", "--fresh")
    finished = project.run(*run)
    assert (finished.code, [cell["outcome"] for cell in finished.cells]) == (0, ["pass", "fail", "ran"])
    fake_tensorrt.set_faults(python, {"Sigmoid": "wrong", "Abs": "reject"})
    assert project.run(*run).code == 1


def test_boxes_may_be_selected_in_any_order_but_must_be_the_same(exports):
    export = exports["nonmaxsuppression_two_classes"]
    ((name, rows),) = next(export.expected()).items()

    def problem(given):
        return compare([{name: given}], export.expected(), "fp32", export.workload.compare).problem

    assert not problem(rows[[0, 2, 1, 3]])
    assert problem(rows[[0, 0, 1, 3]])


def test_no_confirm_leaves_wrong_numbers_for_the_next_run_to_confirm(project, tmp_path):
    python = fake_tensorrt.make(tmp_path / "trt", faults={"Sigmoid": "wrong"})
    project.variables |= fake_tensorrt.gpu_variables(tmp_path)
    run = ("--suite", "onnx", "--case=test_abs", "--case=test_sigmoid", "--target", f"python:{python}", "--jobs=1")
    page = project.folder / "reports/site/operators/sigmoid.html"

    def seen(*options):
        cells = project.run(*run, *options).cells
        return [(cell["outcome"], len(cell["attempts"]), cell["unconfirmed"], cell["reused"]) for cell in cells]

    assert seen("--no-confirm") == [("pass", 1, False, False), ("fail", 1, True, False)]
    assert "<em>once</em>" in page.read_text()
    assert seen() == [("pass", 1, False, True), ("fail", 2, False, False)]
    assert "<em>once</em>" not in page.read_text()
