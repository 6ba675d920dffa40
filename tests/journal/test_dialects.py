"""The two sets of SQL cannot drift apart."""

import json
import re
import subprocess
import sys
from contextlib import closing

import pytest

from tests.journal.rig import accepted, delivered, delivery, event, finished, message, note, put, spent
from tests.support import ROOT, source_files
from vagus.journal.named import named_sql
from vagus.journal.sqlite import SqliteStore
from vagus.journal.store import ADD_PROMPTS, APPEND, USE_CONTENTS, PromptRow, Statement

JOB = "schedule:daily"
ODD = json.dumps({"advice": "\0 \\u0000 \uffff0041 'é😀\""}, ensure_ascii=False)
PARAMS = (
    {"session": JOB, "run": "job", "id": "ask", "root": "ask", "key": "plan", "runs": '["ask","job"]'}
    | {"now": 7.5, "before": 99, "after": 0, "at": 0, "number": 0, "day": 0, "due": 20, "was_due": 20}
    | {"limit": 9, "room": 9, "chars": 3, "skip": "[]", "numbers": "[2]", "through": 2, "call_id": None}
    | {"status": None, "search": None, "exact": None, "wanted": '["frida"]', "messages": "[1]"}
    | {"origin": "api", "spec": "{}", "maker": '{"root":"old"}', "seen": "x", "stop_reason": "answered"}
    | {"write": "w", "error": "oops", "alarming": True, "route": "git", "channel": "chat", "receipt": "7"}
    | {"calls": 1, "tokens": 2, "usd": 0.1, "reader": "scribe", "place": "[1]", "part": 0}
    | {"source": "test", "parent": "", "keeps_due": False}
    | {"answer": "reply", "steering": "correction"}
    | {"account": "telegram:7", "user": "ana", "background": False}
    | {"digest": "abc", "data": b"\0\xff", "owner": "old", "depth": 9, "words": '{"frida":1}'}
    | {"name": "a.png", "media_type": "image/png", "size": 2, "text": "Hello"}
    | {"group": "telegram:-1", "erased": '{"ask":0,"job":0}', "writers": '{"job":0}'}
    | {"sessions": '{"old":0}', "agent": "billing", "marks": "fetch", "prefix": "scr"}
    | {"since": 0, "unresolved": True, "ids": '{"job":0}', "input_tokens": 3, "output_tokens": 4}
    | {"original": "helper", "heading": "A summary"}
    | {"seq": 2, "first": 1}
    | {"by": "source", "last_day": 9, "model": "m", "schedules": '{"old":0}'}
)
"""A value for every parameter, such that every query finds something at some point in the story."""


def named(names):
    return [Statement(name, PARAMS) for name in names.split()]


STORY = [
    accepted("ask", JOB, key="plan", digest="d", payload="Question"),
    *(accepted("old", payload={"a": [1]}), spent("old", 1, 5, 0.5), finished("old", 2, "Answer")),
    *(accepted("job", JOB, background=True), event("ask", 1, "began"), spent("ask", 2, 3)),
    *(event("ask", 3, "observed", call_id="c", limit=1), event("ask", 4, "held", until=50)),
    *named("add_job add_schedule move_schedule job_fired job_queued"),
    Statement("add_schedule", {**PARAMS, "session": "schedule:hers", "maker": '{"user":"ana"}'}),
    *named("begin_pause begin_pause end_pause postpone_wait"),
    *named("edit_schedule request_firing meet_request pause_job resume_job"),
    *named("job_ran job_ran job_fared add_spending add_replay_cost add_replay_cost set_bookmark"),
    *named("add_content add_content"),
    *[Statement(USE_CONTENTS, {"rows": [("old", "abc")] * 2})] * 2,
    *named("add_file prune_uploads add_file use_file use_file set_transcript prune_uploads"),
    Statement(
        ADD_PROMPTS, {"rows": [PromptRow("job", 2, 0, "abc", "{}"), PromptRow("job", 2, 1, None, ODD)]}
    ),
    *named("share_content mark_run extend_history extend_history keep_session"),
    *named("keep_past_history summarise_history drop_history keep_past_history"),
    *(note("Plan", "Friday", "job"), note("Plan", None), note("Other", "Fridays", "old")),
    *(note("Plan", "Shared"), note("Other", "On Friday", "job", owner="old")),
    Statement("index_note", {"number": 3, "words": None}),
    Statement("index_note", {**PARAMS, "number": 3}),
    *(message("ask", run="ask", approval="yes"), message("old", run="old"), message("job", run="job")),
    Statement("add_delivery_to_history", {**PARAMS, "id": "old"}),
    *named("add_delivery_to_history add_reply_to_history"),
    accepted("hourly", JOB, background=True, source="test", user="ana", group="telegram:-1"),
    message("report", "her", run="hourly"),
    *(*named("message_part_sent message_part_sent"), delivered("ask"), delivered("old"), delivered("job")),
    *(delivery("ask", session=JOB), delivery("stale", expires=1, due=None)),
    accepted("hers", "telegram:7\x1f" + JOB, user="telegram:7"),
    *(accepted("lost", background=True), event("lost", 1, "finished", stop_reason="budget")),
    *(
        spent("hers", 1, 4, 0.25),
        *named("add_share add_share add_cost add_cost retry_message forget_address"),
    ),
    *named("adopt_events adopt_runs adopt_schedules adopt_notes"),
    spent("hers", 2, 4),
    *(finished("ask", 5), finished("job", 1)),
    accepted("ours", "chat", user="ana", group="telegram:-1", payload="Hi"),
    accepted("for us", JOB, user="ana", group="telegram:-1", background=True),
    *(finished("ours", 1), finished("hers", 3), finished("for us", 1)),
    *named("retract_notes expire_hook_delivery close_burst prune_hook_deliveries prune_messages_of_runs"),
    *named("prune_runs prune_messages prune_spent_schedules remove_job"),
    *(note("Gone", "Soon", owner="old"), note("Gone", None, owner="old"), accepted("typing", "scroll")),
    *(message("late", run="job"), message("later", run="job"), message("next")),
    *named("add_job job_queued job_fared erase_notes withdraw_messages erase_messages erase_history"),
    *named("erase_past_history erase_content share_content"),
    *named("erase_job_errors erase_cost_sources erase_runs erase_uploads"),
    *named("remove_bookmark extend_history reset_history"),
    *(accepted("asker", "chat"), event("asker", 1, "questioned", until=50, listens_in="chat")),
    *(
        accepted("ask again", "her", user="ana"),
        event("ask again", 1, "questioned", until=50, listens_in=JOB),
    ),
    message("when", run="ask again", approval="when"),
    accepted("helper", sensor="delegation", parent="job"),
    *(accepted("job", JOB, user="ana"), *named("set_agent_of_run add_late_spending add_late_spending")),
    event("job", 1, "kept", observed={"call_id": "c", "limit": 1, "result": {"result": "\0"}, "tool": "\0"}),
    *named("require_unretried link_retry extend_history keep_earlier_attempts drop_earlier_attempts"),
    event("job", 2, "finished", stop_reason="timeout"),
    *(accepted("reply", "chat", steers=True), accepted("correction", "chat", steers=True)),
]


