from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from hypothesis import given
from hypothesis import strategies as st

from trtmatrix.files import cache_dir
from trtmatrix.logs import LogClipper, clip, without_local_paths


@given(st.lists(st.binary(max_size=300), max_size=30))
def test_any_bytes_become_bounded_text_that_is_valid_in_xml(pieces):
    clipper = LogClipper(limit=64)
    for piece in pieces:
        clipper.feed(piece)
    text = clipper.text()
    assert len(text) < 1000
    assert (ElementTree.fromstring(f"<log>{escape(text)}</log>").text or "") == text


@given(st.lists(st.text("abc \n", max_size=50), max_size=20))
def test_a_short_log_is_kept_whole(pieces):
    assert clip(piece.encode() for piece in pieces) == "".join(pieces)


def test_a_huge_log_keeps_its_head_its_tail_and_the_errors_between():
    chatter = [b"[I] timing a tactic\n" * 50_000] * 10
    text = clip([b"first\n", *chatter, b"[E] the real cause\n", *chatter, b"last\n"])
    assert text.startswith("first\n")
    assert text.endswith("last\n")
    assert "[E] the real cause\n" in text
    assert len(text) < 300_000


def test_local_paths_are_replaced_and_node_names_are_not():
    text = without_local_paths(f"{cache_dir()}/exports/a and {Path.home()}/x, at /layer1/tmp/Conv")
    assert text == "<cache>/exports/a and ~/x, at /layer1/tmp/Conv"
