"""Formats: the files that users have."""
