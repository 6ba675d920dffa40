"""Estimating the size of a request, and shrinking it to fit a model's context window. This module is pure.

`shrink` takes these steps in order, and stops as soon as the request fits:

1. Stop showing the images and PDFs of earlier runs and steps, oldest first.
2. Cut the documents of the task and the newest results to half of the allowed size.
3. Drop the oldest exchanges of the session's history.
4. Replace this run's older tool results with a note.
5. Drop this run's oldest steps.
6. Shorten the newest results.
7. Give up what is left of the files of the task and the newest results.

The Perceiver has a run's older steps summarised before it comes to step 4, if it knows the window.

The instructions, the task and such a summary always stay, and every call stays beside its result. A skill
that this run has loaded is instructions too, so it stays while skills take at most half of the allowed size.

The amount to cut is rounded up to a quarter of the allowed size. A growing run is therefore cut at the same
place for many steps, and the provider's prompt cache keeps matching.
"""

from collections.abc import Callable, Sequence, Set
from functools import lru_cache

from msgspec.structs import replace

from vagus.conversation import AssistantMessage, Attachment, Message, Request, ToolSpec, UserMessage
from vagus.file import PDF
from vagus.models.attachments import EVERY_KIND, NO_ROOM, changed, files_in, in_words, kind_of
from vagus.run.preface import whole_text
from vagus.run.transcript import LOADS_A_SKILL
from vagus.text import truncate
from vagus.values import as_text

ELIDED = "[This result was removed to fit the context window.]"
_FILE_CUT = "\n</data>\n[The rest was removed to fit the context window.]"
_FILE_LABEL = 30
"""The tokens of the line that names a file."""
_FRAMING = 4
"""The tokens that a chat format adds around each message."""
_SHORTEST_RESULT = 200
_STEPS = 4
"""Cuts are made in multiples of the allowed size divided by this."""


def estimate_text(text: str) -> int:
    """Guess the tokens in `text`: one for four ASCII characters, and more for other scripts."""
    if text.isascii():
        return (len(text) + 3) // 4
    return (2 * len(text.encode()) - len(text) + 3) // 4


def estimate_tokens(messages: Sequence[Message]) -> int:
    """Guess the tokens in `messages` without a tokenizer, which most providers do not publish."""
    return sum(map(_size, messages))


def estimate_request(request: Request, count: Callable[[Sequence[Message]], int] = estimate_tokens) -> int:
    """Guess the tokens in the instructions, the tools and the messages. `count` estimates the messages."""
    return estimate_text(request.instructions) + sum(map(_tool_size, request.tools)) + count(request.messages)


