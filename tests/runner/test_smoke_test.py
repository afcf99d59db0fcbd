import onnx

from trtmatrix.runner.smoke_test import TRIVIAL_MODEL


def test_the_trivial_model_is_valid_and_as_onnx_would_write_it():
    model = onnx.load(TRIVIAL_MODEL)
    onnx.checker.check_model(model, full_check=True)
    assert model.SerializeToString() == TRIVIAL_MODEL.read_bytes()
    assert ([node.op_type for node in model.graph.node], model.opset_import[0].version) == (["MaxPool"], 9)
