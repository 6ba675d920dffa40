"""The runs that are in memory, and their facts' way into the journal.

`record` applies a fact to the run's state at once, and adds it to the open commit. So memory runs ahead of
the disk, and whatever must not happen before a fact is durable is a message passed to `after_commit`. All
that is recorded while one message is handled commits together, or not at all.

A run stays in memory while it is active or has facts that are not yet committed. Every other run is only on
disk, however many there are. Everything here runs on the Supervisor's thread, except `_on_written`.
"""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from msgspec import Struct, field

from vagus.actors.mailboxes import Mailboxes
from vagus.actors.messages import SUPERVISOR, Activation, ActorMessage, Command
from vagus.clock import Clock, Deadline, Timer
from vagus.ids import new_id
from vagus.journal.fact_rows import Prepared
from vagus.journal.feed import Feed
from vagus.journal.history import marking
from vagus.journal.listing import handed_to
from vagus.journal.runs import RunLog
from vagus.journal.store import EventRow, Statement, Store, Violation, appending
from vagus.run.facts import Accepted, Decided, Entry, Fact, Finished, Observed, Spent
from vagus.run.marks import Marks
from vagus.run.signals import Signal
from vagus.run.state import RunState
from vagus.run.transcript import Context

_LINGER_SECONDS = 0.003
"""How long a commit that is not urgent waits for more. With no wait, a step in process takes 24% longer."""


class LoadedRun(Struct, eq=False):
    """A run in memory: its state, and while it is active, what the driver needs to move it along."""

    state: RunState
    activation: Activation | None = None
    activation_id: str | None = None
    """Stored with each fact. In a fleet, a write is refused if another host has begun the run since."""
    signal: Signal | None = None
    """The signal that is being decided on.

    It stays the same until every call of the decision has a result.
    """
    context: Context | None = None
    """The last prompt, which the next step builds on."""
    deadline: Deadline | None = None
    reports_due: int = 0
    """How many reports must still come before the next step."""
    performing: bool = False
    """True while its tools are running, or about to."""
    pacing: bool = False
    """True while it only waits for the pause between two polls."""
    has_new_files: bool = False
    """True if the next step must wait for the disk, because a tool has returned files."""
    pause_reading: float = 0
    """`PauseSwitch.seconds` when the run became active, or was last given paused time back."""
    stored_marks: Marks = ()
    """The marks that this host last wrote to the run's row."""


class Flush(ActorMessage):
    """The open commit has lingered long enough."""

    to = SUPERVISOR


class Evict(ActorMessage):
    """These runs were inactive when their facts were committed. Each comes with its `seq` at that time."""

    to = SUPERVISOR
    runs: tuple[tuple[LoadedRun, int], ...]


class Refused(ActorMessage):
    """The journal refused a commit, because its runs have moved on without this host."""

    to = SUPERVISOR
    runs: tuple[LoadedRun, ...]
    entries: tuple[Entry, ...]
    commands: tuple[Command, ...]
    error: str


class _Commit(Struct, eq=False):
    """What goes into one transaction, and what follows once it is on disk."""

    rows: list[EventRow] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    contents: list[Statement] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    runs: dict[str, LoadedRun] = field(default_factory=dict)
    follow_ups: list[ActorMessage] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    urgent: bool = False
    """True if the commit holds a fact that recovery cannot redo, or something waits for it."""
    due: bool = False
    """True if the commit should be written soon even if nothing more is recorded."""


