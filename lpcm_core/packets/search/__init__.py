"""Finds a description from a sample of packets. Every choice is settled by coding the sample, or by estimating that.

planner     remembers each stream's description, and asks for a new one when its packets change
describing  runs the steps below, and keeps the smallest of the rival results
checks      finds checksums
known       gives the cells of the packets that are in its table
grids       finds cells from the periods of the bytes alone
cutting     cuts a cell into fields, and finds how many lasers the cells go to
relations   finds what each field is best predicted from
rows        finds the lasers' order by elevation, and their stagger in azimuth
numbers     finds the counters, times and angles among the other bytes
trials      says what something costs
"""
