import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtmatrix.versions import check_range, in_range, release

releases = st.lists(st.integers(0, 30), min_size=1, max_size=4).map(lambda parts: ".".join(map(str, parts)))


@pytest.mark.parametrize(
    ("version", "text", "inside"),
    [
        ("8.5.3.1", "<=8.5", True),
        ("8.5.3.1", ">8.5", False),
        ("8.10.0", "8.1", False),
        ("8.10.0", ">=8.6,<10", True),
        ("2.1.0a0+fe05266", "==2.1.*", True),
        ("2.14.1+cu130", ">=2.9", True),
        ("11.4.0.106", ">=8.5", True),
        ("", ">=1", False),
        ("", "", True),
    ],
)
def test_a_range_compares_only_the_parts_that_its_bounds_give(version, text, inside):
    assert in_range(version, text) is inside


@given(releases, releases)
def test_a_version_is_below_at_or_above_a_bound(version, bound):
    assert [in_range(version, operator + bound) for operator in ("<", "==", ">")].count(True) == 1


@given(releases, releases)
def test_a_bound_holds_every_release_that_starts_with_it(bound, rest):
    assert in_range(f"{bound}.{rest}", f">={bound},<={bound}")
    assert release(f"{bound}.{rest}")[: len(release(bound))] == release(bound)


@pytest.mark.parametrize("text", ["8.5-8.6", "=>8", "latest", ">=8,,<9", "~=8.5"])
def test_a_malformed_range_is_refused(text):
    with pytest.raises(ValueError, match="not a version range"):
        check_range(text)
