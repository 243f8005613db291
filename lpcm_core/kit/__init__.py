"""What plugins may build on, beside the contracts. docs/plugins.md lists it."""
