"""Repairing the tool calls that models and servers get wrong. This module does no I/O.

Arguments may be broken JSON, and an id may be missing or repeated. A faulty call stays in the conversation,
where it would make a strict provider refuse every later request.
"""

import re
import secrets
from collections.abc import Set
from functools import lru_cache

from msgspec.structs import replace

from vagus.conversation import ToolCall
from vagus.models.codec import load
from vagus.text import clean, digest
from vagus.values import Json, as_text, check_json, to_json

_NAME_KEYS = ("name", "tool")
_ARGUMENT_KEYS = ("arguments", "parameters", "params", "args")


def make_call(call_id: str, name: str, arguments: Json) -> ToolCall:
    """Build a call, with valid text throughout, from arguments given as JSON text or as a value.

    Arguments that are not a JSON object are kept in `malformed`, and such a call never runs.
    """
    call_id, name = clean(call_id), clean(name)
    value = clean(arguments) if isinstance(arguments, str) else arguments
    try:
        for _ in range(2):  # some servers encode the text twice
            if isinstance(value, str):
                value = load(value) if value.strip() else None
        if value is None or isinstance(value, dict):
            check_json(value, "arguments")
            return ToolCall(id=call_id, name=name, arguments=value or {})
    except ValueError:
        pass
    return ToolCall(id=call_id, name=name, malformed=as_text(to_json(arguments)))


def calls_in_value(value: Json) -> tuple[ToolCall, ...]:
    """Read a JSON value as one call or a list of calls. The result is empty if it holds anything else."""
    calls = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict) and isinstance(item.get("function"), dict):
            item = item["function"]
        if not isinstance(item, dict) or len(item.keys() - {"id", "type"}) != 2:
            return ()
        name = next((item[key] for key in _NAME_KEYS if key in item), None)
        key = next((key for key in _ARGUMENT_KEYS if key in item), None)
        if not isinstance(name, str) or key is None:
            return ()
        calls.append(make_call("", name, item[key]))
    return tuple(calls)


def with_unique_ids(calls: tuple[ToolCall, ...], taken: Set[str]) -> tuple[ToolCall, ...]:
    """Give a new id to each call whose id is empty, is `taken`, or is that of an earlier one."""
    unique: dict[str, ToolCall] = {}
    for call in calls:
        if not call.id.strip() or call.id in taken or call.id in unique:
            call = replace(call, id=f"call_{secrets.token_hex(8)}")
        unique[call.id] = call
    return tuple(unique.values())


class WireIds:
    """Translates the call ids of one request into unique ids of a form that the provider accepts.

    The history may hold ids that another provider made. A replacement is a digest, so it is the same in the
    next request, and the prompt cache still matches.
    """

    def __init__(self, accepted: re.Pattern[str], taken: set[str]) -> None:
        """`taken` holds the ids that were sent earlier in the request, and gains the new ones."""
        self._accepts = accepted.fullmatch
        self._taken = taken
        self._unanswered: dict[str, list[str]] = {}

    def of_call(self, call_id: str) -> str:
        """Return the id to send for a call."""
        wire_id = call_id
        while wire_id in self._taken or not self._accepts(wire_id):
            wire_id = digest(f"{len(self._taken)}{wire_id}")[:9]
        self._taken.add(wire_id)
        self._unanswered.setdefault(call_id, []).append(wire_id)
        return wire_id

    def of_result(self, call_id: str) -> str:
        """Return the id that was sent for the call which this result answers."""
        waiting = self._unanswered.get(call_id)
        return waiting.pop(0) if waiting else call_id


@lru_cache(maxsize=1024)
def wire_name(name: str) -> str:
    """Return a tool name that every provider accepts.

    A model may make up a name with illegal characters, and replaying it would fail every later request.
    """
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64] or "unnamed"
