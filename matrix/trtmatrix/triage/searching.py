"""Finds where an answer changes along a row of releases, asking about few of them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from itertools import pairwise

#: The answer for each position that was tried. None for one that cannot be tested.
States = Mapping[int, Hashable | None]

#: Once a change is found, this many more releases are tried, in case it is not the only one.
SPOT_CHECKS = 2


def search(count: int, probe: Callable[[list[int]], States], *, thorough: bool = False) -> None:
    """Call `probe` with positions to try. It returns the states of all that were tried so far."""
    states: States = probe(list(range(count))) if thorough else {}
    spot_checks = 0
    while True:
        known = sorted(position for position, state in states.items() if state is not None)
        untried = [position for position in range(count) if position not in states]
        gaps = {(low, high): [each for each in untried if low < each < high] for low, high in pairwise(known)}
        # The ends come first. If one cannot be tested, its neighbour takes its place.
        wanted = {each for each in untried[:1] if not known or each < known[0]}
        wanted |= {each for each in untried[-1:] if not known or each > known[-1]}
        wanted = wanted or {_middle(gap) for (low, high), gap in gaps.items() if gap and states[low] != states[high]}
        if not wanted:
            # Ends that agree say little: a fault may have come and gone between them.
            allowed = SPOT_CHECKS if len({states[each] for each in known}) > 1 else count.bit_length()
            if not untried or spot_checks >= allowed:
                return
            wanted, spot_checks = {_middle(max(gaps.values(), key=len))}, spot_checks + 1
        states = probe(sorted(wanted))


def _middle(positions: list[int]) -> int:
    return positions[len(positions) // 2]
