"""The Reasoner: gets a decision from a reflex or the model, validates it, and passes it through the gates.

It never waits for a decision. It starts a task, and the task's result comes back as another message.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from vagus.actors import checking, deciding
from vagus.actors.base import Effect, RunMeter, RunTask, SupervisedActor
from vagus.actors.messages import (
    REASONER,
    ActorMessage,
    Advance,
    CheckAnswer,
    CheckResult,
    CheckSignal,
    Fault,
    GateRaised,
    React,
    Reason,
    Replied,
    Report,
    ReviewCalls,
    RunMessage,
)
from vagus.actors.running_checks import RunningCheck, RunningChecks
from vagus.config.live import LiveSettings
from vagus.conversation import BudgetSpent, ModelError, Reply, Request
from vagus.errors import Unavailable, describe
from vagus.extensions.reflex_task import reflex_task
from vagus.extensions.registry import Registry, RegistrySnapshot
from vagus.journal.feed import Feed
from vagus.journal.store import Store
from vagus.models.gateway import Gateway, Outdated
from vagus.redaction import Redactor
from vagus.run.facts import Fact, Finished
from vagus.run.results import failure
from vagus.workers import Task, TimedOut, Workers
from vagus.workers.steps import Steps, StepsTask, at_once

_RETRY_SECONDS = 1


@dataclass(eq=False, kw_only=True)
class Reasoner(SupervisedActor):
    """Reports each decision to the Supervisor. A gate that raises crashes it."""

    name = REASONER

    settings: LiveSettings
    workers: Workers
    registry: Registry
    gateway: Gateway
    feed: Feed
    store: Store
    checks: RunningChecks

    def handle(self, message: ActorMessage) -> Sequence[Effect]:
        snapshot = self.registry.snapshot  # read once, so that a reload cannot come between two calls
        match message:
            case Reason():
                return [self._ask_model(message).start]
            case Replied():
                return [self._read_reply(message, snapshot)]
            case React():
                return [self._ask_reflex(message).start]
            case ReviewCalls():
                return [self._review(message, snapshot, checking.review_again(message, snapshot))]
            case CheckSignal():
                return [self._in_a_task(message, checking.check_signal(message, snapshot))]
            case CheckResult():
                return [self._in_a_task(message, checking.check_result(message, snapshot))]
            case CheckAnswer():
                return [self._in_a_task(message, checking.check_answer(message, snapshot, self.settings))]
            case GateRaised():
                raise message.error
        raise TypeError(f"the Reasoner cannot handle a {type(message).__name__}")

    def _ask_model(self, message: Reason) -> Task:
        activation, snapshot = message.activation, self.registry.snapshot
        request = deciding.request_for(message, snapshot, self.settings)
        is_typed = self.settings.output_schema(activation.accepted) is not None
        is_checked = is_typed or "answer" in snapshot.gates_on
        return _ModelCall(
            workers=self.workers,
            scope=activation.scope,
            on_loop=True,
            mailboxes=self.mailboxes,
            gateway=self.gateway,
            settings=self.settings,
            message=message,
            request=request,
            feed=self.feed,
            redactor=self.redactor,
            streams=not is_checked,
        )

    def _ask_reflex(self, message: React) -> Task:
        """A task that asks the first reflex. If that returns nothing, the others come round again."""
        first, *others = message.reflexes

        def on_fact(fact: Fact | None) -> None:
            if fact is None and others:
                self.mailboxes.send(replace(message, reflexes=tuple(others)))
            else:
                self.mailboxes.send(
                    message.report(fact or message.otherwise or Finished(stop_reason="stasis"))
                )

        def on_error(error: str) -> None:
            self.mailboxes.send(Fault(message.activation, message.signal, error))

        scope, timeout = message.activation.scope, self.settings.tool_timeout
        return reflex_task(self.workers, scope, timeout, first, message.signal, on_fact, on_error)

    def _read_reply(self, message: Replied, snapshot: RegistrySnapshot) -> Effect:
        """Report the model's reply. Calls are read as meant and reviewed first, unless they are a plan's."""
        fact = deciding.unreviewed_fact(message, snapshot)
        if fact is not None:
            return message.report(fact, message.context)
        return self._review(message, snapshot, checking.review_reply(message, snapshot))

    def _review(self, message: RunMessage, snapshot: RegistrySnapshot, steps: Steps[Report]) -> Effect:
        """Review calls: at once if only built-in gates can see them, and otherwise as a task."""
        if snapshot.has_users_gates or "answer" in snapshot.gates_on:
            return self._in_a_task(message, steps)
        return at_once(steps)

    def _in_a_task(self, message: RunMessage, steps: Steps[Report]) -> Effect:
        """Send what `steps` gives. They run users' code, so a slow gate delays only this run."""
        send, timeout = self.mailboxes.send, self.settings.actor_timeout
        check = RunningCheck(message)

        def then(report: Report, error: BaseException | None) -> None:
            if not self.checks.end(check):
                return
            if error is None:
                send(report)
            elif isinstance(error, Unavailable | TimedOut) and self.store.write_error:
                # The gate may have needed the journal, and an outage is no fault of the run's.
                self.mailboxes.send_later(self.workers.realtime, _RETRY_SECONDS, message)
            elif isinstance(error, TimedOut):
                hung = f"A gate hung for over {timeout:g} s (VAGUS_ACTOR_TIMEOUT)."
                send(Fault(message.activation, message.signal, hung))
            else:
                send(GateRaised(message.activation, message.signal, error))

        task = StepsTask(
            workers=self.workers,
            scope=message.activation.scope,
            pool=self.workers.gate_threads,
            users_code="a gate",
            timeout=timeout,
            in_real_time=True,
            steps=steps,
            then=then,
        )

        def start() -> None:
            self.checks.begin(check)
            task.start()

        return start


