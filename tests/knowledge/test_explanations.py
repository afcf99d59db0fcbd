import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtmatrix.knowledge.explanations import explain, load_explanations
from trtmatrix.worker.log_parser import shortened


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("Found unsupported datatype (8) when importing initializer: classes", "type string"),
        ("Found unsupported datatype (99) when importing initializer: w", "type number 99"),
        ("Internal Error (Dims::nbDims of 20 is not in range -1..Dims::MAX_DIMS})", "at most 8 axes"),
        ("NonMaxSuppression_8_0 has no runners that implement it", "shape of NonMaxSuppression depends on the data"),
        ("Internal Error (scales: network input that is shape tensor must have type Int32)", "input 'scales'"),
        ("ONNX initializer {0} cannot be imported into TensorRT!", "constant '{0}'"),
    ],
)
def test_a_cryptic_message_gets_a_sentence(message, words):
    assert words in explain(message)


def test_a_sentence_about_a_domain_needs_that_domain():
    message = "Plugin not found, are the plugin name, version, and namespace correct?"
    assert "ONNX Runtime" in explain(message, {"com.microsoft"})
    assert "ONNX Runtime" not in explain(message, {"my"})
    assert explain("Antialiasing is not supported currently.") == ""


def test_each_sentence_uses_only_groups_of_its_pattern():
    for each in load_explanations():
        assert {name for _, name, _, _ in string.Formatter().parse(each.sentence) if name} <= {*each.message.groupindex}


@given(st.integers(0, 5000), st.integers(100, 2000))
def test_a_shortened_message_keeps_its_start_and_its_cause(length, limit):
    line = shortened(f"Error Code 4: {'n' * length} has shape [2,1,8] and [2,2,8]", limit)
    assert len(line) <= limit and line.startswith("Error Code 4:") and line.endswith("has shape [2,1,8] and [2,2,8]")
