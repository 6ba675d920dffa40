"""What each model call was given: the `prompts` table.

A prompt repeats nearly all of the one before it, and the journal holds most of its words already. So a row
says where to find them, and the usual step takes a few bytes: "the last prompt, and the turns since".

- The instructions, the tools and the notes are content by digest.
- A message is a reference if it is in the `pool`: the last prompt, the session's history, the task, or one of
  the run's turns. Rows that leave `history` move to `past_history`, so that a reference to them holds.
- Any other message is written out, by digest if it is long: a summary, a file's text, a result that was cut.

A reference is only made to a message that is equal to the one that was sent. The words stay their own run's,
so when that run is pruned or erased they are gone from later prompts too, which are then `incomplete`.
Reading renders the turns again, so a change to `render` or `task_text` would change how old prompts read.

Prompts are no facts. A run's state does not depend on them, and an older host need not know of them.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from vagus.conversation import (
    AssistantMessage,
    Attempt,
    Message,
    ModelSettings,
    Request,
    ToolSpec,
    UserMessage,
)
from vagus.journal import contents
from vagus.journal.contents import Content
from vagus.journal.history import Exchange
from vagus.journal.known import known_part
from vagus.journal.store import ADD_PROMPTS, PromptRow, Statement, Store, appending
from vagus.logs import get_logger
from vagus.redaction import Redactor
from vagus.run.facts import Entry
from vagus.run.prompts import split_notes
from vagus.run.state import RunState
from vagus.run.transcript import attached, render, task_text
from vagus.values import Json, Record, Stored, dump_record

NOT_ACCEPTED = AssistantMessage("[An answer that was not accepted. It is not kept.]")
_LONG_CHARS = 512

_Piece = tuple[int, int] | Message | str
"""A slice of the pool, a message, or the digest of one."""


class _Setup(Stored):
    """All of an attempt but its messages and advice. It seldom changes from one step to the next."""

    model: str
    instructions: str
    """A digest, like `tools` and `notes`."""
    tools: str | None = None
    notes: str | None = None
    task_index: int = 0
    settings: ModelSettings | None = None
    output_schema: dict[str, Json] | None = None
    for_wire: bool = False
    hides_tools: bool = False
    plain_chat: bool = False


class _Row(Stored):
    """One prompt, as it differs from the last of its activation."""

    setup: _Setup | None = None
    advice: str = ""
    pieces: tuple[_Piece, ...] | None = None
    """Its messages. With None they are the last prompt's, and then those of the run's turns since."""
    history: tuple[int, int, int] | None = None
    """The ids of the first and the last exchange in the pool, and how many messages that makes."""
    aside: bool = False
    """True for a request for a summary, on which no later prompt builds."""


class _Last(Record):
    """The prompt that the next one builds on."""

    messages: tuple[Message, ...] = ()
    turns: int = 0
    """How many turns the run had then."""
    setup: Attempt | None = None
    """The attempt, less its messages and advice."""
    notes: str = ""


class PromptRecorder:
    """Collects one activation's attempts at models, until the run's next fact takes them to the disk.

    `add` runs on the host's loop, and `writes` on the Supervisor's thread.
    """

    def __init__(self) -> None:
        self.history: Sequence[Exchange] = ()
        """The session's newest exchanges as the Perceiver read them, with no summary among them."""
        self.waiting: deque[tuple[Attempt, bool]] = deque()
        self._last = _Last()
        self._count = 0

    def add(self, attempt: Attempt, *, aside: bool) -> None:
        """Note an attempt, unless it only repeats one that has just failed."""
        if (attempt, aside) not in self.waiting.copy():
            self.waiting.append((attempt, aside))

    def writes(self, state: RunState, redactor: Redactor) -> list[Statement]:
        """The writes for the waiting attempts. They must commit with the fact that follows `state`."""
        try:
            return self._writes(state, redactor)
        except ValueError as error:  # text that is not valid, from a user's own model, must not stop the host
            get_logger(run=state.id).warning("a prompt could not be stored", error=str(error))
            self._last, self._count = _Last(), 0
            return []

    def _writes(self, state: RunState, redactor: Redactor) -> list[Statement]:
        packer, rows = _Packer(state.id, redactor), []
        while self.waiting:
            attempt, aside = self.waiting.popleft()
            row = self._row(attempt, aside, state, packer)
            notes = row.setup.notes if row.setup else None
            rows.append(PromptRow(state.id, state.seq, self._count, notes, packer.masked(row)))
            self._count += 1
        return packer.writes + appending(rows, ADD_PROMPTS)

    def _row(self, attempt: Attempt, aside: bool, state: RunState, packer: "_Packer") -> _Row:
        request, last = attempt.request, self._last
        notes, messages = _without_notes(request)
        setup = replace(attempt, request=replace(request, messages=(), advice=""))
        is_same = setup == last.setup and notes == last.notes
        row = _Row(None if is_same else packer.setup(attempt, notes), request.advice)
        if aside:
            return replace(row, pieces=tuple(map(packer.piece, messages)), aside=True)
        self._last = _Last(messages, len(state.turns), setup, notes)
        if last.messages and messages == (*last.messages, *render(state.turns[last.turns :])):
            return row
        history = [message for exchange in self.history for message in exchange.messages]
        pieces = _pieces(messages, [*last.messages, *history, *_own_messages(state)])
        shown = (self.history[0].id, self.history[-1].id, len(history)) if history else None
        stored = (
            piece
            if isinstance(piece, tuple)
            else packer.piece(NOT_ACCEPTED if _is_answer_sent_back(piece, request) else messages[piece])
            for piece in pieces
        )
        return replace(row, pieces=tuple(stored), history=shown)


