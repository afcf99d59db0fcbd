"""Checks a command line with the real option parser, the catalogue and the noxfile, without running it."""

import argparse
import json
import re
import shlex
import subprocess
import sys
from functools import cache

import typer

from support.project import ROOT
from trtmatrix.cli.app import app
from trtmatrix.config.catalog import load_catalog
from trtmatrix.config.corpus import load_corpus
from trtmatrix.workflows.selection import select_targets

#: The arguments of these programs are not checked.
_OTHER_PROGRAMS = (".", "cd", "git", "mkdir", "openssl", "pip", "pytest")
_SESSIONS_OF_RUN = ("local", "nightly", "ngc")
#: Their argument is a case or an ONNX file.
_COMMANDS_WITH_A_MODEL = ("bisect", "reduce", "repro")
_PLACEHOLDER = re.compile(r"\b[A-Z]{2,}\b")


@cache
def commands():
    """Return each command by its name, such as "run" or "cluster workers"."""
    found = {}
    for name, command in typer.main.get_command(app).commands.items():
        inner = getattr(command, "commands", {"": command})
        found |= {f"{name} {word}".strip(): each for word, each in inner.items()}
    return found


def options(command):
    return {name for parameter in command.params for name in parameter.opts if name.startswith("-")}


def check_line(line, *, whole=True):
    """Raise if a shell line is wrong. Without `whole`, required arguments may be missing, as they are in prose."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    parts = [[]]
    for word in lexer:
        if word in ("&&", "||", "|", ";", ">"):
            parts.append([word] if word == ">" else [])
        else:
            parts[-1].append(word)
    for words in parts:
        while re.match(r"\w+=", words[0]):
            words.pop(0)
        if words[0] != ">":
            _check_program(words, whole)


def _check_program(words, whole):
    match words:
        case ["trtmatrix", *rest]:
            _check_trtmatrix(rest, whole)
        case ["nox", *rest]:
            _check_nox(rest)
        case ["python" | "python3", "-m", "venv", _]:
            pass
        case ["python" | "python3", "-m", *rest]:
            _check_program(rest, whole)
        case ["python" | "python3", script, *_]:
            assert (ROOT / script).is_file() or script == "repro/repro.py", f"there is no {script}"
        case _:
            assert words[0] in _OTHER_PROGRAMS, f"{__file__} does not know the program {words[0]}"


def _check_trtmatrix(words, whole):
    if not words or words[0].startswith("-"):
        assert set(words) <= {"--help", *options(typer.main.get_command(app))}
        return
    name = next((name for name in commands() if words[: len(name.split())] == name.split()), None)
    assert name, f"there is no command {words[0]}"
    command, rest = commands()[name], words[len(name.split()) :]
    if not whole and (_PLACEHOLDER.search(" ".join(rest)) or not rest or rest[-1].startswith("-")):
        assert {word for word in rest if word.startswith("-")} <= {"--help", *options(command)}
    elif rest != ["--help"]:
        given = command.make_context(name, rest).params
        if name in _COMMANDS_WITH_A_MODEL:
            argument = next(each for each in command.params if not each.opts[0].startswith("-"))
            given["case"] = given[argument.name]
        _check_names(given)


def _check_names(given):
    def names(key):
        value = given.get(key) or ()
        return [value] if isinstance(value, str) else list(value)

    catalog = load_catalog([ROOT / "containers"])
    select_targets(catalog, names("target"), names("frontend"), names("setting"))
    catalog.select_exporters(names("exporter"))
    for profile in names("profile"):
        catalog.profile(profile)
    assert given.get("suite") in (None, "onnx", "operators", "operators-sample")
    if not given.get("suite"):
        cases = [name for name in names("case") if not name.endswith(".onnx")]
        load_corpus([ROOT / "cases"]).select(cases)


def _check_nox(words):
    own, passed = (words[: words.index("--")], words[words.index("--") + 1 :]) if "--" in words else (words, [])
    parser = argparse.ArgumentParser(exit_on_error=False)
    parser.add_argument("-s", dest="sessions", nargs="+", default=["local"])
    parser.add_argument("-f")
    given, unknown = parser.parse_known_args(own)
    assert not unknown, f"{__file__} does not know Nox's {unknown}"
    for session in given.sessions:
        assert session in sessions(), f"there is no session {session}"
        if session.startswith(_SESSIONS_OF_RUN):
            _check_trtmatrix(["run", *passed], whole=True)


@cache
def sessions():
    # Without a filter, Nox lists only the default session as JSON.
    command = [sys.executable, "-m", "nox", "--list", "--json", "--keywords", "not none"]
    listed = json.loads(subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout)
    return {each[key] for each in listed for key in ("session", "name")}
