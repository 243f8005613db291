"""The layout of a spinning sensor: rows are lasers, columns are firings and layers are echoes.

Such a sensor measures along known rays, so three coordinates come down to one integer, the range.

This folder is what a decoder needs. In the order of spec/beams.md:

    layout.py       the plugin
    calibration.py  "The calibration"
    part.py         "A part", with head.py for steps 1 to 3 and no_returns.py for steps 7 and 11
    order.py        "The order", with lehmer.py
    casting.py      "Casting", with headings.py for the sines and blocks.py for each point's laser constants
    decimals.py     "Rounding to decimals"
    motion.py       "Motion"
    surface.py      "Rays"

`encoder/` goes from points to cells, and `fit/` from one scan to a calibration. Decoding imports neither.
"""
