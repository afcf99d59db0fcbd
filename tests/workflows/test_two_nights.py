"""Real runs on TensorRT-RTX, between which the release behind one target changes."""

import json
from datetime import datetime, timedelta
from xml.etree import ElementTree

from trtmatrix.store.merge import rewrite
from trtmatrix.store.store import Store, read_lines

# RTX 1.4 has no importer for Swish, and 1.7 has.
SWISH = '<ir_version: 11, opset_import: ["": 24]> g (float[4,16] x) => (float[4,16] y) { y = Swish(x) }'
DET = "g (float[4,4] x) => (float y) { y = Det(x) }"  # No release has an importer for it.
#: A release that supports no GPU, so any host skips it.
SKIPPED = '[targets.latest]\nextends = "trt-8.6.0"\ncompute_capability = "<1"\n'


def install(project, release):
    """Point the target `latest` at a release, as an upgrade on the host would."""
    project.write("containers/own.toml", f'[targets.latest]\nextends = "{release}"\n')


def junit(path):
    cases = ElementTree.parse(path).iter("testcase")
    return {case.get("name").split()[0]: (case[0].tag, case[0].get("type")) for case in cases if len(case)}


def let_days_pass(project, days):
    """Move the start of every stored run into the past. Its results stay as they are."""
    for run in Store(project.folder / "reports").runs():
        first, *rest = read_lines(run.path)
        header = json.loads(first)
        header["run"]["started"] = (datetime.fromisoformat(run.header.started) - timedelta(days)).isoformat()
        rewrite(run, [json.dumps(header).encode() + b"\n", *rest])


def test_consecutive_nights_with_an_edited_case_and_a_skipped_night(project):
    def night(*, after_days):
        """Return the exit code of `diff` and its changes, which `run` and the front page must have too."""
        let_days_pass(project, after_days)
        run = project.run("--case", "own-*", "--target", "latest", "--jobs", 1)
        diff = project.with_json("diff")
        assert run.document["changes"] == diff.document["changes"], run.text
        found = {each["case"]: each["kind"] for each in diff.document["changes"]}
        for kind in ("regressed", "fixed", "case-edited"):
            assert (f">{kind.replace('-', ' ')}<" in news()) == (kind in found.values()), news()
        return diff.code, found

    def news():
        page = (project.folder / "reports/site/index.html").read_text()
        return page.partition("What changed")[2].partition("The matrix")[0].lower()

    def outcomes():
        cells = json.loads((project.folder / "reports/site/compat.json").read_text())["cells"]
        return {each["case"]: each["outcome"] for each in cells}

    project.graph_case("own-edited")
    project.graph_case("own-swish", graph=SWISH, toml="opset = 24")
    install(project, "rtx-1.7")
    assert night(after_days=0) == (3, {"own-edited": "new", "own-swish": "new"})

    # Both fail in the next night, but only one of them because of the release.
    install(project, "rtx-1.4")
    project.graph_case("own-edited", graph=DET, shapes=((4, 4),))
    assert night(after_days=1) == (1, {"own-edited": "case-edited", "own-swish": "regressed"})

    project.write("containers/own.toml", SKIPPED)
    assert night(after_days=1) == (3, {})
    assert {each.outcome for each in Store(project.folder / "reports").runs()[-1].results()} == {"skipped"}
    assert "tested nothing" in news()
    assert outcomes() == {"own-edited": "fail", "own-swish": "fail"}

    # One night has no run at all. The next is compared with the last night that tested something.
    install(project, "rtx-1.7")
    assert night(after_days=2) == (0, {"own-swish": "fixed"})


def test_a_real_change_gives_the_right_diff_exit_code_and_junit(project):
    project.graph_case("own-relu")
    project.graph_case("own-swish", graph=SWISH, toml="opset = 24")
    night = ("--case", "own-*", "--target", "latest", "--jobs", 1, "--fresh")

    install(project, "rtx-1.7")
    first = project.run(*night)
    assert (first.code, "Changes: 2 new." in first.text) == (0, True), first.text

    project.write("containers/own.toml", '[targets.latest]\ninterpreter = "/no/such/python"\n')
    broken = project.run(*night, "--junit", "broken.xml")
    assert (broken.code, broken.document["changes"]) == (3, []), broken.text
    assert set(junit(project.folder / "broken.xml").values()) == {("error", "host")}
    assert project.command("diff").code == 3  # Nothing was tested twice.

    install(project, "rtx-1.4")
    second = project.run(*night, "--junit", "run.xml")
    diff = project.with_json("diff", "--junit", "diff.xml")
    assert (second.code, diff.code) == (1, 1), second.text
    # The three runs are one night. The first has already said that the other cell is new.
    assert [each for each in diff.document["changes"] if each["kind"] != "new"] == second.document["changes"]
    (change,) = second.document["changes"]
    assert (change["kind"], change["case"], change["after"]["stage"]) == ("regressed", "own-swish", "parse")
    assert [attempt["fresh_worker"] for attempt in second.cell(case="own-swish")["attempts"]][1:] == [True]
    for name in ("run.xml", "diff.xml"):
        failures = {case: kind for case, (tag, kind) in junit(project.folder / name).items() if tag == "failure"}
        assert failures == {"own-swish": "regressed"}

    install(project, "rtx-1.7")
    third = project.run(*night)
    assert (third.code, "Changes: 1 flaky." in third.text) == (0, True), third.text  # A rerun makes no fix.
