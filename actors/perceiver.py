"""The Perceiver: turns a signal into something to decide on.

If reflexes listen to the signal's sensor, it sends the signal to them. Otherwise it puts the signal into
words for the model. At an activation's first step that is the whole prompt: instructions, the session's
history, relevant notes and the task. At later steps it only adds the results that are new. A
history that is too long, or a run that has outgrown the model's window, first has its oldest part summarised.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from vagus.actors.base import Effect, RunMeter, SupervisedActor, signal_logger
from vagus.actors.deciding import instructions_for
from vagus.actors.messages import PERCEIVER, Activation, ActorMessage, Advance, Perceive, React, Reason
from vagus.clock import Clock
from vagus.config.live import LiveSettings
from vagus.conversation import Message, Reply, Request, UserMessage
from vagus.errors import Unavailable, describe
from vagus.extensions.reflexes import Reflex
from vagus.extensions.registry import Registry
from vagus.journal.history import Exchange, History
from vagus.memory import compaction
from vagus.memory.compaction import messages_of
from vagus.memory.notebook import Notebook
from vagus.models.gateway import Gateway, Outdated
from vagus.models.window import estimate_request, estimate_tokens
from vagus.run import polls, prompts
from vagus.run.facts import Marked
from vagus.run.marks import joined
from vagus.run.transcript import Context, attached, render, task_text
from vagus.workers import FunctionTask, Task, Workers

_NOTES_IN_A_PROMPT = 3
_RETRY_SECONDS = 1
_SHORT_RUN_TOKENS = 400
"""Steps that take no more than this are not worth a summary in any window, so nothing is measured."""


@dataclass(eq=False, kw_only=True)
class Perceiver(SupervisedActor):
    """Handles `Perceive`, and sends the Reasoner `React` or `Reason`. It reads the journal on its thread."""

    name = PERCEIVER

    settings: LiveSettings
    clock: Clock
    workers: Workers
    registry: Registry
    gateway: Gateway
    history: History
    notebook: Notebook
    instructions: Callable[[], str]
    """Gives the host's standing instructions as they are now."""
    last_fired: dict[Reflex, float]
    """When each reflex with an `every` was last asked. The host owns it, so it survives a restart."""

    def handle(self, message: ActorMessage) -> Sequence[Effect]:
        assert isinstance(message, Perceive)
        if reflexes := self._due_reflexes(message):
            fired = {reflex: self.clock.now() for reflex in reflexes if reflex.every}
            return [
                partial(self.last_fired.update, fired),
                React(message.activation, message.signal, reflexes, message.otherwise),
            ]
        if message.otherwise is not None:
            return [message.report(message.otherwise)]
        if message.context is not None:
            return [self._with_new_turns(message, message.context)]
        try:
            return [self._first_prompt(message)]
        except Unavailable:  # a journal that cannot be reached is no fault of the run's
            return [partial(self.mailboxes.send_later, self.clock, _RETRY_SECONDS, message)]

    def _due_reflexes(self, message: Perceive) -> tuple[Reflex, ...]:
        """The reflexes that listen to the signal's sensor, less those that were asked too recently."""
        listening = self.registry.snapshot.reflexes.get(message.signal.sensor)
        if not (listening and message.reflexes_allowed):
            return ()
        now, last = self.clock.now(), self.last_fired
        return tuple(
            reflex for reflex in listening if reflex not in last or now - last[reflex] >= (reflex.every or 0)
        )

    def _first_prompt(self, message: Perceive) -> Effect:
        """Send the whole prompt on, or first start a summary if the session's history is too long."""
        activation, accepted = message.activation, message.activation.accepted
        marks: set[str] = set()
        opening = self._prompt_without_history(message, marks)
        has_history = not (accepted.fresh or accepted.first)
        exchanges = self.history.load(accepted.session, activation.run) if has_history else []
        if self.settings.watches_tools:
            marks |= self.settings.marks_of_history(accepted.history, messages_of(exchanges))
            marks.update(self.history.marks(accepted.session) if exchanges else ())
        if not marks.issubset(message.signal.marks):  # the run comes round again once it has them
            return message.report(Marked(joined(marks)))
        if exchanges and message.closing is None:
            budget = min(self.settings.history_tokens, self.gateway.window(activation.model) // 2)
            if cut := compaction.oldest_to_summarise(exchanges, budget):
                return self._summarise_history(
                    message, opening, exchanges[:cut], exchanges[cut:], budget
                ).start
        activation.prompts.history = compaction.since_summary(exchanges)
        return self._with_new_turns(message, _after_history(messages_of(exchanges), opening))

    def _prompt_without_history(self, message: Perceive, marks: set[str]) -> Context:
        """The instructions, any earlier messages that the caller supplied, and the stimulus in words.

        The marks of the notes that it brings in are added to `marks`.
        """
        accepted = message.activation.accepted
        instructions = instructions_for(accepted, self.settings, self.registry.snapshot, self.instructions)
        task = task_text(accepted, message.reflex_prompt)
        notes = self.notebook.of(accepted.owner).relevant(task, _NOTES_IN_A_PROMPT)
        marks.update(*(note.marks for note in notes))
        task = prompts.with_notes(task, notes)
        messages = (*accepted.history, UserMessage(task, attached(accepted.files), message.preface))
        return Context(self.redactor.text(instructions), messages, len(accepted.history), turns=0)

    def _with_new_turns(self, message: Perceive, context: Context) -> Effect:
        """Send on `context` and the turns that it does not cover yet, or first have the oldest summarised."""
        if polls.has_folded(message.turns[context.turns :]):  # an earlier poll may have left the prompt
            context = context.opening()
        new = render(message.turns[context.turns :])
        messages, tokens = (*context.messages, *new), context.step_tokens + estimate_tokens(new)
        context = Context(context.instructions, messages, context.task_index, len(message.turns), tokens)
        if tokens > _SHORT_RUN_TOKENS and message.closing is None:
            size_limit = self.gateway.size_limit(message.activation.model)
            if size_limit and self._size(message.activation, context) > size_limit:
                count = compaction.turns_to_summarise(message.turns, size_limit)
                if count:
                    return self._summarise_steps(message, context, count, size_limit).start
        return Reason(
            message.activation, message.signal, context, message.closing, message.advice, message.turns
        )

    def _size(self, activation: Activation, context: Context) -> int:
        """About how many tokens the model's next request would have."""
        tools = self.registry.snapshot.toolset(activation.tools, activation.accepted).shown(context.messages)
        opening = Request(context.instructions, context.messages[: context.task_index + 1], tools)
        return estimate_request(opening) + context.step_tokens

    def _summarise_steps(self, message: Perceive, context: Context, count: int, size_limit: int) -> Task:
        """A task that reports a summary of the run's first `count` turns. The rest are then rendered anew."""
        opening = context.opening()

        def report(text: str | None) -> None:
            summary = compaction.steps_summary(message.turns, count, text, size_limit)
            self.mailboxes.send(message.report(summary, opening))

        request = compaction.steps_request(opening.messages[-1], message.turns, count, size_limit)
        return self._summary_task(message, request, report)

    def _summarise_history(
        self,
        message: Perceive,
        opening: Context,
        old: Sequence[Exchange],
        kept: Sequence[Exchange],
        budget: int,
    ) -> Task:
        """A task that replaces the `old` exchanges by a summary, and then sends `message` round again."""
        activation = message.activation
        old = compaction.without_refused(old, kept)

        def store(text: str | None) -> None:
            summary = compaction.summary(old, text, budget)
            self.history.summarise(
                activation.accepted.session,
                old[-1].id,
                summary,
                run=activation.run,
                attempt=activation.id,
                marks=message.signal.marks,
            )
            activation.prompts.history = compaction.since_summary(kept)
            context = _after_history([*summary, *messages_of(kept)], opening)
            self.mailboxes.send(replace(message, context=context, reflexes_allowed=False))

        return self._summary_task(message, compaction.summary_request(old, budget), store)

    def _summary_task(self, message: Perceive, request: Request, then: Callable[[str | None], None]) -> Task:
        """A task that asks the run's model for a summary. `then` gets its text, or None if there is none."""
        activation = message.activation

        def summarised(reply: Reply, error: BaseException | None) -> None:
            if isinstance(error, Outdated):
                self.mailboxes.send(Advance(activation, message.signal))
                return
            if error is not None:
                signal_logger(PERCEIVER, message.signal).warning("no summary", error=describe(error))
            usable = error is None and reply.problem is None
            then(self.redactor.text(reply.message.text.strip()) if usable else None)

        # A limit that was set for answers could cut the summary off.
        request = replace(request, settings=replace(activation.model_settings, max_tokens=None))
        meter = RunMeter(message, self.mailboxes, reply_is_reported=False)
        is_outdated = partial(activation.is_outdated, self.settings)
        ask = partial(
            self.gateway.complete,
            request,
            meter,
            lambda text: None,
            activation.model,
            is_outdated=is_outdated,
            lane=activation.scope.lane,
        )
        return FunctionTask(
            workers=self.workers, scope=activation.scope, on_loop=True, function=ask, then=summarised
        )


def _after_history(history: Sequence[Message], context: Context) -> Context:
    return replace(
        context, messages=(*history, *context.messages), task_index=len(history) + context.task_index
    )
