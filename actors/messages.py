"""What the actors tell each other. Each kind of message names its addressee in `to`.

One step of a run is these messages, in order:

    Supervisor --Perceive--> Perceiver --Reason--> Reasoner     which starts the model call
    model call --Charge--> Supervisor, and --Replied--> Reasoner
    Reasoner --Report(Decided)--> Supervisor --Perform--> Actor     which starts the tools
    each tool --Report(Observed)--> Supervisor

A signal, a result or an answer that has gates goes from the Supervisor to the Reasoner as `CheckSignal`,
`CheckResult` or `CheckAnswer`, and comes back as `Checked`.

Messages are plain data. Those that the Supervisor sends only to itself are beside the code that sends them.
"""

from concurrent.futures import Future
from typing import Any, ClassVar, Protocol

from msgspec import Struct, field
from typing_extensions import dataclass_transform

from vagus.actors.open_attempt import OpenAttempt
from vagus.config.live import LiveSettings
from vagus.conversation import ModelSettings, Reply, ToolCall, Usage
from vagus.extensions.deps import RunDeps
from vagus.extensions.reflexes import Reflex
from vagus.journal.prompts import PromptRecorder
from vagus.models.survey import Survey
from vagus.run.actions import HostAction
from vagus.run.facts import Accepted, Fact, Finished, Limited, Observed, Review, Spent
from vagus.run.rulings import ApprovalScope
from vagus.run.signals import Signal
from vagus.run.stop_reasons import INTERRUPTED
from vagus.run.transcript import Context, Turn
from vagus.values import Json
from vagus.workers import Scope

SUPERVISOR = "supervisor"
PERCEIVER = "perceiver"
REASONER = "reasoner"
ACTOR = "actor"
HEARTBEAT = "heartbeat"


@dataclass_transform(frozen_default=True)
class ActorMessage(Struct, frozen=True, eq=False):
    """The base of every message."""

    to: ClassVar[str]

    def is_stale(self) -> bool:
        """True if the message no longer matters, and should be dropped unread."""
        return False


class Budget(Protocol):
    """The spending ceilings that apply to one run. Safe to call from any thread."""

    def check(self, unbilled: Usage | None = None) -> None:
        """Raise `BudgetSpent` at a ceiling. `unbilled` is what a reply that is still arriving has used."""

    def add(self, usage: Usage) -> None:
        """Count `usage` toward the ceilings at once, ahead of the journal."""


class Activation(Struct, frozen=True, eq=False):
    """One stretch of work on a run: from its `Began` until it ends, waits, or the host stops.

    A run that waits and goes on gets a new activation, so a late message from the old one can be told apart.
    After a fault it gets one too, with a new scope and the same id.
    """

    run: str
    accepted: Accepted
    scope: Scope
    """Holds the run's model and tool calls. It is cancelled when the activation is over."""
    budget: Budget
    model: str | None
    """The signal's or the named agent's own model, or None for the host's."""
    tools: tuple[str, ...] | None
    """Patterns for the tools that the agent may use, or None for all."""
    strategy: str
    id: str
    """What the journal calls its attempt. In a fleet, it fences the writes that are made for the run."""
    model_settings: ModelSettings
    """Those of the run's agent and signal. The gateway adds the host's."""
    revision: int
    """That of the settings from which it was made."""
    deps: RunDeps = field(default_factory=RunDeps)
    asking: OpenAttempt = field(default_factory=OpenAttempt)
    prompts: PromptRecorder = field(default_factory=PromptRecorder)
    survey: Survey = field(default_factory=Survey)

    def is_outdated(self, settings: LiveSettings) -> bool:
        return self.revision != settings.revision


class RunMessage(ActorMessage):
    """A message about an active run. It carries the signal that the run is reacting to."""

    activation: Activation
    signal: Signal

    def is_stale(self) -> bool:
        return self.activation.scope.cancelled

    def stimulus(self) -> Signal:
        """The signal that started the run, as it was accepted."""
        accepted = self.activation.accepted
        first = {"sensor": accepted.sensor, "payload": accepted.payload, "depth": accepted.depth}
        return self.signal.model_copy(update=first)

    def report(self, fact: Fact, context: Context | None = None) -> "Report":
        """The message that tells the Supervisor what came of this one."""
        return Report(self.activation, self.signal, fact, context)


# Round the ring


class Perceive(RunMessage):
    """Turn the signal into something to decide on."""

    to = PERCEIVER
    reflex_prompt: str | None
    """What a reflex made of the run's stimulus, if one put it in its own words."""
    turns: tuple[Turn, ...]
    context: Context | None
    """The prompt of the step before. None at an activation's first step."""
    reflexes_allowed: bool
    otherwise: Finished | None = None
    """If this is set and no reflex takes the signal, the run ends with it, and no model is asked."""
    closing: Limited | None = None
    """Set if a limit has stopped the run, and the model is only to summarise."""
    preface: str = ""
    """The host's lines that go before the stimulus."""
    advice: str = ""
    """A warning for this step alone: the run repeats itself, or is near a limit."""


