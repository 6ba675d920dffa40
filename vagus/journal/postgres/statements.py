"""Named statements as SQL text. Nothing here talks to the server.

A statement's `-- locks:` line is a query for the names of what it must have to itself. A transaction takes
all its locks first, in one order. So hosts wait for each other only over the same session, key or
destination, and do not deadlock; and every later statement sees what the last holder committed.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec
from psycopg import sql

from vagus.journal.fleet import EVENTS
from vagus.journal.named import named_sql
from vagus.journal.postgres.server import Connection
from vagus.journal.postgres.text import stored
from vagus.journal.store import ADD_PROMPTS, APPEND, USE_CONTENTS, EventRow, Statement

ANNOUNCE = "announce"

_SPANS_AT_ONCE = 64  # a notification holds under 8,000 bytes
_PARAMETER = re.compile(r"(?<![:\w]):([a-z_]+)")


class _Template(NamedTuple):
    body: str
    locks: str | None


def query(db: Connection, name: str, params: Mapping[str, Any]) -> str:
    """The SQL for one read."""
    return _bound(db, _template(name).body, params)


def transaction(db: Connection, statements: list[Statement], *, shared: bool) -> list[str]:
    """The SQL for one transaction. With `shared`, it also takes its locks and announces its events."""
    bodies: list[str] = []
    locks: dict[str, None] = {}
    for place, (name, params) in enumerate(_expanded(statements, shared)):
        template = _template(name)
        bodies.append(_bound(db, template.body, {**params, "position": place}))
        if shared and template.locks:
            locks[_bound(db, template.locks, params)] = None
    return [f"SELECT lock_all(ARRAY({' UNION ALL '.join(locks)}))", *bodies] if locks else bodies


def _expanded(statements: list[Statement], shared: bool) -> Iterator[Statement]:
    for statement in statements:
        if statement.name == APPEND:
            yield _append(statement.params["rows"])
            yield from _announcements(statement.params["rows"]) if shared else ()
        elif statement.name in (ADD_PROMPTS, USE_CONTENTS):
            yield Statement(statement.name, {"rows": _as_json(statement.params["rows"])})
        else:
            yield statement


def _as_json(rows: Sequence[object]) -> str:
    return json.dumps(msgspec.to_builtins(rows), ensure_ascii=False)


def _append(rows: Sequence[EventRow]) -> Statement:
    """The append, with the parameters from which its `-- locks:` line works out what to lock."""
    names, ending = [], []
    for row in rows:
        if row.kind == "accepted":
            fact = json.loads(row.data)
            names += [f"{field} {fact[field]}" for field in ("session", "key") if fact.get(field)]
            ending += [fact["parent"]] if fact.get("parent") else []
        elif row.kind == "finished":
            ending.append(row.run)
    encoded = _as_json(rows)
    runs = list(dict.fromkeys(row.run for row in rows))
    return Statement(APPEND, {"rows": encoded, "runs": runs, "ending": ending, "names": names})


def _announcements(rows: Sequence[EventRow]) -> Iterator[Statement]:
    """Notifications that tell the other hosts which events are new."""
    seqs: dict[str, list[int]] = {}
    for row in rows:
        seqs.setdefault(row.run, []).append(row.seq)
    spans = [(run, numbers[0], numbers[-1]) for run, numbers in seqs.items()]
    for start in range(0, len(spans), _SPANS_AT_ONCE):
        yield Statement(
            ANNOUNCE, {"topic": EVENTS, "payload": json.dumps(spans[start : start + _SPANS_AT_ONCE])}
        )


def _bound(db: Connection, template: str, params: Mapping[str, Any]) -> str:
    """The SQL with each `:name` replaced by its value, as psycopg quotes it.

    Values are bound here and not on the server, so that one message can hold a whole transaction.
    """
    return _PARAMETER.sub(lambda name: sql.Literal(stored(params[name[1]])).as_string(db), template)


@cache
def _template(name: str) -> _Template:
    text = named_sql("postgres")[name]
    locks = re.search(r"^-- locks: (.+)$", text, flags=re.MULTILINE)
    body = re.sub(r"^\s*--.*$", "", text, flags=re.MULTILINE).strip().removesuffix(";")
    return _Template(body, locks[1] if locks else None)