class _ModelCall(RunTask, kw_only=True):
    """Asks the model, on the host's loop.

    A reply goes back to the Reasoner's mailbox, whichever actor has it by then. A failure, or the reply to a
    request for a closing summary, goes straight to the Supervisor as the run's outcome.
    """

    message: Reason
    gateway: Gateway
    settings: LiveSettings
    request: Request
    feed: Feed
    redactor: Redactor
    streams: bool
    """False if the answer must be checked before anyone sees it."""

    async def work(self) -> Reply:
        activation = self.message.activation
        meter = RunMeter(self.message, self.mailboxes, reply_is_reported=True, on_charge=self._end_text)
        try:
            return await self.gateway.complete(
                self.request,
                meter,
                self._show,
                activation.model,
                activation.survey,
                self._is_outdated,
                activation.scope.lane,
            )
        finally:
            self._end_text()

    def _show(self, text: str) -> None:
        """Pass a piece of the reply to whoever watches the run."""
        if self.streams:
            self.feed.text(self.message.activation.run, self.workers.clock.now(), self.redactor.text(text))

    def _end_text(self) -> None:
        self.feed.end_text(self.message.activation.run)

    def _is_outdated(self) -> bool:
        return self.message.activation.is_outdated(self.settings)

    def done(self, value: Reply, error: BaseException | None) -> None:
        message, send = self.message, self.mailboxes.send
        if isinstance(error, Outdated):
            send(Advance(message.activation, message.signal))
        elif message.closing is not None:
            send(message.report(deciding.closed(message.closing, value if error is None else None)))
        elif error is None:
            send(Replied(message.activation, message.signal, message.context, value))
        else:
            stop_reason = "budget" if isinstance(error, BudgetSpent) else "model_error"
            refusals = error.refusals if isinstance(error, ModelError) else ()
            send(message.report(Finished(stop_reason, failure(describe(error)), refusals=refusals)))
