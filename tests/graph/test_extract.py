"""The index of a graph, including graphs that onnx-ir refuses."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from trtmatrix.graph import queries
from trtmatrix.graph.extract import TensorType, extract_subgraph, index_graph
from trtmatrix.graph.input_hints import describe_inputs


def model_of(body):
    return queries.from_text(f"g (float[4] x, bool c) => (float[4] y) {{ {body} }}", 17)


def operators(index):
    return [node.op_type for node in index.nodes]


def test_a_node_comes_after_what_its_subgraphs_read():
    branches = "then_branch = t () => (float[4] p) { n = Neg(a)  p = Abs(n) }, else_branch = e () => (float[4] b) {}"
    index = index_graph(model_of(f"y = If <{branches}> (c)  a = Relu(x)  b = Tanh(x)"), infer_shapes=True)
    assert operators(index).index("If") > operators(index).index("Relu")
    assert index.inputs_of((operators(index).index("If"),)) == ["c", "a", "b"]


def test_a_cycle_and_a_tensor_that_is_defined_twice():
    assert operators(index_graph(model_of("a = Add(x, y)  y = Relu(a)"), infer_shapes=False)) == ["Add", "Relu"]
    index = index_graph(model_of("y = Abs(x)  y = Neg(x)"), infer_shapes=False)
    assert [node.outputs for node in index.nodes] == [("y",), ("y",)]


def test_sparse_weights_and_unnamed_nodes_are_extracted_unchanged():
    model = model_of("k = Constant <value_int = 0> ()  a = Add(x, w)  y = Add(a, k)")
    values, indices = numpy_helper.from_array(np.ones(1, np.float32), "w"), numpy_helper.from_array(np.int64([2]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [4]))
    model.graph.node[0].attribute[0].CopyFrom(helper.make_attribute("sparse_value", model.graph.sparse_initializer[0]))
    index = index_graph(model, infer_shapes=False)
    assert index.inputs_of((0, 1, 2)) == ["x"]
    part = extract_subgraph(model, index.nodes, {"x": TensorType()}, {"y": TensorType(TensorProto.FLOAT, [4])}, {}, {})
    assert (part.graph.node, part.graph.sparse_initializer) == (model.graph.node, model.graph.sparse_initializer)


def test_an_index_limit_is_found_inside_a_function_and_beside_a_map():
    text = """<ir_version: 8, opset_import: ["" : 17, "own" : 1]>
        g (int64[3] ids) => (float[3,2] y, map(int64, float) m) { y = own.Embed(ids)  m = own.Plugin(y) }
        <domain: "own", opset_import: ["" : 17]> Embed (i) => (o)
        { table = Constant <value = float[1,2] {1, 2}> ()  o = Gather(table, i) }"""
    assert describe_inputs(queries.from_text(text, 17))[0].limit == 1
