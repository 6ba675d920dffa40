"""What every store promises."""

import json
import random
from contextlib import closing

import pytest

from tests.journal.rig import (
    AWKWARD,
    accepted,
    agenda,
    charge,
    delivered,
    delivery,
    event,
    events,
    finished,
    message,
    note,
    put,
    search,
    spent,
)
from tests.support import WAIT, eventually
from vagus import JournalError, Unavailable
from vagus.journal.contents import Content
from vagus.journal.outbox import OutboxLog, part_sent
from vagus.journal.sqlite import SqliteStore
from vagus.journal.store import ADD_PROMPTS, EventRow, PromptRow, Statement, Violation, appending
from vagus.memory.words import query_words
from vagus.run.facts import Accepted

KINDS = ["sqlite", *(pytest.param(kind, marks=pytest.mark.fleet) for kind in ("postgres", "shared"))]


@pytest.fixture
def failures():
    return []


@pytest.fixture(params=KINDS)
def reopen(request, tmp_path, failures):
    if request.param == "sqlite":
        return lambda: SqliteStore(tmp_path / "journal.db", failures.append)
    from vagus.journal.postgres import PostgresStore

    url = request.getfixturevalue("database_url")
    return lambda: PostgresStore(url, failures.append, shared=request.param == "shared")


@pytest.fixture
def store(reopen):
    with closing(reopen()) as store:
        yield store


def test_closing_commits_what_is_queued_in_order_and_refuses_the_rest(reopen):
    order = []
    with closing(reopen()) as store:
        for n in range(500):
            store.write(accepted(f"r{n}"), then=lambda _, n=n: order.append(n))
    assert isinstance(store.write(charge()).exception(WAIT), Unavailable)
    with pytest.raises(Unavailable):
        store.read("tallies")

    with closing(reopen()) as store:
        assert (order, agenda(store)[0]) == (list(range(500)), [f"r{n}" for n in range(500)])


def test_many_histories_in_one_write_keep_their_order_and_every_character(store):
    texts = [json.dumps([n, AWKWARD]) for n in range(150)]
    rows = [{"session": f"s\0{n % 2}", "run": f"r{n}", "messages": text} for n, text in enumerate(texts)]
    put(store, *(Statement("extend_history", row) for row in rows))

    [(stored,)] = store.read("session_history", session="s\x001", run=None)
    assert [messages for _, messages in sorted(json.loads(stored))] == [
        [n, AWKWARD] for n in range(1, 150, 2)
    ]


@pytest.mark.parametrize("count", [1, 2, 8, 9, 40])
def test_any_number_of_rows_in_one_write_are_stored_alike_or_not_at_all(store, count):
    def rows(seqs):
        return [row for seq in seqs for row in event("run", seq, "marked", text=AWKWARD).params["rows"]]

    prompts = [PromptRow("run", seq, 0, None, json.dumps(AWKWARD)) for seq in range(count)]
    put(store, accepted("run"))
    put(store, *appending(rows(range(1, count + 1))), *appending(prompts, ADD_PROMPTS))
    with pytest.raises(Violation):
        put(store, *appending(rows([count + 1, *range(count + 2, 2 * count), 1])))

    stored = [store.read("get_event", id="run", seq=seq) for seq in range(1, count + 2)]
    assert stored == [[(1.5, "marked", row.data)] for row in rows(range(count))] + [[]]
    assert store.read("prompts_of_run", run="run") == [(row.seq, 0, row.data) for row in prompts]


@pytest.mark.parametrize("owners", [1, 3, 20])
def test_a_shared_value_is_kept_for_each_of_its_owners(store, owners):
    value, runs = Content.of(b"tools"), [f"run{number}" for number in range(owners)]
    put(
        store,
        *(each for run in runs for each in (accepted(run), finished(run, 1), *value.shared_with(run) * 2)),
    )

    for run in runs:
        assert store.read("get_content", digest=value.digest) == [(b"tools",)]
        put(store, Statement("erase_runs", {"erased": json.dumps({run: 0})}))
    assert store.read("get_content", digest=value.digest) == []


