"""What the manual names must exist, and what exists must be in the reference."""

import re
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from docs import manual, parsing
from docs.plans import planned
from support.project import ROOT
from trtmatrix.config.case import CaseFile
from trtmatrix.config.catalog import load_catalog
from trtmatrix.config.toml_reader import validate

COMMANDS_PAGE = "docs/reference/commands.md"

each_page = pytest.mark.parametrize("page", manual.PAGES)


@each_page
def test_the_commands_that_ci_does_not_run_are_well_formed(page):
    for step, plan in planned(page):
        if plan.when != "ci" and step.kind == "sh":
            parsing.check_line(step.title)
    for span in manual.code_spans(page):
        if span.startswith(("trtmatrix ", "nox ")):
            parsing.check_line(span, whole=False)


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
def test_a_wrong_command_is_noticed(line, words):
    with pytest.raises(Exception, match=words):
        parsing.check_line(line)


@each_page
def test_toml_examples_are_valid(page, tmp_path):
    for text in (text for language, text in manual.blocks(page) if language == "toml"):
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
def test_links_lead_somewhere(page):
    for link in map(urlsplit, manual.links(page)):
        if not link.scheme:
            path = (ROOT / page).parent / (link.path or Path(page).name)
            assert path.exists(), link.geturl()
            assert not link.fragment or link.fragment in manual.anchors(path), link.geturl()


def test_the_readme_leads_to_every_page():
    assert set(manual.PAGES) - set(manual.links("README.md")) == {"README.md"}


def test_the_pages_that_other_files_name_exist():
    files = [ROOT / "noxfile.py", ROOT / ".taplo.toml", *ROOT.glob(".github/**/*.yml"), *ROOT.glob("containers/*")]
    files += [path for folder in ("matrix", "benchmarks") for path in (ROOT / folder).rglob("*.py")]
    files += ROOT.glob("matrix/**/*.html")
    named = {name for path in files for name in re.findall(r"(?<![\w/])docs/[\w/]+\.\w+", path.read_text())}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_reference_has_each_command_with_just_its_options():
    """An option belongs to the commands in its row, or else to that of its section."""
    listed = {}
    for heading, text in re.findall(
        r"^## (.*)\n((?s:.*?))(?=^## |\Z)", (ROOT / COMMANDS_PAGE).read_text(), re.MULTILINE
    ):
        if heading in parsing.commands():
            listed.setdefault(heading, set())
        for row in re.findall(r"^\| (`-.*) \|$", text, re.MULTILINE):
            names, *rest = row.split(" | ")
            for command in rest[0].split(", ") if len(rest) > 1 else [heading]:
                listed.setdefault(command, set()).update(re.findall(r"`(-[\w-]+)", names))
    assert listed == {name: parsing.options(command) for name, command in parsing.commands().items()}
    assert {f"#{name.replace(' ', '-')}" for name in listed} <= set(manual.links(COMMANDS_PAGE))


def test_the_reference_has_each_nox_session_and_pytest_option():
    spans = {span.partition("(")[0] for span in manual.code_spans(COMMANDS_PAGE)}
    assert {session.partition("(")[0] for session in parsing.sessions()} <= spans
    plugin = (ROOT / "matrix/trtmatrix/pytest_plugin/hooks.py").read_text()
    assert set(re.findall(r"--trtmatrix-\w+", plugin)) == {span for span in spans if span.startswith("--trtmatrix-")}


def test_help_names_each_command_in_a_whole_sentence(project):
    project.variables["COLUMNS"] = "80"
    lines = project.command("--help").text.partition("Commands:\n")[2].splitlines()
    assert {line.split()[0] for line in lines} == {name.split()[0] for name in parsing.commands()}
    assert [line for line in lines if line.endswith("...")] == []
