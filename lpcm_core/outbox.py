"""Writes the results of jobs in the order in which the jobs were made, whichever ends first."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class Outbox:
    """Whichever thread finishes the oldest job writes it. So a recorder that falls idle leaves no finished GOP unsaved.

    The first fault of a job or of a write stops all writing, and is kept in `fault`.
    """

    def __init__(self, flush: Callable[[], None]) -> None:
        self.fault: BaseException | None = None
        self._flush = flush
        self._jobs: deque[tuple[Future[Any], Callable[[Any], None]]] = deque()
        self._lock = threading.Lock()

    def add[Result](self, job: Future[Result], write: Callable[[Result], None]) -> None:
        self._jobs.append((job, write))
        job.add_done_callback(lambda _: self._write_finished())

    def wait(self, most: int) -> None:
        """Return when at most so many jobs are unwritten, or raise the fault."""
        while not self.fault:
            with self._lock:
                if len(self._jobs) <= most:
                    break
                oldest, _ = self._jobs[0]
            oldest.exception()  # waits for it, and raises nothing
            self._write_finished()
        if self.fault:
            raise self.fault

    def discard(self) -> None:
        """Drop the jobs that are left. Nothing is written after this returns."""
        with self._lock:
            self._jobs.clear()

    def _write_finished(self) -> None:
        with self._lock:
            try:
                while self._jobs and self._jobs[0][0].done() and not self.fault:
                    job, write = self._jobs.popleft()
                    write(job.result())
                    self._flush()
            except BaseException as fault:
                self.fault = fault
