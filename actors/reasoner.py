"""The Reasoner: gets a decision, validates it, and passes it through the gates."""

from collections.abc import Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from vagus.actors import planning, prompt
from vagus.actors.base import Effect, Stage
from vagus.actors.messages import REASONER, Check, Fault, Letter, React, Reason, Replied, Report, RunLetter
from vagus.actors.reflexes import reflex_job
from vagus.actors.review import review
from vagus.conversation import BudgetSpent, Reply, Request, ToolCall, UserMessage
from vagus.errors import describe
from vagus.events import Decided, Fact, Finished, Limited, Review, Reviewed, Unusable
from vagus.runs import failure, success
from vagus.workers import Job


class Reasoner(Stage):
    name = REASONER

    def handle(self, letter: Letter) -> Iterator[Effect]:
        match letter:
            case Reason():
                yield self.start_job(self._ask_model(letter), letter.ticket)
            case Replied():
                yield Report(letter.ticket, self._interpret(letter), letter.context)
            case React():
                yield self.start_job(self._ask_reflex(letter), letter.ticket)
            case Check():
                yield Report(letter.ticket, Reviewed(reviews=self._review(letter, letter.calls)))

    def _ask_model(self, letter: Reason) -> Job:
        services, ticket, context, closing = self.services, letter.ticket, letter.context, letter.closing
        messages, tools = context.messages, services.registry.kit.toolset(ticket.tools).specs
        if closing is not None:
            messages, tools = (*messages, UserMessage(text=prompt.closing(closing))), ()
        elif ticket.strategy == "plan" and tools:
            tools = (planning.plan_tool(tools),)

        def on_text(text: str) -> None:
            services.feed.text(ticket.run, services.clock.now(), services.redactor.text(text))

        def done(job: Job) -> None:
            if closing is not None:
                services.post.send(Report(ticket, _close(closing, job.value)))
            elif job.error is not None:
                reason = "budget" if isinstance(job.error, BudgetSpent) else "model_error"
                failed = Finished(stop_reason=reason, result=failure(describe(job.error)))
                services.post.send(Report(ticket, failed))
            else:
                services.post.send(Replied(ticket, letter.signal, context, job.value))

        request = Request(context.instructions, messages, tools, context.task_index)
        return Job(
            partial(services.gateway.complete, request, ticket.meter, on_text, ticket.model),
            done,
            on_loop=True,
        )

    def _ask_reflex(self, letter: React) -> Job:
        """The first reflex that returns something decides."""
        send, ticket = self.services.post.send, letter.ticket
        first, *others = letter.reflexes

        def on_fact(fact: Fact | None) -> None:
            if fact is None and others:
                send(replace(letter, reflexes=tuple(others)))
            else:
                send(Report(ticket, fact or letter.otherwise or Finished(stop_reason="stasis")))

        timeout = self.services.settings.tool_timeout
        return reflex_job(first, letter.signal, timeout, on_fact, lambda error: send(Fault(ticket, error)))

    def _interpret(self, letter: Replied) -> Fact:
        message = letter.reply.message
        if letter.reply.problem is not None:
            return Unusable(problem=letter.reply.problem)
        if not message.calls:
            if not message.text.strip():
                return Unusable(problem="The reply was empty.")
            return Finished(stop_reason="answered", result=success(message.text), echo=message.echo)
        if letter.ticket.strategy != "plan":
            return Decided(
                origin="model", message=message, reviews=self._review(letter, enumerate(message.calls))
            )
        try:
            tools = self.services.registry.kit.toolset(letter.ticket.tools).tools
            return Decided(origin="plan", message=planning.read_plan(message, tools))
        except planning.BadPlan as error:
            return Unusable(problem=str(error))

    def _review(self, letter: RunLetter, calls: Iterable[tuple[int, ToolCall]]) -> tuple[Review, ...]:
        kit = self.services.registry.kit
        tools = kit.toolset(letter.ticket.tools).tools
        return tuple(review(index, call, letter.signal, tools, kit.gates) for index, call in calls)


def _close(closing: Limited, reply: Reply | None) -> Finished:
    text = reply.message.text.strip() if reply is not None and reply.problem is None else ""
    return Finished(stop_reason=closing.stop_reason, result=success(text) if text else failure(closing.error))
