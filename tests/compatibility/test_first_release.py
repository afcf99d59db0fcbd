"""What commit 4042542 offered still works. The record comes from running that commit's code."""

import gc
import json
import shutil
import sys

import pytest

import trtmatrix
from compatibility import first_release as observe
from compatibility.first_release import RELEASE
from compatibility.fixed_store import DATA, project_with_store, read_packed, succeed
from compatibility.shapes import assert_unchanged
from support.project import ROOT
from trtmatrix.cli import main

RECORD = json.loads(read_packed(RELEASE / "record.json.xz"))


@pytest.fixture(scope="module")
def stocked(tmp_path_factory):
    return project_with_store(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def finished(stocked):
    return observe.documents(stocked)


@pytest.fixture(scope="module")
def site(stocked):
    return observe.site(stocked)


@pytest.fixture
def exit_code(monkeypatch, project):
    """Call the command in this process, which is much quicker than starting one."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["trtmatrix", *arguments])
        with pytest.raises(SystemExit) as leaving:
            main()
        return leaving.value.code

    monkeypatch.chdir(project.folder)
    threshold = gc.get_threshold()
    yield call
    gc.set_threshold(*threshold)


def gone(old, new):
    return sorted(set(old) - set(new))


def assert_fields_kept(old, new):
    assert gone(old, new) == []
    retyped = {path: (types, new[path]) for path, types in old.items() if types and new[path] not in ([], types)}
    assert retyped == {}


@pytest.mark.parametrize("command", RECORD["commands"])
def test_a_command_takes_its_flags(exit_code, command):
    # The whole line is parsed before --help acts, and no value is looked at. A switch refuses a value that is joined
    # to it, and an option that has come to need a value finds none at the end of the line.
    asking = [*command.split(), "--help"]
    flags = RECORD["commands"][command]
    with_values = [f"{flag}=1" if flag.startswith("--") else f"{flag}1" for flag in flags if flags[flag]]
    assert exit_code(*asking, *with_values) == 0
    for switch in (flag for flag in flags if not flags[flag]):
        assert exit_code(*asking, switch) == 0, switch
    assert exit_code(*asking, "--no-such-flag") == 2


def test_the_nox_sessions_are_there(project):
    assert gone(RECORD["nox_sessions"], observe.nox_sessions(project, ROOT)) == []


def test_the_pytest_options_are_there(project):
    assert_unchanged(RECORD["pytest_options"], observe.pytest_options(project))


def test_the_public_names_are_there(exit_code, capsys):
    assert gone(RECORD["public_names"], trtmatrix.__all__) == []
    assert exit_code("--version") == 0
    assert capsys.readouterr().out == f"trtmatrix {trtmatrix.__version__}\n"


def test_a_folder_without_results_is_an_input_error(tmp_path):
    with pytest.raises(trtmatrix.InputError):
        trtmatrix.load_results(tmp_path)


def test_load_results_gives_the_same_columns_types_and_values():
    assert_unchanged(RECORD["history"], observe.results(DATA / "store", history=True))


def test_load_results_reads_reports_by_default(stocked, monkeypatch):
    monkeypatch.chdir(stocked.folder)
    frame = trtmatrix.load_results()
    assert len(frame) == len(RECORD["site"]["cell_ids"])
    assert frame.equals(trtmatrix.load_results(out=DATA / "store", history=False))


def test_draw_gives_the_same_numbers():
    assert_unchanged(RECORD["draws"], observe.draws())


@pytest.mark.parametrize("kind", RECORD["schemas"])
def test_a_schema_takes_the_same_keys_and_values(project, kind):
    old, new = RECORD["schemas"][kind], observe.schema(project, kind)
    assert gone(old, new) == []
    for path, facts in old.items():
        assert gone(facts["type"], new[path]["type"]) == [], path
        assert gone(facts["enum"], new[path]["enum"]) == [], path
        assert facts["enum"] or not new[path]["enum"], f"{path} takes only some values now"
        assert gone(new[path]["required"], facts["required"]) == [], f"{path} requires more keys"


@pytest.mark.parametrize("kind", RECORD["names"])
def test_the_catalogue_has_the_same_names(finished, kind):
    assert gone(RECORD["names"][kind], (entry["name"] for entry in finished["list"].document[kind])) == []


@pytest.mark.parametrize("command", RECORD["fields"])
def test_a_command_writes_the_same_json_fields(finished, command):
    if command in RECORD["exit_codes"]:
        assert finished[command].code == RECORD["exit_codes"][command], finished[command].text
    assert_fields_kept(RECORD["fields"][command], observe.document_fields(command, finished[command]))
    assert finished[command].document["format"] == 1


def test_compat_json_has_the_same_fields(site):
    assert_fields_kept(RECORD["site"]["fields"], site["fields"])


@pytest.mark.parametrize("kind", ["pages", "cell_ids"])
def test_the_site_keeps_its_addresses(site, kind):
    assert gone(RECORD["site"][kind], site[kind]) == []


def test_the_releases_store_opens_whole():
    assert_unchanged(RECORD["own_results"], observe.results(RELEASE / "store"))


def test_the_releases_export_runs_into_its_store(stocked, finished):
    cell = finished["run"].cell(case="first-release", target="rtx-1.7")
    assert (cell["outcome"], cell["status"], cell["reused"]) == ("built", "expected", False)
    assert finished["run"].document["changes"] == []
    rows = observe.results(stocked.folder / "store", history=True)["rows"]
    assert_unchanged(RECORD["own_results"]["rows"], rows[:1])
    assert (stocked.folder / "store/site/cases/first-release.html").is_file()


def test_the_releases_json_file_can_be_compared_with_its_store(project):
    compared = project.with_json("diff", RELEASE / "run.json", RELEASE / "store")
    assert (compared.code, compared.document["changes"]) == (0, []), compared.text
    assert_unchanged(json.loads((RELEASE / "run.json").read_bytes())["cells"], compared.cells)


def test_a_case_that_the_release_started_exports_the_same_inputs(project):
    shutil.copytree(RELEASE / "cases", project.folder / "cases")
    succeed(project, "export", "--case=first-release", "--output=export")
    old, new = (next(folder.glob("export/*/tensors.bin")).read_bytes() for folder in (RELEASE, project.folder))
    assert old[: 4 * 8 * 4] in new  # The input is float[4,8], and comes first.
