"""The gateway: the host's only way to call a model.

A model setting names a cascade, which is one or more models in order of preference. `Gateway.complete` makes
attempts until one of them replies or all have been given up. After a failed attempt, the class of the failure
decides what happens:

- `Transient`: pause and retry. After `Pacing.tries` failures the next model is tried meanwhile. An outage
  alone never ends a call; the run's own timeout does.
- `Overflow` or `Amended`: send a smaller or simpler request, a few times at most.
- `RequestRefused`: try the next model. If none takes the request, search for the part that is refused, and
  leave it out (`refusal_search`). The reply carries what was learned, for the session's later requests.
- Any failure that says the model takes no images, or no PDFs: send those in words (`attachments`).
- `QuotaSpent` or any other `Permanent`: give this model up for this call.

State is kept at three levels. A `_Candidate` holds one call's history with one model, a `Route` what is known
about one model, and a `Provider` the cooldown that all of its models share.

A reload brings a new `Lineup`. An attempt in flight finishes on the old one, and a call that needs another
starts over with the new. A run's call gets `Outdated` instead, since its agent may now have another model.

`complete` and `close` run on the host's asyncio loop. The other methods may be called from any thread.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from msgspec import Struct, field
from msgspec.structs import replace

from vagus.config.settings import Settings
from vagus.conversation import Attempt, Meter, ModelError, OnText, Refusal, Reply, Request, Usage
from vagus.errors import ConfigError
from vagus.journal.files import FileLog
from vagus.lifecycle import Change
from vagus.logs import get_logger
from vagus.models import attachments
from vagus.models.attachments import Reading
from vagus.models.calls import with_unique_ids
from vagus.models.failures import (
    Amended,
    Down,
    ModelFailure,
    Overflow,
    Permanent,
    QuotaSpent,
    RequestRefused,
    Silent,
    Transient,
)
from vagus.models.file_reader import FileReader
from vagus.models.given import GivenModel
from vagus.models.health import Pacing
from vagus.models.lineup import Lineup
from vagus.models.omissions import known_of, part_of, task_part, without
from vagus.models.presets import LOCAL
from vagus.models.provider import OnOutage
from vagus.models.refusal_search import DOUBT_SECONDS, Outcome, RefusalSearch, StillRefused, tools_named
from vagus.models.route import Route
from vagus.models.routing import Routes
from vagus.models.survey import Survey
from vagus.models.window import estimate_request, shrink
from vagus.redaction import Redactor
from vagus.text import clean, truncate
from vagus.values import Json

_MAX_REWRITES = 4
"""How often one call may shrink or amend its request for one model."""
_MAX_BROKEN_REPLIES = 6
"""How many replies may break off after the model has written something. Each one is paid for."""
_MAX_SILENCES = 2
"""How often one call may wait out a model that writes nothing."""
_OPENING_TOKENS = 8
"""An overloaded provider can count a few tokens as it opens a stream, with nothing written."""
_LONGEST_ERROR = 700
_DRAIN_SECONDS = 0.1
_NO_ROUND = -1
"""Matches no `Health.round`, so a failure that is reported with it does not count towards an outage."""

_log = get_logger()


class Outdated(Exception):
    """A call needs another attempt, and the settings by which its caller made it have changed."""


class _Reloaded(Exception):
    """The settings have been reloaded since a call took its models from the lineup."""


def _never() -> bool:
    return False


class _Candidate(Struct, eq=False):
    """One model of the cascade, and what has happened to one call's attempts at it."""

    lineup: Lineup
    route: Route
    request: Request
    """The call's request, without what this model is known to refuse."""
    lane: str
    survey: Survey = field(default_factory=Survey)
    failures: int = 0
    broken: int = 0
    """How many of the failures came after the model had written something."""
    silences: int = 0
    rewrites: int = 0
    not_before: float = 0
    size_limit: int | None = None
    """The most estimated tokens to send, once the server has refused a request as too large."""
    given_up: str | None = None
    """Why this call will not try the model again, or None while it still may."""
    refusal: RequestRefused | None = None
    """Set while the model has refused `request`, and the cause has yet to be searched for."""
    learned: tuple[Refusal, ...] = ()
    """What a search has found out."""

    @property
    def ready_at(self) -> float:
        return max(self.not_before, self.route.provider.health.ready_at)


