"""Tests a plugin against its contract: `lpcm plugins check`. There is a module for each kind of plugin.

A plugin that passes writes files that another process can decode. So the check forces the plugin's use, fails one that
never ran, and decodes in a fresh process, which has nothing that the encoder left behind.
"""

import textwrap
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from lpcm_core.errors import LpcmError
from lpcm_core.registry import Kind, choose, kinds_of, registry

from . import coders, datasets, formats, layouts, predictors
from .subject import Subject, Test

LONGEST_FAULT = 300  # characters; numba's errors run to pages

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
    for kind in _kinds_to_check(text.partition(":")[0]):
        try:
            subject = Subject(choose(kind, text), text, input)
        except LpcmError as refusal:
            yield kind, "loading", str(refusal)
            continue
        faults = set()
        for name, test in _TESTS[kind](subject):
            fault = _fault_of(test, subject)
            yield kind, name, "the same fault" if fault and fault in faults else fault
            faults.add(fault)


def _kinds_to_check(id: str) -> list[Kind]:
    kinds = kinds_of(id)
    if not kinds:
        failures = [f"the entry point {entry} failed to load: {fault}" for entry, fault in registry().failures.items()]
        raise LpcmError("; ".join([f"no plugin has the id {id!r}", *failures]))
    return kinds


def _fault_of(test: Callable[[], None], subject: Subject) -> str:
    try:
        test()
    except LpcmError as fault:
        return (str(fault) or type(fault).__name__) + _place_of(fault.__cause__, subject)
    except Exception as fault:  # whatever a plugin raises is its result
        return textwrap.shorten(f"{type(fault).__name__}: {fault}", LONGEST_FAULT) + _place_of(fault, subject)
    return ""


def _place_of(fault: BaseException | None, subject: Subject) -> str:
    """The plugin's own last line on the way to an exception."""
    package = type(subject.chosen.instance).__module__.partition(".")[0]
    calls = traceback.walk_tb(fault.__traceback__ if fault else None)
    places = [
        f" (in {frame.f_code.co_name}, {frame.f_code.co_filename}:{line})"
        for frame, line in calls
        if frame.f_globals.get("__name__", "").partition(".")[0] == package
    ]
    return places[-1] if places else ""
