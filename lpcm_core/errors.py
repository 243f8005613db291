"""The errors that a file or an input can cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class LpcmError(Exception):
    """An input, an option or a file is at fault. The message names the cause."""


class DamagedError(LpcmError):
    """The bytes of a file break the format."""


class NoScans(LpcmError):
    """A whole file that holds no scans. It is kept as it is."""


class NoFit(Exception):
    """A layout's search has given up on a cloud. Any other exception from a search is a bug."""


class OptionError(LpcmError):
    """An option cannot be met. It stops the command, whereas a broken file is only kept as it is."""


@contextmanager
def missing_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into the command that mends it."""
    try:
        yield
    except ImportError as fault:
        raise LpcmError(f"{fault}; install it with: pip install 'lpcm[{extra}]'") from fault


def require(condition: object, fault: str) -> None:
    """Refuse a file in which `condition` does not hold."""
    if not condition:
        raise DamagedError(f"damaged file: {fault}")
