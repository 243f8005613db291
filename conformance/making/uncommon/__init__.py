"""Valid streams that reach the rules which ordinary ones miss. Many force a choice that an encoder would not make."""

from collections.abc import Iterator

from ..editing import Stream
from . import beams, fields, growth, plugins, values


def uncommon_streams() -> Iterator[Stream]:
    for subject in (values, fields, beams, plugins, growth):
        yield from subject.streams()
