"""Two real runs on TensorRT-RTX, between which the release behind one target changes."""

from xml.etree import ElementTree

# RTX 1.4 has no importer for Swish, and 1.7 has.
SWISH = '<ir_version: 11, opset_import: ["": 24]> g (float[4,16] x) => (float[4,16] y) { y = Swish(x) }'


def install(project, release):
    """Point the target `latest` at a release, as an upgrade on the host would."""
    project.write("containers/own.toml", f'[targets.latest]\nextends = "{release}"\n')


def junit(path):
    cases = ElementTree.parse(path).iter("testcase")
    return {case.get("name").split()[0]: (case[0].tag, case[0].get("type")) for case in cases if len(case)}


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