class Reason(RunMessage):
    """Ask the model."""

    to = REASONER
    context: Context
    closing: Limited | None
    advice: str = ""
    turns: tuple[Turn, ...] = ()


class Replied(RunMessage):
    """The model has replied. Read the reply as a decision."""

    to = REASONER
    context: Context
    reply: Reply


class React(RunMessage):
    """Ask these reflexes in order, in place of the model, until one returns something."""

    to = REASONER
    reflexes: tuple[Reflex, ...]
    otherwise: Finished | None


class ReviewCalls(RunMessage):
    """Validate these calls and pass them through the gates. Each comes with its index in the decision."""

    to = REASONER
    calls: tuple[tuple[int, ToolCall], ...]
    origin: str
    """Who proposed them, as in `Decided`."""


class CheckSignal(RunMessage):
    """Pass the run's stimulus through the signal gates."""

    to = REASONER


class CheckResult(RunMessage):
    """Pass a call's result through the result gates, and first the signal gates if a person wrote it."""

    to = REASONER
    observed: Observed
    params: dict[str, Json]
    from_person: bool = False


class CheckAnswer(RunMessage):
    """Validate the answer in an outcome, and pass it through the answer gates."""

    to = REASONER
    outcome: Finished
    context: Context | None
    """The prompt that led to the answer, if it is the model's."""
    may_repair: bool
    closing: Limited | None
    """Set if the answer is only a summary."""


class GateRaised(RunMessage):
    """A gate raised this on a worker thread. The Reasoner raises it again, so that it counts as a crash."""

    to = REASONER
    error: BaseException


class Perform(RunMessage):
    """Run these calls side by side. A call with side effects comes alone, and its claim is on disk."""

    to = ACTOR
    step: int
    calls: tuple[tuple[str, Review], ...]
    """Each call's id and its review."""


class Report(RunMessage):
    """Record a fact, and take the run's next step."""

    to = SUPERVISOR
    fact: Fact
    context: Context | None = None
    """The prompt that led to the fact, to be built on at the next step."""


class Checked(Report):
    """A report of what the gates made of a signal, a result or an answer."""


class Charge(RunMessage):
    """Record what one attempt at a model used. It counts even if the activation is over."""

    to = SUPERVISOR
    spent: Spent
    report_follows: bool
    """True if a `Report` of the reply is on its way."""


class Suspend(RunMessage):
    """The call at `index` is for the Supervisor to finish: the run is to wait, or to send a message."""

    to = SUPERVISOR
    index: int
    reason: HostAction
    marks: tuple[str, ...] = ()
    """Those that the call's result would have had, if the tool had given one."""


class Advance(RunMessage):
    """Take the run's next step: the commit that it waited for is on disk, or a reload has come."""

    to = SUPERVISOR


class Fault(RunMessage):
    """The signal could not be handled: an actor or a gate crashed or hung on it, or a reflex raised."""

    to = SUPERVISOR
    error: str


# About the host


class Tick(ActorMessage):
    """Something may be due: run the periodic tasks."""

    to = HEARTBEAT


class LookForRuns(ActorMessage):
    """The journal may hold a run that can start or wake."""

    to = SUPERVISOR


class Died(ActorMessage):
    """An actor has crashed or been stopped."""

    to = SUPERVISOR
    name: str
    incarnation: object
    """The actor's ref. News of one that has already been replaced is ignored."""
    error: str
    in_hand: ActorMessage | None
    """The message that it was handling, if any."""


# From outside the ring


class Command(ActorMessage):
    """A request to the Supervisor. `reply` is resolved once its effect is on disk."""

    to = SUPERVISOR
    reply: Future[Any]


class Open(Command):
    """The first message: start the four actors, and recover what an earlier process left."""


class Interrupt(Command):
    """End a run and its children."""

    run: str
    why: str = INTERRUPTED


class RuleOnApproval(Command):
    """Grant or deny a held call."""

    run: str
    approval_id: str
    granted: bool
    reason: str
    scope: ApprovalScope = "call"


class AnswerQuestion(Command):
    """Answer a pending question."""

    run: str
    question_id: str
    text: str


class Postpone(Command):
    """Add the time `since` the host was paused to the deadlines of these runs' approvals and questions."""

    runs: tuple[str, ...]
    since: float


class Restart(Command):
    """Replace one of the four actors, charging no run for it."""

    name: str


class AskIfIdle(Command):
    """Start whatever can start, commit, and reply at once: True if no run can move until time passes."""


class Ping(Command):
    """Do nothing, and reply at once. It shows that the Supervisor is reading its mailbox."""


class Drain(Command):
    """Start nothing more, and reply when no tool is running."""


class Halt(Command):
    """Leave every unfinished run in the journal, and stop the four actors."""
