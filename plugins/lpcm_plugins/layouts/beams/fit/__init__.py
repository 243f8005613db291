"""Finds a spinning sensor from the points of one scan. Only the encoder runs this."""
