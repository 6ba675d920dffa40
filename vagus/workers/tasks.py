"""Tasks: work that belongs to the host, and so outlives the actor that started it.

A task ends exactly once: it returns, raises, times out or is cancelled. Its `done` is called unless it was
cancelled. A thread cannot be stopped, so a sync task that times out or is cancelled is abandoned: it may go
on running, but its result is dropped.
"""

import asyncio
import contextlib
import contextvars
import inspect
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

from msgspec import Struct

from vagus.clock import Clock, Deadline, SystemClock
from vagus.errors import OutcomeUnknown, VagusError
from vagus.logs import get_logger
from vagus.workers.loop import Loop, LoopThread
from vagus.workers.threads import PoolItem, ThreadPool
from vagus.workers.users_loop import ApplicationLoop, Owner, OwnLoop, UsersLoop, is_on

_DRAIN_LOOK_SECONDS = 0.5


class TimedOut(VagusError):
    """A task passed its deadline, and was cancelled or abandoned."""


class Scope:
    """Tasks that are cancelled together, such as those of one run. They wait for threads in `lane`."""

    __slots__ = ("cancelled", "lane", "tasks")

    def __init__(self, lane: str = "") -> None:
        self.lane = lane
        self.cancelled = False
        self.tasks: set[Task] = set()
        """The tasks under way.

        Removing from a set is atomic, so whichever thread removes one has ended it.
        """

    def cancel(self) -> None:
        self.cancelled = True
        for task in self.tasks.copy():
            task.cancel()


