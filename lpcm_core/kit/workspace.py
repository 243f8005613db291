"""Memory that each thread keeps between calls, for a kernel's working state."""

import functools
import threading
from collections.abc import Callable


def per_thread[Workspace](make: Callable[[], Workspace]) -> Callable[[], Workspace]:
    """Make a workspace once for each thread that asks. It holds whatever its last use left in it."""
    made = threading.local()

    @functools.wraps(make)
    def workspace() -> Workspace:
        if not hasattr(made, "workspace"):
            made.workspace = make()
        return made.workspace

    return workspace
