"""A reply is paid for once, whatever happens before the Supervisor hears what it said."""

import threading

import pytest

from tests.support import WAIT, ask, until
from vagus.actors import deciding


def calls_today(host):
    return sum(day.model_calls for day in host.spending().days)


def kinds(host, run):
    return [event.kind for event in host.events(run.id)]


@pytest.fixture
def reading(monkeypatch):
    """Holds the Reasoner as it starts to read a reply. The event is set once it does."""
    entered, free, read = threading.Event(), threading.Event(), deciding.unreviewed_fact

    def held(*given):
        if not entered.is_set():
            entered.set()
            free.wait(WAIT)
        return read(*given)

    monkeypatch.setattr(deciding, "unreviewed_fact", held)
    yield entered
    free.set()


def test_an_interrupted_run_has_the_cost_of_the_reply_that_was_being_read(start, reading):
    host = start(["Hello."])
    handle = host.inject("go")
    assert reading.wait(WAIT)
    run = host.interrupt(handle.id)

    assert (run.stop_reason, run.usage["model_calls"], calls_today(host)) == ("interrupted", 1, 1)
    assert kinds(host, run) == ["accepted", "began", "spent", "finished"]


def test_a_host_that_stops_records_the_cost_of_the_reply_that_was_being_read(start, reading):
    host = start(["Hello."])
    handle = host.inject("go")
    assert reading.wait(WAIT)
    host.stop()
    host = start(["Hello again."])
    run = host.handle(handle.id).wait(WAIT)

    assert (run.answer, run.usage["model_calls"], kinds(host, run).count("spent")) == ("Hello again.", 2, 2)


def test_a_reply_that_crashes_the_reasoner_is_paid_for(start, monkeypatch):
    read = deciding.unreviewed_fact

    def crashing(told, snapshot):
        assert told.reply.message.text != "Boom"
        return read(told, snapshot)

    monkeypatch.setattr(deciding, "unreviewed_fact", crashing)
    host = start(["Boom", "Fine."])
    run = ask(host)

    assert (run.answer, run.usage["model_calls"], kinds(host, run).count("spent")) == ("Fine.", 2, 2)


def test_the_cost_goes_with_the_next_commit_while_the_reasoner_is_stuck(start, reading):
    host = start(["Hello.", "Hello again."])
    first = host.inject("go")
    assert reading.wait(WAIT)
    host.inject("go")

    assert until(host, first.id, "spent").seq == 2
    assert host.get_run(first.id).status == "running"
