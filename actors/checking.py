"""The Reasoner's work with gates, as steps that end in a report. See `vagus/workers/steps.py`."""

from msgspec.structs import replace

from vagus.actors.messages import (
    CheckAnswer,
    Checked,
    CheckResult,
    CheckSignal,
    Replied,
    Report,
    ReviewCalls,
    RunMessage,
)
from vagus.config.settings import Settings
from vagus.conversation import AssistantMessage, ToolCall
from vagus.extensions.registry import RegistrySnapshot
from vagus.gates import points
from vagus.gates.meant import as_meant
from vagus.gates.review import review
from vagus.gates.speech import check_speech
from vagus.output import Output
from vagus.run.actions import Refuse
from vagus.run.facts import Decided, Fact, Finished, Review, Reviewed, SentBack
from vagus.run.results import failure, result_text
from vagus.run.signals import USER_INPUT
from vagus.run.transcript import Context
from vagus.workers.steps import Steps


def review_reply(message: Replied, snapshot: RegistrySnapshot) -> Steps[Report]:
    """Review the calls that a model has just proposed.

    If an answer gate refuses what one of them would say to the person, the whole reply is sent back. So the
    refused words are never stored.
    """
    said, activation = message.reply.message, message.activation
    tools = snapshot.toolset(activation.tools, activation.accepted).tools
    calls = [as_meant(call, tools, snapshot.tool_names) for call in said.calls]
    if answer_gates := snapshot.gates_on.get("answer"):
        for index, call in enumerate(calls):
            checked = yield from check_speech(call, message.stimulus(), tools, answer_gates)
            if isinstance(checked, Refuse):
                why = f"{call.name} was refused, so no call in that reply ran: {checked.reason}"
                return message.report(SentBack("gate", why), message.context)
            if checked != call:
                calls[index], said = checked, replace(said, echo=None)  # an echo may repeat the call
    reviews = []
    for index, call in enumerate(calls):
        reviews.append((yield from review(index, call, message.signal, tools, snapshot)))
    decided = Decided(
        "model", replace(said, calls=tuple(calls)), tuple(reviews), unchecked=bool(answer_gates)
    )
    return message.report(decided, message.context)


def review_again(message: ReviewCalls, snapshot: RegistrySnapshot) -> Steps[Report]:
    """Review calls that are in the journal already: a plan's, a reflex's, or any after a wait."""
    activation, reviews = message.activation, []
    tools = snapshot.toolset(activation.tools, activation.accepted).tools
    # What a model's own calls say to the person was checked, and perhaps replaced, before they were stored.
    answer_gates = () if message.origin == "model" else snapshot.gates_on.get("answer", ())
    for index, call in message.calls:
        # A plan's step has only now got the results that it refers to.
        if activation.strategy == "plan" and call.name in tools:
            call = as_meant(call, tools, snapshot.tool_names)
        checked: ToolCall | Refuse = call
        if answer_gates:
            checked = yield from check_speech(call, message.stimulus(), tools, answer_gates)
        if isinstance(checked, Refuse):
            reviews.append(Review(index, "reject", call.name, {}, f"Refused: {checked.reason}"))
        else:
            reviews.append((yield from review(index, checked, message.signal, tools, snapshot)))
    return message.report(Reviewed(tuple(reviews)))


def check_signal(message: CheckSignal, snapshot: RegistrySnapshot) -> Steps[Report]:
    gates = snapshot.gates_on.get("signal", ())
    fact = yield from points.check_signal(message.stimulus(), message.activation.accepted, gates)
    return _checked(message, fact)


def check_result(message: CheckResult, snapshot: RegistrySnapshot) -> Steps[Report]:
    observed, gates = message.observed, snapshot.gates_on
    if message.from_person:
        reply = {"sensor": USER_INPUT, "payload": result_text(observed.result)}
        signal = message.signal.model_copy(update=reply)
        observed = yield from points.check_reply(observed, signal, gates.get("signal", ()))
    fact = yield from points.check_result(observed, message.params, message.signal, gates.get("result", ()))
    return _checked(message, fact)


def check_answer(message: CheckAnswer, snapshot: RegistrySnapshot, settings: Settings) -> Steps[Report]:
    """Give the outcome, or send its answer back to be repaired. If nobody can repair it, the run ends."""
    outcome, context, accepted = message.outcome, message.context, message.activation.accepted
    output = None
    if outcome.stop_reason == "answered":
        output = Output.asked_by(accepted) or settings.agents_output(accepted.agent)
    gates = snapshot.gates_on.get("answer", ())
    fact = yield from points.check_answer(outcome, message.stimulus(), output, gates)
    if isinstance(fact, Finished):
        return _checked(message, fact)
    if message.closing is not None:
        return _checked(message, replace(outcome, result=failure(message.closing.error)))
    if not message.may_repair:
        return _checked(message, fact.as_outcome())
    if context is not None and outcome.result is not None:
        # The model repairs better if it sees what it wrote. That is only in memory, for this activation.
        said = AssistantMessage(result_text(outcome.result), echo=outcome.echo, refusals=outcome.refusals)
        context = replace(context, messages=(*context.messages, said))
    return _checked(message, fact, context)


def _checked(message: RunMessage, fact: Fact, context: Context | None = None) -> Checked:
    return Checked(message.activation, message.signal, fact, context)
