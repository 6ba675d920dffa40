"""The store's thread, which commits all the writes that have queued in one transaction.

Writes reach the disk in the order in which they were made, and only a `fail_fast` one may be left out. So
whenever the process dies, the journal holds the start of what happened, with no gaps.
"""

import queue
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from itertools import groupby
from typing import Any, NamedTuple

from vagus.errors import Unavailable, describe
from vagus.journal.store import (
    ADD_PROMPTS,
    APPEND,
    SHARE_CONTENT,
    USE_CONTENTS,
    Statement,
    Then,
    Violation,
    appending,
)
from vagus.logs import get_logger

STOPPED = "The host has stopped."

_RETRY_SECONDS = 0.25
_JOINED = (APPEND, ADD_PROMPTS, SHARE_CONTENT, USE_CONTENTS)


class StoreUnavailable(Exception):
    """The database cannot be written for now, and nothing was stored. The message is the cause."""

    @property
    def reason(self) -> str:
        return f"The journal cannot be written: {self}. Work resumes by itself once that is mended."


class InDoubt(StoreUnavailable):
    """A transaction was sent, and no answer came.

    `committed()` tells whether it was stored, or raises `StoreUnavailable` while nobody can tell.
    """

    def __init__(self, cause: str, committed: Callable[[], bool]) -> None:
        super().__init__(cause)
        self.committed = committed


class _Write(NamedTuple):
    statements: tuple[Statement, ...]
    fail_fast: bool
    heard: bool
    """True if the caller will learn of a failure."""
    future: Future[None]


class Writer:
    """The writing half of a `Store`. Safe to call from any thread.

    Args:
        transact: Stores its statements in one transaction, on the writer's thread, or raises `Violation` or
            `StoreUnavailable`.
        on_failure: Told why, if `transact` raises anything else. Every write then fails.
        at_once: The most writes in one transaction.
        idle_seconds: After this long with no write, `transact` is called with no statements.
    """

    def __init__(
        self,
        transact: Callable[[list[Statement]], None],
        on_failure: Callable[[str], None],
        *,
        at_once: int | None = None,
        idle_seconds: float | None = None,
    ) -> None:
        self._transact = transact
        self._on_failure = on_failure
        self._at_once = at_once
        self._idle_seconds = idle_seconds
        self._write_error, self._write_error_until = "", 0.0
        self._doubt: tuple[int, Callable[[], bool]] | None = None
        """After `InDoubt`: how many writes were in that transaction, and how to ask about it."""
        self._queue: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._refusal: str | None = None
        self._thread = threading.Thread(target=self._run, name="vagus-journal", daemon=True)
        self._thread.start()

    @property
    def write_error(self) -> str | None:
        """Each failed attempt sets this for two seconds, so it stays set for as long as a write is held."""
        return self._write_error if time.monotonic() < self._write_error_until else None

    def write(
        self, *statements: Statement, fail_fast: bool = False, then: Then | None = None
    ) -> Future[None]:
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()
        if then is not None:
            future.add_done_callback(then)
        with self._lock:
            if self._refusal is None:
                self._queue.put(_Write(statements, fail_fast, fail_fast or then is not None, future))
                return future
        future.set_exception(Unavailable(self._refusal))
        return future

    def close(self) -> None:
        self._refuse(STOPPED)
        self._thread.join()

    def _refuse(self, reason: str) -> None:
        with self._lock:
            self._refusal = self._refusal or reason
            self._queue.put(None)

    def _run(self) -> None:
        batch: list[_Write] = []
        try:
            more = True
            while more:
                more = self._collect(batch)
                try:
                    self._resolve_doubt(batch)
                    self._commit(batch)
                except StoreUnavailable as outage:
                    self._hold(batch, outage)
        except BaseException as error:
            reason = f"The journal's writer failed. {describe(error)}"
            self._refuse(reason)
            self._collect(batch)
            self._on_failure(reason)
        if batch:
            get_logger().warning("the last writes were not stored; the next start recovers as after a crash")
        for write in batch:
            if not write.future.done():
                write.future.set_exception(Unavailable(self._refusal))

    def _collect(self, batch: list[_Write]) -> bool:
        """Add what has queued to `batch`, waiting for the first. False once the store is closing."""
        try:
            write = self._queue.get(timeout=_RETRY_SECONDS if batch else self._idle_seconds)
            while write is not None:
                batch.append(write)
                write = self._queue.get_nowait()
        except queue.Empty:
            return True
        return False

    def _commit(self, batch: list[_Write]) -> None:
        """Store and remove the writes in `batch`, in order.

        One that breaks a constraint is found by halving.
        """
        size = most = self._at_once or len(batch)
        while True:
            part = batch[:size]
            try:
                self._transact(_merged(part))
            except Violation as violation:
                if len(part) > 1:
                    size = len(part) // 2
                elif part[0].heard:
                    batch.pop(0).future.set_exception(violation)
                else:
                    raise
            except InDoubt as doubt:
                self._doubt = len(part), doubt.committed
                raise
            else:
                self._stored(batch, len(part))
                size = min(2 * size, most)
            if not batch:
                return

    def _resolve_doubt(self, batch: list[_Write]) -> None:
        if self._doubt is not None:
            count, committed = self._doubt
            if committed():
                self._stored(batch, count)
            self._doubt = None

    def _stored(self, batch: list[_Write], count: int) -> None:
        writes = batch[:count]
        if self.write_error and any(write.statements for write in writes):
            self._write_error_until = 0
            get_logger().info("the journal can be written again")
        for write in writes:
            write.future.set_result(None)
        del batch[:count]

    def _hold(self, batch: list[_Write], outage: StoreUnavailable) -> None:
        """Fail the `fail_fast` writes, and leave the rest in `batch`.

        One that may have been stored must stay.
        """
        if not self.write_error:
            get_logger().error(outage.reason)
        self._write_error = outage.reason
        self._write_error_until = time.monotonic() + 8 * _RETRY_SECONDS
        sent = self._doubt[0] if self._doubt else 0
        for write in batch[sent:]:
            if write.fail_fast:
                write.future.set_exception(Unavailable(outage.reason))
        batch[sent:] = [write for write in batch[sent:] if not write.fail_fast]


def _merged(writes: list[_Write]) -> list[Statement]:
    """The writes' statements in order, with neighbouring events, prompts and contents joined.

    Each statement costs SQLite's thread a wait for the GIL. With one for every prompt, a commit among 1,000
    active runs takes over three times as long.
    """
    merged: list[Statement] = []
    statements = [statement for write in writes for statement in write.statements]
    for may_be_joined, group in groupby(statements, lambda each: each.name in _JOINED):
        neighbours = list(group)
        merged += _joined(neighbours) if may_be_joined else neighbours
    return merged


def _joined(statements: Iterable[Statement]) -> list[Statement]:
    rows: dict[str, list[Any]] = {APPEND: [], ADD_PROMPTS: [], USE_CONTENTS: []}
    shared: dict[str, Statement] = {}
    for statement in statements:
        if statement.name == SHARE_CONTENT:
            shared[statement.params["digest"]] = statement
        else:
            rows[statement.name] += statement.params["rows"]
    uses = [Statement(USE_CONTENTS, {"rows": rows[USE_CONTENTS]})] if rows[USE_CONTENTS] else []
    return [*appending(rows[APPEND]), *shared.values(), *uses, *appending(rows[ADD_PROMPTS], ADD_PROMPTS)]