def _without_notes(request: Request) -> tuple[str, tuple[Message, ...]]:
    """The notes in front of the task, and the messages without them."""
    messages, at = tuple(request.messages), request.task_index
    notes, text = split_notes(messages[at].text)
    if notes:
        messages = (*messages[:at], replace(messages[at], text=text), *messages[at + 1 :])
    return notes, messages


def _own_messages(state: RunState) -> list[Message]:
    """The messages that follow from a run's facts."""
    accepted = state.accepted
    task = UserMessage(task_text(accepted, state.reflex_prompt), attached(accepted.files), state.preface)
    return [*accepted.history, task, *render(state.turns)]


def _is_answer_sent_back(index: int, request: Request) -> bool:
    """An answer ends a run, so one that stands among the run's own steps was not accepted."""
    message = request.messages[index]
    return index > request.task_index and message.role == "assistant" and not message.calls


def _pieces(messages: Sequence[Message], pool: Sequence[Message]) -> list[tuple[int, int] | int]:
    """`messages` as slices of `pool`. One that is not in the pool is given by its own index."""
    places: dict[tuple[str, str], list[int]] = {}
    for place, message in enumerate(pool):
        places.setdefault(_key(message), []).append(place)
    pieces: list[tuple[int, int] | int] = []
    for index, message in enumerate(messages):
        last = pieces[-1] if pieces else None
        if isinstance(last, tuple) and last[1] < len(pool) and pool[last[1]] == message:
            pieces[-1] = (last[0], last[1] + 1)
        else:
            found = next((at for at in places.get(_key(message), ()) if pool[at] == message), None)
            pieces.append(index if found is None else (found, found + 1))
    return pieces


def _key(message: Message) -> tuple[str, str]:
    """What is equal for equal messages, and can be hashed."""
    if message.role == "assistant" and message.calls:
        return message.role, message.calls[0].id
    return message.role, message.call_id if message.role == "tool" else message.text


class _Packer:
    """Puts the parts of a run's prompts in their stored form, and gathers the writes of the long ones."""

    def __init__(self, run: str, redactor: Redactor) -> None:
        self.writes: list[Statement] = []
        self._run = run
        self._redactor = redactor

    def masked(self, record: Record) -> str:
        return self._masked_json(dump_record(record))

    def setup(self, attempt: Attempt, notes: str) -> _Setup:
        request, given = attempt.request, attempt.request.settings
        # The extra body and headers may hold a key that came with the signal.
        settings = ModelSettings(given.temperature, given.reasoning_effort, given.max_tokens)
        return _Setup(
            attempt.model,
            self._keep(self._redactor.text(request.instructions)),
            self._keep(self._masked_json(_as_json(tuple(request.tools)))) if request.tools else None,
            self._keep(self._redactor.text(notes)) if notes else None,
            request.task_index,
            None if settings == ModelSettings() else settings,
            request.output_schema,
            attempt.for_wire,
            attempt.hides_tools,
            attempt.plain_chat,
        )

    def piece(self, message: Message) -> _Piece:
        if message.role != "assistant" and message.files:  # their bytes are in the journal already
            message = replace(message, files=tuple(replace(file, data=b"") for file in message.files))
        data = self.masked(message)
        return self._keep(data) if len(data) > _LONG_CHARS else message

    def _masked_json(self, data: str) -> str:
        if self._redactor.finds(data):
            return dump_record(self._redactor.value(msgspec.json.decode(data)))
        return data

    def _keep(self, text: str) -> str:
        content = Content.of(text.encode())
        self.writes += content.shared_with(self._run)
        return content.digest


