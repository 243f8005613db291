"""The `neural` coder."""
