"""A finished run is freed at once. Left to the garbage collector, its results would stay for long."""

import gc

import pytest

from tests.sample_tools import add, adding
from tests.support import ask, eventually, steps
from vagus import Action, tool
from vagus.actors.messages import Activation


@tool
async def ping() -> str:
    return "pong"


@pytest.mark.parametrize("action", [adding(), Action("ping", {})])
def test_finished_runs_need_no_garbage_collection(start, action):
    host = start(steps(action, "Done."), tools=[add, ping])
    gc.disable()
    try:
        runs = [ask(host) for _ in range(8)]
        early = {run.id for run in runs[:4]}  # an idle thread may still hold its last message
        eventually(
            lambda: not any(type(one) is Activation and one.run in early for one in gc.get_objects()), 5
        )
    finally:
        gc.enable()

    assert [run.answer for run in runs] == ["Done."] * 8
