"""The file's records and tables (spec/container.md). Nothing here needs numba or a plugin."""
