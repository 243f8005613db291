"""The conformance streams and their runner (spec/conformance.md). Nothing here imports the codec."""

from .runner import Result, run_streams

__all__ = ["Result", "run_streams"]
