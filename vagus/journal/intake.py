"""Accepting a run: the first commit point. Every source of signals comes through here."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from vagus.clock import Clock
from vagus.errors import Conflict, QueueFull, Unavailable, VagusError
from vagus.events import Accepted, Fact
from vagus.journal.feed import Feed
from vagus.journal.runs import RunLog
from vagus.journal.store import Statement, Violation, appending
from vagus.runs import new_id


class Intake:
    """Safe to call from any thread; it never blocks."""

    def __init__(
        self, log: RunLog, feed: Feed, clock: Clock, max_queued: int, wake: Callable[[], None]
    ) -> None:
        self._log = log
        self._feed = feed
        self._clock = clock
        self._max_queued = max_queued
        self._wake = wake
        self._lock = threading.Lock()
        self._submitted = 0
        self._settled = 0
        self._room_until = 0
        self.refusal: str | None = None
        """Set when the host stops admitting."""

    def submit(
        self, accepted: Accepted, *, then: Sequence[Fact] = (), also: Sequence[Statement] = ()
    ) -> Future[str]:
        """Queue a run. The future gives its id once it is on disk, with the facts `then` and `also`.

        If its key is known, nothing is written, and the id is the earlier run's. The future may fail with
        `Conflict` (the same key with another digest), `QueueFull` or `Unavailable`.
        """
        result: Future[str] = Future()
        result.set_running_or_notify_cancel()
        run, now = new_id(), self._clock.now()
        prepared = [self._log.prepare(run, seq, now, fact) for seq, fact in enumerate([accepted, *then])]
        stored = prepared[0][0].fact
        assert isinstance(stored, Accepted)

        def settle(write: Future[None]) -> None:
            with self._lock:
                self._settled += 1
            try:
                if isinstance(write.exception(), Violation) and self._repeats(stored, result):
                    return
                write.result()
            except VagusError as error:
                result.set_exception(error)
            else:
                self._feed.publish([entry for entry, _ in prepared])
                self._wake()
                result.set_result(run)

        try:
            if self.refusal:
                raise Unavailable(self.refusal)
            if self._repeats(stored, result):
                return result
            self._take_place(stored.session)
        except VagusError as error:
            result.set_exception(error)
        else:
            self._log.store.write(
                *appending([row for _, row in prepared]), *also, refusable=True, then=settle
            )
        return result

    def _repeats(self, accepted: Accepted, result: Future[str]) -> bool:
        """Settle `result` if the key has been seen before."""
        if accepted.key is None or (earlier := self._log.by_key(accepted.key)) is None:
            return False
        run, digest = earlier
        if digest == accepted.digest:
            result.set_result(run)
        else:
            result.set_exception(
                Conflict(f"That idempotency key was used for a different signal (run {run}).")
            )
        return True

    def _take_place(self, session: str) -> None:
        """The last tenth of the queue is kept from a session that fills the rest by itself."""
        share = self._max_queued - self._max_queued // 10
        with self._lock:
            if self._submitted >= self._room_until:
                unsettled = self._submitted - self._settled
                queued = self._log.queued() + unsettled
                if queued >= self._max_queued:
                    raise QueueFull(f"The queue is full: {queued:,} runs are waiting. Try again later.")
                if queued >= share and self._log.unfinished_in(session) + unsettled > share:
                    raise QueueFull("This session has used its share of the queue. Try again later.")
                self._room_until = self._submitted + (share - queued) // 2
            self._submitted += 1
