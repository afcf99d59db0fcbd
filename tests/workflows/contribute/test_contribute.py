"""The whole route: contribute, resume and validate."""

import json
import shutil
import subprocess

import pytest

from fake_tensorrt import Fault
from support.project import ROOT, program
from trtmatrix.config.catalog import load_catalog
from trtmatrix.contributions.files import read_contribution
from trtmatrix.environments.gpus import Gpu
from trtmatrix.runner import output_check
from trtmatrix.verdict.attempt import Attempt
from trtmatrix.workflows.contribute import models
from trtmatrix.workflows.contribute.targets import choose_targets


@pytest.fixture(autouse=True)
def shipped(tmp_path, monkeypatch):
    """A small shipped corpus, which does not depend on what git says about the checkout."""
    for name in ("scatter-add", "integer-mod", "floor-divide"):
        shutil.copytree(ROOT / "cases" / name, tmp_path / "shipped/cases" / name)
    monkeypatch.setattr(models, "bundled_dir", lambda: tmp_path / "shipped")
    return tmp_path / "shipped"


def verdicts(path):
    (column,) = read_contribution(path).columns
    return {name: f"{cell.verdict.outcome} {cell.verdict.stage}" for name, cell in column.cells.items()}


def test_a_gpu_contributes_resumes_and_leaks_nothing(fake_gpu, monkeypatch):
    project, path = fake_gpu.project, fake_gpu.project.folder / "mine.json"
    monkeypatch.setattr("platform.node", lambda: "acme-box")
    leak = Fault("reject", message=f"acme-box cannot map {fake_gpu.folder}/acme plans/x.bin: no luck")
    fake_gpu.install({"ScatterElements": "wrong", "Mod": leak})
    project.graph_case("acme-net")
    project.graph_case("scatter-add", "y = Tanh(x)")
    command = ["contribute", "--target", f"python:{fake_gpu.python}", "--suite", "graph-cases", "-j", "1", "-o", path]

    first = project.command(*command, "--case", "scatter-add", "--name", "ada")
    assert first.code == 0 and "cases: 2 results: 1 pass, 1 silently wrong" in first.text, first.text
    assert "tensorrt 10.8.0.43 on Fake GPU" in first.text and "Nothing was sent" in first.text
    parses = len(fake_gpu.builds("ScatterElements"))

    shutil.rmtree(fake_gpu.cache / "contribute")  # The file alone is enough to resume.
    assert project.command(*command).code == 0
    assert len(fake_gpu.builds("ScatterElements")) == parses and not fake_gpu.builds("Tanh") + fake_gpu.builds("Relu")
    found = verdicts(path)
    assert (found["scatter-add/default"], found["integer-mod/default"]) == ("fail compare", "fail parse")
    text = path.read_text()
    assert "<removed> cannot map <removed>: no luck" in text and '"name":"ada"' in text
    assert [word for word in ("acme", str(fake_gpu.folder.parent), "python:") if word in text] == []
    assert not (project.folder / "reports").exists()

    torch_case = {
        "torch": "2.11.0",
        "definition": models.definition(models.shipped_corpus().cases["floor-divide"].variants[0]),
    }
    edits = {
        "graph": lambda cells, _: cells["scatter-add/default"].update(graph="0" * 24),
        "label": lambda cells, _: cells["scatter-add/default"].update(opset=9),
        "edited": lambda cells, _: cells["scatter-add/default"].update(definition="0" * 24),
        "private": lambda cells, _: cells.update({"acme-net/default": cells["scatter-add/default"]}),
        "unbuilt": lambda cells, _: cells["scatter-add/default"].update(torch="2.11.0"),
        "control": lambda _, controls: controls["controls/scaled"].update(content="0" * 24),
        "torch": lambda cells, _: cells.update({"floor-divide/default": cells["scatter-add/default"] | torch_case}),
        "cpu": lambda cells, _: cells["scatter-add/default"].update(content="0" * 24),
    }
    for name, edit in edits.items():
        document = json.loads(text)
        edit(document["columns"][0]["cells"], document["columns"][0]["controls"])
        project.write(name, json.dumps(document))
    project.write("future", text.replace('"date":"' + json.loads(text)["columns"][0]["date"][:4], '"date":"2099'))
    checked = project.command("validate", "mine.json", *edits, "future", "absent")
    assert checked.code == 2
    for words in (
        "mine.json is accepted",
        "graph is refused: these graphs have another hash, opset or precision here: scatter-add.",
        "label is refused: these graphs have another hash, opset or precision here: scatter-add.",
        "future is refused: it is dated in the future, 2099",
        "edited is refused: these cases differ from the corpus: scatter-add.",
        "private is refused: it has models that are neither in the corpus nor in a suite: acme-net.",
        "unbuilt is refused: only PyTorch cases",
        "control is refused: these graphs have another hash, opset or precision here: controls/scaled.",
        "For 1 PyTorch model, only the case's files and keys were checked",
        "For 1 of them, the inputs or expected outputs differ",
        "absent is refused: it cannot be read",
    ):
        assert words in checked.text

    # A comparison that passes everything is noticed by the control cells.
    monkeypatch.setattr(output_check, "judge_export", lambda *_: Attempt(outcome="pass"))
    broken = project.command(*command[:-1], "broken.json")
    assert broken.code == 3 and "has one wrong value in its reference, but it gave 'pass'" in broken.text
    assert not (project.folder / "broken.json").exists()


