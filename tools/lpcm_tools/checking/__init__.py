"""Tests a plugin against its contract: `lpcm plugins check`. There is a module for each kind of plugin.

A plugin that passes writes files that another process can decode. So the check forces the plugin's use, fails one that
never ran, and decodes in a fresh process, which has nothing that the encoder left behind.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

from lpcm_core.errors import LpcmError
from lpcm_core.registry import Kind, choose, registry

from . import coders, datasets, formats, layouts, predictors
from .subject import Subject, Test

_TESTS: dict[Kind, Callable[[Subject], Iterator[Test]]] = {
    "format": formats.tests,
    "dataset": datasets.tests,
    "layout": layouts.tests,
    "predictor": predictors.tests,
    "coder": coders.tests,
}


def check_plugin(text: str, input: str | Path | None = None) -> Iterator[tuple[str, str, str]]:
    """The kind, the test and its fault or "", for each plugin with an id such as "zstd" or "zstd:level=19".

    `input` has scans to test on, for a plugin that does not suit a simulated spinning sensor.
    """
    for kind in _kinds_of(text.partition(":")[0]):
        try:
            subject = Subject(choose(kind, text), text, input)
        except LpcmError as fault:
            yield kind, "loading", str(fault)
            continue
        for name, test in _TESTS[kind](subject):
            yield kind, name, _fault_of(test)


def _kinds_of(id: str) -> list[Kind]:
    kinds = dict.fromkeys(plugin.kind for plugin in registry().plugins() if plugin.id == id)
    if not kinds:
        failures = [f"the entry point {entry} failed to load: {fault}" for entry, fault in registry().failures.items()]
        raise LpcmError("; ".join([f"no plugin has the id {id!r}", *failures]))
    return list(kinds)


def _fault_of(test: Callable[[], None]) -> str:
    try:
        test()
    except LpcmError as fault:
        return str(fault) or type(fault).__name__
    except Exception as fault:  # whatever a plugin raises is its result
        return f"{type(fault).__name__}: {fault}"
    return ""
