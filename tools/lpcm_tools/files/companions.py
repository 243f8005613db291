"""Files that belong to another, such as a database's log. They are stored with it, and replaced with it."""

from lpcm_core.registry import Plugin, installed


def companions_of(name: str, plugins: list[Plugin] | None = None) -> list[str]:
    """The names that a file's companions would have. Give the format `plugins` to ask for many files."""
    plugins = installed("format") if plugins is None else plugins
    readers = (plugin for plugin in plugins if plugin.companions and name.lower().endswith(plugin.suffixes))
    return [name + ending for plugin in readers for ending in plugin.companions]
