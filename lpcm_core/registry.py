"""Finds plugins through the entry-point group `lpcm`, without importing their code."""

import functools
import json
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import Any, Literal

import pluggy

from .errors import DamagedError, LpcmError

type Kind = Literal["format", "dataset", "layout", "predictor", "coder"]
STORED_KINDS: tuple[Kind, ...] = ("format", "layout", "predictor", "coder")  # those that a file's record may name

hookimpl = pluggy.HookimplMarker("lpcm")


@dataclass(frozen=True)
class Plugin:
    """How to make a plugin. `factory` is a class, or "module:Class" so that it is imported only when used."""

    kind: Kind
    id: str
    factory: str | Callable[..., Any]
    summary: str = ""
    version: int = 1
    suffixes: tuple[str, ...] = ()  # of the files that a format reads
    also_reads: tuple[str, ...] = ()  # endings of names that it reads but never writes, as ".bag.active"; "#" is digits
    companions: tuple[str, ...] = ()  # added to a file's name, each names a file that belongs to it, as "-wal"
    exports_as: str = ""  # for a format that only restores its files: the id of the one that writes new ones

    def create(self, parameters: Mapping[str, Any]) -> Any:
        try:
            factory = pkgutil.resolve_name(self.factory) if isinstance(self.factory, str) else self.factory
        except Exception as fault:
            raise LpcmError(f"the {self.kind} plugin {self.id!r} cannot be imported: {fault}") from fault
        try:
            return factory(**parameters)
        except (TypeError, ValueError) as fault:
            _, _, reason = str(fault).rpartition("__init__() got ")  # less the class's name, which users never see
            raise LpcmError(f"bad parameters for the {self.kind} {self.id!r}: {reason}") from fault


@dataclass(frozen=True)
class PluginRecord:
    """A plugin as a file names it. `data` is a sensor model or network weights."""

    kind: Kind
    id: str
    version: int
    parameters: str  # a JSON object, or empty
    data: bytes = field(repr=False)
    summary: str = ""

    def restore(self) -> Any:
        """The plugin as its encoder had it."""
        from .contracts import Restorable  # the contracts need numpy, which listing plugins must not load

        plugin = find(self.kind, self.id)
        if self.version > plugin.version:
            raise LpcmError(
                f"the file needs version {self.version} of the {self.kind} plugin {self.id!r}, "
                f"and version {plugin.version} is installed"
            )
        try:
            parameters = dict(json.loads(self.parameters or "{}"))
        except (ValueError, TypeError, RecursionError) as fault:
            raise DamagedError(f"damaged file: the parameters of {self.id!r} are not a JSON object") from fault
        instance = plugin.create(parameters)
        return instance.restore(self.version, self.data) if isinstance(instance, Restorable) else instance


@dataclass(frozen=True, eq=False)
class PluginInstance:
    """A plugin that an encoder uses."""

    plugin: Plugin
    parameters: Mapping[str, Any]
    instance: Any

    def having(self, instance: Any) -> PluginInstance:
        """The same plugin and parameters, with another model."""
        return PluginInstance(self.plugin, self.parameters, instance)

    @functools.cached_property
    def stored(self) -> PluginRecord:
        from .contracts import Described, HasModel  # as in `restore`

        return PluginRecord(
            kind=self.plugin.kind,
            id=self.plugin.id,
            version=self.plugin.version,
            parameters=json.dumps(self.parameters, sort_keys=True, separators=(",", ":")) if self.parameters else "",
            data=self.instance.data if isinstance(self.instance, HasModel) else b"",
            summary=self.instance.describe() if isinstance(self.instance, Described) else "",
        )


def choose(kind: Kind, text: str) -> PluginInstance:
    """The plugin that a user names, as in "zstd" or "ppmd:order=3:memory_mb=8"."""
    name, *settings = (word.strip() for word in text.split(":"))
    parameters = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise LpcmError(f"write a parameter as {name}:name=value, not {text!r}")
        try:
            parameters[key] = json.loads(value)
        except ValueError:
            parameters[key] = value
    plugin = find(kind, name)
    return PluginInstance(plugin, parameters, plugin.create(parameters))


class _Hooks:
    @pluggy.HookspecMarker("lpcm")
    def lpcm_plugins(self) -> None:
        """Return a list of `Plugin`."""


@dataclass(frozen=True)
class Registry:
    manager: pluggy.PluginManager
    failures: Mapping[str, str]  # why an entry point did not load, by its name

    def plugins(self) -> list[Plugin]:
        by_package = reversed(self.manager.hook.lpcm_plugins())  # pluggy asks the last registered first
        return [plugin for offered in by_package for plugin in offered]


@functools.cache
def registry() -> Registry:
    manager = pluggy.PluginManager("lpcm")
    manager.add_hookspecs(_Hooks)
    failures = {}
    for entry in entry_points(group="lpcm"):
        try:
            module = entry.load()
            list(module.lpcm_plugins())  # fails here, and not on each later call
            manager.register(module, entry.value)
        except Exception as fault:  # one broken package must not stop the others
            failures[entry.name] = f"{type(fault).__name__}: {fault}"
    return Registry(manager, failures)


def installed(kind: Kind) -> list[Plugin]:
    return [plugin for plugin in registry().plugins() if plugin.kind == kind]


def kinds_of(id: str) -> list[Kind]:
    """Plugins of different kinds may share an id."""
    return list(dict.fromkeys(plugin.kind for plugin in registry().plugins() if plugin.id == id))


def find(kind: Kind, name: str) -> Plugin:
    plugins = installed(kind)
    matches = [plugin for plugin in plugins if plugin.id == name]
    if len(matches) > 1:
        raise LpcmError(f"two {kind} plugins have the id {name!r}: uninstall one")
    if not matches:
        other_kinds = kinds_of(name)
        but = f"; {name!r} is a {other_kinds[0]}" if other_kinds else ""
        known = ", ".join(plugin.id for plugin in plugins) or "none"
        raise LpcmError(f"the {kind} plugin {name!r} is not installed (installed: {known}){but}")
    return matches[0]
