"""Nox sessions over trtmatrix. Whatever follows ``--`` goes to ``trtmatrix``, pytest or the benchmark."""

from __future__ import annotations

import atexit
import os
import re
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import nox
from nox.command import CommandFailed

nox.needs_version = ">=2026.10"
nox.options.sessions = ["local"]
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"

ROOT = Path(__file__).resolve().parent

#: trtmatrix's exit codes. If several sessions fail, Nox exits with the code that is listed first.
MEANINGS = {
    2: "bad usage or bad input",
    1: "an unexpected failure, an unexpected pass, or a new finding",
    3: "an error cell, work left undone, or the required stage out of reach",
}
exit_codes: set[int] = set()


def ngc_tags() -> list[str]:
    """Read the tags from the catalogue. Nox has left the user's directory by now, but PWD still names it."""
    names: set[str] = set()
    for root in (ROOT, Path(os.environ.get("PWD", ROOT))):
        for path in (root / "containers").glob("*.toml"):
            with suppress(OSError, ValueError, TypeError):  # trtmatrix says what is wrong with it.
                names.update(tomllib.loads(path.read_text(encoding="utf-8-sig")).get("targets", ()))
    return sorted(found[1] for name in names if (found := re.fullmatch(r"ngc-(\d\d\.\d\d.*)", name)))


@nox.session
def local(session: nox.Session) -> None:
    """Run the matrix with neither a GPU nor Docker."""
    run_command(session, "run", "--profile", "local")


@nox.session
def nightly(session: nox.Session) -> None:
    """Run every TensorRT minor in its NGC image. Needs a GPU and Docker."""
    run_command(session, "run", "--profile", "nightly")


@nox.session
@nox.parametrize("tag", ngc_tags())
def ngc(session: nox.Session, tag: str) -> None:
    """Run the cases in one NGC image."""
    run_command(session, "run", "--target", f"ngc-{tag}")


@nox.session
def hunt(session: nox.Session) -> None:
    """Look for new bugs with random graphs."""
    run_command(session, "hunt")


@nox.session
def conditions(session: nox.Session) -> None:
    """Derive the conditions that `predict` uses from the stored runs."""
    install(session, ".")
    session.run("python", "-m", "trtmatrix.workflows.ship_conditions", "reports")


@nox.session
def contributions(session: nox.Session) -> None:
    """Check the named files of contributed results, or else all of them."""
    files = session.posargs or [str(path) for path in sorted(ROOT.glob("reports/contributed/[!.]*"))]
    if not files:
        session.skip("there are no contributions")
    install(session, ".")
    with session.chdir(session.invoked_from):
        session.run("trtmatrix", "validate", "--", *files)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests."""
    install(session, ".[test]")
    parallel = ("--numprocesses=auto", "--maxprocesses=4", "--dist=loadgroup")  # tests/conftest.py sets the groups.
    session.run("pytest", *parallel, "--durations=15", *session.posargs)


@nox.session
def slow(session: nox.Session) -> None:
    """Run the tests that need several exporters or whole networks, or take long."""
    install(session, ".[test,bench]")
    session.run("pytest", "-m", "slow", "--durations=15", *session.posargs)


@nox.session
def bench(session: nox.Session) -> None:
    """Time trtmatrix against a Polygraphy loop and a bare TensorRT loop. `-- --help` lists the parts."""
    install(session, ".[bench]")
    with session.chdir(session.invoked_from):
        session.run("python", "-m", "benchmarks", *session.posargs, env={"PYTHONPATH": str(ROOT)})


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, types and the direction of imports."""
    install(session, ".[lint]")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")


def install(session: nox.Session, project: str) -> None:
    """Install with uv, whose hard links let dozens of sessions share one copy of each package."""
    if session.venv_backend == "none":  # --no-venv: use what is installed
        return
    if session.venv_backend == "uv":
        session.install("--quiet", "--editable", project)
    else:
        session.install("--quiet", "uv")
        session.run_install("uv", "pip", "install", "--quiet", "--editable", project)


def run_command(session: nox.Session, *arguments: str) -> None:
    install(session, ".")
    # A private corpus, and the paths after `--`, are found from the user's working directory.
    with session.chdir(session.invoked_from):
        try:
            # After Ctrl-C it needs a moment to remove its containers and save what it has.
            session.run("trtmatrix", *arguments, *session.posargs, interrupt_timeout=60)
        except CommandFailed as failure:
            if failure.return_code not in MEANINGS:
                raise
            exit_codes.add(failure.return_code)
            session.error(f"exit code {failure.return_code}: {MEANINGS[failure.return_code]}")


@atexit.register
def exit_like_trtmatrix() -> None:
    """Nox exits with 1 whatever failed, which would make a host error look like a regression."""
    if exit_codes:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(min(exit_codes, key=list(MEANINGS).index))