@dataclass(eq=False, kw_only=True)
class RunWriter:
    """The one way by which a run's state changes."""

    store: Store
    runs: RunLog
    feed: Feed
    mailboxes: Mailboxes
    clock: Clock
    realtime: Clock
    """Times the lingering of a commit, which must end even while a test holds `clock` still."""

    def __post_init__(self) -> None:
        self.loaded: dict[str, LoadedRun] = {}
        self.latest_wait_at = 0.0
        """The latest time that the clock has shown as a run began to wait."""
        self._open = _Commit()
        self._linger: Timer | None = None

    @property
    def stalled(self) -> bool:
        """True while commits are being held, because the journal cannot be written."""
        return self.store.write_error is not None

    @property
    def bulky(self) -> bool:
        """True if the open commit holds a large result. Many in one could be too much for a transaction."""
        return bool(self._open.contents)

    def find(self, run_id: str) -> LoadedRun | None:
        """One run, as `load` gives it, or None if there is no such run."""
        return next(iter(self.load([run_id])), None)

    def load(self, run_ids: Sequence[str]) -> list[LoadedRun]:
        """The runs that exist, in order: from memory where they are there, and else from the journal.

        Reading does not keep a run in memory, but recording a fact does. Raises `Unavailable` in an outage.
        """
        missing = [run_id for run_id in run_ids if run_id not in self.loaded]
        stored = self.runs.entries(missing) if missing else {}
        return [
            self.loaded.get(run_id) or LoadedRun(RunState.rebuild(stored[run_id]))
            for run_id in run_ids
            if run_id in self.loaded or run_id in stored
        ]

    def count_queued(self) -> int:
        """How many runs are queued, or slightly more: one that was only just committed may count twice."""
        return self.runs.queued() + sum(run.state.status == "queued" for run in self.loaded.values())

    def create(self, accepted: Accepted) -> str:
        """Queue a new run in the open commit, and return its id."""
        prepared = self.runs.prepare(new_id(), 0, self.clock.now(), accepted)
        self._add(LoadedRun(RunState.rebuild([prepared.entry])), prepared)
        self._open.urgent = True
        return prepared.entry.run

    def record(self, run: LoadedRun, fact: Fact, *, more_follows: bool = False) -> None:
        """Apply a fact to the run, and add it to the open commit. Raises `Unstorable`, and changes nothing.

        `more_follows` says that another fact of this run is on its way, so this one can wait for it. The
        prompts of the run's model calls since its last fact go along.
        """
        state = run.state
        prepared = self.runs.prepare(state.id, state.seq, self.clock.now(), fact, run.activation_id)
        if run.activation is not None and run.activation.prompts.waiting:
            self._open.statements += run.activation.prompts.writes(state, self.runs.redactor)
        self._open.urgent |= not _recovery_can_redo(state, fact)
        self._open.due |= not more_follows
        agent = state.accepted.agent
        state.apply(prepared.entry)
        self._add(run, prepared)
        if state.accepted.agent != agent:
            self.also(handed_to(state.id, state.accepted.agent))
        if state.marks != run.stored_marks:
            run.stored_marks = state.marks
            self.also(marking(state.id, state.marks))
        if state.waiting is not None:
            self.latest_wait_at = max(self.latest_wait_at, state.last_at)

    def also(self, *statements: Statement) -> None:
        """Add other writes to the open commit. They follow its facts."""
        self._open.statements += statements
        self._open.due = True

    def after_commit(self, message: ActorMessage) -> None:
        """Send `message` once all that has been recorded so far is on disk, and never if that fails."""
        self._open.follow_ups.append(message)
        self._open.urgent = True

    def reply_after_commit(self, command: Command) -> None:
        """Resolve the command's `reply` once all that has been recorded so far is on disk."""
        self._open.commands.append(command)
        self._open.urgent = True

    def commit_soon(self) -> None:
        """Commit at once if that is urgent or someone is watching. Otherwise linger, to share a sync."""
        commit = self._open
        if commit.urgent or (commit.due and self.feed.watched):
            self.commit()
        elif commit.due and self._linger is None:
            self._linger = self.mailboxes.send_later(self.realtime, _LINGER_SECONDS, Flush())

    def commit(self) -> Future[None] | None:
        """Hand the open commit to the journal, without waiting for the disk. None if it is empty."""
        commit = self._open
        if not (commit.rows or commit.urgent or commit.due):
            return None
        self._open = _Commit()
        if self._linger is not None:
            self._linger.cancel()
            self._linger = None
        inactive = tuple((run, run.state.seq) for run in commit.runs.values() if run.activation is None)
        if inactive:
            commit.follow_ups.append(Evict(inactive))
        statements = appending(commit.rows) + commit.contents + commit.statements
        return self.store.write(*statements, then=partial(self._on_written, commit))

    def evict(self, message: Evict) -> None:
        """Drop the runs from memory, except those that have recorded more since."""
        for run, seq in message.runs:
            if run.state.seq == seq:
                self.forget(run)

    def forget(self, run: LoadedRun) -> None:
        """Drop a run from memory. That may make room for another, so the Supervisor is told to look."""
        if self.loaded.get(run.state.id) is run:
            del self.loaded[run.state.id]
            self.mailboxes.look_for_runs()

    def _add(self, run: LoadedRun, prepared: Prepared) -> None:
        commit = self._open
        self.loaded[run.state.id] = commit.runs[run.state.id] = run
        commit.entries.append(prepared.entry)
        commit.rows.append(prepared.row)
        commit.contents += prepared.contents

    def _on_written(self, commit: _Commit, write: Future[None]) -> None:
        """Tell everyone who waits for a commit how it went. This runs on the store's thread."""
        error = write.exception()
        if isinstance(error, Violation):
            runs = tuple(commit.runs.values())
            self.mailboxes.send(Refused(runs, tuple(commit.entries), tuple(commit.commands), str(error)))
            return
        if error is None:
            self.feed.publish(commit.entries)
            for message in commit.follow_ups:
                self.mailboxes.send(message)
            for entry in commit.entries:
                # A finished run's state no longer changes, so this thread may read it.
                if isinstance(entry.fact, Finished):
                    self.feed.conclude(commit.runs[entry.run].state)
        for command in commit.commands:
            if error is None:
                command.reply.set_result(None)
            else:
                command.reply.set_exception(error)


def _recovery_can_redo(state: RunState, fact: Fact) -> bool:
    """True if losing the fact would only mean asking the model, or calling a read-only tool, again."""
    if isinstance(fact, Observed):
        return state.calls[fact.index].claim is None
    return isinstance(fact, Spent | Decided)
