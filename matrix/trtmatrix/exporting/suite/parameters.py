"""Which inputs of an operator are constants in real models. They go by their names in ONNX's schemas."""

from __future__ import annotations

#: Whatever the operator.
_ANYWHERE = {
    *("axes", "axis", "shape", "size", "sizes", "scales", "roi", "pads", "constant_value", "split", "repeats"),
    *("starts", "ends", "steps", "image_shape", "block_shape", "output_shape", "target_type"),
    *("scale", "Scale", "bias", "weight", "weights", "slope", "w", "W"),
}

_BY_OPERATOR = {
    "BatchNormalization": {"B", "input_mean", "input_var"},
    "Clip": {"min", "max"},
    "ConstantOfShape": {"input"},
    "Conv": {"B"},
    "ConvTranspose": {"B"},
    "DeformConv": {"B"},
    "DFT": {"dft_length"},
    "Dropout": {"ratio", "training_mode"},
    "Gemm": {"B", "C"},
    "GRU": {"R", "B"},
    "InstanceNormalization": {"B"},
    "LayerNormalization": {"B"},
    "Loop": {"M", "cond"},
    "LSTM": {"R", "B", "P"},
    "MatMulInteger": {"B"},
    "MelWeightMatrix": {"num_mel_bins", "dft_length", "sample_rate", "lower_edge_hertz", "upper_edge_hertz"},
    "NonMaxSuppression": {"max_output_boxes_per_class", "iou_threshold", "score_threshold"},
    "OneHot": {"depth", "values"},
    "QLinearConv": {"B"},
    "QLinearMatMul": {"b"},
    "Range": {"start", "limit", "delta"},
    "RNN": {"R", "B"},
    "STFT": {"frame_step", "window", "frame_length"},
    "TopK": {"K"},
    "Trilu": {"k"},
    "Unpack": {"count"},
}


def is_parameter(operator: str, role: str) -> bool:
    return role in _ANYWHERE or role in _BY_OPERATOR.get(operator, ()) or role.endswith(("_scale", "_zero_point"))
