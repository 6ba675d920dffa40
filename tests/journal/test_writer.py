"""Queued writes become few statements, in an order that means the same."""

import threading

from vagus.journal.contents import Content
from vagus.journal.store import ADD_PROMPTS, APPEND, EventRow, PromptRow, Statement, appending
from vagus.journal.writer import Writer


def step(seq):
    event, prompt = EventRow("run", seq, 0, "spent", "{}"), PromptRow("run", seq, 0, None, "{}")
    return appending([event]) + appending([prompt], ADD_PROMPTS)


def queued_together(*writes):
    """The statements of the one transaction in which the writes are made."""
    transactions, busy, go_on = [], threading.Event(), threading.Event()

    def transact(statements):
        transactions.append(statements)
        busy.set()
        go_on.wait(30)

    writer = Writer(transact, print)
    writer.write(*step(0))
    assert busy.wait(30)
    for statements in writes:
        writer.write(*statements)
    go_on.set()
    writer.close()
    return transactions[1]


def test_events_and_prompts_are_joined_but_never_pass_another_statement():
    statements = queued_together(step(1), step(2), [Statement("erase_runs", {"rows": []})], step(3), step(4))

    assert [(name, [row.seq for row in params["rows"]]) for name, params in statements] == [
        (APPEND, [1, 2]),
        (ADD_PROMPTS, [1, 2]),
        ("erase_runs", []),
        (APPEND, [3, 4]),
        (ADD_PROMPTS, [3, 4]),
    ]


def test_a_value_that_runs_share_is_written_once_and_again_after_it_may_have_been_deleted():
    tools, result = Content.of(b"tools"), Content.of(b"result")
    statements = queued_together(
        [*tools.shared_with("a"), *step(1)],
        [*tools.shared_with("b"), *step(2)],
        [Statement("prune_runs", {})],
        [*tools.shared_with("c"), *result.kept_for("c")],
    )

    assert [name for name, _ in statements] == [
        *(APPEND, "share_content", "use_contents", ADD_PROMPTS, "prune_runs"),
        *("share_content", "use_contents", "add_content", "use_contents"),
    ]
    assert statements[2].params["rows"] == [("a", tools.digest), ("b", tools.digest)]
