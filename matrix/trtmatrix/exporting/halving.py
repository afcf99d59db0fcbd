"""Makes the FP16 graph that strongly typed releases need for an FP16 engine."""

from __future__ import annotations

from pathlib import Path

import onnx

from trtmatrix.exporting import graphs
from trtmatrix.worker import channel


def write_fp16_model(source: Path, destination: Path) -> str:
    """Write the model with FP16 arithmetic and its inputs and outputs unchanged. Return why not, if that fails."""
    from onnxruntime.transformers import float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    try:
        has_external_data = bool(graphs.external_files(graphs.load_graph(source)))
        model = onnx.load(source, format="protobuf")
        model = float16.convert_float_to_float16(model, keep_io_types=True, disable_shape_infer=has_external_data)
        OnnxModel.graph_topological_sort(model.graph, is_deterministic=True)  # It appends its casts at the end.
        location = destination.name + ".data"
        onnx.save(model, destination, "protobuf", save_as_external_data=has_external_data, location=location)
        onnx.checker.check_model(destination, full_check=True)
    except OSError:
        raise
    except Exception as error:  # The converter raises all kinds. A broken conversion must never reach TensorRT.
        destination.unlink(missing_ok=True)
        return f"The graph could not be converted to FP16: {channel.describe(error)}"
    return "" if graphs.own_precision(model) == "fp16" else "The graph has no arithmetic that can be done in FP16."
