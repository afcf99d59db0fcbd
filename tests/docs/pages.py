"""Parses the pages of the manual into code blocks, steps for the reader, links and anchors."""

import re
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

from markdown_it import MarkdownIt

from support.project import ROOT

PAGES = [str(path.relative_to(ROOT)) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])]

#: The first line of a block that shows a file, such as `# cases/NAME/model.py`.
_FILE_NAME = re.compile(r"# (\S+\.(?:py|toml))\n")
_LOOKS_LIKE_A_COMMAND = re.compile(r"^\s*(\$ |(trtmatrix|nox|pytest|pip|python3?) )", re.MULTILINE)


@dataclass
class Step:
    #: "sh" for a command, "python" for a script, or "file" for something to save.
    kind: str
    #: The command on one line, the script's first line, or the file's path.
    title: str
    text: str
    #: The output that the page quotes. `...` stands for omitted text.
    shown: list[str] = field(default_factory=list)


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def _inline(page, kind):
    return [child for token in _tokens(page) for child in token.children or () if child.type == kind]


def blocks(page):
    """Return the language and the text of each block. An indented block has no language."""
    return [(token.info, token.content) for token in _tokens(page) if token.type in ("fence", "code_block")]


def steps(page):
    """Return the reader's steps in order. Raise for a block that no test would check."""
    found = []
    for language, text in blocks(page):
        if named := _FILE_NAME.match(text):
            found.append(Step("file", named[1], text))
        elif language == "python":
            found.append(Step("python", text.partition("\n")[0], text))
        elif language in ("sh", "console"):
            found += _commands(text, prompt="$ " if language == "console" else "")
        elif language == "text" and not _LOOKS_LIKE_A_COMMAND.search(text):
            for last in found[-1:]:  # With no step before it, it is a figure.
                last.shown += ["...", *text.splitlines(), "..."]
        else:
            assert language in ("toml", "yaml"), (
                f"{page}: mark this block as sh, console, python, toml or yaml:\n{text}"
            )
    return found


def _commands(text, prompt):
    found = []
    for line in re.findall(r"(?:.*\\\n)*.+", text):
        if not line.startswith(prompt):
            found[-1].shown.append(line)
        elif not line.startswith("#"):
            command = line.removeprefix(prompt)
            found.append(Step("sh", " ".join(re.sub(r"\\\n|\s+# .*", "", command).split()), command))
    return found


def is_shown(shown, printed):
    """Say whether the output matches the page's quote, ignoring white space."""

    def normalize(lines):
        return [" ".join(line.split()) for line in lines if line.strip()]

    patterns = (
        "(?:.*\n)*" if line == "..." else re.escape(line).replace(r"\.\.\.", ".*") + "\n" for line in normalize(shown)
    )
    return re.fullmatch("".join(patterns), "".join(f"{line}\n" for line in normalize(printed.splitlines()))) is not None


def code_spans(page):
    return [token.content for token in _inline(page, "code_inline")]


def links(page):
    return [each.attrs["href"] for each in _inline(page, "link_open")] + [
        each.attrs["src"] for each in _inline(page, "image")
    ]


def anchors(page):
    """Return the anchors that GitHub gives the headings."""
    found = []
    for opening, heading in pairwise(_tokens(page)):
        if opening.type == "heading_open":
            words = "".join(child.content for child in heading.children)
            found.append(re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-"))
    return {*found, *(f"{name}-{number}" for name in found for number in range(1, found.count(name)))}