def test_real_tensorrt_rtx_contributes_what_it_builds(project, shipped):
    project.variables["CUDA_VISIBLE_DEVICES"] = ""
    path = project.folder / "mine.json.xz"
    command = ["contribute", "--target", "rtx-1.7", "--target", "trt-10.8", "--case", "scatter-add", "-o", path]
    stopped = project.command(*command, "--time-budget", "0")
    assert stopped.code == 3 and "Not finished: rtx-1.7" in stopped.text and not path.exists()

    done = project.command(*command, "-j", "1")
    assert done.code == 0 and "no numbers were checked" in done.text and "Skipped trt-10.8" in done.text, done.text
    assert verdicts(path) == {"scatter-add/default": "fail parse", "scatter-add/one-hot": "built build"}
    assert project.command("validate", path, "-j", "1").code == 0

    written, again = path.read_bytes(), project.command(*command)
    assert again.code == 0 and "controls" not in again.text  # A finished release is not even started.
    with (shipped / "cases/scatter-add/model.py").open("a") as model:
        model.write("# An edit.\n")
    edited = project.command(*command)
    assert edited.code == 2 and "scatter-add has changed since" in edited.text and path.read_bytes() == written


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-o", "notes.txt"], "It was left as it is"),
        (["-o", "."], "it is a folder"),
        (["-o", "a", "--name", "/home/ada"], "--name '/home/ada' needs"),
        (["-o", "a", "--suite", "onx"], "Did you mean 'onnx'?"),
        (["-o", "a", "--case", "acme-net"], "No case matches"),
        (["-o", "a", "--case", "floor-divide", "--suite", "cases", "--suite", "onnx"], "--case goes with one --suite"),
        (["-o", "a", "--case", "floor-divide", "--exporter", "torch-*"], "A contribution uses one"),
        (["-o", "a", "--target", "with-plugin"], "has plugins"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(project, arguments, words):
    notes = project.write("notes.txt", "my notes")
    project.graph_case("acme-net")
    project.write("containers/own.toml", '[targets.with-plugin]\nextends = "rtx-1.7"\nplugins = ["acme.so"]')
    finished = project.command("contribute", *arguments)
    assert finished.code == 2 and words in finished.text and notes.read_text() == "my notes", finished.text


def test_new_and_edited_cases_of_a_clone_are_left_out(shipped):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        subprocess.run([program("git"), *identity, *arguments], cwd=shipped, check=True, capture_output=True)

    for arguments in (["init"], ["add", "."], ["commit", "-m", "Publish"]):
        git(*arguments)
    git("update-ref", "refs/remotes/origin/HEAD", "HEAD")
    shutil.copytree(shipped / "cases/floor-divide", shipped / "cases/committed")
    git("add", ".")
    git("commit", "-m", "Add a private case")
    shutil.copytree(shipped / "cases/floor-divide", shipped / "cases/untracked")
    (shipped / "cases/floor-divide/model.py").write_text("# A private model.")
    corpus, left_out = models.published_corpus()
    assert (list(corpus.cases), left_out) == (
        ["integer-mod", "scatter-add"],
        ["committed", "floor-divide", "untracked"],
    )


def test_the_default_releases_suit_the_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("TRTMATRIX_CACHE", str(tmp_path))
    catalog = load_catalog([ROOT / "containers"])

    def names(name=None, capability=""):
        return [each.name for each in choose_targets(catalog, (), name and Gpu("", name, capability, 0, "580"))]

    t4, rtx = names("Tesla T4", "7.5"), names("NVIDIA GeForce RTX 5090", "12.0")
    assert t4.index("trt-11.0") < t4.index("trt-10.16") < t4.index("trt-10.9") < t4.index("trt-8.6.0")
    assert all(name.startswith("trt-") for name in t4)
    assert {"rtx-1.7", "trt-10.8"} <= set(rtx) and "trt-10.7" not in rtx
    assert {name.partition("-")[0] for name in names()} == {"rtx"}
