"""Case and catalogue files as editors save them, and the words in which a mistake is told."""

import codecs
from contextlib import suppress

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from trtmatrix.config.case import CaseFile
from trtmatrix.config.catalog import load_catalog
from trtmatrix.config.corpus import load_corpus
from trtmatrix.config.toml_reader import decode, parse_toml, text_encoding, validate
from trtmatrix.errors import InputError

CASE = '''\
title = "Größe"
description = """
two
lines"""

[[expect]]
product = "tensorrt"
versions = 8.10
stage = "parse"
message = 'x\\d'
evidence = "reported"
'''
ENCODINGS = [
    (b"", "utf-8"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF8 * 2, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
]


def read(data):
    data = data.encode() if isinstance(data, str) else data
    return validate(CaseFile, parse_toml(decode(data, "case.toml"), "case.toml"), "case.toml")


def refusal(data):
    with pytest.raises(InputError) as caught:
        read(data)
    assert str(caught.value).startswith("case.toml: ")
    return str(caught.value)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize(("mark", "codec"), ENCODINGS)
def test_marks_and_line_ends_change_nothing(mark, codec, line_end):
    data = mark + CASE.replace("\n", line_end).encode(codec)
    case = read(data)
    assert (case.title, case.description, case.expect[0].versions) == ("Größe", "two\nlines", "8.10")
    assert "Größe" in data.decode(text_encoding(data))


@given(st.integers(0, 99), st.text("0123456789", min_size=1, max_size=3))
def test_a_version_written_as_a_number_keeps_its_digits(major, minor):
    assert read(CASE.replace("8.10", f"{major}.{minor}")).expect[0].versions == f"{major}.{minor}"


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (CASE.encode("cp1252"), "line 1 is not UTF-8"),
        (CASE.encode("utf-16-le"), "UTF-16 with no byte-order mark"),
        (CASE.encode("utf-16")[:-1], "line 11 is not UTF-16"),
        (CASE.replace("8.10", "8.5.3"), "versions go in straight quotes"),
        (CASE.replace("8.10", '"8.5 or so"'), "expect[1].versions: '8.5 or so' is not a version range"),
        (CASE.replace("'x\\d'", '"x\\d"'), "'single quotes'"),
        (CASE.replace("'x\\d'", "'x('"), "expect[1].message: not a regular expression"),
        (CASE.replace("'x\\d'", "'x{99999999999999999999}'"), "expect[1].message: not a regular expression"),
        (CASE.replace('"parse"', "\u201cparse\u201d"), "not typographic ones"),
        (CASE.replace('"parse"', '"PARSE"'), "expect[1].stage: 'PARSE' is not valid. Did you mean 'parse'?"),
        (CASE.replace("stage", "stgae"), "expect[1]: unknown key 'stgae'. Did you mean 'stage'?"),
        (CASE.replace("[[expect]]", "[expect]"), "expect: should be a list"),
        (CASE + 'variants = ["big"]', "expect[1].variants: no variant 'big'"),
        (CASE + "reproduces = False", "lower case"),
        (f"```toml\n{CASE}```\n", "backticks"),
        (f"<<<<<<< HEAD\n{CASE}", "merge conflict"),
        ("title\xa0= 'a'", "no-break space"),
        ("title = 'a'\nopset = true", "'opset' should be a number"),
        ("title = 'a'\ntimeout = inf", "'timeout' should be a finite number"),
        ("title = 'a'\nopset = " + "9" * 5000, "not valid TOML"),
        ("title = 'a'\nlinks = 'https://example.org'", "links: should be a list"),
        ("title = 'a'\nparams = " + "[" * 5000, "nested too deeply"),
        ("titel = 'a'\nopsett = 1", "Did you mean 'title'? Also, unknown key 'opsett'. Did you mean 'opset'?"),
        ("", "title: is missing"),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_a_mistake_is_reported_with_its_cause(data, words):
    assert words in refusal(data)


@given(st.sampled_from([key for key in CaseFile.model_fields if len(key) > 5]), st.data())
def test_a_key_with_a_letter_dropped_gets_its_spelling(key, data):
    place = data.draw(st.integers(0, len(key) - 1))
    typo = key[:place] + key[place + 1 :]
    assume(typo not in CaseFile.model_fields)
    assert f"unknown key '{typo}'. Did you mean '{key}'?" in refusal(f"title = 'a'\n{typo} = 1")


@given(st.integers(0, len(CASE)), st.integers(0, 20), st.binary(max_size=8) | st.text(max_size=8).map(str.encode))
def test_any_damage_is_read_or_refused_in_words(place, lost, put):
    data = CASE.encode()
    with suppress(InputError):
        assert isinstance(read(data[:place] + put + data[place + lost :]), CaseFile)


def test_a_broken_catalogue_entry_leaves_the_others(project):
    path = project.write(
        "containers/own.toml",
        """
        [targets.good]
        pip = ["tensorrt"]
        python = 3.10
        version = 10.10
        [targets.bad]
        imgae = "x"
        [targets.trt-8.6]
        pip = ["tensorrt"]
        """,
    )
    catalog = load_catalog([path.parent])
    assert [(each.name, each.python, each.version) for each in catalog.targets.values()] == [("good", "3.10", "10.10")]
    assert catalog.problems["bad"] == f"{path}: targets.bad: unknown key 'imgae'. Did you mean 'image'?"
    assert "needs quotes" in catalog.problems["trt-8"]


def test_the_shipped_files_have_no_mistake():
    assert (load_corpus().problems, load_catalog().problems) == ({}, {})


def test_the_other_cases_still_run(project):
    project.graph_case("own-good")
    project.graph_case("own-bad", toml="'opsët' = 13")
    project.variables |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    finished = project.run("--case", "own-*", "--target", "rtx-1.7")
    assert finished.code == 2
    assert "own-bad/case.toml: unknown key 'ops" in finished.text
    assert "Did you mean 'opset'?" in finished.text
    assert [(cell["case"], cell["outcome"]) for cell in finished.cells] == [("own-good", "built")]