def shrink(request: Request, size_limit: int) -> Request:
    """Return `request` cut to `size_limit` estimated tokens, or as near as the parts that must stay allow."""
    excess = estimate_request(request) - size_limit
    if excess <= 0:
        return request
    step = max(1, size_limit // _STEPS)
    slack = -excess % step  # what rounding up adds; it is saved only where a cut is made anyway
    history, run = request.messages[: request.task_index], request.messages[request.task_index :]
    latest = max((i for i, message in enumerate(run) if isinstance(message, AssistantMessage)), default=1)
    task, older, newest = list(run[:1]), run[1:latest], run[max(latest, 1) :]

    skills = _loaded_skills(run, size_limit // 2)

    history, wanted = _stop_showing(history, excess + slack, EVERY_KIND)
    older, wanted = _stop_showing(older, wanted, EVERY_KIND)
    documents = [file for file in files_in([*task, *newest]) if not file.tokens or file.media_type == PDF]
    if (over := min(wanted, sum(map(_file_size, documents)) - size_limit // 2)) > 0:
        (task[0], *newest), left = _cut_files([*task, *newest], over, {PDF})
        wanted -= over - left
    if wanted > slack:
        history, wanted = _drop_oldest(history, UserMessage, wanted)
    if wanted > slack:
        older, wanted = _elide_results(older, wanted, skills)
    if wanted > slack:
        older, wanted = _drop_oldest(older, AssistantMessage, wanted, skills)
    if wanted > slack:
        before, newest = estimate_tokens(newest), _shorten_results(newest, wanted - slack, skills)
        wanted -= before - estimate_tokens(newest)
    if wanted > slack and task:
        (task[0], *newest), _ = _cut_files([*task, *newest], wanted - slack, EVERY_KIND)
    return replace(request, messages=(*history, *task, *older, *newest), task_index=len(history))


def _stop_showing(messages: Sequence[Message], wanted: int, kinds: Set[str]) -> tuple[Sequence[Message], int]:
    """Put files of these kinds in words, oldest first. Returns the same pair as `_drop_oldest`."""

    def change(file: Attachment) -> Attachment:
        nonlocal wanted
        if wanted <= 0 or kind_of(file) not in kinds:
            return file
        words = in_words(file, NO_ROOM)
        wanted -= _file_size(file) - _file_size(words)
        return words

    return changed(messages, change), wanted


def _cut_files(messages: Sequence[Message], wanted: int, kinds: Set[str]) -> tuple[Sequence[Message], int]:
    """As `_stop_showing`. If that is not enough, the files' texts are shortened, each by the same share."""
    messages, wanted = _stop_showing(messages, wanted, kinds)
    before = sum(estimate_text(file.text) for file in files_in(messages) if not file.tokens)
    if wanted <= 0 or not before:
        return messages, wanted

    def shorten(file: Attachment) -> Attachment:
        keep = len(file.text) * (before - wanted) // before - _SHORTEST_RESULT
        if file.tokens or len(file.text) <= 2 * _SHORTEST_RESULT:
            return file
        return replace(file, text=f"{file.text[: max(keep, _SHORTEST_RESULT)]}{_FILE_CUT}")

    shorter = changed(messages, shorten)
    return shorter, wanted - estimate_tokens(messages) + estimate_tokens(shorter)


def _loaded_skills(run: Sequence[Message], room: int) -> set[str]:
    """The ids of the calls that loaded a skill, as many as fit in `room` tokens, newest first."""
    spared = set()
    for message in reversed(run):
        if message.role == "tool" and message.tool == LOADS_A_SKILL and _size(message) <= room:
            spared.add(message.call_id)
            room -= _size(message)
    return spared


def _is_long(message: Message) -> bool:
    return len(message.text) > _SHORTEST_RESULT or any(files_in([message]))


def _may_cut(message: Message, spared: Set[str]) -> bool:
    return message.role == "tool" and message.call_id not in spared


def _drop_oldest(
    messages: Sequence[Message], opener: type, wanted: int, spared: Set[str] = frozenset()
) -> tuple[Sequence[Message], int]:
    """Drop whole exchanges from the front, each starting with an `opener`, to save `wanted` tokens.

    One that makes a `spared` call stays. Returns the messages that are left, and how many tokens are still
    to be saved.
    """
    kept: list[Message] = []
    stays = opener is AssistantMessage  # before a run's first step may come the summary of earlier ones
    for index, message in enumerate(messages):
        if isinstance(message, opener):
            if wanted <= 0:
                return [*kept, *messages[index:]], wanted
            stays = message.role == "assistant" and any(call.id in spared for call in message.calls)
        if stays:
            kept.append(message)
        else:
            wanted -= _size(message)
    return kept, wanted


def _elide_results(
    messages: Sequence[Message], wanted: int, spared: Set[str]
) -> tuple[Sequence[Message], int]:
    """Replace long results with a note, oldest first. Returns the same pair as `_drop_oldest`."""
    kept = list(messages)
    for index, message in enumerate(messages):
        if wanted > 0 and _may_cut(message, spared) and _is_long(message):
            kept[index] = replace(message, text=ELIDED, files=())
            wanted -= _size(message) - _size(kept[index])
    return kept, wanted


def _shorten_results(messages: Sequence[Message], wanted: int, spared: Set[str]) -> Sequence[Message]:
    """Halve the longest results until `wanted` tokens are saved, or all of them are short."""
    target = estimate_tokens(messages) - wanted
    limit = max((len(message.text) for message in messages), default=0)
    kept = messages
    while limit > _SHORTEST_RESULT and estimate_tokens(kept) > target:
        limit = max(_SHORTEST_RESULT, limit // 2)
        kept = [
            replace(message, text=min(message.text, truncate(message.text, limit), key=len))
            if _may_cut(message, spared)
            else message
            for message in messages
        ]
    return kept


def _size(message: Message) -> int:
    size = _FRAMING + estimate_text(whole_text(message))
    if message.role == "assistant":
        for call in message.calls:
            size += 2 * _FRAMING + estimate_text(call.name + repr(call.arguments))
    elif message.files:
        size += sum(map(_file_size, message.files))
    return size


def _file_size(file: Attachment) -> int:
    return _FILE_LABEL + (file.tokens or estimate_text(file.text))


@lru_cache(maxsize=4096)
def _tool_size(tool: ToolSpec) -> int:
    return 2 * _FRAMING + estimate_text(tool.name + tool.description + as_text(tool.parameters))
