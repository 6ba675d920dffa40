"""The spin limit: noticing that a run repeats itself without progress. These are pure functions.

Whole results are compared, never the truncated text. A repeat counts only if it spans two decisions: within
one, the model has not yet seen a result that it could have learned from. Polling tools are exempt.

`find_spin` has the rules of `spin = "strict"`. `find_patient_spin` keeps those for side effects that may do
harm, and stops other repeats only once `Progress` has counted several decisions with nothing new.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

from vagus.run.observations import Observation
from vagus.run.progress import Progress

STALE_DECISIONS = 4
"""So many in a row stop a patient run. With fewer, more runs that would have succeeded are stopped."""


class Spin(NamedTuple):
    """A repeat that stops a run."""

    tool: str
    repeats: int
    """How many of the last observations show it."""


Rule = Callable[[Sequence[Observation], int, int], int]
"""Takes the trail, an `end` in it and `new`. Gives the length of the repeat that ends there, or 0."""


def find_spin(trail: Sequence[Observation], new: int) -> Spin | None:
    """The spin that one of the last `new` observations of the `trail` completes, if any does."""
    return _first_spin(trail, new, (_same_failure, _same_gist, _same_error), attrgetter("polling"))


def find_patient_spin(trail: Sequence[Observation], new: int, progress: Progress) -> Spin | None:
    """As `find_spin`, for a run whose `progress` is kept."""
    if new and progress.stale_decisions >= STALE_DECISIONS:
        return Spin(trail[-1].tool, progress.stale_calls)
    rules = (_same_failure, _same_gist, _same_error, _same_effect)
    return _first_spin(trail, new, rules, lambda seen: seen.polling or not seen.unsafe)


def _first_spin(
    trail: Sequence[Observation], new: int, rules: Sequence[Rule], is_exempt: Callable[[Observation], bool]
) -> Spin | None:
    """`rules` are those for the repeat of one call or tool. The rule for a block always applies."""
    for end in range(len(trail) - new + 1, len(trail) + 1):
        for rule in (_same_block, *(() if is_exempt(trail[end - 1]) else rules)):
            length = rule(trail, end, new)
            if not length:
                continue
            repeat = trail[end - length : end]
            if repeat[0].step != repeat[-1].step and not all(map(is_exempt, repeat)):
                tool = next(seen.tool for seen in reversed(repeat) if not is_exempt(seen))
                return Spin(tool, length + len(trail) - end)
    return None


def _same_block(trail: Sequence[Observation], end: int, new: int) -> int:
    """Rules 1 and 2: one observation, a block of up to four, or a whole decision's, twice in a row."""
    for size in (1, 2, 3, 4, new) if end == len(trail) else (1, 2, 3, 4):
        if 2 * size <= end:
            first, second = trail[end - 2 * size : end - size], trail[end - size : end]
            if all(map(_same, second, first)) and first[0].step != second[-1].step:
                return 2 * size
    return 0


def _same_failure(trail: Sequence[Observation], end: int, new: int) -> int:
    """Rule 3: one call fails the same way a third time, with no successful side effect in between."""
    last, seen = trail[end - 1], 0
    if not last.failed:
        return 0
    for start in range(end - 1, -1, -1):
        earlier = trail[start]
        if not earlier.failed and earlier.side_effect:
            break
        seen += earlier.failed and earlier.call == last.call and earlier.reads_as(last)
        if seen == 3:
            return end - start
    return 0


def _same_gist(trail: Sequence[Observation], end: int, new: int) -> int:
    """Rule 4: one call three times in a row, with results that differ only in ids, times or durations."""
    last, window = trail[end - 1], trail[max(0, end - 3) : end]
    alike = len(window) == 3 and all(seen.call == last.call for seen in window)
    return 3 if alike and all(seen.reads_as(last) for seen in window) else 0


def _same_error(trail: Sequence[Observation], end: int, new: int) -> int:
    """Rule 5: one tool gives the same error five times in a row, whatever the arguments."""
    last, window = trail[end - 1], trail[max(0, end - 5) : end]
    alike = len(window) == 5 and all(seen.failed and seen.tool == last.tool for seen in window)
    return 5 if alike and all(seen.reads_as(last) for seen in window) else 0


def _same_effect(trail: Sequence[Observation], end: int, new: int) -> int:
    """A side effect succeeds again with the same result, and there was no other side effect in between."""
    last = trail[end - 1]
    for start in range(end - 2, -1, -1):
        if trail[start].side_effect and not trail[start].failed:
            return end - start if _same(trail[start], last) else 0
    return 0


def _same(one: Observation, other: Observation) -> bool:
    return one.tool == other.tool and one.params == other.params and one.result == other.result
