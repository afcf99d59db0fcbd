"""The commands, files and links in the manual must exist, and the reference must list every command and option."""

import re
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import trtmatrix
from docs import command_syntax, pages, reader_environment
from docs.plans import planned
from support.project import ROOT
from trtmatrix.config.case import CaseFile
from trtmatrix.config.catalog import load_catalog
from trtmatrix.config.toml_reader import validate

COMMANDS_PAGE = "docs/reference/commands.md"

each_page = pytest.mark.parametrize("page", pages.PAGES)


@each_page
def test_the_commands_that_ci_does_not_run_are_well_formed(page):
    for step, plan in planned(page):
        if (plan.when != "ci" or plan.instead_in_ci) and step.kind == "sh":
            command_syntax.check_line(step.title)
    for span in pages.code_spans(page):
        if span.startswith(("trtmatrix ", "nox ")):
            command_syntax.check_line(span, whole=False)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("trtmatrix rnu", "no command rnu"),
        ("trtmatrix run --taget rtx-1.7", "--taget"),
        ("trtmatrix run --target rtx-0.1", "No target"),
        ("trtmatrix run --exporter torch-0.1", "No exporter"),
        ("trtmatrix doctor --profile daily", "No profile"),
        ("trtmatrix run --setting workspace=1", "workspace_mib"),
        ("cd a && trtmatrix bisect swishh", "No case"),
        ("trtmatrix reduce swish --target rtx-1.7", "output"),
        ("python3 -m nox -s test", "no session test"),
        ("nox -s nightly -- --case swishh", "No case"),
        ("python benchmarks/none.py", "no benchmarks/none.py"),
    ],
)
def test_a_wrong_command_is_rejected(line, words):
    with pytest.raises(Exception, match=words):
        command_syntax.check_line(line)


@each_page
def test_toml_examples_are_valid(page, tmp_path):
    for text in (text for language, text in pages.blocks(page) if language == "toml"):
        data = tomllib.loads(text)
        if "title" in data:
            validate(CaseFile, data, page)
            continue
        (tmp_path / "example.toml").write_text(text)
        catalog = load_catalog([ROOT / "containers", tmp_path])
        assert catalog.problems == {}
        for profile in catalog.profiles.values():
            assert catalog.select_targets(profile.targets) and catalog.select_exporters(profile.exporters)


@each_page
def test_links_and_anchors_exist(page):
    for link in map(urlsplit, pages.links(page)):
        if not link.scheme:
            path = (ROOT / page).parent / (link.path or Path(page).name)
            assert path.exists(), link.geturl()
            assert not link.fragment or link.fragment in pages.anchors(path), link.geturl()


@pytest.mark.parametrize(("page", "folder"), [("docs/architecture.md", "matrix/trtmatrix"), ("CONTRIBUTING.md", "")])
def test_the_source_paths_in_a_page_exist(page, folder):
    paths = [span for span in pages.code_spans(page) if re.fullmatch(r"[\w/]+(/|\.py)", span)]
    missing = [path for path in paths if not (ROOT / folder / path).exists() and not (ROOT / path).exists()]
    assert paths and missing == []


def test_the_readme_links_to_every_page():
    assert set(pages.PAGES) - set(pages.links("README.md")) == {"README.md"}


def test_the_pages_that_other_files_name_exist():
    files = [ROOT / "noxfile.py", ROOT / ".taplo.toml", *ROOT.glob(".github/**/*.yml"), *ROOT.glob("containers/*")]
    files += [path for folder in ("matrix", "benchmarks") for path in (ROOT / folder).rglob("*.py")]
    files += ROOT.glob("matrix/**/*.html")
    named = {name for path in files for name in re.findall(r"(?<![\w/])docs/[\w/]+\.\w+", path.read_text())}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_reference_has_each_command_with_exactly_its_options():
    """An option belongs to the commands in its row, or else to the command of its section."""
    listed = {}
    for heading, text in re.findall(
        r"^## (.*)\n((?s:.*?))(?=^## |\Z)", (ROOT / COMMANDS_PAGE).read_text(), re.MULTILINE
    ):
        if heading in command_syntax.commands():
            listed.setdefault(heading, set())
        for row in re.findall(r"^\| (`-.*) \|$", text, re.MULTILINE):
            names, *rest = row.split(" | ")
            for command in rest[0].split(", ") if len(rest) > 1 else [heading]:
                listed.setdefault(command, set()).update(re.findall(r"`(-[\w-]+)", names))
    assert listed == {name: command_syntax.options(command) for name, command in command_syntax.commands().items()}
    assert {f"#{name.replace(' ', '-')}" for name in listed} <= set(pages.links(COMMANDS_PAGE))


def test_the_reference_has_each_nox_session_and_pytest_option():
    spans = {span.partition("(")[0] for span in pages.code_spans(COMMANDS_PAGE)}
    assert {session.partition("(")[0] for session in command_syntax.sessions()} <= spans
    plugin = (ROOT / "matrix/trtmatrix/pytest_plugin/hooks.py").read_text()
    assert set(re.findall(r"--trtmatrix-\w+", plugin)) == {span for span in spans if span.startswith("--trtmatrix-")}


def test_the_reference_has_each_column_of_load_results(tmp_path):
    reader_environment.copy_store(tmp_path, whole=False)
    results = trtmatrix.load_results(tmp_path / "reports")
    section = (ROOT / "docs/reference/formats.md").read_text().partition("## Python\n")[2].partition("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_cells)) == set(results.columns)
    assert "8.5.3.1" in set(results[results.silent].version)


def test_help_names_each_command_in_a_whole_sentence(project):
    project.variables["COLUMNS"] = "80"
    lines = project.command("--help").text.partition("Commands:\n")[2].splitlines()
    assert {line.split()[0] for line in lines} == {name.split()[0] for name in command_syntax.commands()}
    assert [line for line in lines if line.endswith("...")] == []