def test_rows_too_long_for_one_statement_are_split_in_order():
    rows = [str(n) * 2**20 for n in range(10)] + ["x" * 9 * 2**20]
    statements = appending([EventRow("run", seq, 0, "spent", data) for seq, data in enumerate(rows)])
    parts = [",".join(row.data for row in statement.params["rows"]) for statement in statements]

    assert ",".join(parts) == ",".join(rows)
    assert 1 < len(parts) < len(rows)
    assert all(len(part) <= 8 * 2**20 for part in parts[:-1])


@pytest.mark.parametrize("reopen", KINDS[:2], indirect=True)
def test_a_second_host_is_refused(store, reopen):
    with pytest.raises(JournalError, match="in use by another Vagus host"):
        reopen()


def test_a_violation_undoes_its_own_write_and_spares_its_neighbours(store):
    writes = [store.write(charge(), accepted(f"r{n}", key=str(n // 2)), fail_fast=True) for n in range(300)]

    assert [type(write.exception(WAIT)) for write in writes] == [type(None), Violation] * 150
    assert store.read("spending_since", day=0) == [(0, 150, 150, 0)]


def test_a_violation_that_nobody_would_hear_stops_the_store(store, failures):
    store.write(accepted("a"), accepted("a"))

    assert "writer failed" in eventually(lambda: failures)[0]
    assert isinstance(store.write(charge()).exception(WAIT), Unavailable)


@pytest.mark.parametrize(
    "breach",
    [
        event("a", 1, "began"),
        event("a", 3, "claimed", step=1, index=0),
        finished("done", 2),
        event("done", 2, "began"),
        Statement("prune_runs", {"numbers": "[1]"}),
        delivery("seen"),
    ],
)
def test_the_database_itself_keeps_the_invariants(store, breach):
    put(store, accepted("a"), event("a", 1, "began"), event("a", 2, "claimed", step=1, index=0))
    put(store, accepted("done"), finished("done", 1), delivery("seen"))

    with pytest.raises(Violation):
        put(store, breach)


def test_any_content_comes_back_as_it_went_in(store):
    payload = {"z": AWKWARD, AWKWARD: [int("9" * 4000), 1e308], "a": None}
    put(store, accepted("a", payload=payload, source=AWKWARD), finished("a", 1, AWKWARD))
    put(store, note("N", AWKWARD), message("m", AWKWARD, text=AWKWARD), delivery(AWKWARD))
    put(store, Statement("message_part_sent", {"id": "m", "part": 0, "receipt": AWKWARD}))

    assert json.dumps(events(store, "a", AWKWARD)[0][4]["payload"]) == json.dumps(payload)
    assert events(store, "a")[1][4]["result"] == {"result": AWKWARD}
    assert (
        store.read("get_note", owner="", key="n")[0][1] == store.read("get_message", id="m")[0][5] == AWKWARD
    )
    assert store.read("burst", route="git", session=None, limit=1) == [(1, AWKWARD)]
    assert len(store.read("conversation_since", user=None, group=None, at=0, number=0, chars=9, limit=9)) == 1
    assert store.read("run_status", id=AWKWARD) == []


def test_no_value_is_too_long_to_index(store):
    dice = random.Random(0)
    long = "".join(chr(dice.randrange(0x20000, 0x2A000)) + dice.choice(["", "", " "]) for _ in range(75_000))
    put(store, accepted("a", key=long), delivery(long), message("m", long), note(long[:3600], long))

    assert store.read("run_by_key", key=long) == [("a", None)]
    assert store.read("hook_delivery_known", route="git", id=long, now=0, before=1e300) == [(1,)]
    assert store.read("get_note", owner="", key=long[:3600])[0][1] == long


def test_a_session_has_one_turn_and_then_goes_to_the_back(store):
    put(store, accepted("a1", "a"), accepted("a2", "a"), accepted("job", background=True), accepted("b"))
    assert agenda(store)[0] == ["a1", "b", "job"]
    put(store, finished("a1", 1))

    assert agenda(store)[0] == ["b", "a2", "job"]
    assert dict(store.read("tallies")) == {"queued": 3, "running": 0, "waiting": 0, "done": 1}


def test_the_queue_serves_lanes_in_rounds(store):
    put(store, *(accepted(f"a{n}", user="a") for n in range(4)))
    put(store, *(accepted(f"b{n}", user="b") for n in range(2)))
    assert agenda(store)[0] == ["a0", "a1", "b0", "a2", "b1", "a3"]

    put(store, accepted("c0", "c", user="c"), accepted("c1", "c", user="c"), finished("a0", 1))
    put(store, finished("c0", 1))
    assert agenda(store)[0] == ["a1", "b0", "a2", "b1", "c1", "a3"]


def test_lanes_take_turns_among_the_runs_that_are_due(store):
    for until, run in enumerate(["a0", "a1", "a2", "b0"]):
        put(store, accepted(run, user=run[0]), event(run, 1, "slept", until=until))

    assert agenda(store, 9)[1] == ["a0", "b0", "a1", "a2"]


@pytest.mark.parametrize("fields", [{}, {"user": "né", "first": True}, {"sensor": "x", "background": True}])
def test_the_journal_spells_a_lane_as_the_fact_does(store, fields):
    put(store, accepted("run", **fields))
    [(ready, *_)] = store.read("agenda", now=0, room=1, skip="[]")

    assert json.loads(ready) == {"run": Accepted("run", "test", **fields).lane}


@pytest.mark.parametrize("order", [1, -1])
def test_only_a_persons_message_ends_a_sleep_whichever_came_first(store, order):
    for session, background in [("person", False), ("job", True)]:
        put(store, accepted(session))
        later = accepted(f"{session}2", session, background=background)
        put(store, *[event(session, 1, "slept", until=50), later][::order])

    assert (agenda(store, 49)[1], agenda(store, 50)[1]) == (["person"], ["person", "job"])


def test_a_parent_is_due_when_its_last_child_finishes(store):
    children = [accepted(run, sensor="delegation", parent="p", root="p") for run in "ab"]
    put(store, accepted("p"), *children, event("p", 1, "delegated"), finished("a", 1))
    assert agenda(store)[1] == []
    put(store, finished("b", 1))
    assert agenda(store)[1] == ["p"]
    put(store, event("p", 2, "began"))

    assert agenda(store)[1] == []


def test_spending_is_summed_by_day_and_by_family(store):
    put(store, accepted("p"), accepted("c", root="p"), spent("p", 1, 10), spent("c", 1, 5, 0.25), charge(100))

    assert store.read("spending_since", day=0) == [(0, 3, 115, 0.25)]
    assert store.read("spending_of_family", root="p") == [(15, 0.25)]


def test_runs_are_found_in_any_case(store):
    put(store, accepted("a", payload="Deploy 100% of it"), accepted("b", payload="deploy 1000"))

    assert (search(store, "DEPLOY"), search(store, "100\\%")) == (["b", "a"], ["a"])


def test_search_finds_the_current_version_of_a_note_by_stem_and_prefers_rare_words(store):
    def found(*words):
        wanted = json.dumps(query_words(" ".join(words)))
        return [name for name, *_ in store.read("search_notes", owner="", wanted=wanted, limit=5, depth=9)]

    put(store, *(note(f"Team {n}", "The team meets.") for n in range(5)))
    put(store, note("Plan", "Deploys go down to the Café at db.example.org"), note("Plan", "Never", "bad"))
    assert (found("deploying"), found("never")) == ([], ["Plan"])
    put(store, Statement("retract_notes", {"run": "bad"}))

    assert [found(word) for word in ("deploying", "down", "cafe", "café", "example")] == [["Plan"]] * 5
    assert (found("never"), found("meets", "cafe")[0]) == ([], "Plan")


def test_each_destination_has_one_message_due_and_gets_each_once(store):
    put(store, message("a"), message("b"), message("a"), message("other", "you"))
    assert store.read("next_messages", limit=9) == [("a", 0), ("other", 0)]
    put(store, delivered("a"), delivered("other"), message("a"))

    assert store.read("next_messages", limit=9) == [("b", 0)]


def test_a_part_that_two_hosts_have_sent_counts_once(store):
    put(store, message("m", "null"), part_sent("m", 0, "one"), part_sent("m", 0, "other"))
    assert OutboxLog(store).pending("m").parts_sent == 1
    put(store, part_sent("m", 1, None), part_sent("m", 0, "late"))

    assert OutboxLog(store).pending("m").parts_sent == 2
