"""The layout for any cloud: its points in their own order, cut into rows (spec/sequence.md)."""
