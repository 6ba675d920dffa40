"""Choosing the form in which a model gets each file of a request. This module is pure.

A stored message has only references. `filled` makes each one either *shown*, which is the image or the PDF
itself, or *in words*, which is its text or a note. A shown file keeps its words, so any later step can fall
back to them: shrinking the request, or leaving out what the model has refused. Last of all, `spelled_out`
moves the words into the messages' text, and a wire then finds only the files that it has to show.

The newest files come first wherever there is a limit.
"""

import base64
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set

from msgspec import Struct
from msgspec.structs import replace

from vagus.conversation import Attachment, Message, Request, ToolMessage, UserMessage
from vagus.file import PDF

IMAGE = "image"
EVERY_KIND = frozenset({IMAGE, PDF})

CANNOT_SEE = "[You cannot see this image: the model in use does not take images. Say so if it matters.]"
REFUSED = "[You cannot see this image: the model's provider refused it. Say so if it matters.]"
NO_ROOM = "[It is left out, to make room.]"
GONE = "[It is no longer kept.]"

_MOST_FILES, _DROPPED_AT_ONCE = 20, 5
"""Files leave in batches, so that the start of the prompt stays the same, and cached, in between."""
_MOST_BYTES = 14 * 2**20
"""In base64 this is under 20 MB, which is Gemini's limit for a request. Anthropic's is 32."""
_MOST_PAGES = 100
_HISTORY_TOKENS = 50_000
"""The most that the files of earlier runs may add to every request."""

_MEDIA = r"(?:image|vision|multi-?modal|pdf|document|file)"
_TAKES_NONE = re.compile(
    rf"(?:not|n't|that) (?:support|accept|take)s? (?:the )?['`\"]?{_MEDIA}(?!\w* (?:format|size|type))"
    rf"|{_MEDIA}(?:s|_url)?['`\"]?(?: inputs?| content| parts?)?"
    r" (?:is|are) (?:not|only) (?:supported|enabled)"
    rf"|not a {_MEDIA} model|required for image input|unknown variant .{_MEDIA}|content must be a string",
    re.IGNORECASE,
)
_ABOUT_DOCUMENTS = re.compile(r"pdf|document|file", re.IGNORECASE)


class Reading(Struct, frozen=True):
    """What there is to give a model of one file."""

    text: str
    data: bytes = b""
    """The image, fitted, or the PDF. Empty if no model can be shown the file."""
    media_type: str = ""
    tokens: int = 0
    pages: int = 0
    original: bytes = b""


def files_in(messages: Sequence[Message]) -> Iterator[Attachment]:
    return (file for message in messages if message.role != "assistant" for file in message.files)


def kind_of(file: Attachment | Reading) -> str:
    """Of a file that can be shown."""
    return PDF if file.media_type == PDF else IMAGE


def to_read(request: Request) -> list[str]:
    """The ids of the files that are new enough to be in the prompt."""
    ids = [file.id for file in files_in(request.messages)]
    excess = len(ids) - _MOST_FILES
    if excess <= 0:
        return ids
    last = next(message for message in reversed(request.messages) if any(files_in([message])))
    kept = len(ids) - excess - -excess % _DROPPED_AT_ONCE
    return ids[-max(kept, len(list(files_in([last])))) :]


def filled(request: Request, readings: Mapping[str, Reading], takes: Set[str], *, as_given: bool) -> Request:
    """`request` for a model that `takes` these kinds of file, given the `readings` of its `to_read`.

    With `as_given`, each file has its own bytes, whatever its type. That is for a model of the user's own.
    """
    recent = set(to_read(request))
    size, pages, history_tokens = _MOST_BYTES, _MOST_PAGES, _HISTORY_TOKENS

    def fill(file: Attachment, *, in_history: bool) -> Attachment:
        nonlocal size, pages, history_tokens
        reading = readings.get(file.id)
        if reading is None:
            return replace(file, text=GONE if file.id in recent else NO_ROOM)
        taken = kind_of(reading) in takes
        file = replace(file, data=reading.original, text=reading.text or (NO_ROOM if taken else CANNOT_SEE))
        fits = len(reading.data) <= size and reading.pages <= pages
        if reading.data and taken and fits and not (in_history and reading.tokens > history_tokens):
            size, pages = size - len(reading.data), pages - reading.pages
            file = replace(file, tokens=reading.tokens)
            if not as_given:
                file = replace(file, data=reading.data, media_type=reading.media_type)
        if in_history:
            cost = file.tokens or len(file.text) // 4
            if cost > history_tokens and len(file.text) > len(CANNOT_SEE):
                return replace(file, text=NO_ROOM)
            history_tokens -= cost
        return file

    messages = list(request.messages)
    for index, message in reversed(list(enumerate(messages))):
        if message.role != "assistant" and message.files:
            files = tuple(fill(file, in_history=index < request.task_index) for file in message.files)
            messages[index] = replace(message, files=files)
    return replace(request, messages=messages)


def in_words(file: Attachment, note: str) -> Attachment:
    """The file, no longer shown. A PDF has its text instead, and an image the `note`."""
    if not file.tokens:
        return file
    return replace(file, tokens=0, text=note if file.text == NO_ROOM else file.text)


def changed(messages: Sequence[Message], change: Callable[[Attachment], Attachment]) -> list[Message]:
    """The messages with `change` applied to each of their files, oldest first."""
    return [
        replace(message, files=tuple(map(change, message.files)))
        if message.role != "assistant" and message.files
        else message
        for message in messages
    ]


def not_showing(request: Request, kinds: Set[str], note: str) -> Request:
    """`request` with its files of these kinds in words."""
    messages = changed(
        request.messages, lambda file: in_words(file, note) if kind_of(file) in kinds else file
    )
    return replace(request, messages=messages)


def kinds_shown(request: Request) -> set[str]:
    return {kind_of(file) for file in files_in(request.messages) if file.tokens}


def kinds_not_taken(complaint: str, request: Request) -> set[str]:
    """The kinds of file in `request` that a server's error says its model does not take at all."""
    shown = kinds_shown(request)
    found = _TAKES_NONE.search(complaint) if shown else None
    if found is None:
        return set()
    if _ABOUT_DOCUMENTS.search(found[0]):
        return shown & {PDF}
    return shown & {IMAGE} or shown


def spelled_out(message: UserMessage | ToolMessage) -> Message:
    """`message` with every file named in its text, and only the shown ones left as files."""
    text = "\n\n".join(filter(None, [message.text, *map(_words, message.files)]))
    return replace(message, text=text, files=tuple(file for file in message.files if file.tokens))


def data_url(file: Attachment) -> str:
    return f"data:{file.media_type};base64,{base64.b64encode(file.data).decode()}"


def pdf_name(file: Attachment) -> str:
    """OpenAI tells a file's type by its name."""
    return file.name if file.name.endswith(".pdf") else f"{file.name}.pdf"


def _words(file: Attachment) -> str:
    label = f"[Attached file {json.dumps(file.name, ensure_ascii=False)}: {file.media_type}, id {file.id}]"
    return label if file.tokens else f"{label}\n{file.text}"
