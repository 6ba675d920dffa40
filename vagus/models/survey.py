"""What the gateway needs to know of a run's conversation, found out once for each message. It does no I/O.

Each request repeats the one before, and adds a step, so only the new messages are looked at. What is known
holds only while the conversation still starts with equal messages. So nothing has to say when a prompt was
summarised, or its polls were folded. This saves 9% of the CPU of a run of 210 steps.
"""

from collections.abc import Sequence

from vagus.conversation import Message, Refusal
from vagus.models.attachments import files_in
from vagus.models.converted import Converted
from vagus.models.omissions import refusals_in
from vagus.models.window import estimate_tokens
from vagus.models.wording import worded


class Survey:
    """Belongs to one activation, and is used only on the host's asyncio loop.

    `tokens` and `worded` also take other messages than those of the last `update`, such as a copy that was
    cut to size. They then look at all of them.
    """

    def __init__(self) -> None:
        self.converted = Converted()
        self._forget()

    def _forget(self) -> None:
        self.has_files = False
        self.refusals: tuple[Refusal, ...] = ()
        self.call_ids: set[str] = set()
        """Those of the calls that have a result."""
        self._messages: Sequence[Message] = ()
        self._tokens = self._counted = 0
        self._worded: tuple[Message, ...] = ()
        self._with_hints = False

    def update(self, messages: Sequence[Message]) -> None:
        """Take in the conversation as it is now. The caller must not change it afterwards."""
        if messages[: len(self._messages)] != self._messages:
            self._forget()
        new = messages[len(self._messages) :]
        self.has_files |= any(files_in(new))
        self.refusals += tuple(refusals_in(new))
        self.call_ids.update(message.call_id for message in new if message.role == "tool")
        self._messages = messages

    def tokens(self, messages: Sequence[Message]) -> int:
        """As `window.estimate_tokens`."""
        if messages is not self._messages:
            return estimate_tokens(messages)
        self._tokens += estimate_tokens(messages[self._counted :])
        self._counted = len(messages)
        return self._tokens

    def worded(self, messages: Sequence[Message], with_hints: bool) -> tuple[Message, ...]:
        """As `wording.worded`."""
        if messages is not self._messages:
            return worded(messages, with_hints)
        known = self._worded if with_hints == self._with_hints else ()
        self._worded, self._with_hints = known + worded(messages[len(known) :], with_hints), with_hints
        return self._worded
