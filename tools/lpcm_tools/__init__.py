"""The `lpcm` command and the functions behind it. docs/api.md lists those that are public."""
