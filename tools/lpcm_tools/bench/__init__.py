"""Sizes and times beside other codecs. Every figure comes from a real decode."""
