"""The SQLite `Store`: one connection that writes, and a pool of connections that read.

The writer and at least one reader are open from the start, so the store goes on working when the process has
no file descriptors left. Reads then take turns at the connections that there are.
"""

import contextlib
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from vagus.errors import JournalError, Unavailable
from vagus.journal.named import named_sql
from vagus.journal.sqlite import files
from vagus.journal.store import ADD_PROMPTS, APPEND, USE_CONTENTS, Statement, Then, Violation
from vagus.journal.writer import STOPPED, StoreUnavailable, Writer
from vagus.values import dump_record

_IDLE_READERS = 4
_FEW_ROWS = 8
"""Up to this many rows are bound as plain values. As JSON, a coding step takes 5% more CPU."""
_FROM_JSON = re.compile(r"SELECT (value ->>? \d+,? )+FROM json_each\(:rows\)( WHERE true)?")
_PATIENCE = 20.0
_RETRY_SECONDS = 0.002
_CANNOT_OPEN = "one of its files cannot be opened, probably for lack of file descriptors"


class SqliteStore:
    """A `Store`. If the writer dies or finds damage, `on_failure` is told why, and every write fails."""

    def __init__(self, path: Path, on_failure: Callable[[str], None]) -> None:
        self.path = path
        self._sql = named_sql("sqlite")
        try:
            with contextlib.ExitStack() as undo, files.explained(path):
                self._lock = undo.enter_context(files.lock(path))
                self._db = files.open_for_writing(path)
                undo.callback(self._db.close)
                self._readers = [files.open_for_reading(path)]
                undo.pop_all()
        except OSError as error:
            raise JournalError(f"Cannot open the journal {path}: {error.strerror}.") from None
        self._closed = False
        self._writing = threading.Lock()
        self._writer = Writer(self._transact, on_failure)

    @property
    def write_error(self) -> str | None:
        return self._writer.write_error

    def write(
        self, *statements: Statement, fail_fast: bool = False, then: Then | None = None
    ) -> Future[None]:
        return self._writer.write(*statements, fail_fast=fail_fast, then=then)

    def read(self, name: str, /, **params: Any) -> list[Any]:
        db = self._take_reader()
        try:
            return db.execute(self._sql[name], params).fetchall()
        except sqlite3.Error as error:
            if files.cannot_open(error):
                raise Unavailable(f"The journal cannot be read: {_CANNOT_OPEN}.") from None
            raise files.explain(self.path, error) from error
        finally:
            if self._closed or len(self._readers) >= _IDLE_READERS:
                db.close()
            else:
                self._readers.append(db)

    def scrub(self) -> list[str]:
        with self._writing, files.explained(self.path):
            files.scrub(self._db, self.path)
        copies = files.older_copies(self.path)
        return [f"The copy from before a migration, which can be deleted: {copy}." for copy in copies]

    def close(self) -> None:
        self._writer.close()
        self._closed = True
        while self._readers:
            self._readers.pop().close()
        with self._writing:
            self._db.close()
        self._lock.close()

    def _take_reader(self) -> sqlite3.Connection:
        """An idle connection or a new one. If none can be opened, wait for another read to finish."""
        deadline = time.monotonic() + _PATIENCE
        while not self._closed:
            try:
                return self._readers.pop()
            except IndexError:
                pass
            try:
                return files.open_for_reading(self.path)
            except sqlite3.Error as error:
                if not files.cannot_open(error):
                    raise files.explain(self.path, error) from None
            if time.monotonic() >= deadline:
                raise Unavailable(f"The journal cannot be read: {_CANNOT_OPEN}.")
            time.sleep(_RETRY_SECONDS)
        raise Unavailable(STOPPED)

    def _transact(self, statements: list[Statement]) -> None:
        """Commit the statements, as `Writer` asks. This runs on the writer's thread."""
        try:
            with self._writing:
                self._execute(statements)
        except sqlite3.IntegrityError as error:
            raise Violation(str(error)) from None
        except sqlite3.Error as error:
            if files.is_out_of_room(error):
                raise StoreUnavailable("the disk is full") from None
            if files.cannot_open(error):
                raise StoreUnavailable(_CANNOT_OPEN) from None
            if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
                raise StoreUnavailable("another program has locked it") from None
            raise files.explain(self.path, error) from error

    def _execute(self, statements: list[Statement]) -> None:
        if len(statements) == 1:  # it is a transaction by itself
            self._db.execute(*self._bound(statements[0]))
        elif statements:
            self._db.execute("BEGIN IMMEDIATE")
            try:
                for statement in statements:
                    self._db.execute(*self._bound(statement))
                self._db.execute("COMMIT")
            finally:
                if self._db.in_transaction:
                    self._db.execute("ROLLBACK")

    def _bound(self, statement: Statement) -> tuple[str, Mapping[str, Any] | Sequence[Any]]:
        """The SQL and its parameters. One call into SQLite stores all of an append's rows.

        Many rows go as one JSON list, since SQLite would compile another statement for each number of them.
        """
        name, params = statement
        sql = self._sql[name]
        if name not in (APPEND, ADD_PROMPTS, USE_CONTENTS):
            return sql, params
        rows = params["rows"]
        is_few = len(rows) <= _FEW_ROWS
        if name == APPEND:
            as_data = str if is_few else msgspec.Raw
            rows = [(row.run, row.seq, row.at, row.kind, as_data(row.data), row.effect) for row in rows]
        if not is_few:
            return sql, {"rows": dump_record(rows)}
        values = msgspec.to_builtins(rows)
        return _with_values(sql, len(values), len(values[0])), list(chain(*values))


@cache
def _with_values(sql: str, rows: int, columns: int) -> str:
    """`sql` with places for the values of so many rows, instead of the `SELECT` that reads them from JSON."""
    row = f"({', '.join('?' * columns)})"
    changed, count = _FROM_JSON.subn(f"VALUES {', '.join([row] * rows)}", sql)
    assert count == 1, f"it does more than read each column from the list: {sql}"
    return changed
