"""A fact's stored form. It differs from the fact in three ways, which nothing outside the journal sees.

- Fields that have their default are left out.
- A large result is stored by digest, so the events stay small, and equal results take room once.
- A new file is stored apart, and the fact keeps its reference.

Reading is open: a fact with a field or a kind that this release does not know is marked, and not an error.
"""

import msgspec
from msgspec.structs import replace

from vagus.errors import VagusError
from vagus.journal import contents, files
from vagus.journal.contents import Content
from vagus.journal.known import known_part
from vagus.journal.store import EventRow, Statement, Store
from vagus.redaction import Redactor
from vagus.run.facts import (
    FACTS,
    Accepted,
    Entry,
    Fact,
    Finished,
    Kept,
    Observed,
    Reported,
    Unreadable,
    Wait,
    WaitAnswered,
)
from vagus.run.results import Result, failure
from vagus.values import Record, dump_record

_LARGE_CHARS = 16_384
_DECODERS = {kind: msgspec.json.Decoder(fact) for kind, fact in FACTS.items()}


class Unstorable(VagusError):
    """A fact has a field of the wrong type, so the journal could not read it back."""


class Prepared(Record):
    """A fact that is ready to be stored."""

    entry: Entry
    """As it will be read back, with secrets masked."""
    row: EventRow
    contents: tuple[Statement, ...]
    """The writes that must commit together with the row."""


def prepare(redactor: Redactor, run: str, seq: int, at: float, fact: Fact, attempt: str | None) -> Prepared:
    """Raises `Unstorable` for a fact that would damage the journal, which it finds by reading it back.

    Since the run goes on with what was read, its live state is exactly what a restart would rebuild.
    """
    fact, given = files.split(fact)
    try:
        data = dump_record(fact)
        if redactor.finds(data):
            data = dump_record(redactor.value(msgspec.json.decode(data)))
        fact = _DECODERS[fact.kind].decode(data)
    except ValueError as error:
        raise Unstorable(f"The run's {fact.kind!r} event cannot be stored: {error}.") from None
    writes: tuple[Statement, ...] = ()
    result = _result_in(fact) if len(data) > _LARGE_CHARS else None
    if result:
        content = Content.of(msgspec.json.encode(result))
        reference = {"status": result["status"], "digest": content.digest}
        data, writes = dump_record(_with_result(fact, reference)), content.kept_for(run)
    if given:
        writes += tuple(
            files.kept_for(run, [replace(file, name=redactor.text(file.name)) for file in given], at)
        )
    at = round(at * 1e6) / 1e6  # times are read back in whole microseconds
    row = EventRow(run, seq, at, fact.kind, data, attempt)
    if isinstance(fact, Wait):
        row = replace(row, effect="sleep" if fact.message_ends_it else "wait")
    elif isinstance(fact, WaitAnswered):
        row = replace(row, effect="wake")
    return Prepared(Entry(run, seq, at, fact), row, writes)


def read(store: Store, run: str, seq: int, at: float, kind: str, data: str | msgspec.Raw) -> Entry:
    """The entry for a row, with its result fetched from `store`. Raises `ValueError` if `data` is no JSON."""
    try:
        fact, unreadable = _DECODERS[kind].decode(data), None
    except (KeyError, msgspec.ValidationError) as error:
        problem = f"cannot be read in full ({error})" if kind in FACTS else "is of an unknown kind"
        why = f"Its {kind!r} event {problem}. A newer Vagus probably wrote it."
        unreadable = Unreadable(kind, msgspec.json.decode(data, type=dict), why)
        fact = _nearest(unreadable, seq)
    result = _result_in(fact)
    if result and "digest" in result:
        whole = contents.load(store, str(result.get("digest")))
        if whole is None:  # the run was pruned between the two reads
            unreadable = Unreadable(kind, {}, "One of its results is no longer kept.")
        fact = _with_result(fact, msgspec.json.decode(whole) if whole else failure("No longer kept."))
    return Entry(run, seq, at, fact, unreadable)


def _result_in(fact: Fact) -> Result | None:
    """The fact's result, if it is of a kind whose result may be stored apart."""
    holder = fact.observed if isinstance(fact, Kept) else fact
    return holder.result if isinstance(holder, Observed | Reported) else None


def _with_result(fact: Fact, result: object) -> Fact:
    return (
        Kept.of(replace(fact.step, result=result)) if isinstance(fact, Kept) else replace(fact, result=result)
    )


def _nearest(stored: Unreadable, seq: int) -> Fact:
    """As much of the fact as is known here. A run's start and its end are always recognised."""
    try:
        fact: Fact = known_part(stored.data, FACTS[stored.kind])
    except (KeyError, ValueError):
        field = stored.data.get
        if seq == 0:
            return Accepted(str(field("session")), str(field("source")), payload=field("payload"))
        return Finished(str(field("stop_reason"))) if stored.kind == Finished.kind else Fact()
    return fact
