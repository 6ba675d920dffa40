"""Moving active runs along: record what was reported, ask `next_step` what is next, and start it.

An active run always has something coming: a message at an actor, a task, a commit or a timer. Each of those
ends in a message to the driver. Everything here runs on the Supervisor's thread.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from logging import INFO
from typing import assert_never

from msgspec.structs import replace

from vagus.actors.base import signal_logger
from vagus.actors.mailboxes import Mailboxes
from vagus.actors.messages import (
    SUPERVISOR,
    Activation,
    Advance,
    Charge,
    Checked,
    Fault,
    Perceive,
    Perform,
    Report,
    ReviewCalls,
    RunMessage,
    Suspend,
    Tick,
)
from vagus.clock import Clock, Deadline
from vagus.config.live import LiveSettings
from vagus.conversation import ModelError
from vagus.errors import Unavailable
from vagus.ids import new_id
from vagus.journal import history, spending
from vagus.journal.fact_rows import Unstorable
from vagus.journal.inbox import InboxLog
from vagus.journal.listing import late_spending
from vagus.journal.pauses import PauseSwitch
from vagus.journal.retries import taking_over
from vagus.journal.store import Statement, Store
from vagus.logs import get_logger, wanted
from vagus.memory.compaction import SUMMARY_HEADING
from vagus.memory.notebook import Notebook
from vagus.models.choices import ModelChoices
from vagus.run import preface, waits
from vagus.run.actions import AskPerson, Delegate, Handoff, Send, Sleep
from vagus.run.facts import (
    Began,
    Delegated,
    Fact,
    Faulted,
    Finished,
    Held,
    Marked,
    Observed,
    Paused,
    Postponed,
    Sent,
    Slept,
    Spent,
    Wait,
)
from vagus.run.marks import Marks, joined
from vagus.run.results import failure, success
from vagus.run.signals import Signal
from vagus.run.state import RunState
from vagus.run.stop_reasons import STOPPED_WITH_PARENT
from vagus.run.transcript import Context
from vagus.run.views import as_exchange
from vagus.supervisor import faults, retried_children
from vagus.supervisor.agents import Agents
from vagus.supervisor.budget import Ledger
from vagus.supervisor.gate_points import GatePoints
from vagus.supervisor.limits import out_of_time
from vagus.supervisor.next_step import Act, AskGates, ResumeChildren, Think, next_step
from vagus.supervisor.run_writer import LoadedRun, RunWriter
from vagus.supervisor.wait_ends import WaitEnds
from vagus.text import truncate
from vagus.values import Json
from vagus.workers import Scope

CommitHook = Callable[[RunState], Iterable[Statement]]
"""Gives the writes that must commit together with a run's outcome, a wait, or a message to the person.

It is called for every run, on the Supervisor's thread, so it must be quick, and must not read the journal. If
it raises, that is logged.
"""

_RETRY_SECONDS = 1
_PAUSED_SLACK_SECONDS = 60
"""A time limit that is reached in a pause is put off by at least this, so that its timer does not spin."""
_LEAST_ROOM = 10
"""However small the queue, it has room for one whole delegation."""
_READ_THE_JOURNAL = ("read_result",)
"""Read-only tools that must find all of their run's earlier facts on disk."""


class PauseOver(RunMessage):
    """The pause between two polls is over: start the calls."""

    to = SUPERVISOR


class TimeUp(RunMessage):
    """The run has been active for `run_timeout` seconds in all."""

    to = SUPERVISOR


