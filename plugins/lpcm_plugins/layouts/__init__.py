"""Layouts: from points to planes of integers, and back."""
