"""Damaged ONNX files, and files that are not models."""

import io
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper

from support import networks
from trtmatrix.errors import InputError
from trtmatrix.graph import validate
from trtmatrix.graph.validate import validate_model

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 90387606\n"


def zipped():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("model/data.pkl", b"")
    return stream.getvalue()


def weighted(folder):
    return networks.simple(folder / "m.onnx", "y = Add(x, w)", external=True, w=np.ones((4, 16), np.float32))


def relocate(path, location):
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    path.write_bytes(model.SerializeToString())


def refusal(path):
    with pytest.raises(InputError) as raised:
        validate_model(path)
    assert "\n" not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (POINTER, "Git LFS pointer"),
        (b"\n\n<!DOCTYPE html><html>", "HTML page"),
        (zipped(), "checkpoint"),
        (pickle.dumps({"weight": 1}, 2), "checkpoint"),
        ((2).to_bytes(8, "little") + b'{"a":1}', "safetensors"),
        (b"ftrt" + bytes(60), "TensorRT engine"),
        (b"ptrt" + bytes(60), "TensorRT engine"),
        (b"", "empty"),
        (b"404: Not Found", "text file"),
        (bytes(range(256)), "not an ONNX model"),
    ],
)
def test_what_is_not_a_model_is_named(tmp_path, content, words):
    (tmp_path / "m.onnx").write_bytes(content)
    assert words in refusal(tmp_path / "m.onnx")


def test_a_missing_file_and_a_folder(tmp_path):
    assert "does not exist" in refusal(tmp_path / "m.onnx")
    assert "is a folder" in refusal(tmp_path)


def test_a_file_cut_off_anywhere_is_refused_as_such(tmp_path):
    whole = networks.simple(tmp_path / "m.onnx").read_bytes()
    for length in range(1, len(whole)):
        (tmp_path / "m.onnx").write_bytes(whole[:length])
        assert "cut off" in refusal(tmp_path / "m.onnx"), length


@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_damaged_file_is_taken_or_refused_in_a_sentence(tmp_path, changes):
    path = tmp_path / "m.onnx"
    (tmp_path / "m.onnx.data").unlink(missing_ok=True)
    data = bytearray(weighted(tmp_path).read_bytes())
    for position, byte in changes:
        data[position % len(data)] = byte
    path.write_bytes(data)
    try:
        assert validate_model(path).model.graph.output
    except InputError as error:
        assert str(error).startswith(str(tmp_path))


def test_weights_that_are_missing_cut_off_or_a_pointer(tmp_path):
    path, data = weighted(tmp_path), tmp_path / "m.onnx.data"
    assert validate_model(path).weight_files == (data,)
    data.write_bytes(bytes(100))
    assert "'m.onnx.data' cut off: 100 bytes of 256" in refusal(path)
    data.write_bytes(POINTER)
    assert "Git LFS" in refusal(path)
    data.unlink()
    assert "'m.onnx.data', which are missing" in refusal(path)


@pytest.mark.parametrize("location", ["../outside.bin", "inner/../../outside.bin", "{tmp}/outside.bin", "link.bin"])
def test_weights_cannot_leave_the_folder(tmp_path, location):
    path = weighted(tmp_path / "model")
    (tmp_path / "outside.bin").write_bytes(bytes(256))
    (tmp_path / "model" / "link.bin").symlink_to(tmp_path / "outside.bin")
    relocate(path, location.format(tmp=tmp_path))
    assert "outside its folder" in refusal(path)


def test_a_link_to_a_model_is_followed_to_its_weights(tmp_path):
    path = weighted(tmp_path / "store")
    (tmp_path / "latest.onnx").symlink_to(path)
    assert validate_model(tmp_path / "latest.onnx").path == path


def test_a_tensor_that_nothing_produces(tmp_path):
    assert "nothing produces the tensor 'z'" in refusal(networks.simple(tmp_path / "m.onnx", "y = Add(x, z)"))


def test_one_file_over_two_gigabytes_is_refused_unread(tmp_path):
    with networks.simple(tmp_path / "m.onnx").open("ab") as stream:
        stream.truncate(3 << 30)
    assert "external data" in refusal(tmp_path / "m.onnx")


def test_too_many_nodes(tmp_path, monkeypatch):
    monkeypatch.setattr(validate, "MAX_NODES", 100)
    assert "nodes, which is the limit" in refusal(networks.haystack(tmp_path / "m.onnx", "{y} = Relu({x})"))


def field(number, payload):
    length, size = b"", len(payload)
    while size > 127:
        length, size = length + bytes([size & 127 | 128]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


@pytest.mark.parametrize("depth", [validate.MAX_NESTING + 1, 3000])
def test_subgraphs_nested_too_deep(tmp_path, depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    (tmp_path / "m.onnx").write_bytes(b"\x08\x08" + field(7, graph))
    assert "24 deep" in refusal(tmp_path / "m.onnx")


@pytest.mark.parametrize(("callee", "words"), [(lambda level: level, "deep"), (lambda level: level + 1, "nodes")])
def test_functions_that_recurse_or_multiply(tmp_path, callee, words):
    model = onnx.load(networks.simple(tmp_path / "m.onnx", "y = own.F0(x)"))
    for level in range(10):
        calls = [helper.make_node(f"F{callee(level)}", ["x"], [f"y{each}"], domain="own") for each in range(10)]
        model.functions.append(helper.make_function("own", f"F{level}", ["x"], ["y0"], calls, []))
    onnx.save(model, tmp_path / "m.onnx")
    assert f"{words}, which is the limit" in refusal(tmp_path / "m.onnx")
