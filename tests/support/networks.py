"""ONNX files of the kinds that users bring."""

import numpy as np
import onnx
from onnx import numpy_helper

from trtmatrix.graph import queries

POOL = "wide = AveragePool <kernel_shape = [320, 320]> ({x})  {y} = Add({x}, wide)"
CENTRING = "axes = Constant <value = int64[1] {{1}}> ()  mean = ReduceMean({x}, axes)  {y} = Sub({x}, mean)"


def write(path, text, opset=17, *, external=False, **weights):
    model = queries.from_text(text, opset)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    location = f"{path.name}.data"
    onnx.save(model, path, "protobuf", save_as_external_data=external, location=location, size_threshold=0)
    return path


def simple(path, body="y = Relu(x)", opset=17, *, shape="4,16", **weights):
    return write(path, f"g (float[{shape}] x) => (float[{shape}] y) {{ {body} }}", opset, **weights)


def haystack(path, needle, opset=17, *, shape="4,16", blocks=50, at=31):
    """Write residual blocks of four nodes each, with the nodes `needle`, from {x} to {y}, before block `at`."""
    lines, x = [], "x"
    for block in range(blocks):
        if block == at:
            lines.append(needle.format(x=x, y="found"))
            x = "found"
        y = "y" if block == blocks - 1 else f"out{block}"
        lines.append(f"a{block} = Mul({x}, gain)  b{block} = Tanh(a{block})  c{block} = Mul(b{block}, share)")
        lines.append(f"{y} = Add({x}, c{block})")
        x = y
    return simple(path, "\n".join(lines), opset, shape=shape, gain=np.float32(0.9), share=np.float32(0.02))
