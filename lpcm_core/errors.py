"""The errors that a file or an input can cause."""


class LpcmError(Exception):
    """An input, an option or a file is at fault. The message names the cause."""


class DamagedError(LpcmError):
    """The bytes of a file break the format."""


def require(condition: object, fault: str) -> None:
    """Refuse a file in which `condition` does not hold."""
    if not condition:
        raise DamagedError(f"damaged file: {fault}")
