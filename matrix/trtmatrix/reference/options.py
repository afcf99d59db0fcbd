"""How ONNX Runtime is set up to serve as a reference."""

from typing import Any


def session_options() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Fusions change the arithmetic, above all of quantized graphs, and have bugs of their own.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.disable_prepacking", "1")  # It would copy every weight.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options
