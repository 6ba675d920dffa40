"""A run as the model is told it. Pure.

A turn holds a decision together with all of its results, so no rendering can leave a call unpaired.
"""

from collections.abc import Sequence

from vagus.conversation import AssistantMessage, Message, ToolMessage, UserMessage
from vagus.events import Accepted, Observed
from vagus.runs import Result
from vagus.signals import DELEGATION, USER_INPUT
from vagus.values import Record, as_text, fence, truncate


class Calls(Record):
    """A decision to call tools, and a result for each call."""

    message: AssistantMessage
    results: tuple[Observed, ...]


class Notice(Record):
    """Words from the host to the model."""

    text: str


Turn = Calls | Notice


def task_text(accepted: Accepted) -> str:
    """Any sensor's signal as one message. Structured payloads are marked as data."""
    payload, sensor = accepted.payload, accepted.sensor
    if not isinstance(payload, str):
        return f"A {sensor} signal arrived.\n{fence(as_text(payload), sensor)}"
    return payload if sensor in (USER_INPUT, DELEGATION) else f"[{sensor}] {payload}"


def result_text(result: Result) -> str:
    return as_text(result["result"]) if result["status"] == "success" else result["error_message"]


def render(turns: Sequence[Turn]) -> list[Message]:
    messages: list[Message] = []
    for turn in turns:
        if isinstance(turn, Notice):
            messages.append(UserMessage(text=turn.text))
            continue
        messages.append(turn.message)
        for call, observed in zip(turn.message.calls, turn.results, strict=True):
            text = truncate(result_text(observed.result), observed.limit)
            failed = observed.result["status"] == "error"
            messages.append(ToolMessage(call_id=call.id, tool=call.name, text=text, failed=failed))
    return messages