@lru_cache(maxsize=32)
def _as_json(tools: tuple[ToolSpec, ...]) -> str:
    return dump_record(tools)


class StoredPrompt(NamedTuple):
    seq: int
    """That of the event that it was stored with, which is the call's `spent` if it cost anything."""
    attempt: Attempt
    incomplete: bool
    """True if some of its history or its notes have been pruned or erased since."""
    aside: bool
    """True for a request for a summary."""


class PromptLog:
    """Reads prompts. Safe to call from any thread."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def of_run(self, entries: Sequence[Entry]) -> Iterator[StoredPrompt]:
        """The prompts that were stored with a run's `entries`, oldest first."""
        state, load = RunState.rebuild(entries[:1]), lru_cache(self._text)
        last: list[Message | None] = []  # None stands for a message that is no longer kept
        last_turns, last_setup = 0, None
        for seq, number, data in self._store.read("prompts_of_run", run=state.id):
            if seq >= len(entries) or any(entry.unreadable for entry in entries[state.seq : seq]):
                return
            for entry in entries[state.seq : seq]:
                state.apply(entry)
            row: _Row = known_part(msgspec.json.decode(data), _Row)
            if number == 0:
                last = []
            setup = row.setup or last_setup
            assert setup is not None
            if row.pieces is None:
                messages = [*last, *render(state.turns[last_turns:])]
            else:
                pool = [*last, *self._history(state, row.history), *_own_messages(state)]
                messages = [message for piece in row.pieces for message in _resolved(piece, pool, load)]
            if not row.aside:
                last, last_turns, last_setup = messages, len(state.turns), setup
            parts = [
                load(digest) if digest else "" for digest in (setup.instructions, setup.tools, setup.notes)
            ]
            attempt = _attempt(setup, messages, row.advice, *(part or "" for part in parts))
            yield StoredPrompt(seq, attempt, None in messages or None in parts, row.aside)

    def _text(self, digest: str) -> str | None:
        data = contents.load(self._store, digest)
        return None if data is None else data.decode()

    def _history(self, state: RunState, shown: tuple[int, int, int] | None) -> list[Message | None]:
        """The history in the pool. Whatever is missing is taken to be its start, which is pruned first."""
        if shown is None:
            return []
        first, through, count = shown
        where = {"session": state.accepted.session, "run": state.id, "first": first, "through": through}
        kept: list[Message] = []
        for (said,) in self._store.read("history_shown", **where):
            kept += known_part(msgspec.json.decode(said), tuple[Message, ...])
        return [*[None] * (count - len(kept)), *kept]


def _resolved(
    piece: _Piece, pool: list[Message | None], load: Callable[[str], str | None]
) -> list[Message | None]:
    if isinstance(piece, str):
        text = load(piece)
        return [known_part(msgspec.json.decode(text), Message) if text else None]
    return pool[slice(*piece)] if isinstance(piece, tuple) else [piece]


def _attempt(
    setup: _Setup, messages: Sequence[Message | None], advice: str, instructions: str, tools: str, notes: str
) -> Attempt:
    history = [message for message in messages[: setup.task_index] if message]
    own = [message for message in messages[setup.task_index :] if message]
    own[:1] = [replace(task, text=notes + task.text) for task in own[:1]]
    specs = tuple(ToolSpec(**tool) for tool in msgspec.json.decode(tools or "[]"))
    settings = setup.settings or ModelSettings()
    request = Request(
        instructions, [*history, *own], specs, len(history), settings, advice, setup.output_schema
    )
    return Attempt(setup.model, request, setup.for_wire, setup.hides_tools, setup.plain_chat)
