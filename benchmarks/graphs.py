"""The benchmark's model file: ten kinds of small graph, from common layers. Each number gives another graph."""

import numpy as np
import onnx

from trtmatrix.worker.draw import Draw

#: The output's shape, the nodes, and the constants. The input is x, of shape [1,8,h,w] with even h and w.
KINDS = (
    ("1,8,{h},{w}", "c = Conv<pads=[1,1,1,1]>(x, weights) y = Relu(c)", ""),
    ("1,8,{half_h},{half_w}", "y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)", ""),
    ("1,8", "p = GlobalAveragePool(x) y = Flatten(p)", ""),
    ("1,8,{double_h},{double_w}", 'y = Resize<mode="linear">(x, , scales)', "float[4] scales = {1,1,2,2}"),
    ("1,8,{h},{w}", "m = ReduceMean<axes=[1]>(x) y = Sub(x, m)", ""),
    ("1,8,{h},{w}", "y = Softmax<axis=-1>(x)", ""),
    ("1,{h},{w},16", "c = Concat<axis=1>(x, x) y = Transpose<perm=[0,2,3,1]>(c)", ""),
    ("1,3,{h},{w}", "y = Gather<axis=1>(x, picks)", "int64[3] picks = {5,0,2}"),
    ("1,10,{h},{w}", "y = Pad(x, pads)", "int64[8] pads = {0,1,0,0,0,1,0,0}"),
    ("1,8,{h},3", "y, places = TopK(x, k)", "int64[1] k = {3}"),
)


def size(number: int) -> tuple[int, int]:
    rows, columns = divmod(number // len(KINDS), 20)
    return 8 + 2 * rows, 8 + 2 * columns


def build(number: int) -> onnx.ModelProto:
    h, w = size(number)
    shape, nodes, constants = KINDS[number % len(KINDS)]
    shape = shape.format(h=h, w=w, half_h=h // 2, half_w=w // 2, double_h=2 * h, double_w=2 * w)
    signature = f"g (float[1,8,{h},{w}] x) => (float[{shape}] y)" + (f" <{constants}>" if constants else "")
    model = onnx.parser.parse_model(f'<ir_version: 7, opset_import: ["" : 13]> {signature} {{ {nodes} }}')
    if "weights" in nodes:
        weights = np.random.RandomState(number).standard_normal((8, 8, 3, 3)).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    return model


def inputs(draw: Draw, number: int) -> list[dict[str, np.ndarray]]:
    return [{"x": draw.spaced(-2, 2, 1, 8, *size(number))}]
