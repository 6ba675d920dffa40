"""What the actors have in common: how they crash, and when their work counts."""

import queue
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from logging import DEBUG
from types import TracebackType
from typing import Any, ClassVar

import pykka
from msgspec import Struct

from vagus.actors.mailboxes import Mailboxes
from vagus.actors.messages import ActorMessage, Charge, Died, Fault, RunMessage
from vagus.conversation import Attempt, Usage
from vagus.errors import VagusError, describe
from vagus.logs import Logger, get_logger, wanted
from vagus.redaction import Redactor
from vagus.run.facts import Spent
from vagus.run.signals import Signal
from vagus.workers import Task

Effect = ActorMessage | Callable[[], object]
"""What a handler wants done: a message to send, or a function to call, such as a task's `start`."""


class Crash(VagusError):
    """Stands in for whatever an actor raised, when Pykka is told of it.

    Pykka would answer a `SystemExit` by stopping every actor in the process, and would log any secret in the
    original message.
    """


@dataclass(eq=False, kw_only=True)
class DaemonActor(pykka.ThreadingActor):
    """A Pykka actor on a daemon thread, so that a hung one cannot keep the process alive.

    A subclass declares what it uses as fields, which are passed to `start` by name.
    """

    use_daemon_thread = True
    name: ClassVar[str]

    mailboxes: Mailboxes
    redactor: Redactor

    def __post_init__(self) -> None:
        super().__init__()

    def receive(self, message: Any) -> None:
        """Handle one message, on the actor's own thread. If this raises, the actor dies."""
        raise NotImplementedError

    def died(self, error: str) -> None:
        """Called on the actor's own thread, after a crash or a stop."""
        raise NotImplementedError

    def on_receive(self, message: Any) -> None:
        try:
            self.receive(message)
        except BaseException as error:
            if not isinstance(error, VagusError):
                get_logger(actor=self.name).exception("an actor crashed")
            raise Crash(self.redactor.text(describe(error))) from None

    def on_failure(
        self,
        exception_type: type[BaseException] | None,
        exception_value: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.died(str(exception_value))

    def on_stop(self) -> None:
        self.died("it was stopped from outside the host")

    @staticmethod
    def _create_actor_inbox() -> Any:
        # With Pykka's default queue, a step in process takes 9% longer.
        return queue.SimpleQueue()


class SupervisedActor(DaemonActor):
    """One of the four actors that the Supervisor restarts.

    `handle` only describes what should happen. Its effects are carried out if it returns while this actor is
    still attached to its mailbox, and not at all if it raises, hangs or has been replaced. So an actor can be
    replaced at any moment, and nothing is left half done.
    """

    _in_hand: ActorMessage | None = None

    def handle(self, message: ActorMessage) -> Sequence[Effect]:
        """The effects that `message` should have. If this raises, the message's run is charged a fault."""
        raise NotImplementedError

    def receive(self, message: Any) -> None:
        mailbox = self.mailboxes.by_name[self.name]
        if not mailbox.take(self.actor_ref, message):
            return
        self._in_hand = message
        if wanted(DEBUG) and isinstance(message, RunMessage):
            signal_logger(self.name, message.signal).debug(type(message).__name__.lower())
        effects = [] if message.is_stale() else list(self.handle(message))
        if mailbox.settle(self.actor_ref):
            for effect in effects:
                if isinstance(effect, ActorMessage):
                    self.mailboxes.send(effect)
                else:
                    effect()
        self._in_hand = None

    def died(self, error: str) -> None:
        if self.mailboxes.by_name[self.name].actor is self.actor_ref:
            self.mailboxes.send(Died(self.name, self.actor_ref, error, self._in_hand))


class RunTask(Task, kw_only=True):
    """A task that an actor starts because of `message`. If its result cannot be handled, the run is told."""

    mailboxes: Mailboxes
    message: RunMessage

    def done_failed(self, error: BaseException) -> None:
        self.fault(f"A result could not be handled: {describe(error)}")

    def fault(self, error: str) -> None:
        self.mailboxes.send(Fault(self.message.activation, self.message.signal, error))


class RunMeter(Struct, frozen=True):
    """The `Meter` for a model call that an actor makes because of `message`. It runs on the host's loop."""

    message: RunMessage
    mailboxes: Mailboxes
    reply_is_reported: bool
    """True if a reply leads straight to a `Report`, with which its charge can share a commit."""
    on_charge: Callable[[], None] | None = None
    """Called when an attempt at a model is over, before its charge is sent."""

    def check(self, unbilled: Usage | None = None) -> None:
        self.message.activation.budget.check(unbilled)

    def expect(self, attempt: Attempt, so_far: Callable[[], Usage | None]) -> None:
        self.message.activation.asking.begin(attempt.model, so_far)
        self.message.activation.prompts.add(attempt, aside=not self.reply_is_reported)

    def charge(self, model: str, usage: Usage, *, replied: bool = False) -> None:
        """Count `usage` in memory at once, for the next call's sake, and have the Supervisor record it."""
        activation, report_follows = self.message.activation, replied and self.reply_is_reported
        if not activation.asking.end():
            return
        activation.budget.add(usage)
        if self.on_charge is not None:
            self.on_charge()
        self.mailboxes.send(Charge(activation, self.message.signal, Spent(model, usage), report_follows))


def signal_logger(actor: str, signal: Signal) -> Logger:
    """A logger whose lines name the actor, the run, its session and the signal's depth."""
    return get_logger(actor=actor, run=signal.run, session=signal.session, depth=signal.depth)
