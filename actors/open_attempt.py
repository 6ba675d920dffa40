"""An activation's attempt at a model, kept so that a run which is cut short can record its cost.

A cancelled attempt is charged on the host's loop, a moment after its run has ended. By then callers have been
given the outcome, with no cost in it. So the Supervisor settles the attempt first, and the loop's charge is
dropped. Exactly one of the two counts.
"""

import threading
from collections.abc import Callable

from vagus.conversation import Usage
from vagus.run.facts import Spent


class OpenAttempt:
    """An activation asks one model at a time. Safe to call from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: tuple[str, Callable[[], Usage | None]] | None = None
        self._is_settled = False

    def begin(self, model: str, so_far: Callable[[], Usage | None]) -> None:
        """`so_far` gives what the attempt has used, or None while the provider cannot have started on it."""
        with self._lock:
            self._open, self._is_settled = (model, so_far), False

    def end(self) -> bool:
        """True if the attempt is still to be charged."""
        with self._lock:
            was_settled, self._open, self._is_settled = self._is_settled, None, False
        return not was_settled

    def settle(self) -> Spent | None:
        """What the attempt has used so far, if anything. The caller must count it, since nobody else will."""
        with self._lock:
            if self._open is None:
                return None
            (model, so_far), self._open = self._open, None
            usage = so_far()
            self._is_settled = usage is not None
        return None if usage is None else Spent(model, usage)
