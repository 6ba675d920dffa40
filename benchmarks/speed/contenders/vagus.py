"""Vagus, through its public API. Every setting is the default but the daily token ceiling."""

from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.speed import workload
from benchmarks.speed.contenders import KEY, MODEL, Agent, Setup
from benchmarks.speed.workload import PROMPT, Work, expect
from vagus import Action, Host, tool

NO_CEILING = 10**15


def host(setup: Setup, work: Work) -> Host:
    model = {"model": f"openai:{MODEL}", "openai_base_url": setup.url, "openai_api_key": KEY}
    return Host(
        home=setup.home,
        tools=[tool(read_only=not setup.side_effects)(work.tool(setup.style))],
        instructions=workload.INSTRUCTIONS,
        daily_tokens=NO_CEILING,
        **(model if setup.url else {"model": _scripted(work)}),
    )


@contextmanager
def agent(setup: Setup, work: Work) -> Iterator[Agent]:
    with host(setup, work) as running:
        earlier = running.status()["runs"]["done"]

        def run() -> object:
            done = running.inject(PROMPT).wait()
            return done.answer or done.error

        def crowd(runs: int) -> list[object]:
            handles = running.inject_many([PROMPT] * runs)
            return [(done := handle.wait()).answer or done.error for handle in handles]

        def stored() -> int:
            [last] = running.runs(limit=1).runs
            claims = sum(event.kind == "claimed" for event in running.events(last.id))
            expect("claims in the last run", claims, workload.TOOL_CALLS if setup.side_effects else 0)
            return int(running.status()["runs"]["done"] - earlier)

        yield Agent(run, crowd, stored)


def _scripted(work: Work) -> object:
    from vagus.conversation import Request
    from vagus.testing import ScriptedModel

    async def script(request: Request) -> Action | str:
        move = await work.decide_async(
            [message.text for message in request.messages if message.role == "tool"]
        )
        return move if isinstance(move, str) else Action(workload.TOOL, {"number": move})

    return ScriptedModel(script, tokens=(workload.INPUT_TOKENS, workload.OUTPUT_TOKENS))
