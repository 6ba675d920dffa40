import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.memory.groups import FAMILY, in_group
from tests.sample_tools import Latch
from tests.scheduling.conftest import nothing_was_swallowed
from tests.scheduling.rig import DAY, HOUR, MINUTE
from tests.support import ROOT, WAIT, ask, results, task
from vagus import Action, File, Host, NotFound, channel
from vagus.conversation import ModelError
from vagus.journal.sqlite import files
from vagus.run.facts import Accepted, Asked
from vagus.testing import ScriptedModel

__all__ = ["nothing_was_swallowed"]

HERS = ["zanzibar", "我女儿", "花生"]
ANA = "Zanzibar 我女儿对花生过敏"


def report(text: str) -> str:
    return text * 2000


def busy_agent(request):
    """Puts a message's words everywhere: a note, a schedule, a child, a large result and the answer."""
    text = task(request).rpartition("Echo ")[2].partition("\n")[0]
    if 'from="conversation"' in task(request):
        return "NO_REPLY" if results(request) else Action("remember", {"name": f"Heard {text}", "text": text})
    if "Echo " not in task(request):
        return task(request)
    calls = [
        Action("remember", {"name": text, "text": f"First {text}"}),
        Action("remember", {"name": text, "text": f"Second {text}"}),
        Action("report", {"text": text}),
        Action("schedule", {"name": text.split()[0], "prompt": f"Remind of {text}", "every": "2h"}),
        Action("delegate", {"tasks": [{"agent": "clerk", "task": f"File {text}"}]}),
    ]
    return calls[len(results(request))] if len(results(request)) < len(calls) else f"Did {text}"


def remains(home, words):
    """Those of the `words` that are anywhere in the journal's files, in any case."""
    data = b"".join(path.read_bytes() for path in home.glob("journal.db*")).lower()
    return [word for word in words if word.encode() in data]


@pytest.fixture
def as_built_elsewhere(monkeypatch):
    """Some builds of SQLite, Debian's among them, clear deleted rows by default. Most do not."""
    connect = files.connect

    def leaving_traces(*arguments, **options):
        db = connect(*arguments, **options)
        db.execute("PRAGMA secure_delete = OFF")
        return db

    monkeypatch.setattr(files, "connect", leaving_traces)


@pytest.fixture
def busy(rig, as_built_elsewhere):
    host = rig(busy_agent, scribe=True, tools=[report], agents={"clerk": {}})
    receipt = File(ANA.encode(), name="zanzibar.txt")
    ask(host.host, f"Echo {ANA}\n", user="ana", session="trip", files=[receipt], idempotency_key="zanzibar")
    ask(host.host, "Echo Timbuktu", user="bo", session="trip")
    host.live(3 * HOUR, step=HOUR)
    return host


def check_that_only_bos_things_are_left(host):
    service = host.host._service
    assert {run.user for run in host.runs()} - {None} == {"bo"}
    assert [schedule.user for schedule in service.schedules()] == ["bo"]
    assert host.host.memory_of("ana").history(ANA) == host.host.memory_of("ana").recent() == []
    assert len(host.host.memory_of("bo").recall("timbuktu")) == 2
    assert not any("Zanzibar" in message.text for message in service.deliveries(None, None, 100))
    assert "Zanzibar" not in ask(host.host, "Hello.", user="ana", session="trip").answer
    sent = len(host.inbox)
    host.live(2 * HOUR, step=HOUR)
    assert ["Timbuktu" in message.text for message in host.inbox[sent:]] == [True]


ERASURES = pytest.mark.parametrize(
    "erase",
    [lambda host: host.erase_user("ana"), lambda host: host.erase_session("trip", user="ana")],
    ids=["user", "session"],
)


@pytest.mark.slow
@ERASURES
def test_an_erasure_takes_all_that_came_of_it_and_keeps_the_rest_and_the_spending(busy, erase):
    spent = busy.host._service.spending(2)
    erased = erase(busy.host)

    assert (erased.runs, erased.note_versions, erased.schedules) == (4, 3, 1)
    assert busy.host._service.spending(2) == spent and "Backups, logs and traces." in erased.out_of_reach
    check_that_only_bos_things_are_left(busy)


