"""A run's conversation in a wire's format, kept from one request to the next. This module does no I/O.

Each request repeats the one before, and adds a step. Converting all of it every time made a run's 200th step
cost over twice its 10th. What is kept is used only while the conversation still starts with equal messages,
so nothing has to say when a request was cut, summarised or sent to another model.
"""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct

from vagus.conversation import Message
from vagus.models.calls import WireIds
from vagus.values import Json

Item = dict[str, Json]
Convert = Callable[[Sequence[Message], WireIds], list[Item]]


class Converted(Struct, eq=False):
    """Belongs to one activation, and is used only on the host's asyncio loop."""

    _format: object = None
    _messages: tuple[Message, ...] = ()
    _items: tuple[Item, ...] = ()
    _ids: frozenset[str] = frozenset()

    def use_format(self, format_: object) -> None:
        """Forget what was kept, unless it was converted for an equal `format_`."""
        if format_ != self._format:
            self._format = format_
            self._forget()

    def items(
        self, messages: Sequence[Message], accepted_ids: re.Pattern[str], convert: Convert
    ) -> list[Item]:
        """All of `messages`, converted. The items of the newest step are new, and the caller may change them.

        `convert` is given the conversation in parts, and each but the first starts with the model's turn.
        """
        messages, kept, newest = tuple(messages), len(self._messages), _newest_step(messages)
        if kept > newest or messages[:kept] != self._messages or not _starts_step(messages, kept):
            kept = 0
            self._forget()
        ids = set(self._ids)
        if kept < newest:
            self._items += tuple(convert(messages[kept:newest], WireIds(accepted_ids, ids)))
            self._messages, self._ids = messages[:newest], frozenset(ids)
        return [*self._items, *convert(messages[newest:], WireIds(accepted_ids, ids))]

    def _forget(self) -> None:
        self._messages, self._items, self._ids = (), (), frozenset()


def _newest_step(messages: Sequence[Message]) -> int:
    return next((index for index in range(len(messages) - 1, 0, -1) if _starts_step(messages, index)), 0)


def _starts_step(messages: Sequence[Message], index: int) -> bool:
    """No format joins what comes before such a message to what follows."""
    return index == 0 or (messages[index].role == "assistant" and messages[index - 1].role != "assistant")
