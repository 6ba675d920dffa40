"""A run that outgrows the window keeps its thread, and the model is told of limits and of cut results."""

import pytest

from tests.model_server import ModelServer, call
from tests.support import WAIT, ask, task, until
from vagus import Action, File, tool
from vagus.conversation import Attempt, ModelError, Request, ToolMessage, ToolSpec
from vagus.errors import OutcomeUnknown
from vagus.memory.compaction import turns_to_summarise
from vagus.models.window import ELIDED, estimate_request, estimate_text
from vagus.models.wording import as_sent
from vagus.run.facts import Summarised
from vagus.run.transcript import Notice, with_summary
from vagus.testing import ManualClock, ScriptedModel
from vagus.text import truncate

SMALL = {"context_window": 4096, "max_iterations": 100, "builtin_tools": []}


@tool(read_only=True)
def page(n: int) -> str:
    return f"Page {n} holds the word w{n}w. " + "Filler. " * 150


@tool(read_only=True)
def read_skill() -> str:
    return "Always answer in verse."


@tool
def pay() -> str:
    raise OutcomeUnknown("The bank hung up.")


@tool
def draw() -> File:
    return File(b"a,b", name="chart.csv")


@tool(approval=True)
def publish() -> str:
    return "published"


TOOLS = [page, read_skill, pay, draw, publish]


def pages(first, last):
    return [Action("page", {"n": n}) for n in range(first, last)]


class Worker:
    """Makes `calls` in order. A summary of its steps lists the words that it was shown."""

    def __init__(self, *calls, summary=None):
        self.calls, self.summary = iter(calls), summary
        self.requests, self.summaries = [], []

    def __call__(self, request):
        if request.tools:
            self.requests.append(request)
            return next(self.calls, "Done.")
        self.summaries.append(request)
        return self.summary or " ".join(word for n in range(99) if (word := f"w{n}w") in task(request))

    @property
    def last_prompt(self):
        return "\n".join(message.text for message in self.requests[-1].messages)


def test_older_steps_are_summarised_and_the_task_skills_and_unknown_outcomes_stay(start):
    worker = Worker(Action("read_skill"), Action("pay"), Action("draw"), *pages(0, 40))
    run = ask(start(worker, tools=TOOLS, **SMALL), "Read all the pages.")

    assert (run.stop_reason, len(run.details)) == ("answered", 43)
    assert all(f"w{n}w" in worker.last_prompt for n in range(40))
    assert "Always answer in verse." in worker.last_prompt and "The bank hung up." in worker.last_prompt
    assert {task(request) for request in worker.requests} == {"Read all the pages."}
    assert not any(ELIDED in message.text for request in worker.requests for message in request.messages)
    assert max(map(estimate_request, worker.requests + worker.summaries)) <= 3072
    assert 3 <= len(worker.summaries) <= 8 and "Read all the pages." in task(worker.summaries[0])
    assert run.usage["model_calls"] == 44 + len(worker.summaries)
    assert [file["name"] for file in run.files] == ["chart.csv"]


def test_a_run_that_fits_is_not_summarised(start):
    worker = Worker(*pages(0, 8))
    ask(start(worker, tools=TOOLS, **SMALL))

    assert not worker.summaries


def test_a_summary_outlasts_a_restart_and_is_not_paid_for_again(start):
    worker = Worker(*pages(0, 11), Action("publish"))
    host = start(worker, tools=TOOLS, **SMALL)
    run = host.inject("Read.").id
    held = until(host, run, "held")
    host.stop()
    before = worker.requests[-1].messages
    host = start(worker, tools=TOOLS, **SMALL)
    host.approve(run, held.data["id"])

    assert host.handle(run).wait(WAIT).answer == "Done."
    assert len(worker.summaries) == 1
    assert worker.requests[-1].messages[:-2] == before