@ERASURES
def test_after_an_erasure_no_file_of_the_journal_has_the_users_words(busy, home, erase):
    assert remains(home, HERS) == HERS
    erase(busy.host)

    assert remains(home, [*HERS, "timbuktu"]) == ["timbuktu"]


def test_a_users_erasure_reaches_notes_and_uploads_that_no_run_has(start, home):
    host = start()
    host.memory_of("ana").remember("Trip", ANA)
    host._service.add_file(File(ANA.encode(), name="a.txt"), "ana")

    assert (host.erase_user("ana").note_versions, remains(home, HERS)) == (1, [])
    assert host.erase_user("nobody").runs == 0


@pytest.mark.slow
def test_a_sessions_notes_go_though_its_runs_were_pruned_and_the_version_before_is_current_again(rig):
    def script(request):
        note = Action("remember", {"name": "Trip", "text": "Zanzibar"})
        return note if task(request).endswith("Go.") and not results(request) else "Done."

    host = rig(script, retention="1d")
    host.host.memory.remember("Trip", "Leeds")
    ask(host.host, "Go.", session="chat")
    host.live(3 * DAY, step=DAY)
    ask(host.host, "Hello.", session="chat")

    assert host.host.erase_session("chat").runs == 1
    assert [note.text for note in host.host.memory.recall("Leeds Zanzibar")] == ["Leeds"]
    assert len(host.host.memory.history("Trip")) == 1


def test_notes_that_the_scribe_drew_from_several_sessions_are_kept_and_named(rig):
    def script(request):
        is_scribe = 'from="conversation"' in task(request) and not results(request)
        return Action("remember", {"name": "Tastes", "text": "Mixed."}) if is_scribe else "Done."

    host = rig(script, scribe=True)
    ask(host.host, "Zanzibar", session="a", user="ana")
    ask(host.host, "Leeds", session="b", user="ana")
    host.live(MINUTE)
    erased = host.host.erase_session("a")

    assert (erased.runs, erased.note_versions) == (2, 0)
    assert [place for place in erased.out_of_reach if place.endswith("other conversations: Tastes.")]
    host.live(HOUR)
    [again] = host.runs("job:scribe")
    assert again.stop_reason == "answered"


def test_a_run_of_format_1s_scribe_is_erased_and_its_shared_notes_are_named(start):
    host = start(["Noted.", Action("remember", {"name": "Everyone", "text": "Mixed."}), "NO_REPLY"])
    ask(host, "Zanzibar", user="ana")
    old = Accepted("job:scribe", "heartbeat", sensor="heartbeat", background=True, fresh=True)
    host.handle(host._engine.intake.submit(old, then=[Asked("Person: Zanzibar")]).result(WAIT).run).wait(WAIT)
    assert host.erase_user("bo").runs == 0
    erased = host.erase_user("ana")

    assert (erased.runs, host.runs().runs, host.memory.get("Everyone").text) == (2, [], "Mixed.")
    assert erased.out_of_reach[0].endswith(": Everyone.")


def test_a_users_erasure_leaves_a_group_its_notes_and_says_so(start):
    remember = Action("remember", {"name": "Dinner", "text": "At six."})
    host = start([remember, "Noted.", "Hello."])
    in_group(host, "Dinner is at six.", "ana")
    in_group(host, "Hi.", "bo")
    erased = host.erase_user("ana")

    assert FAMILY in erased.out_of_reach[0] and [run.user for run in host.runs().runs] == ["bo"]
    assert host.memory_of(group=FAMILY).get("Dinner").text == "At six."


def test_a_users_erasure_takes_the_scribes_copy_of_what_they_wrote_in_a_group(rig, home):
    host = rig(scribe=True)
    in_group(host.host, "Zanzibar", "ana")
    in_group(host.host, "Timbuktu", "bo", group="telegram:-2")
    host.live(2 * MINUTE, step=MINUTE)
    assert len(host.runs("job:scribe")) == 2
    host.host.erase_user("ana")

    assert remains(home, ["zanzibar"]) == []
    assert ["Timbuktu" in run.text for run in host.runs("job:scribe")] == [True]


