"""Where jobs run: on the calling thread, on a pool of threads, or on the caller's executor."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from typing import Any

from .errors import LpcmError


def cores() -> int:
    return os.process_cpu_count() or 1


class Workers:
    """Kernels release the GIL, so threads are enough. One worker means no thread at all."""

    def __init__(self, count: int | None, executor: Executor | None = None) -> None:
        if count is not None and (not isinstance(count, int) or count < 1):
            raise LpcmError(f"the number of workers must be at least 1, not {count!r}")
        self.count = count or cores()
        self._given = executor
        self._pool: ThreadPoolExecutor | None = None
        self._pool_process = 0  # threads do not survive a fork, so a child makes its own

    @property
    def window(self) -> int:
        """How many jobs may be under way: enough to keep each worker busy, and few enough to bound memory."""
        return self.count + 1

    @property
    def inline(self) -> bool:
        """Whether a job is done by the time `submit` returns."""
        return self.count == 1 and not self._given

    def _threads(self) -> ThreadPoolExecutor:
        if self._pool is None or self._pool_process != os.getpid():
            self._pool = ThreadPoolExecutor(self.count, "lpcm")
            self._pool_process = os.getpid()
        return self._pool

    def submit[Result](self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        if self._given:
            return self._given.submit(function, *arguments)
        if self.inline:
            return finished(function(*arguments))
        return self._threads().submit(function, *arguments)

    def map[Result](self, function: Callable[[Any], Result], jobs: Iterable[Any]) -> Iterator[Result]:
        """Results in order, with only a few jobs taken ahead."""
        running: deque[Future[Result]] = deque()
        try:
            for job in jobs:
                running.append(self.submit(function, job))
                if len(running) > self.window or self.inline:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()

    def share[Result](self, function: Callable[[Any], Result], jobs: Iterable[Any]) -> Iterator[Result]:
        """`map` on this process's threads, for jobs that share its memory."""
        return self._threads().map(function, jobs) if self.count > 1 else map(function, jobs)

    def ahead[Result](self, function: Callable[[Any], Result], jobs: Iterable[Any]) -> Iterator[Result]:
        """`share`, with only a few results waiting."""
        return self._threads().map(function, jobs, buffersize=self.window) if self.count > 1 else map(function, jobs)

    def close(self) -> None:
        if self._pool and self._pool_process == os.getpid():
            self._pool.shutdown(cancel_futures=True)
        self._pool = None


class Line:
    """A thread that starts jobs one after another, so that whoever gives them need not wait for that."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "lpcm-planner")  # it starts with the first job
        self._last: Future[Any] = finished(None)

    def submit[Result](self, start: Callable[[], Future[Result]]) -> Future[Result]:
        """The result of the job that `start` starts, or the fault of either."""
        outcome: Future[Result] = Future()

        def pass_on(done: Future[Any], use: Callable[[Any], None]) -> None:
            try:
                result = done.result()
            except BaseException as fault:
                outcome.set_exception(fault)
            else:
                use(result)

        def follow(job: Future[Result]) -> None:
            job.add_done_callback(functools.partial(pass_on, use=outcome.set_result))

        self._last = self._thread.submit(start)
        self._last.add_done_callback(functools.partial(pass_on, use=follow))
        return outcome

    def drain(self) -> None:
        """Wait until every job has been started."""
        wait([self._last])

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)


def finished[Result](result: Result) -> Future[Result]:
    future: Future[Result] = Future()
    future.set_result(result)
    return future
