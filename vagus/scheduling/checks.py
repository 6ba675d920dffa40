"""A schedule's check: a read-only tool, called with no run and no model. Only a new result starts a run."""

import threading
from dataclasses import dataclass

from vagus.config.scheduling import ScheduleSettings
from vagus.config.settings import Settings
from vagus.conversation import ToolCall
from vagus.errors import ToolError
from vagus.extensions.context import ToolContext
from vagus.extensions.registry import Registry
from vagus.gates.points import check_result
from vagus.gates.review import review
from vagus.ids import new_id
from vagus.memory.notebook import Notebook
from vagus.run.facts import Observed
from vagus.run.results import success
from vagus.run.signals import Signal
from vagus.text import PAGE_CHARS, digest, fence, truncate
from vagus.values import Json, as_text, canonical, to_json
from vagus.workers import OnDone, Scope, Workers
from vagus.workers.steps import Steps, StepsTask, awaited


@dataclass(frozen=True, kw_only=True)
class Checks:
    registry: Registry
    memory: Notebook
    workers: Workers
    scope: Scope
    settings: Settings

    def task(
        self, spec: ScheduleSettings, signal: Signal, owner: str | None, marks: set[str], done: OnDone
    ) -> StepsTask:
        """A task, not yet started, that passes the check through the gates like any call, and runs it.

        The check reads the notes of `owner`, as the schedule's run would, and adds their marks to `marks`.
        """
        snapshot, given_up = self.registry.snapshot.of_agent(spec.agent), threading.Event()
        call = ToolCall(id="check", name=spec.check or "", arguments=spec.check_params)

        def steps() -> Steps[Json]:
            reviewed = yield from review(0, call, signal, snapshot.tools, snapshot)
            if reviewed.verdict != "run" or reviewed.effect != "none":
                raise ToolError(reviewed.reason or f"{reviewed.tool} is not read-only.")
            checker, deps = snapshot.tools[reviewed.tool], None
            if snapshot.deps and checker.may_use_deps:
                deps = snapshot.deps.make(self.workers, timeout, signal)
            memory = self.memory.of(owner).marking(marks)
            context = ToolContext(signal, memory, new_id(), given_up, PAGE_CHARS, None, deps, marks)
            value = yield from awaited(checker.invoke(reviewed.params, context), checker.users_code)
            observed = Observed(0, call.id, reviewed.tool, success(to_json(value)), PAGE_CHARS)
            gates = snapshot.gates_on.get("result", ())
            result = (yield from check_result(observed, reviewed.params, signal, gates)).result
            if result["status"] == "error":
                raise ToolError(result["error_message"])
            return result["result"]

        tool = snapshot.tools.get(call.name)
        timeout = (tool and tool.timeout) or self.settings.tool_timeout
        return StepsTask(
            workers=self.workers,
            scope=self.scope,
            pool=self.workers.threads,
            users_code=tool.users_code if tool else None,
            timeout=timeout,
            given_up=given_up,
            steps=steps(),
            then=done,
        )


def fingerprint(result: Json) -> str:
    """What is stored of a check's result, to compare the next one with."""
    return digest(canonical(result))


def is_news(result: Json, seen: str | None) -> bool:
    """Whether a result is worth a run: it is not empty, and its fingerprint is not the last one `seen`."""
    return bool(result.strip() if isinstance(result, str) else result) and fingerprint(result) != seen


def with_result(spec: ScheduleSettings, result: Json) -> str:
    """The schedule's prompt, and then the check's result, marked as data."""
    return f"{spec.prompt}\n\n{fence(truncate(as_text(result), PAGE_CHARS), spec.check or '')}"