@dataclass(eq=False, kw_only=True)
class Driver:
    """Takes each run from `begin` until it ends or waits."""

    settings: LiveSettings
    clock: Clock
    mailboxes: Mailboxes
    writer: RunWriter
    store: Store
    inbox: InboxLog
    ledger: Ledger
    models: ModelChoices
    notebook: Notebook
    provider_status: Callable[[], dict[str, Json]]
    """Gives each model provider's status, to explain a run that ran out of time."""
    frozen_seconds: Callable[[], float]
    """Gives the time for which the process has been frozen, which no run is held to."""
    commit_hooks: Sequence[CommitHook]
    gates: GatePoints
    pause: PauseSwitch

    def __post_init__(self) -> None:
        self.active: dict[str, LoadedRun] = {}
        self.waits = WaitEnds(
            clock=self.clock,
            writer=self.writer,
            inbox=self.inbox,
            gates=self.gates,
            pause=self.pause,
            settings=self.settings,
        )
        self.agents = Agents(self.settings, self.models, history.History(self.store, shared=False))
        self.parked: deque[str] = deque()
        """The runs that a pause has stopped between two steps. The placement begins them again."""
        self.draining = False
        """Set when the host is stopping: results are still recorded, but nothing more starts."""

    # Starting and stopping work on a run

    def begin(self, run: LoadedRun, *, once_committed: bool = False) -> None:
        """Make the run active, and take its next step. Raises `Unavailable`, and then changes nothing.

        With `once_committed` the step waits until `Began` is on disk. Should the run kill the process, the
        next start can then see that it was active.
        """
        state, accepted = run.state, run.state.accepted
        is_new = state.status == "queued"
        if is_new and self.waits.pass_on_as_answer(run):
            return
        has_its_agent = not is_new or state.step or state.was_handed_off  # a retry stays with the one it had
        kept = None if has_its_agent else self.agents.keeper(accepted)
        accepted = replace(accepted, agent=kept.agent) if kept else accepted
        inheritance = self.waits.inheritance(state) if is_new else None
        revision = self.settings.revision  # read first, so that a reload from here on is noticed
        try:
            activation = self.agents.activation(
                state, accepted, self.ledger.budget(state.id, accepted), new_id(), revision
            )
        except ModelError as error:
            self.end(run, "model_error", str(error))
            return
        signal = self._activate(run, activation)
        began = Began(self._preface(state), patient=self.settings.spin == "patient")
        for fact in filter(None, (began, inheritance, kept)):
            self.writer.record(run, fact)
        if not is_new:
            self._mark_earlier_results(run)
        run.signal = state.signal() if kept else signal
        if is_new and accepted.retry_of:
            self.models.prepare_for_retry()
            self.writer.also(*taking_over(accepted.session, state.id, SUMMARY_HEADING))
            once_committed = True  # its first prompt must not find the old run in the history
        if once_committed:
            self.writer.after_commit(Advance(activation, signal))
        else:
            self._advance(run)

    def _preface(self, state: RunState) -> str:
        """The lines for a run that is about to begin. Empty if it has begun before, or gets none."""
        accepted, zone_is_set = state.accepted, "timezone" in self.settings.model_fields_set
        if state.status != "queued" or not (zone_is_set or preface.is_wanted(accepted)):
            return ""
        zone = self.settings.timezone_of(accepted.user)
        return preface.preface(accepted, zone, state.created_at, self.clock.now())

    def _activate(self, run: LoadedRun, activation: Activation) -> Signal:
        """Make `activation` the run's, and set its deadline. Returns the run's signal."""
        run.activation, run.activation_id, run.signal = activation, activation.id, run.state.signal()
        self.active[activation.run] = run
        limit = self.settings.run_timeout
        time_up = partial(self.mailboxes.send, TimeUp(activation, run.signal))
        run.deadline = Deadline(self.clock, limit - run.state.time_used(limit), self._lost_seconds, time_up)
        run.pause_reading = self.pause.seconds()
        return run.signal

    def _lost_seconds(self) -> float:
        """A running total of the time that counts against no run's limit. Any thread may call it."""
        return self.frozen_seconds() + self.pause.seconds() + _PAUSED_SLACK_SECONDS * self.pause.is_on

    def end(self, run: LoadedRun, stop_reason: str, error: str) -> None:
        """Cut short an unfinished run, in any state, and the runs that it has delegated to.

        They are all read first, so if the journal is `Unavailable`, none has been touched.
        """
        descendants = self._unfinished_descendants(run)
        self._cut_short(run, stop_reason, error)
        for descendant in descendants:
            self._cut_short(descendant, "interrupted", STOPPED_WITH_PARENT)

    def disown(self, run: LoadedRun) -> None:
        """Stop working on a run that another host has taken or ended. Nothing is recorded."""
        self._deactivate(run)
        self.writer.forget(run)

    def release_all(self) -> None:
        """Leave every active run in the journal, marked as stopped cleanly."""
        for run in list(self.active.values()):
            self.writer.record(run, Paused())
            self._deactivate(run)
            self.writer.commit()  # one each, so that in a fleet a refusal takes no other run with it

    def _hold_back(self, run: LoadedRun) -> bool:
        """True if the run may start no step now. In a pause it is also left in the journal, as at a stop."""
        if self.draining:
            return True
        if not self.pause.is_on:
            return False
        self.writer.record(run, Paused(by_operator=True))
        self._deactivate(run)
        self.parked.append(run.state.id)
        self.mailboxes.look_for_runs()  # in case the pause has ended just now
        return True

    def _give_back_paused_time(self, run: LoadedRun) -> None:
        """The run's timer has left a pause out already. This makes that hold after a wait or a restart."""
        reading = self.pause.seconds()
        if reading - run.pause_reading >= 1:
            self.writer.record(run, Postponed(reading - run.pause_reading))
            run.pause_reading = reading

    # Messages about active runs

    def receive(self, message: RunMessage) -> None:
        """Handle a message about a run. One from an activation that is over is dropped, unless a `Charge`."""
        run = self.active.get(message.activation.run)
        if isinstance(message, Charge):
            if run is None:
                self.record_late_spending(message.activation.run, message.spent)
            else:
                report_follows = message.report_follows and run.activation is message.activation
                self.writer.record(run, message.spent, more_follows=report_follows)
            return
        if run is None or run.activation is not message.activation:
            return
        match message:
            case Checked():
                self._on_report(run, message)
            case Report():
                if not self._send_to_gates(run, message.fact, message.context):
                    self._on_report(run, message)
            case Advance():
                self._advance(run)
            case PauseOver():
                self._advance(run, paused=True)
            case Suspend():
                self._suspend(run, message)
            case Fault():
                self._on_fault(run, message)
            case TimeUp():
                self.end(run, "timeout", self._why_out_of_time())

    def record_late_spending(self, run: str, spent: Spent) -> None:
        """Count toward the day's totals, and the run's, a model call that the run can no longer record."""
        self.writer.also(late_spending(run, spent.usage))
        for addition in spending.additions(run, spending.day_of(self.clock.now()), spent.model, spent.usage):
            self.writer.also(addition)

    def _send_to_gates(self, run: LoadedRun, fact: Fact, context: Context | None = None) -> bool:
        """True if `fact` must first pass gates. It then comes back as `Checked`."""
        check = self.gates.check_of(run, fact, context)
        if check is not None:
            if isinstance(fact, Observed):  # a gate that crashes may quote the result to the model
                self._mark(run, fact.marks)
            self.mailboxes.send(check)
        return check is not None

    def _mark(self, run: LoadedRun, marks: Marks) -> None:
        if not set(marks).issubset(run.state.marks):
            self.writer.record(run, Marked(marks))

    def _mark_earlier_results(self, run: LoadedRun) -> None:
        """An `after` rule may be newer than a result that the run already has."""
        if self.settings.watches_tools:
            self._mark(run, joined(self.settings.watched(run.state.tools_that_ran())))

    def _on_report(self, run: LoadedRun, report: Report) -> None:
        try:
            if isinstance(report.fact, Finished):
                self._finish(run, report.fact)
                return
            self.writer.record(run, report.fact)
        except Unstorable as error:  # it came from a user's own model
            self.end(run, "crashed", str(error))
            return
        run.context = report.context or run.context
        run.reports_due -= 1
        run.has_new_files |= isinstance(report.fact, Observed) and bool(report.fact.files)
        if run.reports_due:
            return
        if run.has_new_files:  # they are read from the journal as the model is called
            run.has_new_files = False
            self.writer.after_commit(Advance(report.activation, report.signal))
        else:
            self._advance(run)

    def _advance(self, run: LoadedRun, *, paused: bool = False) -> None:
        """Take the run's next step. This is the agent's loop: each report brings the run back here.

        Nothing is in flight, so it is a safe point at which a steering message can end the run. `paused` says
        that the pause before a poll is over.
        """
        state, activation = run.state, run.activation
        assert activation is not None and run.signal is not None
        run.reports_due, run.performing, run.pacing = 1, False, False
        self._give_back_paused_time(run)
        reloaded = activation.is_outdated(self.settings)
        if reloaded:
            state.outdate_reviews()
            self._mark_earlier_results(run)
        if run.signal.marks != state.marks:  # the gates must know of them, also between a plan's steps
            run.signal = state.signal()
        if check := self.gates.due(run):
            if not self._hold_back(run):
                self.mailboxes.send(check)
            return
        try:
            superseded = self.inbox.is_superseded(state.id)
        except Unavailable:
            self.mailboxes.send_later(self.writer.realtime, _RETRY_SECONDS, Advance(activation, run.signal))
            return
        while True:
            match step := next_step(state, self.settings, self.clock.now(), superseded=superseded):
                case Finished():
                    if not self._send_to_gates(run, step):
                        self._finish(run, step)
                case Held():
                    self._start_wait(run, step)
                    _log(state, "waiting for approval", tool=step.tool, approval=step.id)
                case Fact():
                    self.writer.record(run, step)
                    continue
                case _ if self._hold_back(run):
                    pass
                case _ if reloaded:
                    self._renew(run, activation)
                case Think() if activation.accepted != state.accepted:
                    self._renew(run, activation)
                case Think():
                    run.signal = state.signal()
                    reflexes_allowed = not (state.asked or state.closing)
                    self.mailboxes.send(
                        Perceive(
                            activation,
                            run.signal,
                            state.reflex_prompt,
                            state.turns,
                            run.context,
                            reflexes_allowed,
                            step.otherwise,
                            state.closing,
                            state.preface,
                            step.advice,
                        )
                    )
                case AskGates():
                    self.mailboxes.send(ReviewCalls(activation, run.signal, step.calls, step.origin))
                case ResumeChildren():
                    self._resume_children(run, step.index)
                case Act() if step.delay and not paused:
                    # The pause comes before the claim, so that a stop meanwhile leaves nothing in doubt.
                    run.pacing = True
                    self.mailboxes.send_later(self.clock, step.delay, PauseOver(activation, run.signal))
                case Act():
                    self._act(run, step)
            return

    def _renew(self, run: LoadedRun, old: Activation) -> None:
        """Go on after a handoff, a reload or a change to the caller's history, with a prompt built anew."""
        budget, revision = old.budget, self.settings.revision
        try:
            if old.revision != revision:
                budget = self.ledger.budget(old.run, run.state.accepted)
            new = self.agents.activation(run.state, run.state.accepted, budget, old.id, revision)
        except Unavailable:
            assert run.signal is not None
            self.mailboxes.send_later(self.writer.realtime, _RETRY_SECONDS, Advance(old, run.signal))
            return
        except ModelError as error:
            self.end(run, "model_error", str(error))
            return
        self._deactivate(run)
        self._activate(run, replace(new, deps=old.deps))
        self._advance(run)

    def _act(self, run: LoadedRun, act: Act) -> None:
        """Send calls to the Actor. A side effect is sent only once its claim is on disk."""
        assert run.activation is not None and run.signal is not None
        run.reports_due, run.performing = len(act.calls), True
        if act.claim is not None:
            self.writer.record(run, act.claim)
        perform = Perform(run.activation, run.signal, run.state.step, act.calls)
        needs_commit = any(
            review.effect != "none" or review.tool in _READ_THE_JOURNAL for _, review in act.calls
        )
        # While the journal cannot be written even reads wait, or memory would run ever further ahead of it.
        if needs_commit or self.store.write_error:
            self.writer.after_commit(perform)
        else:
            self.mailboxes.send(perform)

    def _suspend(self, run: LoadedRun, message: Suspend) -> None:
        self._mark(run, message.marks)
        match message.reason:
            case Sleep(seconds):
                until = self.clock.now() + min(seconds, self.settings.max_wait)
                self._start_wait(run, Slept(message.index, until))
            case Delegate(tasks):
                self._delegate(run, message, tasks)
            case AskPerson() as asked:
                self.inbox.in_use, until = True, self.clock.now() + self.settings.approval_timeout
                self._start_wait(run, waits.question(run.state, message.index, asked, until))
            case Send(text, files):
                self.writer.record(run, Sent(message.index, text, files))
                self._run_commit_hooks(run.state)
                sent = run.state.calls[message.index].answer(success("Sent."), self.waits.limit)
                self._on_report(run, message.report(replace(sent, seconds=0.0)))
            case Handoff(agent):
                handoff, observed = self.agents.hand_off(run.state, message.index, agent)
                if handoff:
                    self.writer.record(run, handoff)
                self._on_report(run, message.report(observed))
            case other:
                assert_never(other)

    def _delegate(self, run: LoadedRun, message: Suspend, tasks: Sequence[tuple[str, str]]) -> None:
        """Queue a child for each task, and wait for them. If the queue has no room, the model is told."""
        try:
            queued = self.writer.count_queued()
        except Unavailable:
            self.mailboxes.send_later(self.clock, _RETRY_SECONDS, message)
            return
        if queued + len(tasks) > max(self.settings.max_queued, _LEAST_ROOM):
            full = f"Nothing was delegated: the queue is full ({queued:,} runs). Do the work yourself."
            refusal = run.state.calls[message.index].answer(
                failure(full), self.settings.max_observation_chars
            )
            self._on_report(run, message.report(refusal))
            return
        children = [waits.child_of(run.state, agent, task, f"child:{new_id()}") for agent, task in tasks]
        self._start_wait(run, Delegated(message.index, children=tuple(map(self.writer.create, children))))

    def _resume_children(self, run: LoadedRun, index: int) -> None:
        assert run.activation is not None and run.signal is not None
        try:
            wait = retried_children.resume(self.writer, run.state, index)
        except Unavailable:
            self.mailboxes.send_later(
                self.writer.realtime, _RETRY_SECONDS, Advance(run.activation, run.signal)
            )
        else:
            self._start_wait(run, wait)

    def _on_fault(self, run: LoadedRun, fault: Fault) -> None:
        """Tell the agent that its signal could not be handled, or else end the run."""
        state = run.state
        sensor, depth = state.sensor, state.depth
        error = truncate(fault.error, self.settings.max_observation_chars)
        retracted: tuple[str, ...] = ()
        if faults.rolls_back_notes(sensor):
            try:
                retracted, retraction = self.notebook.rollback(state.id)
            except Unavailable:
                self.mailboxes.send_later(self.clock, _RETRY_SECONDS, fault)
                return
            self.writer.also(retraction)
        if state.closing is not None:
            self.end(run, state.closing.stop_reason, state.closing.error)
        elif not faults.may_recover(sensor, depth):
            self.end(run, "crashed", error)
        else:
            self._abandon_calls(run, "An actor crashed.")
            self.writer.record(run, Faulted(error=error, retracted=retracted, depth=depth + 1))
            # A new activation disowns any call that is still running. Its prompt is built anew, and only
            # after the commit, so that it holds no retracted note.
            activation = replace(fault.activation, scope=Scope(state.accepted.lane))
            self._deactivate(run)
            self.writer.after_commit(Advance(activation, self._activate(run, activation)))

    def _why_out_of_time(self) -> str:
        error = out_of_time(self.settings)
        for name, provider in self.provider_status().items():
            if provider["last_error"]:
                error += f" The last error from {name}: {provider['last_error']}"
        return error

    # The end of an activation

    def _start_wait(self, run: LoadedRun, wait: Wait) -> None:
        """Record the wait, in one commit with whatever the hooks add, such as a request for approval."""
        self.writer.record(run, wait)
        self._deactivate(run)
        self._run_commit_hooks(run.state)

    def _finish(self, run: LoadedRun, outcome: Finished) -> None:
        """Record the outcome, in one commit with the session's history and whatever the hooks add."""
        state, accepted = run.state, run.state.accepted
        began, context = state.status != "queued", run.context
        withheld = self.gates.withholding(state)
        if withheld:
            self.writer.record(run, withheld)
        self.writer.record(run, outcome)
        self._deactivate(run)
        if began and not (accepted.fresh or state.unreadable or withheld):
            exchange = as_exchange(state, self.settings.max_observation_chars, context)
            self.writer.also(history.extension(accepted.session, state.id, exchange))
            if state.was_handed_off:
                self.writer.also(history.keeping(accepted.session, state.id, accepted.agent))
        self._run_commit_hooks(state)
        _log(state, "run finished", stop_reason=outcome.stop_reason, tokens=state.usage.tokens)

    def _cut_short(self, run: LoadedRun, stop_reason: str, error: str) -> None:
        spent = run.activation.asking.settle() if run.activation else None
        if spent is not None and run.activation is not None:
            run.activation.budget.add(spent.usage)
            self.writer.record(run, spent)
        if not run.state.unreadable:
            self._abandon_calls(run, error)
        self._finish(run, Finished(stop_reason=stop_reason, result=failure(error)))

    def _abandon_calls(self, run: LoadedRun, why: str) -> None:
        for fact in faults.abandon_calls(run.state, why, self.settings.max_observation_chars):
            self.writer.record(run, fact)

    def _unfinished_descendants(self, run: LoadedRun) -> list[LoadedRun]:
        if not isinstance(run.state.waiting, Delegated):
            return []
        children = [
            child for child in self.writer.load(run.state.waiting.children) if not child.state.outcome
        ]
        return [each for child in children for each in (child, *self._unfinished_descendants(child))]

    def _deactivate(self, run: LoadedRun) -> None:
        """Cancel the run's tasks and its deadline. Its messages that are still under way become stale."""
        if run.activation is not None and run.deadline is not None:
            run.activation.scope.cancel()
            run.deadline.cancel()
            del self.active[run.state.id]
        run.activation = run.activation_id = run.context = run.signal = run.deadline = None
        run.pacing = False

    def _run_commit_hooks(self, state: RunState) -> None:
        statements: list[Statement] = []
        for hook in self.commit_hooks:
            try:
                statements.extend(hook(state))  # what it gave before it raised is kept
            except Exception:
                get_logger(run=state.id).exception("a run could not be reported")
        if statements:
            self.writer.also(*statements)
            self.writer.after_commit(Tick())  # there is a message to send, or a job that may fire again


def _log(state: RunState, event: str, **fields: object) -> None:
    if wanted(INFO):
        signal_logger(SUPERVISOR, state.signal()).info(event, **fields)
