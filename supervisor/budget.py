"""The spending ceilings: on each UTC day, and for a run together with its descendants.

A day's ceilings are the host's and each user's. Background work, which no person started, may use only
`background_share` of either, which leaves the rest for people.

The totals are kept in memory, ahead of the journal, so that a model call which has just ended counts against
the next one at once. They start from the journal's totals, and in a fleet they are refreshed from there
before each check, to take in what the other hosts have spent. A lone host does so every few seconds
while it calls models, since `vagus replay` may spend beside it.
"""

import contextlib
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct

from vagus.clock import Clock
from vagus.config.settings import Settings
from vagus.conversation import BudgetSpent, Usage
from vagus.errors import Unavailable
from vagus.journal.spending import HOST, Payer, SpendingLog, day_of
from vagus.run.facts import Accepted
from vagus.run.signals import DELEGATION, USER_INPUT
from vagus.run.stop_reasons import BACKGROUND_SHARE
from vagus.values import Record

_DAYS_KEPT = 7
_REFRESH_SECONDS = 2
_NOTHING = Usage()


class Ceiling(Record):
    tokens: int | None
    usd: float | None
    tokens_setting: str
    """With `usd_setting`, what the error names as the cause."""
    usd_setting: str

    @property
    def is_set(self) -> bool:
        return self.tokens is not None or self.usd is not None

    def for_background(self, share: float) -> "Ceiling":
        return Ceiling(
            None if self.tokens is None else round(self.tokens * share),
            None if self.usd is None else self.usd * share,
            f"{BACKGROUND_SHARE} of {self.tokens_setting}",
            f"{BACKGROUND_SHARE} of {self.usd_setting}",
        )


def run_ceiling(settings: Settings) -> Ceiling:
    """The ceiling for a run together with its descendants."""
    return Ceiling(settings.run_tokens, settings.run_usd, "VAGUS_RUN_TOKENS", "VAGUS_RUN_USD")


class Reached(NamedTuple):
    """A ceiling that has been reached: the host's or a `user`'s, for all work or only `background` work."""

    user: str | None
    background: bool
    reason: str


@dataclass
class Account:
    """A running total: of one payer on one day, or of one family of runs."""

    root: str = ""
    """For a family, the run from which all the others descend."""
    firing: str | None = None
    """Set if the family is only this descendant of `root`, and what it has caused."""
    tokens: int = 0
    usd: float = 0
    is_read: bool = False
    """True once the journal's total has been taken in."""

    def add(self, usage: Usage) -> None:
        self.tokens += usage.tokens
        self.usd += usage.usd or 0

    def raise_to(self, tokens: int, usd: float) -> None:
        """Take the journal's totals where they are higher."""
        self.tokens, self.usd, self.is_read = max(self.tokens, tokens), max(self.usd, usd), True

    def check(self, ceiling: Ceiling, unbilled: Usage) -> None:
        """Raise `BudgetSpent` at either limit."""
        tokens, usd = ceiling.tokens, ceiling.usd
        if tokens is not None and self.tokens + unbilled.tokens >= tokens:
            raise BudgetSpent(
                f"The ceiling of {tokens:,} tokens ({ceiling.tokens_setting}) has been reached."
            )
        if usd is not None and self.usd + (unbilled.usd or 0) >= usd:
            raise BudgetSpent(f"The ceiling of ${usd:g} ({ceiling.usd_setting}) has been reached.")