class _SearchMeter(Struct, frozen=True):
    """Charges the attempts of a search, most of whose replies go no further."""

    meter: Meter

    def check(self, unbilled: Usage | None = None) -> None:
        return self.meter.check(unbilled)

    def expect(self, attempt: Attempt, so_far: Callable[[], Usage | None]) -> None:
        self.meter.expect(attempt, so_far)

    def charge(self, model: str, usage: Usage, *, replied: bool = False) -> None:
        self.meter.charge(model, usage)


class Gateway:
    """Calls the models that the settings name.

    A `model` parameter is an agent's or a signal's model as it was written, or None for the host's default.
    An unknown one raises `ModelError`.
    """

    def __init__(
        self,
        settings: Settings,
        override: GivenModel | None = None,
        *,
        given: Mapping[str, GivenModel] | None = None,
        on_outage: OnOutage | None = None,
        pacing: Pacing | None = None,
    ) -> None:
        """Resolve every model that the settings name, or raise `ConfigError`. Nothing is contacted yet.

        `override` takes the place of the default model. If it is scripted, it also takes that of every
        model that is not, and nothing is transcribed, so that a test calls no provider. `given` holds the
        model objects that agents name. `on_outage` is called once when a provider goes out of service.
        """
        self._pacing = pacing or Pacing()
        self._override, self._given, self._on_outage = override, given or {}, on_outage
        self._lineup = self._new_lineup(settings, None)
        self._former: dict[str | None, tuple[Route, ...]] = {}
        """The cascades of earlier lineups, which a run may name until its next step."""
        self._replaced: list[Lineup] = []
        """The earlier lineups that have yet to be closed, oldest first."""
        self._closer: asyncio.Task[None] | None = None
        self._redactor = Redactor(self._lineup.routes.secrets)
        self._files: FileReader | None = None
        self._adding = threading.Lock()

    def _new_lineup(self, settings: Settings, earlier: Routes | None) -> Lineup:
        routes = Routes(settings, self._pacing, self._on_outage, earlier)
        return Lineup(settings, routes, self._override, self._given)

    def read_files_from(self, log: FileLog) -> None:
        """Say where the files that messages refer to are. The journal is opened after the gateway is made."""
        self._files = FileReader(log, self._lineup.transcriber, self._redactor)

    def prepare(self, on_loop: Callable[[Callable[[], None]], None], settings: Settings) -> Change:
        """The gateway's part in a reload. `on_loop` has a function called on the host's loop."""
        lineup = self._new_lineup(settings, self._lineup.routes)

        def switch() -> None:
            with self._adding:
                self._redactor.add(lineup.routes.secrets)
                self._former.update(self._lineup.cascades)
                self._replaced.append(self._lineup)
                self._lineup = lineup
            if self._files:
                self._files.transcriber = lineup.transcriber

        return Change(switch=switch, follow_up=partial(on_loop, self._retire))

    def _retire(self) -> None:
        """Send the calls that wait out an outage on to the new lineup, and start to close the old."""
        for lineup in [*self._replaced, self._lineup]:
            for provider in lineup.routes.providers.values():
                provider.wake()
        if self._closer is None or self._closer.done():
            self._closer = asyncio.create_task(self._close_replaced())

    async def _close_replaced(self) -> None:
        """Close what only a replaced lineup has, once its last call is over. A user's `Model` stays open."""
        while self._replaced:
            oldest = self._replaced[0]
            if oldest.calls:
                await asyncio.sleep(_DRAIN_SECONDS)
                continue
            with self._adding:
                later = [*self._replaced[1:], self._lineup]
                kept = {route for lineup in later for route in lineup.routes.all.values()}
            own = [route for route in oldest.routes.all.values() if not route.is_users_own]
            await _close(oldest, [route for route in own if route not in kept])
            del self._replaced[0]

    def add(self, model: str) -> None:
        """Let the other methods take a model that a signal names. Raises `ConfigError` if it cannot work."""
        if model not in self._lineup.cascades:
            with self._adding:
                lineup = self._lineup
                cascade = lineup.resolve(model, for_signal=model not in self._former)
                self._redactor.add(lineup.routes.secrets)
                lineup.cascades[model] = cascade

    def name(self, model: str | None = None) -> str:
        """Return the name of the cascade's first model."""
        return self._cascade(model)[0].name

    def window(self, model: str | None = None) -> int:
        """Return the context window of the cascade's first model, in tokens.

        The first call for a hosted model reads the price catalogue, which blocks for about 0.5 s.
        """
        return self._cascade(model)[0].window

    def size_limit(self, model: str | None = None) -> int | None:
        """Return the most estimated tokens that the first model is sent, or None if its window is unknown."""
        return self._cascade(model)[0].size_limit()

    def provider(self, model: str | None = None) -> str:
        """Return the name of the provider of the cascade's first model."""
        return self._cascade(model)[0].provider.name

    def is_embedded(self, model: str | None = None) -> bool:
        """Return True if the cascade's first model is the embedded one."""
        return self.provider(model) == LOCAL

    def forget_spent_quotas(self) -> None:
        """Have the next call ask a provider that would be passed by for its spent quota."""
        with self._adding:
            for provider in self._lineup.routes.providers.values():
                provider.health.spent_until = 0

    def status(self) -> dict[str, Json]:
        """Return each provider's state by name, as `vagus status` shows it."""
        with self._adding:
            known = self._lineup.routes
            providers, routes = dict(known.providers), list(known.all.values())
        status = {name: provider.status() for name, provider in providers.items()}
        for route in routes:
            if names := list(route.refused_tools.values()):
                status[route.provider.name].setdefault("refused_tools", {})[route.name] = names
        return status

    async def complete(
        self,
        request: Request,
        meter: Meter,
        on_text: OnText,
        model: str | None = None,
        survey: Survey | None = None,
        is_outdated: Callable[[], bool] = _never,
        lane: str = "",
    ) -> Reply:
        """Return a reply to `request`, waiting out any outage.

        Answer text goes to `on_text` as it arrives, and goes there again if the attempt is repeated. Every
        attempt that may have cost something is charged to `meter`. Raises `BudgetSpent` if the meter allows
        no further attempt, and `ModelError`, with each model's reason, once all have been given up.
        A run passes the same `survey` at each step, so that its earlier steps are not read again.
        Once `is_outdated` says so, `Outdated` is raised in place of any wait or further attempt.
        The call waits for a provider's slot in `lane`.
        """
        if not request.instructions.isascii():  # the host's owner may have given any Python string
            request = replace(request, instructions=clean(request.instructions))
        survey = survey or Survey()
        survey.update(request.messages)
        while True:
            lineup = self._lineup
            lineup.calls += 1
            try:
                return await self._complete(lineup, request, meter, on_text, model, survey, is_outdated, lane)
            except _Reloaded:
                if is_outdated():
                    raise Outdated from None
            finally:
                lineup.calls -= 1

    async def _complete(
        self,
        lineup: Lineup,
        request: Request,
        meter: Meter,
        on_text: OnText,
        model: str | None,
        survey: Survey,
        is_outdated: Callable[[], bool],
        lane: str,
    ) -> Reply:
        if model is not None and model not in lineup.cascades:
            self._cascade(model)  # raises unless the host has had it
            try:
                self.add(model)
            except ConfigError as error:
                raise ModelError(str(error)) from None
            raise _Reloaded
        routes, readings = lineup.cascades[model], None
        if self._files and survey.has_files:
            originals = any(route.is_users_own for route in routes)
            readings = await self._files.read(attachments.to_read(request), meter, originals=originals)
        candidates = _candidates(lineup, routes, request, readings, survey, lane)
        candidate = candidates[0]
        if not candidate.route.provider.health.is_ready(time.monotonic()):
            candidate = await self._await_candidate(candidates, meter, is_outdated)
        while True:
            attempt = self._search if candidate.refusal else self._try
            reply = await attempt(candidate, meter, on_text)
            if reply is not None:
                return self._finished(reply, candidate.route, survey, _learned(candidates))
            if candidate.given_up and len(candidates) > 1:
                _log.warning(
                    "a model of the cascade failed", model=candidate.route.name, error=candidate.given_up
                )
            candidate = await self._await_candidate(candidates, meter, is_outdated)

    async def close(self) -> None:
        """Close every backend."""
        closed: set[Route] = set()
        for lineup in [*self._replaced, self._lineup]:
            routes = [route for route in lineup.routes.all.values() if route not in closed]
            closed.update(routes)
            await _close(lineup, routes)
        await self._lineup.routes.client.close()

    def _cascade(self, model: str | None) -> tuple[Route, ...]:
        cascade = self._lineup.cascades.get(model) or self._former.get(model)
        if cascade is None:
            raise ModelError(f"The model {model!r} is not in the settings.")
        return cascade

    async def _await_candidate(
        self, candidates: Sequence[_Candidate], meter: Meter, is_outdated: Callable[[], bool] = _never
    ) -> _Candidate:
        """Sleep until some model may be tried, and return it."""
        while True:
            if candidates[0].lineup is not self._lineup or is_outdated():
                raise _Reloaded
            now = time.monotonic()
            candidate = self._next_candidate(candidates, now)
            if candidate.ready_at <= now:
                return candidate
            meter.check()
            await candidate.route.provider.wait(candidate.ready_at - now, candidate.route.name)

    def _next_candidate(self, candidates: Sequence[_Candidate], now: float) -> _Candidate:
        """Choose the first model that is ready or worth a short wait, or else the one that is ready soonest.

        A model that has refused the request is searched before any long wait. Raises `ModelError` if all have
        been given up.
        """
        remaining = []
        for candidate in candidates:
            provider = candidate.route.provider
            if candidate.given_up is None and provider.health.spent_until > now:
                candidate.given_up, candidate.refusal = provider.spent_reason, None
            if candidate.given_up is None:
                remaining.append(candidate)
        for candidate in remaining:
            fresh = candidate.failures < self._pacing.tries and not candidate.route.provider.health.in_outage
            if candidate.ready_at <= now + (self._pacing.patience if fresh else 0):
                return candidate
        remaining += [candidate for candidate in candidates if candidate.refusal]
        if not remaining:
            error = ModelError("; ".join(f"{each.route.name}: {each.given_up}" for each in candidates))
            error.refusals = _learned(candidates)
            raise error
        return min(remaining, key=lambda candidate: candidate.ready_at)

    async def _search(self, candidate: _Candidate, meter: Meter, on_text: OnText) -> Reply | None:
        """Get a reply without the part that the model refuses. If there is none, the model is given up."""
        route, refusal, candidate.refusal = candidate.route, candidate.refusal, None
        assert refusal is not None
        search = RefusalSearch(
            candidate.request, refusal, partial(self._probe, candidate, _SearchMeter(meter))
        )
        try:
            reply = await search.reply()
        except StillRefused as still:
            candidate.given_up = f"{refusal}. {still.hint}" if still.hint else str(refusal)
            if still.task_at_fault:
                candidate.learned = (Refusal(route.name, str(refusal), (task_part(candidate.request),)),)
            return None
        except ModelError as error:
            candidate.given_up = f"{refusal}; and then {error}"
            return None
        route.refused_tools.update({part_of(tool): tool.name for tool in search.tools_left_out})
        candidate.learned = tuple(search.findings(route.name, time.time()))
        for finding in candidate.learned:
            _log.warning("part of a request was refused, and left out", model=route.name, why=finding.reason)
        if reply.message.text and not reply.problem:
            on_text(reply.message.text)
        return reply

    async def _probe(self, refused: _Candidate, meter: Meter, request: Request) -> Outcome:
        """Ask one model for a search, streaming nothing. Raises `ModelError` if it fails in another way."""
        candidate = _Candidate(refused.lineup, refused.route, request, refused.lane)
        while not candidate.refusal:
            await self._await_candidate([candidate], meter)
            if reply := await self._try(candidate, meter, lambda text: None):
                return reply
        return candidate.refusal

    async def _try(self, candidate: _Candidate, meter: Meter, on_text: OnText) -> Reply | None:
        """Make one attempt and return its reply.

        Returns None if the attempt failed or could not start. `candidate` then says when to try again, or why
        not to.
        """
        route, provider, request = candidate.route, candidate.route.provider, candidate.request
        if route.find_listing:
            await route.read_catalogue()
        if provider.slots:
            await provider.slots.acquire(candidate.lane)
        provider.in_flight += 1
        try:
            now = time.monotonic()
            if not provider.health.is_ready(now):  # a cooldown may have begun during the waits above
                return None
            size_limit = min(filter(None, (candidate.size_limit, route.size_limit())), default=0)
            if size_limit and estimate_request(request, candidate.survey.tokens) > size_limit:
                request = shrink(request, size_limit)
            meter.check()
            round_ = provider.health.begin(now)
            reply = await route.attempt(request, meter, on_text, candidate.survey)
        except ModelFailure as failure:
            failure.args = (self._safe_text(str(failure)),)
            self._after_failure(candidate, failure, request, round_)
            return None
        finally:
            provider.in_flight -= 1
            if provider.slots:
                provider.slots.release(candidate.lane)
        provider.answered()
        return reply

    def _after_failure(
        self, candidate: _Candidate, failure: ModelFailure, sent: Request, round_: int
    ) -> None:
        """Update the candidate and its provider as the class of the failure requires."""
        route, provider = candidate.route, candidate.route.provider
        if kinds := attachments.kinds_not_taken(str(failure), sent):
            _log.warning("the model takes no such files", model=route.name, error=str(failure))
            provider.answered()
            route.takes -= kinds
            candidate.request = attachments.not_showing(candidate.request, kinds, attachments.CANNOT_SEE)
        elif isinstance(failure, Transient):
            self._back_off(candidate, failure, round_)
            if type(failure) is Transient and candidate.failures > self._pacing.tries:
                # Some servers answer a file that they cannot decode with a 500, however often it is sent.
                candidate.request = attachments.not_showing(
                    candidate.request, route.takes, attachments.REFUSED
                )
        elif isinstance(failure, QuotaSpent):
            provider.spent(failure)
            candidate.given_up = str(failure)
        elif type(failure) is Permanent:
            provider.refused(failure)
            candidate.given_up = str(failure)
        else:
            # A refusal still shows that the provider is up.
            provider.answered(str(failure))
            candidate.rewrites += 1
            if isinstance(failure, Overflow):
                self._make_room(candidate, failure, sent)
            elif isinstance(failure, RequestRefused):
                candidate.request, candidate.refusal = sent, failure
                # A tool that is named is left out at once, or it would send all work to the next model.
                candidate.given_up = None if tools_named(failure, sent.tools) else str(failure)
            elif not isinstance(failure, Amended) or candidate.rewrites > _MAX_REWRITES:
                candidate.given_up = str(failure)

    def _back_off(self, candidate: _Candidate, failure: Transient, round_: int) -> None:
        """Set when this call may try the model again, or give up after too many broken replies."""
        candidate.failures += 1
        if isinstance(failure, Silent):
            candidate.failures = max(candidate.failures, self._pacing.tries)  # the next model comes first
            candidate.silences += 1
            if candidate.silences >= _MAX_SILENCES:
                candidate.given_up = f"{candidate.silences} attempts got no reply; the last time, {failure}"
        pause = self._pacing.pause(candidate.failures)
        if isinstance(failure, Down):
            # The provider's cooldown already spaces these attempts. A long pause of the call's own would only
            # delay it once the provider is back.
            pause = min(pause, self._pacing.pause(self._pacing.tries))
        elif candidate.failures > self._pacing.tries:
            # Perhaps only this request fails, so it must not hold up the provider's other calls.
            round_ = _NO_ROUND
        candidate.route.provider.failed(failure, round_)
        candidate.not_before = time.monotonic() + pause
        written = failure.usage.output_tokens if failure.usage else 0
        candidate.broken += written > (_OPENING_TOKENS if isinstance(failure, Down) else 0)
        if candidate.broken >= _MAX_BROKEN_REPLIES:
            candidate.given_up = f"{candidate.broken} replies broke off; the last time, {failure}"

    def _make_room(self, candidate: _Candidate, failure: Overflow, sent: Request) -> None:
        """Lower the size limit for the next attempt, or give up if the request cannot get smaller."""
        size = estimate_request(sent)
        candidate.size_limit = max(1, candidate.route.overflowed(failure, size))
        if candidate.rewrites > _MAX_REWRITES or estimate_request(shrink(sent, candidate.size_limit)) >= size:
            candidate.given_up = (
                f"the request does not fit the context window, even with its history cut ({failure}). "
                "Shorten the task, the instructions or the list of tools, or give the model a larger window "
                "(--ctx-size for llama-server, OLLAMA_CONTEXT_LENGTH for Ollama)"
            )
        else:
            _log.warning(
                "the request was too large, and is being shrunk",
                model=candidate.route.name,
                error=str(failure),
            )

    def _finished(self, reply: Reply, route: Route, survey: Survey, refusals: tuple[Refusal, ...]) -> Reply:
        """Return the reply with unique call ids, the call's refusals, and the name of the model."""
        message = replace(reply.message, refusals=refusals) if refusals else reply.message
        if message.calls:
            message = replace(message, calls=with_unique_ids(message.calls, survey.call_ids))
        problem = self._safe_text(reply.problem) if reply.problem else None
        return Reply(message, reply.usage, route.name, problem)

    def _safe_text(self, text: str) -> str:
        """Make an error's text fit to store and show: free of secrets, valid Unicode, and short."""
        return truncate(clean(self._redactor.text(text)), _LONGEST_ERROR)


