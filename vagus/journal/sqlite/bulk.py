"""Turning a transaction's statements into as few calls as possible. Pure.

Python gives up the GIL several times in each call to SQLite, and on a busy host waits milliseconds to get it
back. So when many runs finish together, their inserts go in as one.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import Any

from vagus.journal.named import named_sql
from vagus.journal.store import Statement

_PLAIN_INSERT = re.compile(r"\s*(INSERT INTO [^;]+ VALUES) \(:(\w+(?:, :\w+)*)\);\s*")
_ROWS_AT_ONCE = 64

Call = tuple[str, Mapping[str, Any] | Sequence[Any]]


def as_calls(statements: Sequence[Statement]) -> Iterator[Call]:
    sql = named_sql("sqlite")
    for name, neighbours in groupby(statements, attrgetter("name")):
        rows = [statement.params for statement in neighbours]
        if len(rows) > 1 and (insert := _plain_insert(name)):
            head, columns = insert
            marks = f"({','.join('?' * len(columns))})"
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                part = rows[start : start + _ROWS_AT_ONCE]
                yield f"{head} {','.join([marks] * len(part))}", [row[key] for row in part for key in columns]
        else:
            yield from ((sql[name], params) for params in rows)


@cache
def _plain_insert(name: str) -> tuple[str, list[str]] | None:
    """The statement up to its values, and their names; None if it does anything more."""
    found = _PLAIN_INSERT.fullmatch(named_sql("sqlite")[name])
    return (found[1], found[2].split(", :")) if found else None
