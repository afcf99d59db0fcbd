import json
import re
import tomllib

import pytest
from jsonschema import Draft7Validator

from support.project import ROOT
from trtmatrix.config.schemas import SCHEMAS, schema_text


def validator(kind):
    schema = json.loads(schema_text(kind))
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


@pytest.mark.parametrize("kind", SCHEMAS)
def test_the_published_schema_is_current(project, kind):
    published = json.loads((ROOT / "docs" / "schema" / f"{kind}.json").read_text())
    printed = json.loads(project.command("schema", kind).text)
    assert published == printed, f"run: trtmatrix schema {kind} > docs/schema/{kind}.json"


@pytest.mark.parametrize(("kind", "files"), [("case", "cases/*/case.toml"), ("catalog", "containers/*.toml")])
def test_the_shipped_files_meet_it(kind, files):
    checker, paths = validator(kind), list(ROOT.glob(files))
    errors = [(path, each.message) for path in paths for each in checker.iter_errors(tomllib.loads(path.read_text()))]
    assert paths
    assert not errors


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("torch = 2.10", True),
        ("opsett = 13", False),
        ("precision = 'fp64'", False),
        ("expect = [{product = 'torch', stage = 'verify', evidence = 'measured', error = [0.1, 1]}]", True),
        ("expect = [{product = 'torch', stage = 'verify', evidence = 'measured', error = [0.1, 'a']}]", False),
        ("expect = [{product = 'torch', stage = 'verify'}]", False),
    ],
)
def test_it_accepts_valid_files_and_rejects_invalid_ones(text, valid):
    assert validator("case").is_valid(tomllib.loads(f"title = 'a'\n{text}")) is valid


def test_the_reference_names_every_key():
    schema, page = (
        json.loads(schema_text("case")),
        "".join((ROOT / "docs" / "reference" / name).read_text() for name in ("cases.md", "frontends.md")),
    )
    keys = {key for table in (schema, *schema["definitions"].values()) for key in table.get("properties", ())}
    assert keys - set(re.findall(r"`\[*(\w+)", page)) == set()
