"""Content by digest: large values, each stored once however many runs refer to it.

They are in the journal's own store, so they commit together with the fact that refers to them, and a backup
or a migration takes them along. A value is deleted when the last of its owners is.
"""

import hashlib
from typing import NamedTuple

from vagus.journal.store import SHARE_CONTENT, USE_CONTENTS, Statement, Store


class Content(NamedTuple):
    digest: str
    data: bytes

    @classmethod
    def of(cls, data: bytes) -> "Content":
        return cls(hashlib.sha256(data).hexdigest(), data)

    def kept_for(self, owner: str) -> tuple[Statement, ...]:
        """The writes that keep the value for as long as `owner` is kept. They must commit together."""
        return Statement("add_content", self._asdict()), self._use(owner)

    def shared_with(self, owner: str) -> tuple[Statement, ...]:
        """As `kept_for`, for a value that most runs use. The hosts of a fleet do not queue up over it."""
        return Statement(SHARE_CONTENT, self._asdict()), self._use(owner)

    def _use(self, owner: str) -> Statement:
        return Statement(USE_CONTENTS, {"rows": [(owner, self.digest)]})


def load(store: Store, digest: str) -> bytes | None:
    """The value with that digest, or None if it is not kept."""
    rows = store.read("get_content", digest=digest)
    return rows[0][0] if rows else None
