"""However a trtexec line is pasted, it means the same, and no word of it is dropped without a notice."""

import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from trtmatrix.errors import InputError
from trtmatrix.sources.trtexec_command import read_trtexec

FLAGS = [
    "--onnx=models/m.onnx",
    "--fp16",
    "--minShapes=x:1x3,'y:0':1",
    "--maxShapes=x:8x3",
    "--workspace=64",
    "--tacticSources=-CUDNN,+CUBLAS",
    "--precisionConstraints=obey",
    "--layerPrecisions=*:fp16,/a/b:fp32",
    "--useDLACore=0",
    "--verbose",
    "--saveEngine=m.plan",
]
MARKS = [f"{before}{mark}{after}" for before in (" ", "") for mark in "\\^`" for after in (" ", "\n", "\r\n  ", " \n")]
GAPS = [" ", "\t", "\u00a0", "\n", "\n> ", " \\\n> ", " \\ > ", " \\", " ^\nMore? ", " `\n>> ", *MARKS]
STARTS = ["", "$ ", "> ", "# ", "!", "```bash\n", "```", "`", "(venv) me@box:~/x$ ", "PS C:\\x> ", "C:\\x>"]
PROGRAMS = ["trtexec", "./trtexec", "/usr/src/tensorrt/bin/trtexec", "trtexec.exe", "tensorrt_rtx"]
ENDS = ["", ";", " ;", "\n", " \\", "\n```", "```", "`", " &"]


@st.composite
def pasted(draw, words):
    start = draw(st.sampled_from(STARTS)) + draw(st.sampled_from(PROGRAMS))
    return start + "".join(draw(st.sampled_from(GAPS)) + word for word in words) + draw(st.sampled_from(ENDS))


def notices(command):
    return " ".join(text for text, _ in command.notices([], command.check_options))


flag_lists = st.lists(st.sampled_from(FLAGS), min_size=1, unique=True)


@given(flag_lists, st.data())
def test_the_layout_does_not_change_the_meaning(flags, data):
    assert read_trtexec(data.draw(pasted(flags))) == read_trtexec(" ".join(flags))


EXTRAS = ["zebra", "--zebra", "--zebra=1", "-zebra", "$zebra", "'a zebra'", "# zebra", "; zebra", "| zebra", "> zebra"]


@given(flag_lists, st.sampled_from(EXTRAS), st.data())
def test_an_extra_word_is_named_and_hides_no_flag(flags, extra, data):
    words = [flag for flag in flags if flag != "--fp16"] + ["--fp16"]
    words.insert(data.draw(st.integers(0, len(words))), extra)
    line = data.draw(pasted(words))
    assume(not re.search(r"\S\\\s[^-]|[\\^`][^-\s]|[\\^`]-z", line))  # In a shell, these are escapes.
    try:
        command = read_trtexec(line)
    except InputError as error:  # The extra word ended the command before its first flag.
        assert words[0] == extra and "no flags" in str(error)
        return
    assert "zebra" in notices(command)
    assert command.check_options.precision == "fp16" or "--fp16" in notices(command)


@given(st.text("\\^`'\"#;|&<>$()[]=:,- \nax1", max_size=20))
def test_no_text_makes_a_later_flag_vanish(noise):
    with suppress(InputError):
        command = read_trtexec(f"trtexec --onnx=m.onnx {noise} --fp16")
        assert command.check_options.precision == "fp16" or "fp16" in notices(command)


@pytest.mark.parametrize(
    ("line", "other_text"),
    [
        ("trtexec --onnx=m.onnx --fp16 # it's not --int8", ["# it's not --int8"]),
        ("trtexec --onnx=m.onnx \\\n # --int8 \\\n --fp16", ["# --int8"]),
        ("sudo trtexec --onnx=m.onnx 2>&1 --fp16 | tee --append log", ["sudo", "2>&1", "| tee --append log"]),
        ('bash -c "trtexec --onnx=m.onnx --fp16"', ['bash -c "']),
        ("trtexec --onnx=m.onnx --fp16\ntrtexec --loadEngine=m.plan", ["trtexec --loadEngine=m.plan"]),
    ],
)
def test_text_around_the_command_is_listed_and_not_applied(line, other_text):
    command = read_trtexec(line)
    assert (command.model, command.check_options.precision, command.refused) == (Path("m.onnx"), "fp16", [])
    assert command.other_text == other_text


def test_a_variable_that_changes_the_build_is_a_warning():
    assert "true_fp32" in read_trtexec("NVIDIA_TF32_OVERRIDE=0 trtexec --onnx=m.onnx").refused[0]
