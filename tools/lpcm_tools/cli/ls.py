"""lpcm ls."""

from typing import TYPE_CHECKING, Any

from . import options as o
from .printing import packets_row, print_json, print_table, printable

if TYPE_CHECKING:
    from ..listing import ListedPath


def command(file: o.File, json: o.Json = False) -> None:
    """List the stored paths, whether each comes back byte for byte, and each recording's topics and packets."""
    from ..listing import list_paths

    paths = list_paths(file)
    if json:
        print_json([_entry(each) for each in paths])
        return
    width = max((len(f"{each.size or 0:,}") for each in paths), default=0)
    for each in paths:
        size = "?" if each.size is None else f"{each.size:,}"
        columns = f"{size:>{width}}  {'exact' if each.exact else '':5}  "
        print(columns + printable(f"{each.path} -> {each.link}" if each.link else each.path))
        topics = [(topic.name, topic.type, f"{topic.count:,}") for topic in each.topics or ()]
        print_table(topics, indent=" " * (len(columns) + 2))
        print_table([packets_row(stream) for stream in each.packets or ()], indent=" " * (len(columns) + 2))


def _entry(listed: ListedPath) -> dict[str, Any]:
    """What does not apply is left out, but a size that is unknown is null."""
    return {name: value for name, value in vars(listed).items() if value is not None or name == "size"}
