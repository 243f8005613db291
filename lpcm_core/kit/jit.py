"""The one way a loop is compiled.

A kernel takes arrays and numbers, and allocates nothing: a plain function around it does that. It checks no index.
"""

import functools
import logging
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache, NullCache
from numba.core.dispatcher import Dispatcher

# Casts for kernels, where an integer of any width is just an integer to the type checker.
i64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
i32: Callable[[Any], Any] = np.int32
u32: Callable[[Any], Any] = np.uint32  # as an index, it spares numba's test for a negative one
f32 = np.float32

# fastmath is explicit, since a helper would otherwise inherit it from its first caller and the cache would keep that.
# Without the runtime (_nrt) a slice costs no reference count, so a kernel allocates nothing: its wrapper does.
_OPTIONS = {"nogil": True, "fastmath": False, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _FirstCompile(event.Listener):
    """Says once why a first run is slow."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("lpcm_"):
            self.said = True
            logging.getLogger("lpcm").info("compiling what this needs, once for this machine")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _FirstCompile())


@functools.cache
def _helper_modules(name: str) -> frozenset[str]:
    """The modules whose compiled functions a module can reach through its imports."""
    package = name.partition(".")[0]
    imported = set()
    for value in vars(sys.modules[name]).values() if name in sys.modules else ():
        if isinstance(value, Dispatcher):
            imported.add(value.py_func.__module__)
        elif (
            isinstance(value, ModuleType)
            and value.__name__.startswith(f"{package}.")
            and not hasattr(value, "__path__")
        ):
            imported.add(value.__name__)
    imported.discard(name)
    return frozenset(imported).union(*map(_helper_modules, imported))


@functools.cache
def _stamp(module: str) -> int:
    """A checksum of a module's source."""
    return zlib.crc32(Path(sys.modules[module].__file__ or "").read_bytes())


class _Cache(NullCache):
    """numba's cache of one kernel, which is opened only once the kernel is called.

    One that was cut by a crash, or that the disk cannot take, costs a compilation and nothing else.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @functools.cached_property
    def _files(self) -> FunctionCache:
        """numba looks only at a kernel's own source file, though the helpers that it imports are compiled into it."""
        cache = FunctionCache(self._function)
        helpers = sorted(_helper_modules(self._function.__module__))
        cache._cache_file._source_stamp = (cache._cache_file._source_stamp, *map(_stamp, helpers))
        return cache

    def load_overload(self, signature: Any, context: Any) -> Any:
        """It skips numba's first step, half a second of imports that only a compilation needs."""
        try:
            return self._files._load_overload(signature, context)
        except Exception:  # unpickling broken bytes can raise anything
            with suppress(RuntimeError, OSError):  # no folder to cache in
                self._files.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            self._files.save_overload(signature, compiled)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` to exact IEEE 754 arithmetic that releases the GIL, and cache it on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = _Cache(function)  # as `cache=True` does, which takes no class
    return cast(Function, dispatcher)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper that only kernels call, into their loops."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def slicer[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that returns a slice, which a compiled function may not: its source is put in each caller's."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))