async def _close(lineup: Lineup, routes: Sequence[Route]) -> None:
    """Close a lineup's transcriber and these of its routes. An error is logged, so that all are tried."""
    if lineup.transcriber:
        await lineup.transcriber.close()
    for route in routes:
        try:
            await route.backend.close()
        except Exception:
            _log.exception("a model could not be closed", model=route.name)


def _candidates(
    lineup: Lineup,
    routes: Sequence[Route],
    request: Request,
    readings: Mapping[str, Reading] | None,
    survey: Survey,
    lane: str,
) -> list[_Candidate]:
    """The models in the order in which to ask them, each with the request that it should be sent."""
    first: list[_Candidate] = []
    last: list[_Candidate] = []
    for route in routes:
        known = known_of(route.name, survey.refusals, time.time())
        own = route.with_own_schemas(request)
        if readings is not None:
            own = attachments.filled(own, readings, route.takes, as_given=route.is_users_own)
        trimmed = without(own, known.parts.union(route.refused_tools))
        (last if known.ask_last else first).append(
            _Candidate(lineup, route, trimmed, lane, survey, size_limit=known.size_limit)
        )
    return first + last


def _learned(candidates: Sequence[_Candidate]) -> tuple[Refusal, ...]:
    """What the session should remember of this call: what searches found, and which models were passed by."""
    learned: list[Refusal] = []
    for candidate in candidates:
        learned += candidate.learned
        if refusal := candidate.refusal:
            until = None if refusal.filtered else time.time() + DOUBT_SECONDS
            learned.append(Refusal(candidate.route.name, str(refusal), until=until))
    return tuple(learned)
