"""Finds a description from a sample of packets. Every choice is settled by coding the sample, or by estimating that.

planner     remembers each stream's description, and asks for a new one when its packets change
describing  runs the steps below, and keeps the smallest of the rival results
checks      finds checksums
rivals      narrows down the cells that the next four propose
known       gives the cells of the packets that are in its table
periods     finds the strides of cells and of blocks, from the bytes alone
grids       finds where such cells lie
cutting     cuts a cell into fields, and finds how many lasers the cells go to
relations   finds what each field is best predicted from
rows        finds the lasers' order by elevation, and their stagger in azimuth
numbers     finds the counters, times and angles among the other bytes
trials      says what something costs
"""
