"""Follows each page from top to bottom, as a reader would."""

import shlex
import sys

import pytest

from docs import reader_environment
from docs.manual import PAGES, is_shown
from docs.plans import PLANS, planned
from docs.terminal import Terminal

#: Long walks through commands that have tests of their own.
LEFT_TO_SLOW = {"docs/maintaining.md", "docs/reference/commands.md"}
WALKS = [
    pytest.param(page, when, marks=[pytest.mark.slow] * (when == "slow" or page in LEFT_TO_SLOW))
    for page, plans in PLANS.items()
    for when in ("ci", "slow")
    if any(plan.when == when for plan in plans)
]


@pytest.mark.parametrize("page", sorted({*PAGES, *PLANS}))
def test_every_step_has_a_plan(page):
    for step, plan in planned(page):
        assert step.kind == "sh" or plan.when != "never", f"{page}: a script must be run"


@pytest.mark.parametrize(("page", "when"), WALKS)
def test_a_page_does_what_it_says(tmp_path, page, when):
    pairs = [(step, plan) for step, plan in planned(page) if plan.when in ("ci", when)]
    clone = reader_environment.make_clone(tmp_path / "clone", page, with_stand_ins=any(plan.gpu for _, plan in pairs))
    addresses = {}
    with Terminal(clone, reader_environment.variables(tmp_path, may_install=when == "slow")) as terminal:
        for step, plan in pairs:
            if step.kind == "file":
                (clone / step.title).write_text(step.text)
                continue
            command = shlex.join([sys.executable, "-c", step.text]) if step.kind == "python" else step.text
            for printed, typed in (addresses | plan.instead).items():
                command = command.replace(printed, typed)
            extra = reader_environment.gpu_variables(tmp_path) if plan.gpu else {}
            if plan.serves:
                address = terminal.serve(command, extra, plan.prints)
                addresses |= {plan.address: address} if plan.address else {}
                continue
            done = terminal.type(command, extra)
            story = f"$ {step.title}\n{done.text}"
            assert done.code == plan.code, story
            assert plan.prints in done.text and "Traceback (most recent call last)" not in done.text, story
            assert not step.shown or is_shown(step.shown, done.text), story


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
def test_only_a_marked_cut_may_leave_output_out(shown, matches):
    assert is_shown(shown, "a: built\n\n  b: fail at parse\n") is matches