class Ledger:
    """The host's accounts. Safe to call from any thread. `shared` says that other hosts spend too.

    `has_chats` says whether any channel listens, since a skill may bring one that the settings do not name.
    """

    def __init__(
        self,
        spending: SpendingLog,
        settings: Settings,
        clock: Clock,
        *,
        shared: bool,
        has_chats: Callable[[], bool] = lambda: False,
    ) -> None:
        self._spending = spending
        self._settings = settings
        self._clock = clock
        self._shared = shared
        self._has_chats = has_chats
        self._lock = threading.Lock()
        self._days: dict[int, dict[Payer, Account]] = {}
        """The last few days that the clock has shown. It may go back to one, after it has been wrong."""
        # A family's account lasts as long as one of its runs is active.
        self._families: weakref.WeakValueDictionary[str, Account] = weakref.WeakValueDictionary()
        self._refreshed_at = time.monotonic()
        self.today()

    @property
    def _daily(self) -> Ceiling:
        settings = self._settings
        return Ceiling(settings.daily_tokens, settings.daily_usd, "VAGUS_DAILY_TOKENS", "VAGUS_DAILY_USD")

    def budget(self, run: str, accepted: Accepted) -> "RunBudget":
        """The budget for a run. Call it on the Supervisor's thread."""
        settings = self._settings
        per_run = run_ceiling(settings)
        daily = {HOST: self._daily}
        if accepted.user is not None:
            own = self._ceiling_of(accepted.user)
            daily |= {Payer(accepted.user): own} if own.is_set else {}
        if (settings.serves_people or self._has_chats()) and self._is_background(accepted):
            share = settings.background_share
            daily |= {Payer(payer.user, True): whole.for_background(share) for payer, whole in daily.items()}
        family = self._family(accepted.root or run, accepted.first_firing(run)) if per_run.is_set else None
        return RunBudget(self, daily, family, per_run)

    def read_again(self) -> None:
        """After a reload: an account is not kept up while its payer has no ceiling, so it may be behind."""
        with self._lock:
            for accounts in self._days.values():
                for account in accounts.values():
                    account.is_read = False

    def check(self, budget: "RunBudget", unbilled: Usage) -> None:
        """Raise `BudgetSpent` if any of the budget's ceilings has been reached, `unbilled` included."""
        if time.monotonic() - self._refreshed_at >= _REFRESH_SECONDS:
            self._refreshed_at = time.monotonic()
            with self._lock:
                self._account(day_of(self._clock.now()), HOST).is_read = False
        for payer, ceiling in budget.daily.items():
            self.today(payer).check(ceiling, unbilled)
        if budget.family is not None:
            if self._shared:
                with contextlib.suppress(Unavailable):
                    self._raise(
                        budget.family, self._spending.of_family(budget.family.root, budget.family.firing)
                    )
            budget.family.check(budget.per_run, unbilled)

    def add(self, budget: "RunBudget", usage: Usage) -> None:
        day = day_of(self._clock.now())
        with self._lock:
            for payer in budget.daily:
                self._account(day, payer).add(usage)
            if budget.family is not None:
                budget.family.add(usage)

    def today(self, payer: Payer = HOST) -> Account:
        day = day_of(self._clock.now())
        with self._lock:
            account = self._account(day, payer)
        if self._shared or not account.is_read:
            with contextlib.suppress(Unavailable):  # during an outage this host's own spending still counts
                self._raise(account, self._spending.of_payer(day, payer))
        return account

    def reached(self) -> list[Reached]:
        """The day's ceilings that now stop work. A user's is known once one of their runs has met it."""
        self.today()
        with self._lock:
            accounts = dict(self._days.get(day_of(self._clock.now()), {}))
        found = []
        for payer, account in accounts.items():
            ceiling = self._daily if payer.user is None else self._ceiling_of(payer.user)
            if payer.background:
                ceiling = ceiling.for_background(self._settings.background_share)
            try:
                account.check(ceiling, _NOTHING)
            except BudgetSpent as spent:
                found.append(Reached(payer.user, payer.background, str(spent)))
        return found

    def _ceiling_of(self, user: str) -> Ceiling:
        return Ceiling(*self._settings.ceilings_of(user), f"daily_tokens for {user}", f"daily_usd for {user}")

    def _is_background(self, accepted: Accepted) -> bool:
        """Whether no person started the work. The journal's view `payers` has the same rule."""
        if accepted.background or accepted.user is not None:
            return accepted.background
        if accepted.sensor == DELEGATION and accepted.root is not None:
            return self._spending.is_background(accepted.root)
        return accepted.sensor != USER_INPUT

    def _family(self, root: str, firing: str | None) -> Account:
        family = self._families.get(firing or root)
        if family is None:
            family = Account(root, firing)
            self._raise(family, self._spending.of_family(root, firing))
            self._families[firing or root] = family
        return family

    def _account(self, day: int, payer: Payer) -> Account:
        """The caller holds the lock."""
        if day not in self._days:
            self._days = {**dict(list(self._days.items())[-_DAYS_KEPT:]), day: {}}
        accounts = self._days[day]
        if payer not in accounts:
            accounts[payer] = Account()
        return accounts[payer]

    def _raise(self, account: Account, stored: tuple[int, float]) -> None:
        with self._lock:
            account.raise_to(*stored)


class RunBudget(Struct, frozen=True):
    """One run's `Budget`: the day's ceilings that hold for it, and its family's account if runs have one."""

    ledger: Ledger
    daily: dict[Payer, Ceiling]
    family: Account | None
    per_run: Ceiling

    def check(self, unbilled: Usage | None = None) -> None:
        self.ledger.check(self, unbilled or _NOTHING)

    def add(self, usage: Usage) -> None:
        self.ledger.add(self, usage)
