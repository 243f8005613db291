"""Every column but x, y and z (spec/fields.md).

A `mapping` turns a column's values into small integers. A `regression` may take off what the grid already tells. The
rest is an image on the part's cells, which `coding` writes and reads. `choice` finds the best of these for a sensor.
"""