def test_a_summary_in_another_script_than_the_results_is_not_summarised_over_and_over(start):
    @tool(read_only=True, max_chars=4000)
    def long_page(n: int) -> str:
        return "Filler. " * 500

    both = [Action("long_page", {"n": n}) for n in range(3)]
    worker = Worker(*pages(0, 3), both, summary="摘要" * 1000)
    host = start(worker, tools=[page, long_page], run_tokens=100_000, **SMALL)

    assert ask(host).stop_reason == "answered" and len(worker.summaries) == 1
    assert estimate_text(worker.requests[-1].messages[1].text) < 4096 // 7


def test_a_summary_is_not_summarised_again_by_itself():
    turns = with_summary([Notice("First."), Notice("Last.")], Summarised(1, "Long. " * 1000))

    assert turns_to_summarise(turns, 1000) == 0
    assert turns_to_summarise([Notice(turns[0].text), turns[1]], 1000) == 1


def test_if_no_model_can_summarise_an_excerpt_stands_in(start):
    worker = Worker(*pages(0, 12), summary=ModelError("refused"))

    assert ask(start(worker, tools=TOOLS, **SMALL)).answer == "Done."
    assert "Page 0 holds the word w0w" in worker.last_prompt and len(worker.summaries) == 1


def test_what_a_summary_has_replaced_may_be_read_again_without_a_warning(start):
    worker = Worker(*pages(0, 12), *pages(0, 5))

    assert ask(start(worker, tools=TOOLS, spin="patient", **SMALL)).stop_reason == "answered"
    assert not any("[warning]" in request.messages[-1].text for request in worker.requests)


def test_the_last_steps_are_counted_down_in_a_field_of_their_own(start):
    model = ScriptedModel([*pages(0, 7), "Done."])
    ask(start(model, tools=TOOLS))
    advice = [request.advice for request in model.requests]

    assert advice[:6] == [""] * 6 and "2 steps are left" in advice[6] and "its last step" in advice[7]
    assert model.requests[-1].messages[-1].role == "tool"


@pytest.mark.parametrize(("limit", "word"), [({"run_timeout": 100}, "time"), ({"run_tokens": 50}, "budget")])
def test_the_model_is_told_when_time_or_budget_runs_low(start, limit, word):
    clock, advice = ManualClock(), []

    def script(request):
        advice.append(request.advice)
        if len(advice) == 4:
            return "Done."
        clock.advance(31)
        return Action("page", {"n": len(advice)})

    ask(start(script, tools=TOOLS, clock=clock, actor_timeout=999, **limit))

    assert advice[:3] == [""] * 3 and f"its {word} is nearly used up" in advice[3]


def test_a_cut_result_names_the_call_that_reads_the_rest_if_there_is_one():
    messages = [ToolMessage("c1", "page", truncate("x" * 9, 5)), ToolMessage("c2", "page", "[5 chars]")]
    able, unable = Request("", messages, [ToolSpec("read_result", "", {})]), Request("", messages)

    assert [message.text for message in as_sent(Attempt("m", able, for_wire=True)).messages] == [
        'xxxxx… [truncated 4 chars] [For the rest, call read_result with call_id="c1".]',
        "[5 chars]",
    ]
    assert list(as_sent(Attempt("m", unable, for_wire=True)).messages) == messages


@pytest.mark.parametrize("protocol", ["openai", "anthropic", "responses"])
@pytest.mark.parametrize("spin", ["strict", "patient"])
def test_a_provider_is_sent_the_hint_and_the_warning(start, protocol, spin):
    with ModelServer([call("page", n=1), call("page", n=2), "Done."]) as server:
        options = server.settings(protocol) | {"max_iterations": 3, "max_observation_chars": 20, "spin": spin}
        ask(start(options.pop("model"), tools=[page], builtin_tools=["read_result"], **options))
    second, third = (seen.turns[-1][1] for seen in server.requests[1:])

    assert server.rejected == []
    assert second.endswith('chars] [For the rest, call read_result with call_id="call_1".]')
    assert third.endswith("this is its last step. Answer now, and say what is left undone.")
