"""The last changes to a request before a backend gets it. This module is pure.

The journal stores an `Attempt` as it was before them, since its messages are then those that the journal
holds already. They are made again when it is read, so a change here also changes how old prompts read.
"""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from vagus.conversation import Attempt, Message, Request
from vagus.models.attachments import spelled_out
from vagus.models.json_decisions import as_plain_chat
from vagus.run.preface import whole_text
from vagus.run.prompts import can_read_results, with_advice, with_reading_hint


def worded(messages: Sequence[Message], with_hints: bool) -> tuple[Message, ...]:
    """The messages for a wire, which reads only each one's `text` and the files that it must show.

    With `with_hints`, a result that was cut says how to read the rest.
    """
    result = []
    for message in messages:
        if message.role != "assistant" and message.files:
            message = spelled_out(message)
        if message.role == "user" and message.preface:
            message = replace(message, text=whole_text(message), preface="")
        elif message.role == "tool" and with_hints:
            message = with_reading_hint(message)
        result.append(message)
    return tuple(result)


def as_sent(
    attempt: Attempt, word: Callable[[Sequence[Message], bool], Sequence[Message]] = worded
) -> Request:
    """The request as the model's backend is given it. `word` may be a `worded` that remembers its work."""
    request = attempt.request
    if attempt.for_wire:
        messages = word(request.messages, can_read_results(request.tools))
        request = with_advice(replace(request, messages=messages))
    if attempt.hides_tools:
        request = replace(request, tools=())
    if attempt.plain_chat:
        request = replace(as_plain_chat(request), settings=request.settings)
    return request
