"""From an archive back to the files that it stores. `decode` and `verify` both go through this, and only this."""
