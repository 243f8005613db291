"""Coders: from planes to bytes, and back."""
