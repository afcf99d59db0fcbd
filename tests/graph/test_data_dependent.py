import onnx_ir as ir
import pytest

from trtmatrix.graph import queries
from trtmatrix.graph.data_dependent import data_dependent_nodes

LOOP = (
    """t = Loop({}, ) <body = b (int64 i, bool go) => (bool on, float[4] row) {{ on = Identity(go) row = Relu(x) }}>"""
)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a = NonZero(x)  s = Shape(a)  b = ConstantOfShape(s)", ["a"]),
        ("s = Shape(x)  a = Expand(x, s)  b = NonZero(s)", []),
        ("zero = Constant <value_int = 0> ()  last = Neg(n)  a = Range(zero, last, n)", ["a"]),
        ("noise = RandomNormal <shape = [4]> ()  a = NonZero(noise)", ["a"]),
        ("s = Shape(x)  a = Reshape(x, s)", []),
        (
            "t = If(c) <then_branch = p () => (int64[?,?] a) { a = NonZero(x) }, else_branch = q () => (int64 n) {}>",
            ["a"],
        ),
        (LOOP.format("n"), ["t"]),
        ("k = Size(x) " + LOOP.format("k"), []),
    ],
)
def test_only_the_origin_of_a_data_dependent_shape_is_listed(body, expected):
    text = f"g (float[4] x, int64 n, bool c) => (float[4] y) {{ {body}  y = Relu(x) }}".replace(", ) <", ', "") <')
    nodes = data_dependent_nodes(ir.from_proto(queries.from_text(text, 17)))
    assert [node.outputs[0].name for node in nodes] == expected
