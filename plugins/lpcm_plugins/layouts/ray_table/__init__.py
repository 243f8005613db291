"""The layout of a sensor whose rays are the same in every scan: a 2D scanner, or solid state (spec/ray-table.md).

table      is the model: a vector for each ray, and a lattice of ranges
matching   finds each point's ray
learning   makes a table from some scans
layout     is the plugin
"""
