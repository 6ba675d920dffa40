"""An asyncio loop, on a thread of its own."""

import asyncio
import contextlib
import socket
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from vagus.logs import get_logger

T = TypeVar("T")
_PATIENCE = 2.0


class LoopThread:
    def __init__(self, name: str = "vagus-loop") -> None:
        # Not uvloop, which closes a pipe's descriptor twice: by then it may be another thread's.
        self.loop = asyncio.new_event_loop()
        self._closing = self._roused = False
        self._calls: deque[Callable[[], object]] = deque()
        # A bell of its own takes fewer system calls than `call_soon_threadsafe`, and each gives up the GIL.
        self._bell, self._ear = socket.socketpair()
        self._ear.setblocking(False)
        self.loop.add_reader(self._ear, self._take_calls)
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def call(self, function: Callable[[], object]) -> None:
        """Run `function` on the loop. After `close` nothing happens. A burst of calls wakes it once."""
        self._calls.append(function)
        if not self._roused:
            self._roused = True
            try:  # noqa: SIM105  # `suppress` costs as much as the call
                self._bell.send(b"!")
            except OSError:
                pass

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def close(self, closers: Sequence[Callable[[], Coroutine[Any, Any, None]]] = ()) -> None:
        """Run `closers`, cancel every task, and stop. A tool that blocks the loop is left behind."""
        self.submit(self._wind_down(closers))
        self._thread.join(3 * _PATIENCE)

    def _take_calls(self) -> None:
        self._ear.recv(64)
        self._roused = False
        for _ in range(len(self._calls)):
            try:
                self._calls.popleft()()
            except BaseException:
                get_logger().exception("a call on the loop failed")

    async def _wind_down(self, closers: Sequence[Callable[[], Coroutine[Any, Any, None]]]) -> None:
        if closers:
            await asyncio.wait([asyncio.create_task(close()) for close in closers], timeout=2 * _PATIENCE)
        if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=_PATIENCE)
        await self.loop.shutdown_asyncgens()
        self._closing = True
        self.loop.stop()

    def _run(self) -> None:
        asyncio.set_event_loop(self.loop)
        while not self._closing:
            # asyncio lets these two escape from any task that a tool started, and would end the loop.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()
        self.loop.close()
        self._ear.close()
        self._bell.close()
