"""Finds trtexec's arguments in text that was copied from a terminal, a script, a log or a web page.

`shlex` cannot do this: the text may be for cmd or PowerShell, and its line breaks are often lost.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from trtmatrix.errors import InputError

#: What editors and web pages make of a hyphen.
DASH = "[-\u2010-\u2015\u2212]"

_QUOTES = str.maketrans("\u2018\u2019\u201a\u201c\u201d\u201e", "'''\"\"\"")
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\u00ad\u200b-\u200f\u2060\ufeff]")
_FENCE = re.compile(r"(?:```+|~~~+)(?:(?:bash|sh|shell|zsh|console|text|bat|cmd|powershell|ps1|pwsh)(?=\s))?")
_PROGRAM = re.compile(
    r"""(?: (?<!\S) (?P<quote>["']) (?:[^"'\n]*[/\\])? (?:trtexec|tensorrt_rtx) (?:\.exe)? (?P=quote)
          | (?<![^\s"'`;|&>\#!(]) (?:[^\s"'`=;|&>\#]*[/\\]|\$)? (?:trtexec|tensorrt_rtx) (?:\.exe)?
        ) (?=[\s\\^`]|$)""",
    re.VERBOSE,
)
#: What a terminal or trtexec itself prints before a command.
_PROMPT = re.compile(
    r"""&&&&\ \w+\ TensorRT\.\w+[^\#\n]*\#
      | ^[ >]* (?:\(\S+\)\ )? (?: PS(?:\ [^>\n]*)?> | [A-Za-z]:\\[^>\n]*> | \[?[\w.-]+@[^$\#%\n]*[$\#%] )""",
    re.VERBOSE | re.MULTILINE,
)
_QUOTED = r"""'[^']*'|"(?:\\"|[^"])*\""""
#: A continuation mark at the end of a line, or where the line break after it was lost.
_CONTINUATION = rf"[\\^`](?=\ *(?:\n|$)|\ *(?:>+\ *)?{DASH}{{1,2}}[A-Za-z]|\ +[\\^`>\#|;&])|[`^](?=\ )"
_TOKEN = re.compile(
    rf"""(?P<gap> \ + | (?:{_CONTINUATION}|[\\^`](?=\ ))(?:\ *\n)? | More\?(?=\ ) | \$(?=\ +{DASH}) )
       | (?P<newline> \n )
       | (?P<comment> \#[^\n]* )
       | (?P<redirection> (?:[\d&*]?>>?|<) (?:&[\d-] | \ *(?!{DASH})(?:{_QUOTED}|[^\s"'<>;|&\\^`\#])+) )
       | (?P<prompt> >+ )
       | (?P<end> [;|&] )
       | (?P<word> (?: {_QUOTED} | \[[\d\ ,]*\] | \$\([^\n]*?\)+ | (?<==)<[^<>\n]*> | \\\n(?=[\w./:,])
                     | (?!{_CONTINUATION}) (?:\\.|[^\s"';|&>]) )+ )""",
    re.VERBOSE,
)
_WORD_PART = re.compile(rf"{_QUOTED}|\\[\n '\"*;|&<>()\[\]$#!,:=]|\[[\d ,]*\]|\\")


class PastedCommand(NamedTuple):
    #: The words after the program's name, without their quotation marks.
    arguments: list[str]
    #: All other text: what comes before the program, comments, redirections and further commands.
    other_text: list[str]


def split_command(text: str, flag_names: Collection[str]) -> PastedCommand:
    """Only prompts, code fences and punctuation are dropped. `flag_names` are flags even without their dashes."""
    text = _INVISIBLE.sub("", text.translate(_QUOTES))
    text = _FENCE.sub(" ", re.sub(r"[^\S\n]", " ", re.sub(r"\r\n?", "\n", text)))
    flag = re.compile(rf"(?:{DASH}{{1,2}}[A-Za-z]|(?:{'|'.join(flag_names)})(?![^\s=]))")
    before, rest = _split_at_program(text, flag)
    after = ""
    for quote in "\"'":  # As in: bash -c "trtexec ..."
        if before.rstrip().endswith(quote) and before.count(quote) % 2 and quote in rest:
            rest, _, after = rest.rpartition(quote)
    arguments, others = _read_arguments(rest, flag)
    pieces = [*re.sub(r"[\\^`] *\n", " ", _PROMPT.sub("", before)).split("\n"), *others, after]
    tidied = (" ".join(piece.split()).lstrip("$%>!\u276f ").strip("\\^`;& ") for piece in pieces)
    return PastedCommand(arguments, [piece for piece in tidied if re.search(r"\w", piece)])


def _split_at_program(text: str, flag: re.Pattern[str]) -> tuple[str, str]:
    """Return the text before and after the program's name. If that is missing, split before the first flag."""
    found = list(_PROGRAM.finditer(text))
    ends = [*(match.start() for match in found[1:]), len(text)]

    def likelihood(number: int) -> tuple[bool, bool, bool]:
        following = text[found[number].end() : ends[number]]
        line = text[: found[number].start()].rpartition("\n")[2]
        has_flag = flag.match(following.lstrip(" \n\\^`>")) is not None
        return has_flag, re.search(r"(?<![\w.])onnx[= ]", following) is not None, not line.lstrip().startswith("#")

    first_flag = re.search(rf"(?<![^\s`>]){flag.pattern}", text)
    start = first_flag.start() if first_flag else len(text)
    if found:
        best = max(range(len(found)), key=likelihood)
        if any(likelihood(best)[:2]) or found[best].start() < start:
            return text[: found[best].start()], text[found[best].end() :]
    return text[:start], text[start:]


def _read_arguments(text: str, flag: re.Pattern[str]) -> tuple[list[str], list[str]]:
    arguments: list[str] = []
    others: list[str] = []
    position, is_new_line = 0, False
    while position < len(text):
        token = _TOKEN.match(text, position)
        if token is None:
            raise InputError("--trtexec: a quotation mark is not closed.")
        kind, is_unfinished = token.lastgroup, bool(arguments) and arguments[-1].endswith((",", "="))
        if kind == "redirection" and is_unfinished and token[0].startswith("> "):  # A prompt, inside a list.
            position += 1
            continue
        # A line that starts with a flag has lost its continuation mark. Any other is a new command, or output.
        if kind == "end" or (kind == "word" and is_new_line and not (is_unfinished or flag.match(_plain(token[0])))):
            return arguments, [*others, text[position:]]
        if kind == "word":
            arguments.append(_plain(token[0]))
        elif kind in ("comment", "redirection"):
            others.append(token[0])
        position, is_new_line = token.end(), kind == "newline" or (is_new_line and kind != "word")
    return arguments, others


def _plain(word: str) -> str:
    """Remove quotation marks and escapes. Any other backslash separates the folders of a Windows path."""

    def replacement(match: re.Match[str]) -> str:
        part = match[0]
        if part[0] in "'\"":
            return re.sub(r"\\(?=['\"])|\\\n *", "", part[1:-1]).replace("\\", "/")
        return part.replace(" ", "") if part[0] == "[" else "/" if part == "\\" else part[1].strip("\n")

    return _WORD_PART.sub(replacement, word)
