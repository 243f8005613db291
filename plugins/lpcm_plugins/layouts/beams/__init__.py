"""The layout of a spinning sensor: rows are lasers and columns are firings (spec/beams.md)."""
