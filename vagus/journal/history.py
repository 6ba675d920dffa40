"""What a session remembers of its earlier runs. The events keep everything; this may be summarised."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from vagus.conversation import Message
from vagus.journal.store import Statement, Store
from vagus.values import dump_record


class Exchange(NamedTuple):
    """One run's messages, or a summary. History is only ever cut between exchanges."""

    id: int
    messages: tuple[Message, ...]


class History:
    def __init__(self, store: Store) -> None:
        self._store = store

    def load(self, session: str) -> list[Exchange]:
        [(rows,)] = self._store.read("session_history", session=session)
        return [Exchange(*row) for row in sorted(_decode(rows))]

    def extension(self, session: str, run: str, messages: Sequence[Message]) -> Statement:
        """To be committed with the run's outcome."""
        return Statement(
            "extend_history", {"session": session, "run": run, "messages": dump_record(messages)}
        )

    def summarise(self, session: str, through: int, summary: Sequence[Message]) -> None:
        """Replace the exchanges up to and including `through`."""
        params = {"session": session, "through": through, "messages": dump_record(summary)}
        self._store.write(Statement("drop_history", params), Statement("summarise_history", params))


_decode = msgspec.json.Decoder(list[tuple[int, tuple[Message, ...]]]).decode
