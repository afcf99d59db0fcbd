import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtmatrix.contributions.redaction import Redactor, has_path

redact = Redactor(["lovelace", "gpu-box-7", "root"], ["bigdisk"])


@pytest.mark.parametrize(
    ("message", "public"),
    [
        ("cannot open /home/ada/My Work/net.onnx: denied", "cannot open <removed>: denied"),
        ("in '/bigdisk/client/lib.so', line 3", "in '<removed>', line 3"),
        ("<cache>/venvs/acme/lib.so: bad; ~/acme/x; ./acme/y", "<removed>: bad; <removed>; <removed>"),
        ("-L/home/ada/lib", "-L<removed>"),
        (r"C:\Users\ada\net.onnx", "<removed>"),
        ("Lovelace@gpu-box-7 has pytest_of_lovelace", "<removed>@<removed> has pytest_of_<removed>"),
        ("two\nlines\x1b\u202e", "two lines"),
    ],
)
def test_paths_and_names_are_removed(message, public):
    assert redact(message, 200) == public


@pytest.mark.parametrize(
    "message",
    [
        "/layer1/conv1/Conv: the square root of Q/DQ (In build at /_src/optimizer/api/network.cpp:180)",
        "See https://docs.nvidia.com/deeplearning/tensorrt/latest/index.html#opt",
        "{ForeignNode[/a/Add.../b/Mul]}",
    ],
)
def test_node_names_and_tensorrts_own_words_stay(message):
    assert redact(message, 200) == message


PIECES = st.sampled_from(["/", "home", "tmp", "~", ".", "lovelace", "<cache>", " ", ":", "\n", "x", "_", "\\", "C"])


@given(st.lists(PIECES | st.text(max_size=2), max_size=12).map("".join), st.integers(12, 60))
def test_whatever_is_left_passes_the_check(text, limit):
    public = redact(text, limit)
    assert public.isprintable() and len(public) <= limit and not has_path(public)
    assert "secret" not in redact(f"{text} /home/ada/secret", 500)
