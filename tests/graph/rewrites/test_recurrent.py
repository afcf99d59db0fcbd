import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from support.rewrite_inputs import normal
from support.rewriting import assert_equivalent, assert_refused, single_node
from trtmatrix.graph.rewrites import recurrent

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATIONS = {"RNN": ["Tanh", "Relu"], "GRU": ["Sigmoid", "Tanh", "Sigmoid", "Relu"]}
ACTIVATIONS["LSTM"] = ["Sigmoid", "Tanh", "Tanh", "Sigmoid", "Relu", "Softsign"]
STEPS, BATCH, WIDTH, HIDDEN = 4, 3, 5, 2


@st.composite
def layers(draw, operators=tuple(GATES), directions=("forward", "reverse", "bidirectional"), **attributes):
    """Return a model and its sample. Only onnx.reference has `layout`, and it lacks lengths and activations."""
    operator, direction = draw(st.sampled_from(operators)), draw(st.sampled_from(directions))
    count, rows, layout = 1 + (direction == "bidirectional"), GATES[operator] * HIDDEN, attributes.get("layout")
    state = (BATCH, count, HIDDEN) if layout else (count, BATCH, HIDDEN)
    optional = {"b": normal(count, 2 * rows), "lengths": None if layout else np.int32([4, 1, 3]), "h": normal(*state)}
    if operator == "LSTM":
        optional |= {"c": normal(*state, seed=1), "p": normal(count, 3 * HIDDEN) / 4}
    if operator == "GRU":
        attributes["linear_before_reset"] = draw(st.integers(0, 1))
    if not layout and draw(st.booleans()):
        attributes |= {"activations": ACTIVATIONS[operator][: len(ACTIVATIONS[operator]) // 2 * count], "clip": 2.0}
    sample = {"x": normal(*((BATCH, STEPS) if layout else (STEPS, BATCH)), WIDTH)}
    sample |= {"w": normal(count, rows, WIDTH) / 9, "r": normal(count, rows, HIDDEN) / 9}
    sample |= {name: value if draw(st.booleans()) else None for name, value in optional.items()}
    options = {"constants": list("wrbp"[: 3 + (operator == "LSTM")]), "dynamic": ["x"] * draw(st.booleans())}
    attributes |= {"direction": direction, "hidden_size": HIDDEN}
    return single_node(operator, sample, outputs=2 + (operator == "LSTM"), **options, **attributes), sample


@settings(max_examples=12)
@given(layers(layout=1))
def test_layout(case):
    rewritten = assert_equivalent(case[0], recurrent.put_time_first, case[1], in_python=True)
    assert "default layout" in assert_refused(rewritten, recurrent.put_time_first)


@settings(max_examples=15)
@given(layers(directions=("reverse", "bidirectional")))
def test_directions(case):
    rewritten = assert_equivalent(case[0], recurrent.run_forward_only, case[1])
    assert "only forward" in assert_refused(rewritten, recurrent.run_forward_only)


@settings(max_examples=6)
@given(layers(["LSTM"], input_forget=1))
def test_coupled_gates(case):
    assert_equivalent(case[0], recurrent.separate_forget_gate, case[1])


def test_omitted_outputs():
    sample = {"x": normal(STEPS, BATCH, WIDTH), "w": normal(2, 6, WIDTH) / 9, "r": normal(2, 6, HIDDEN) / 9}
    model = single_node("GRU", sample, outputs=2, hidden_size=HIDDEN, direction="bidirectional")
    model.graph.node[0].output[0] = ""
    del model.graph.output[0]
    assert_equivalent(model, recurrent.run_forward_only, sample)
