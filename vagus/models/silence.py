"""Giving up on a model that has gone quiet. This runs on the host's asyncio loop.

Silence has two meanings. In the middle of a reply it means that the connection is dead. Before the reply it
may only mean that the model is reasoning, which many do for minutes without sending a byte. So there are two
limits:

- Once the model is writing, something must arrive every `model_timeout`.
- At any time, the model must write or think something every five times that long. What only keeps the
  connection open (a comment, a ping, an empty delta) does not count, since a proxy can send that for ever.
"""

import asyncio
from types import TracebackType

from vagus.models.draft import Draft
from vagus.models.failures import Silent, Transient

REASONING_FACTOR = 5
"""With the default timeout this gives ten minutes, which is also how long OpenAI's own client waits."""
_TOKENS_A_SECOND = 50
"""How fast a model is taken to reason while it is silent. It errs high, since ceilings rely on it."""


class SilenceTimer:
    """An `async with` block that raises `TimeoutError` once the reply in `draft` has stalled.

    `heard` is called for every chunk of a stream, so it only moves a deadline. The timer fires no later than
    any deadline that could be set meanwhile, and is set again if it finds that there is time left.
    """

    def __init__(self, draft: Draft, model_timeout: float) -> None:
        self.expired = False
        self._draft = draft
        self._gap = model_timeout
        self._patience = REASONING_FACTOR * model_timeout
        self._loop = asyncio.get_running_loop()
        self._timeout = asyncio.timeout(None)
        self._progress = 0

    async def __aenter__(self) -> None:
        await self._timeout.__aenter__()
        self._deadline = self._progress_due = self._loop.time() + self._patience
        self._arm()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._timer.cancel()
        await self._timeout.__aexit__(kind, error, trace)

    def heard(self, *, progress: bool = False) -> None:
        """Note that something has arrived. Pass `progress` for a part of the reply that the draft lacks."""
        now, written = self._loop.time(), self._draft.progress()
        if progress or written != self._progress:
            self._progress, self._progress_due = written, now + self._patience
        self._deadline = self._progress_due
        if self._draft.is_writing():
            self._deadline = min(self._deadline, now + self._gap)

    def failure(self) -> Transient:
        """Return the failure for a timer that has expired, and count the reasoning that may be billed."""
        if self._deadline < self._progress_due:
            return Transient(f"nothing came for {self._gap:g} s (VAGUS_MODEL_TIMEOUT)")
        draft = self._draft
        unseen = max(1, round(self._patience * _TOKENS_A_SECOND))
        draft.tokens.output = draft.generated() + min(unseen, draft.request.settings.max_tokens or unseen)
        return Silent(
            f"the model wrote nothing for {self._patience:g} s ({REASONING_FACTOR} times VAGUS_MODEL_TIMEOUT)"
        )

    def _arm(self) -> None:
        when = min(self._deadline, self._loop.time() + self._gap)
        self._timer = self._loop.call_at(when, self._expire, when)

    def _expire(self, when: float) -> None:
        if when >= self._deadline:
            self.expired = True
            self._timeout.reschedule(when)
        else:
            self._arm()