class Workers:
    """Where tasks run. Safe to use from any thread. `loop` is the application's, if it lends one."""

    def __init__(
        self,
        clock: Clock,
        realtime: SystemClock,
        max_threads: int,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        self.clock = clock
        self.realtime = realtime
        self.threads = ThreadPool(max_threads)
        self.gate_threads = ThreadPool(max_threads)
        """Gates have a pool of their own, or slow sync tools would hold up every other call."""
        self.loop = LoopThread()
        """For the host's own coroutines: model calls, MCP, and the built-in tools and channels."""
        self.users_loop: UsersLoop = (
            OwnLoop(realtime, self.loop) if loop is None else ApplicationLoop(loop, realtime, self.loop)
        )
        self.awaiting: set[Task] = set()
        """The tasks whose coroutines have not returned yet, including those that are being cancelled."""

    def wait_for_tools(self, drained: Future[None], timeout: float) -> None:
        """Wait until a stopping host's tools have ended. Raises `TimeoutError`.

        A caller on the users' loop keeps the tools there from ending, so it waits only for the others.
        """
        if is_on(self.users_loop.loop):
            deadline = time.monotonic() + timeout
            while wait([drained], _DRAIN_LOOK_SECONDS).not_done and time.monotonic() < deadline:
                if not self.threads.busy and all(task.users_code for task in self.awaiting.copy()):
                    get_logger().warning(
                        "stop() on the tools' own loop cut them off: use `await host.astop()`"
                    )
                    break
            timeout = 0
        drained.result(timeout)

    def frozen_seconds(self) -> float:
        """How long the process has been frozen, as `clock` counts. A test's clock stands still by itself."""
        return self.realtime.frozen_seconds() if self.clock is self.realtime else 0


class Task(Struct, eq=False, kw_only=True):
    """One piece of work with a deadline.

    A subclass gives `work` and `done`. Any thread may start or cancel it.
    """

    workers: Workers
    scope: Scope
    on_loop: bool
    users_code: str | None = None
    """If the work is a user's function, its name for the log, such as "the tool pay".

    Such work starts with no context variables set, and its coroutines run on the users' loop.
    """
    timeout: float | None = None
    """Time in which the process was frozen, or others blocked the task's loop, does not count."""
    in_real_time: bool = False
    """True if the timeout is not to follow a test's clock."""
    given_up: threading.Event | None = None
    """Set if the task times out or is cancelled."""
    _since: float | None = None
    _item: PoolItem | None = None
    _async_task: asyncio.Task[None] | None = None
    _owner: Owner | None = None
    _deadline: Deadline | None = None

    def work(self) -> Any:
        """Do the work: on the loop if `on_loop`, else on a thread.

        An awaitable result is awaited on the loop.
        """
        raise NotImplementedError

    def finish(self, value: Any) -> Any:
        """Convert the result of `work`.

        The deadline still holds, and what this raises is the task's error.
        """
        return value

    def done(self, value: Any, error: BaseException | None) -> None:
        """Receive the result, or the error, which is `TimedOut` after the deadline.

        Any thread may run this.
        """
        raise NotImplementedError

    def done_failed(self, error: BaseException) -> None:
        """`done` has raised `error`, so whoever waits for the task may not have heard. Tell them of that."""
        self.done(None, error)

    def seconds(self) -> float:
        """How long ago the work began."""
        return 0.0 if self._since is None else time.monotonic() - self._since

    def start(self) -> None:
        """Hand the task to the loop or the pool, without waiting."""
        self.scope.tasks.add(self)
        if self.scope.cancelled:
            self.cancel()
        elif self.on_loop and self._loop.loop.is_closed():
            self._settle(None, VagusError("The event loop is closed, so nothing async can run."))
        elif self.on_loop:
            self._loop.call(self._begin)
        else:
            self._item = item = PoolItem(self._begin, self.scope.lane)
            try:
                self.threads.submit(item)
            except RuntimeError as error:
                self._settle(None, error)

    def cancel(self) -> None:
        if self._end():
            self._give_up()

    @property
    def threads(self) -> ThreadPool:
        """The pool in which it runs, unless it is `on_loop`."""
        return self.workers.threads

    @property
    def _loop(self) -> Loop:
        return self.workers.loop if self.users_code is None else self.workers.users_loop

    def _begin(self) -> None:
        """The deadline starts here, so time spent waiting for a thread is not held against the task."""
        if self not in self.scope.tasks:
            return
        self._since = time.monotonic()
        if self.users_code is not None and self.on_loop:
            self._owner = Owner(self.users_code)
        if self.timeout is not None:
            clock = self.workers.realtime if self.in_real_time else self.workers.clock
            self._deadline = Deadline(clock, self.timeout, self._lost_seconds, self._time_out)
        context = contextvars.Context()
        try:
            value = context.run(self.work)
            ready = not inspect.isawaitable(value)
            if ready:
                value = context.run(self.finish, value)  # which may run a generator's body
        except BaseException as error:
            self._settle(None, error)
            return
        if ready:
            self._settle(value, None)
        elif self.on_loop:
            self._spawn(value, context)
        else:
            self._loop.call(partial(self._spawn, value, context))

    def _spawn(self, awaitable: Awaitable[Any], context: contextvars.Context) -> None:
        self.workers.awaiting.add(self)
        if self.users_code is None:
            self._async_task = self.workers.loop.loop.create_task(self._await(awaitable), context=context)
        else:
            owner = self._owner or Owner(self.users_code)
            self._async_task = self.workers.users_loop.spawn(self._await(awaitable), context, owner)

    async def _await(self, awaitable: Awaitable[Any]) -> None:
        try:
            if self in self.scope.tasks:
                self._settle(self.finish(await awaitable), None)
            elif inspect.iscoroutine(awaitable):
                awaitable.close()
        except asyncio.CancelledError as error:
            # Unless the task has ended already, this is another's doing: `asyncio.run` cancels every task.
            cut_off = self._async_task is not None and self._async_task.cancelling()
            self._settle(None, OutcomeUnknown("It was cancelled while it ran.") if cut_off else error)
        except BaseException as error:
            self._settle(None, error)
        finally:
            self._async_task = None
            self.workers.awaiting.discard(self)

    def _lost_seconds(self) -> float:
        """A running total of the time that is not the task's fault. Blocking its own loop is its fault."""
        workers = self.workers
        if workers.clock is not workers.realtime and not self.in_real_time:
            return 0  # a test's clock counts only the time that the test gives it
        blocked = 0 if self._owner is None else workers.users_loop.blocked_by_others(self._owner)
        return workers.realtime.frozen_seconds() + blocked

    def _time_out(self) -> None:
        if self._end():
            self._give_up()
            self._call_done(None, TimedOut(f"timed out after {self.timeout:g} s"))

    def _settle(self, value: Any, error: BaseException | None) -> None:
        if self._end():
            self._item = None
            self._call_done(value, error)

    def _call_done(self, value: Any, error: BaseException | None) -> None:
        """Nothing may escape from here: it would end a worker's thread, and leave the task's run waiting."""
        try:
            self.done(value, error)
        except BaseException as failure:
            get_logger().exception("a task's result could not be handled")
            with contextlib.suppress(BaseException):
                self.done_failed(failure)

    def _end(self) -> bool:
        """Mark the task as ended. True for the first caller only."""
        try:
            self.scope.tasks.remove(self)
        except KeyError:
            return False
        # The deadline refers back to this task. Kept, it would leave the run to the garbage collector.
        deadline, self._deadline = self._deadline, None
        if deadline is not None:
            deadline.cancel()
        return True

    def _give_up(self) -> None:
        if self.given_up is not None:
            self.given_up.set()
        if self._item is not None:
            self.threads.abandon(self._item)
        # Queued behind the task's first step, so that no coroutine is dropped before it has started.
        loop = self._loop
        loop.call(lambda: loop.loop.call_soon(self._cancel_task))

    def _cancel_task(self) -> None:
        if self._async_task is not None:
            self._async_task.cancel()


OnDone = Callable[[Any, BaseException | None], None]


class FunctionTask(Task, kw_only=True):
    """A task whose `work` is `function`, and whose `done` is `then`."""

    function: Callable[[], Any]
    then: OnDone

    def work(self) -> Any:
        return self.function()

    def done(self, value: Any, error: BaseException | None) -> None:
        self.then(value, error)
