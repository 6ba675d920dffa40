"""A route is one model of a cascade: its backend, its price and its context window.

`Route.attempt` is the one place where a model's cost is charged. It charges failed and cancelled attempts
too, because the provider may bill them.

The window is often not known in advance. It is the smallest of the user's setting, what the backend reports,
and what an overflow error has shown. Without any of those it is the catalogue's figure, and without that a
guess. A guess is used to size the history, but never to cut a request.

A route is used on the host's asyncio loop, except for `window` and `tariff`, which any thread may read.
"""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from vagus.config.models import header_secrets
from vagus.conversation import (
    AssistantMessage,
    Attempt,
    Meter,
    ModelSettings,
    OnText,
    Reply,
    Request,
)
from vagus.logs import get_logger
from vagus.models.draft import Backend, Draft
from vagus.models.failures import Amended, CallRejected, ModelFailure, Overflow, Spinning
from vagus.models.json_decisions import read_decision
from vagus.models.loading_lock import LoadingLock
from vagus.models.model_settings import NO_SETTINGS, combined
from vagus.models.prices import Listing, Tariff
from vagus.models.provider import Provider
from vagus.models.refusals import filter_stop
from vagus.models.schemas import Dialect, adapted
from vagus.models.structured import StructuredOutput, unwrapped
from vagus.models.survey import Survey
from vagus.models.window import estimate_request
from vagus.models.wording import as_sent
from vagus.redaction import Redactor

DEFAULT_WINDOW = 32_768
_SMALLEST_WINDOW = 2048
_REPLY_ROOM = 4096
"""How many tokens of the window are kept free for the reply, unless the settings limit its length."""
_INFERRED_FOR = 600
"""Seconds to keep a window inferred from an overflow with no figure. The server may only have been busy."""

_log = get_logger()


