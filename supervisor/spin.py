"""Noticing that a run repeats itself without progress. Pure.

Whole results are compared, never the truncated text. A repeat counts only if it spans two decisions: within
one, the model has not yet seen a result that it could have learned from.
"""

import contextlib
import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from vagus.runs import Result
from vagus.values import Json, as_text, canonical, loose

_VOLATILE_KEY = re.compile(
    r"(?i:(^|[\W_])(ids?|uuid|guid|sid|etag|nonce|ts|time|timestamp|date|datetime|at|now|created|updated|"
    r"duration|elapsed|latency|took|ms|secs?|seconds)$)|[a-z](Ids?|ID|At|Time|Timestamp|Date|Ms|Duration)$"
)
_VOLATILE_TEXT = re.compile(
    r"""
      \b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b                          # UUID
    | \b\d{4}-\d\d-\d\d[T\ ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|[+-]\d\d:?\d\d)?   # timestamp
    | \b\d\d?:\d\d:\d\d([.,]\d+)?\b                                          # time of day
    | \b1\d{9}(\d{3}|\.\d+)?\b                                               # time since the epoch
    | \b\d+(\.\d+)?\ ?(ns|[uµm]s|s|secs?|(milli)?seconds?)\b                 # duration
    | (?<![a-z])id["']?(\ ?[:=\#]\ ?|\ )["']?[\w-]{0,64}\d[\w-]*             # id: 17
    | \b[a-z]{2,12}[_-](?=[a-z]{0,64}\d)[a-z0-9]{4,}\b(?!\.\w)               # msg_01ab
    | \b(?=[a-f]{0,64}\d)(?=\d{0,64}[a-f])[0-9a-f]{6,}\b                     # hex
    | \b(?=[a-z]{0,64}\d)(?=\d{0,64}[a-z])[a-z0-9]{16,}\b                    # opaque token
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LONGEST_SCRUBBED = 32_000
_ERROR_TEXT = re.compile(r"\s*error\b", re.IGNORECASE)


class Observation(Struct, gc=False):
    step: int
    tool: str
    params: dict[str, Json]
    result: Result
    side_effect: bool = False
    polling: bool = False
    _call: Json = None
    _gist: str = ""

    def __eq__(self, other: object) -> bool:
        """The last two fields are only caches."""
        return isinstance(other, Observation) and astuple(self)[:-2] == astuple(other)[:-2]

    @property
    def call(self) -> Json:
        self._call = self._call or (self.tool, loose(self.params))
        return self._call

    def reads_as(self, other: "Observation") -> bool:
        """Whether the two results differ in nothing but ids, timestamps and durations."""
        return self.result == other.result or self._steady() == other._steady()

    def _steady(self) -> str:
        if not self._gist:
            text, arguments = as_text(self.result), as_text(self.params)[:_LONGEST_SCRUBBED]
            if len(text) <= _LONGEST_SCRUBBED:
                self._gist = canonical(_steady(self.result, arguments))
            else:  # scrubbing it all would hold up every other run
                half = _LONGEST_SCRUBBED // 2
                self._gist = _steady(f" {text[:half]} {text[-half:]}", arguments) + text[half:-half]
        return self._gist

    @property
    def failed(self) -> bool:
        """Many tools report an error by returning it."""
        if self.result["status"] == "error":
            return True
        value = self.result["result"]
        if isinstance(value, dict):
            return bool(value.get("error")) or value.get("status") == "error"
        return isinstance(value, str) and _ERROR_TEXT.match(value) is not None


class Spin(NamedTuple):
    tool: str
    repeats: int
    """How many of the last observations show it."""


def find_spin(trail: Sequence[Observation], new: int) -> Spin | None:
    """Whether one of the last `new` observations completes a spin."""
    for end in range(len(trail) - new + 1, len(trail) + 1):
        if _is_novel(trail, end, new):
            continue
        for rule in (_same_block, _same_failure, _same_gist, _same_error):
            window = trail[end - length : end] if (length := rule(trail, end, new)) else ()
            if window and window[0].step != window[-1].step and not all(seen.polling for seen in window):
                tool = next(seen.tool for seen in reversed(window) if not seen.polling)
                return Spin(tool, length + len(trail) - end)
    return None


def _is_novel(trail: Sequence[Observation], end: int, new: int) -> bool:
    """The usual case, told cheaply: every rule needs a failure, or a call that was made a moment ago."""
    last = trail[end - 1]
    for earlier in trail[max(0, end - 1 - max(4, new)) : end - 1]:
        if earlier.params == last.params:
            return False
    return not last.failed and (end < 3 or trail[end - 2].call != last.call)


def _same_block(trail: Sequence[Observation], end: int, new: int) -> int:
    """Rules 1 and 2: one observation, a block of up to four, or a whole decision's, twice in a row."""
    for size in (1, 2, 3, 4, new) if end == len(trail) else (1, 2, 3, 4):
        if 2 * size <= end and all(_same(trail[end - n], trail[end - n - size]) for n in range(1, size + 1)):
            window = trail[end - 2 * size : end]
            if window[0].step != window[-1].step:
                return 2 * size
    return 0


def _same_failure(trail: Sequence[Observation], end: int, new: int) -> int:
    """Rule 3: one call fails the same way a third time, with no successful side effect in between."""
    last, seen = trail[end - 1], 0
    if last.polling or not last.failed:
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
    alike = len(window) == 3 and not last.polling and all(seen.call == last.call for seen in window)
    return 3 if alike and all(seen.reads_as(last) for seen in window) else 0


def _same_error(trail: Sequence[Observation], end: int, new: int) -> int:
    """Rule 5: one tool gives the same error five times in a row, whatever the arguments."""
    last, window = trail[end - 1], trail[max(0, end - 5) : end]
    alike = len(window) == 5 and all(seen.failed and seen.tool == last.tool for seen in window)
    return 5 if alike and all(seen.reads_as(last) for seen in window) else 0


def _same(one: Observation, other: Observation) -> bool:
    return one.tool == other.tool and one.params == other.params and one.result == other.result


def _steady(value: Json, arguments: str, level: int = 0) -> Json:
    """An id that the call itself named is no noise: "no order A" and "no order B" are different errors."""
    if isinstance(value, str) and value.startswith(("{", "[")) and level < 8:
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value)
    if level > 100:
        return None
    if isinstance(value, dict):
        return {
            key: None if _is_noise(key, item) else _steady(item, arguments, level + 1)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_steady(item, arguments, level + 1) for item in value]
    if isinstance(value, str):
        return _VOLATILE_TEXT.sub(lambda found: found[0] if found[0] in arguments else "*", value)
    return value


def _is_noise(key: str, value: Json) -> bool:
    return isinstance(value, str | int | float) and _VOLATILE_KEY.search(key) is not None
