"""The `rans` coder."""
