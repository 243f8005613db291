"""Every column but x, y and z (spec/fields.md)."""