def parameters(dialect):
    return {
        name: set(re.findall(r"(?<![:\w]):([a-z_]+)", re.sub("--.*", "", sql)))
        for name, sql in named_sql(dialect).items()
        if name != "announce" and not name.startswith("fleet_")
    }


def test_both_stores_have_the_same_statements_with_the_same_parameters():
    assert parameters("postgres") == parameters("sqlite")


def test_no_statement_stands_twice():
    def plain(sql):
        return " ".join(re.sub("--.*", "", sql).split())

    own = {
        name
        for path in (ROOT / "vagus/journal/sqlite/queries").glob("*.sql")
        for name in re.findall(r"^-- name: (\w+)$", path.read_text(), re.MULTILINE)
    }
    sqlite, postgres = named_sql("sqlite"), named_sql("postgres")

    assert own and [name for name in own if plain(sqlite[name]) == plain(postgres[name])] == []


def test_only_the_journal_names_a_statement():
    naming = re.compile(r"\bStatement\(|store\.read\b")
    files = [path for path in source_files() if naming.search(path.read_text())]

    assert {path.relative_to(ROOT).parts[:2] for path in files} == {("vagus", "journal")}


@pytest.mark.slow
def test_psycopg_is_needed_only_for_postgresql_and_its_absence_is_explained(home):
    program = f"""
import sys
sys.modules["psycopg"] = None
from vagus import Host
from vagus.testing import ScriptedModel
with Host(home={str(home)!r}, model=ScriptedModel([])):
    print("started", flush=True)
with Host(home={str(home)!r}, model=ScriptedModel([]), database_url="postgresql://unused.invalid/x"):
    pass
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert result.stdout == "started\n"
    assert "ConfigError: PostgreSQL needs the `fleet` extra" in result.stderr


@pytest.mark.fleet
def test_after_every_kind_of_write_every_query_gives_the_same_rows(tmp_path, database_url):
    from vagus.journal.postgres import PostgresStore

    def rows(store, name):
        found = store.read(name, **PARAMS)
        if name in ("events_of_runs", "outlines_of_runs"):
            return sorted((row for (chunk,) in found for row in json.loads(chunk)), key=lambda row: row[:2])
        return [[(type(value), value) for value in row] for row in found]

    sql = {name: re.sub("--.*", "", text).strip() for name, text in named_sql("sqlite").items()}
    queries = {name for name in sql if sql[name].startswith(("SELECT", "WITH"))}
    assert sql.keys() - queries == {APPEND, *(statement.name for statement in STORY)}
    silent = set(queries)
    with (
        closing(SqliteStore(tmp_path / "journal.db", print)) as sqlite,
        closing(PostgresStore(database_url, print, shared=True)) as postgres,
    ):
        for statement in STORY:
            put(sqlite, statement)
            put(postgres, statement)
            expected = {name: rows(sqlite, name) for name in queries}
            assert {name: rows(postgres, name) for name in queries} == expected, statement
            silent -= {name for name in queries if expected[name]}

    assert not silent
