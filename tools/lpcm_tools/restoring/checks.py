"""What restoring does when a file does not come out as its entry says."""

import logging

from lpcm_core.errors import DamagedError

log = logging.getLogger("lpcm")


def check_hash(path: str, found: bytes, stored: bytes) -> None:
    if found != stored:
        raise DamagedError(f"{path} does not come back as it was stored: its hash differs")


def report_loss(path: str, loss: str, is_expected: bool) -> None:
    """A loss is expected only in an archive that `recover` wrote, or that was copied in part."""
    if not is_expected:
        raise DamagedError(f"damaged file: {path} {loss}")
    log.warning("%s %s", path, loss)
