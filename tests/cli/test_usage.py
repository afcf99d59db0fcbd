import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--case", "shuflenet-v2"], "Did you mean 'shufflenet-v2'?"),
        (["--target", "rtx1.7"], "Did you mean 'rtx-1.7'?"),
        (["--exporter", "torch-9"], "No exporter matches"),
        (["--profile", "nigthly"], "Did you mean 'nightly'?"),
        (["--target", "python:/no/such/python"], "no executable file"),
        (["--target", "pip:==1"], "is not a requirement"),
        (["--target", "conda:x"], "neither a catalogue name"),
        (["--frontend", "trtexe"], "Did you mean 'trtexec'?"),
        (["--setting", "optimisation_level=1"], "Did you mean 'optimization_level'?"),
        (["--setting", "workspace"], "--setting"),
        (["--shard", "3/2"], "I/N"),
        (["--memory", "lots"], "not a size"),
        (["--from", "nowhere"], "no exports in nowhere"),
        (["--suite", "torch"], "no suite 'torch'"),
        (["--plugins", "gone.so"], "no file gone.so"),
        (["--out", "file"], "file"),
    ],
)
def test_bad_usage_is_one_sentence_and_exit_code_2(project, arguments, words):
    project.write("file", "")
    finished = project.command("run", *arguments)
    assert finished.code == 2
    assert words in finished.text
    assert not (project.folder / "reports").exists()


def test_help_loads_nothing_heavy():
    heavy = {"numpy", "pandas", "pydantic", "onnx", "docker", "jinja2", "torch"}
    script = f"import sys, trtmatrix.cli; print(sorted({heavy!r} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"
