"""Integer networks: their weights, and the one runtime that all of them use (spec/networks.md)."""
