"""Which format reads a file."""

import posixpath
import re
from collections.abc import Sequence

from lpcm_core.registry import Plugin, installed

from .trees import matches

TRAILING_NUMBER = re.compile(r"[0-9]+$")  # as tcpdump gives each file of a long capture


class Formats:
    """Files whose paths match one of the patterns in `attach` have none."""

    def __init__(self, attach: Sequence[str] = ()) -> None:
        plugins = installed("format")
        self.suffixes = [suffix for plugin in plugins for suffix in plugin.suffixes]
        self._plugins = {ending: plugin for plugin in plugins for ending in (*plugin.suffixes, *plugin.also_reads)}
        self._attach = attach

    def of(self, name: str) -> Plugin | None:
        base = posixpath.basename(name).lower()
        if base.startswith("._") or any(matches(name, pattern) for pattern in self._attach):  # "._" is macOS's own
            return None
        base = base if base.endswith(tuple(self._plugins)) else TRAILING_NUMBER.sub("#", base)
        endings = (base[at:] for at in range(1, len(base)) if base[at] == ".")  # the longest first
        return next((self._plugins[ending] for ending in endings if ending in self._plugins), None)
