import numpy as np
import onnx
import onnx_ir as ir
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewriting import assert_equivalent, assert_refused, rewrite, run, single_node
from support.tensors import integers, normal, shapes
from trtmatrix.graph.rewrites import products


@settings(max_examples=20)
@given(shapes(1, 4), st.booleans(), st.booleans(), st.sampled_from([1.0, -0.5]), st.sampled_from([None, 0.0, 1.0, 2.0]))
def test_gemm(shape, swaps_a, swaps_b, alpha, beta):
    inner = shape[-2] if swaps_a and len(shape) > 1 else shape[-1]
    sample = {"a": normal(*shape), "b": normal(3, inner) if swaps_b else normal(inner, 3)}
    sample["c"] = None if beta is None else normal(3)
    model = single_node("Gemm", sample, opset=29, transA=int(swaps_a), transB=int(swaps_b), alpha=alpha, beta=beta)
    assert_equivalent(model, products.gemm_as_matmul, sample, in_python=True)


def test_integers_are_not_scaled():
    sample = {"a": integers(0, 9, 2, 2), "b": integers(0, 9, 2, 2)}
    assert_refused(single_node("Gemm", sample, alpha=0.5), products.gemm_as_matmul)


@settings(max_examples=12)
@given(shapes(), st.booleans())
def test_a_product_with_a_vector(shape, is_first):
    pair = (normal(shape[-2:][0]), normal(*shape)) if is_first else (normal(*shape), normal(shape[-1]))
    sample = dict(zip("ab", pair, strict=True))
    assert_equivalent(single_node("MatMul", sample, dynamic=["a"]), products.vector_as_matrix, sample)


@settings(max_examples=60)
@given(st.data(), st.lists(st.text("abcD", max_size=3), min_size=1, max_size=3), st.booleans(), st.booleans())
def test_einsum(data, terms, has_ellipsis, is_dynamic):
    sizes, batches = {"a": 2, "b": 3, "c": 4, "D": 2}, st.sampled_from([(), (3,), (1,), (2, 3), (2, 1)])
    sample = {
        f"x{number}": normal(*(data.draw(batches) if has_ellipsis else ()), *map(sizes.get, term), seed=number)
        for number, term in enumerate(terms)
    }
    dots, labels = "..." * has_ellipsis, data.draw(st.permutations(sorted({*"".join(terms)})))
    output = data.draw(
        st.sampled_from(["", f"->{dots}", f"->{''.join(labels)}{dots}", f"->{dots}{''.join(labels[1:])}"])
    )
    equation = ", ".join(dots + term for term in terms) + output
    model = single_node("Sum", sample, dynamic=list(sample) * is_dynamic)
    model.graph.node[0].CopyFrom(onnx.helper.make_node("Einsum", list(sample), ["y"], equation=equation))
    expected = np.einsum(equation, *sample.values())
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, expected.shape))
    context, reason = rewrite(model, products.expand_einsum)
    assert not reason
    np.testing.assert_allclose(run(ir.to_proto(context.model), sample)[0], expected, 1e-4, 1e-4, strict=True)


def test_einsum_that_broadcasts_a_letter_is_refused():
    model = single_node("Einsum", {"a": normal(2, 1), "b": normal(3, 2)}, equation="ij,jk->ik")
    assert "broadcast" in assert_refused(model, products.expand_einsum)


@settings(max_examples=8)
@given(shapes(0, 2, 3), st.integers(1, 5))
def test_determinant(batch, size):
    # The second sample has zeros on the diagonal, and singular matrices.
    samples = [{"x": normal(*batch, size, size)}, {"x": integers(0, 1, *batch, size, size).astype(np.float32)}]
    assert_equivalent(single_node("Det", samples[0]), products.expand_determinant, *samples)
