"""How long work says how far it is."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

type Advance = Callable[[int], None]
type Progress = Callable[[str, int], AbstractContextManager[Advance]]  # given a label and a total


@contextmanager
def silent(label: str, total: int) -> Iterator[Advance]:
    yield lambda _: None


@contextmanager
def shown(label: str, total: int) -> Iterator[Advance]:
    """A bar on a terminal, and nothing in a log."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress as Bars

    with Bars(console=Console(stderr=True), transient=True) as bars:
        task = bars.add_task(label, total=total or None)
        yield lambda amount: bars.advance(task, amount)


def counted[Item](items: Iterator[Item], advance: Advance) -> Iterator[Item]:
    for item in items:
        advance(1)
        yield item
