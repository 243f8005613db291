"""Optional hooks for a layout, predictor or coder that has a model, such as a calibration or a network's weights."""

from typing import Protocol, Self, runtime_checkable


@runtime_checkable
class HasModel(Protocol):
    """The file stores `data` once, for all the frames that use this plugin."""

    data: bytes


@runtime_checkable
class Restorable(Protocol):
    def restore(self, version: int, data: bytes) -> Self:
        """The copy of this plugin that decodes a file: `version` wrote it, and stored `data`."""


@runtime_checkable
class Described(Protocol):
    def describe(self) -> str:
        """The model in one line, which the file stores and `lpcm info` shows."""


@runtime_checkable
class Trainable(Protocol):
    def with_weights(self, name: str, data: bytes) -> Self | None:
        """A copy that runs the weights of a file given with `--weights`, or None if it has no network of that name."""