@dataclass(eq=False)
class Route:
    name: str
    provider: Provider
    backend: Backend
    price: Tariff | None = None
    """A price that overrules the catalogue."""
    find_listing: Callable[[], Listing | None] | None = None
    """Looks the model up in the price catalogue. It is None once that is done, or if it does not apply."""
    window_setting: int | None = None
    guessed_window: int = DEFAULT_WINDOW
    settings: ModelSettings = NO_SETTINGS
    """The host's settings for models. A request's own are laid over them."""
    json_decisions: bool = False
    """True if tools are described in the prompt, because the model has no native tool calls."""
    may_cut_silently: bool = False
    """True for a server that may drop part of a long prompt without an error."""
    dialect: Dialect | None = None
    """How tools' schemas are rewritten for the model. With None they are passed on as they are."""
    structured: StructuredOutput | None = None
    """With None, the backend is given a request's `output_schema` as it is, and no format."""
    refused_tools: dict[str, str] = field(default_factory=dict)
    """The name of each tool that the model has refused since the host started, by its digest."""
    takes: frozenset[str] = frozenset()
    """The kinds of file that the model is shown. One is removed when its server says that it takes none."""
    is_users_own: bool = False
    """True for a `Model` that the user gave to the host. It gets files and prefaces as fields."""
    _listing: Listing | None = None
    _learned_window: int | None = None
    _learned_until: float = 0
    _token_ratio: float = 1
    """How many tokens the server counts for each estimated one, as its last overflow error showed."""
    _loading: LoadingLock = field(default_factory=LoadingLock)

    @property
    def tariff(self) -> Tariff | None:
        return self.price or self._catalogue_entry()

    @property
    def window(self) -> int:
        return self._known_window() or self.guessed_window

    async def read_catalogue(self) -> None:
        """Look the model up on another thread, because loading the catalogue would block the loop."""
        async with self._loading:
            if self.find_listing is not None:
                await asyncio.to_thread(self._catalogue_entry)

    def size_limit(self) -> int | None:
        """Return how many estimated tokens a request may have, or None while the window is only a guess."""
        window = self._known_window()
        if window is None:
            return None
        return int((window - min(window // 4, self.settings.max_tokens or _REPLY_ROOM)) / self._token_ratio)

    def with_own_schemas(self, request: Request) -> Request:
        """Return `request` with its tools' schemas in the form that this model's provider accepts."""
        if self.dialect is None or self.json_decisions:
            return request
        return replace(request, tools=tuple(adapted(tool, self.dialect) for tool in request.tools))

    def overflowed(self, failure: Overflow, size: int) -> int:
        """Learn from the server's refusal of a request of estimated `size`, and return a size to try next."""
        at_most = min(self._known_window() or size, size)
        self._learned_window = failure.window or max(at_most, _SMALLEST_WINDOW)
        self._learned_until = math.inf if failure.window else time.monotonic() + _INFERRED_FOR
        if failure.window and failure.tokens:
            self._token_ratio = min(max(failure.tokens / max(size, 1), 1), 2)
        size_limit = self.size_limit() or size
        # Trust the server's figure only if it makes the request clearly smaller. Otherwise cut hard, because
        # few attempts are allowed.
        return size_limit if failure.window and size_limit < size * 0.9 else min(size_limit, int(size * 0.6))

    async def attempt(self, request: Request, meter: Meter, on_text: OnText, survey: Survey) -> Reply:
        """Ask the model once, and charge `meter` for whatever that may have cost, however it ends.

        Raises a `ModelFailure` if the attempt fails. A tool call that the provider rejected, or a reply that
        was cut as a spin, is the model's own fault: it comes back as a reply with a `problem`.
        """
        settings = combined(self.settings, request.settings, self.provider.name)
        whole = request if settings is request.settings else replace(request, settings=settings)
        request, form = self.structured.for_request(whole) if self.structured else (whole, None)
        hides_tools = bool(whole.tools) and not request.tools
        attempt = Attempt(self.name, whole, not self.is_users_own, hides_tools, self.json_decisions)
        sent = as_sent(attempt, survey.worded)
        if self.json_decisions:
            draft = Draft(sent, _ignore, self.tariff, wants_json=bool(request.tools))
        else:
            draft = Draft(sent, on_text, self.tariff)
        draft.meter, draft.format, draft.converted = meter, form, survey.converted
        meter.expect(attempt, lambda: draft.usage() if draft.billable else None)
        try:
            reply = await self.backend.attempt(draft)
        except (CallRejected, Spinning) as failure:
            reply = Reply(AssistantMessage(), draft.usage(), problem=_masked(failure, settings))
        except BaseException as error:  # cancellation included
            if isinstance(error, ModelFailure):
                error.args = (_masked(error, settings),)
                error.usage = error.usage or (draft.usage() if draft.billable else None)
                if error.usage:
                    meter.charge(self.name, replace(error.usage, model_calls=1))
            elif draft.billable:
                meter.charge(self.name, draft.usage())
            if form and self.structured and self.structured.learn(error, form):
                raise Amended(str(error)) from None
            raise
        refusal = filter_stop(reply)
        meter.charge(self.name, reply.usage, replied=refusal is None)
        if refusal:
            raise refusal
        if self.may_cut_silently and reply.usage.input_tokens >= _SMALLEST_WINDOW // 2:
            self._notice_silent_cut(draft.request, reply.usage.input_tokens)
        if form and form.wrapped:
            reply = unwrapped(reply)
        if self.json_decisions:
            reply = read_decision(reply, request)
            if reply.message.text and not reply.problem:
                on_text(reply.message.text)
        return reply

    def _notice_silent_cut(self, request: Request, counted: int) -> None:
        """Warn, once, if the server counted less than half of the tokens that were sent."""
        sent = estimate_request(request)
        if 2 * counted < sent:
            self.may_cut_silently = False
            _log.warning(
                "the server seems to drop part of the prompt: raise its window (OLLAMA_CONTEXT_LENGTH, "
                "--ctx-size), or set VAGUS_CONTEXT_WINDOW to it",
                model=self.name,
                sent_about=sent,
                server_counted=counted,
            )

    def _known_window(self) -> int | None:
        learned = self._learned_window if time.monotonic() < self._learned_until else None
        if self.window_setting or learned or self.backend.window:
            return min(filter(None, (self.window_setting, learned, self.backend.window)))
        listing = self._catalogue_entry()
        return listing.window if listing else None

    def _catalogue_entry(self) -> Listing | None:
        if find := self.find_listing:
            self._listing = find()
            self.find_listing = None
        return self._listing


def _masked(failure: ModelFailure, settings: ModelSettings) -> str:
    """The failure's text, less any key that came with the signal and so is not among the host's secrets."""
    return Redactor(header_secrets(settings.extra_headers)).text(str(failure))


def _ignore(text: str) -> None:
    """Drop streamed text. A JSON decision is not fit to show until it has been parsed."""