def test_an_erasure_interrupts_what_runs_and_a_tool_that_goes_on_can_write_no_more(start):
    latch = Latch()
    host = start([Action("block")], tools=[latch.tool])
    handles = [host.inject(text, session="chat", user="ana") for text in ("First.", "Second.")]
    latch.await_entry()

    assert host.erase_user("ana").runs == 2 and latch.contexts[0].cancelled
    latch.opened.set()
    assert [handle.wait(WAIT).stop_reason for handle in handles] == ["interrupted"] * 2
    assert host.runs().runs == [] and host.status()["runs"] == dict.fromkeys(host.status()["runs"], 0)
    with pytest.raises(NotFound):
        host.erase_session("chat")


@pytest.mark.slow
def test_erasing_an_unsent_message_lets_the_next_one_go(rig):
    sent = []

    @channel
    def phone(message):
        if "Zanzibar" in message.text:
            raise OSError("Down.")
        sent.append(message.text)

    def script(request):
        later = Action("schedule", {"name": "a", "prompt": task(request).upper()[0], "at": "1m"})
        answers = {"A": "Zanzibar", "B": "Timbuktu"}
        return answers.get(task(request)[-1]) or ("Done." if results(request) else later)

    host = rig(script, tools=[phone], default_channel="phone")
    for user in ("ana", "bo"):
        ask(host.host, user, user=user)
        host.live(MINUTE)
    assert sent == []
    host.host.erase_user("ana")
    host.live(MINUTE)

    assert sent == ["Timbuktu"]


@pytest.mark.slow
def test_a_failing_schedules_alert_and_error_are_erased_too(rig, home):
    def script(request):
        if task(request).endswith("Fail."):
            return ModelError("Zanzibar is closed.")
        later = Action("schedule", {"name": "a", "prompt": "Fail.", "every": "1h"})
        return "Done." if results(request) else later

    host = rig(script)
    ask(host.host, user="ana")
    host.live(4 * HOUR, step=HOUR)
    host.host.erase_user("ana")

    assert any("Zanzibar" in message.text for message in host.inbox)
    assert (host.host._service.deliveries(None, None, 100), remains(home, ["zanzibar"])) == ([], [])


@pytest.mark.slow
def test_files_that_could_not_be_scrubbed_are_named_and_scrubbed_at_the_next_start(
    start, home, as_built_elsewhere
):
    host = start(task)
    ask(host, ANA, user="ana")
    (home / "journal.db.format-1").touch()
    with closing(sqlite3.connect(home / "journal.db", isolation_level=None)) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT count(*) FROM runs").fetchall()
        erased = host.erase_user("ana")
    assert "cannot be emptied" in erased.out_of_reach[0] and remains(home, HERS)
    host.stop()
    host = start(task)

    assert remains(home, HERS) == []
    assert "journal.db.format-1" in host.erase_user("ana").out_of_reach[0]


KILLED_AT_A_STATEMENT = """
import os, sys
from vagus import Host
from vagus.testing import ScriptedModel

home, text = sys.argv[1:]
with Host(home=home, model=ScriptedModel([]), background_work=False) as host:
    db = host._engine.store._db
    db.execute("PRAGMA secure_delete = OFF")
    db.set_trace_callback(lambda sql: text in sql and os.kill(os.getpid(), 9))
    host.erase_user("ana")
"""


@pytest.mark.slow
def test_after_a_death_in_an_erasure_either_nothing_is_erased_or_everything(busy, home, tmp_path):
    before = len(busy.runs())
    busy.host.stop()
    last_write = "DELETE FROM bookmarks WHERE reader = 'unscrubbed erasure'"
    outcomes = []
    for number, text in enumerate(["DELETE FROM runs", "COMMIT", "VACUUM", "wal_checkpoint", last_write]):
        copy = shutil.copytree(home, tmp_path / f"copy{number}")
        program = [sys.executable, "-c", KILLED_AT_A_STATEMENT, str(copy), text]
        assert subprocess.run(program, cwd=ROOT).returncode == -9
        with Host(home=copy, model=ScriptedModel([]), background_work=False) as host:
            outcomes.append((len(host.runs().runs), remains(copy, HERS)))

    assert outcomes == [(before, HERS)] * 2 + [(before - 4, [])] * 3
