"""Runs the commands and scripts of each page from top to bottom, as a reader would."""

import shlex
import sys

import pytest

from docs import reader_environment
from docs.pages import PAGES, is_shown
from docs.plans import PLANS, planned
from docs.terminal import Terminal

#: These pages take long, and their commands have other tests in CI.
SLOW_PAGES = {"docs/ci.md", "docs/maintaining.md", "docs/reference/commands.md"}
PAGE_RUNS = [
    pytest.param(page, when, marks=[pytest.mark.slow] * (when == "slow" or page in SLOW_PAGES))
    for page, plans in PLANS.items()
    for when in ("ci", "slow")
    if any(plan.when == when for plan in plans)
]


@pytest.mark.parametrize("page", sorted({*PAGES, *PLANS}))
def test_every_step_has_a_plan(page):
    for step, plan in planned(page):
        assert step.kind == "sh" or plan.when != "never", f"{page}: a script must be run"


@pytest.mark.parametrize(("page", "when"), PAGE_RUNS)
def test_the_steps_of_a_page_work(tmp_path, page, when):
    pairs = [(step, plan) for step, plan in planned(page) if plan.when in ("ci", when)]
    with_fakes = any(plan.gpu for _, plan in pairs)
    clone = reader_environment.make_clone(tmp_path / "clone", page, with_fakes=with_fakes, whole_store=when == "slow")
    addresses = {}
    with Terminal(clone, reader_environment.variables(tmp_path, may_install=when == "slow")) as terminal:
        for step, plan in pairs:
            if step.kind == "file":
                (clone / step.title).write_text(step.text)
                continue
            command = shlex.join([sys.executable, "-c", step.text]) if step.kind == "python" else step.text
            for printed, typed in (addresses | plan.instead | (plan.instead_in_ci if when == "ci" else {})).items():
                command = command.replace(printed, typed)
            extra = reader_environment.gpu_variables(tmp_path) if plan.gpu else {}
            if plan.serves:
                address = terminal.serve(command, extra, plan.prints)
                addresses |= {plan.address: address} if plan.address else {}
                continue
            done = terminal.type(command, extra)
            transcript = f"$ {step.title}\n{done.text}"
            assert done.code == plan.code, transcript
            assert plan.prints in done.text and "Traceback (most recent call last)" not in done.text, transcript
            assert not step.shown or is_shown(step.shown, done.text), transcript


@pytest.mark.parametrize(
    ("shown", "matches"),
    [
        (["a: built", "b: fail at parse"], True),
        (["...", "b:   fail ..."], True),
        (["b: fail at parse"], False),
        (["a: built"], False),
        (["a: pass", "..."], False),
        (["a...parse"], False),
        (["...", "b: fail at parse", "...", "a: built", "..."], False),
    ],
)
def test_quoted_output_may_omit_text_only_at_an_ellipsis(shown, matches):
    assert is_shown(shown, "a: built\n\n  b: fail at parse\n") is matches
