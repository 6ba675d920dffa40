"""The one protocol between Vagus and a database: named statements go in, and rows come out."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Literal, NamedTuple, Protocol

from vagus.errors import VagusError
from vagus.values import Record

APPEND = "append_events"
"""The statement that stores facts. Its one parameter, `rows`, is a list of `EventRow`.

A store may merge neighbouring appends. A store that several hosts share must also refuse a stale writer: a
row's `seq` must be its run's next, and its `attempt` must be None or that of the run's last `began` row.
"""

ADD_PROMPTS = "add_prompts"
"""The statement that stores prompts. Its one parameter, `rows`, is a list of `PromptRow`.

No append reads or deletes a prompt, so a store may merge these across the appends between them.
"""

SHARE_CONTENT = "share_content"
"""The statement that stores a value which most runs use, under its `digest`, unless it is there already."""

USE_CONTENTS = "use_contents"
"""The statement that keeps values for their owners. Its one parameter, `rows`, is a list of (owner, digest).

No append reads or deletes a value or a use, so these two may be moved across appends as well.
"""

_MOST_CHARS_AT_ONCE = 8 * 2**20

Then = Callable[[Future[None]], None]


class EventRow(Record):
    """A fact as the `events` table holds it."""

    run: str
    seq: int
    at: float
    kind: str
    data: str
    """The fact's fields, as JSON."""
    attempt: str | None = None
    """The id of the activation that recorded it, if the run was active."""
    effect: Literal["wait", "sleep", "wake"] | None = None
    """Whether the fact begins a wait, begins one that a person's message also ends, or ends one.

    The triggers read this and not the kind, so a new kind of wait needs no new SQL.
    """


class PromptRow(Record, array_like=True):
    """A prompt as the `prompts` table holds it."""

    run: str
    seq: int
    number: int
    notes: str | None
    data: str


class Statement(NamedTuple):
    """A write that has not been made yet. Only this package looks inside one."""

    name: str
    params: Mapping[str, Any]


def appending(rows: Sequence[EventRow] | Sequence[PromptRow], name: str = APPEND) -> list[Statement]:
    """The statements that store `rows`: just one, unless that would be too long for a database."""
    half = len(rows) // 2
    if half and sum(len(row.data) for row in rows) > _MOST_CHARS_AT_ONCE:
        return appending(rows[:half], name) + appending(rows[half:], name)
    return [Statement(name, {"rows": list(rows)})] if rows else []


class Violation(VagusError):
    """A write broke one of the journal's constraints. None of it was stored."""


class Store(Protocol):
    """A database that holds a journal. Safe to call from any thread."""

    @property
    def write_error(self) -> str | None:
        """Why writes are being held up, such as a full disk. None while they are not."""
        ...

    def write(
        self, *statements: Statement, fail_fast: bool = False, then: Then | None = None
    ) -> Future[None]:
        """Store the statements together or not at all, after every earlier write. This does not wait.

        The future is resolved once they are on disk, so a write of no statements is a way to wait for the
        earlier ones. `then(future)` follows on the store's thread, in the order of the writes, and must be
        quick.

        A write that breaks a constraint fails with `Violation`. If nobody would hear of that, because there
        is no `then` and no `fail_fast`, it stops the host. While there is a `write_error`, a `fail_fast`
        write fails with `Unavailable`, and any other waits until the error is gone.
        """
        ...

    def read(self, name: str, /, **params: Any) -> list[Any]:
        """The rows of a named query, as tuples. It sees committed writes only.

        It blocks. While PostgreSQL is out of reach it waits for up to 20 s, and then raises `Unavailable`.
        """
        ...

    def scrub(self) -> list[str]:
        """Rid the store's files of what deleted rows have left in them, and name the copies that remain.

        It blocks, and so do all writes meanwhile. Raises `JournalError`, after which the store still works.
        """
        ...

    def close(self) -> None:
        """Commit what is queued, and let go of the journal."""
        ...
