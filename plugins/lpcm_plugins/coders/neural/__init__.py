"""The `neural` coder: a small integer network gives each value of an image its distribution (spec/neural.md).

taps      the network's inputs: differences around the cell, and what the NLMS filter found
mixture   its outputs, as a mixture of bells; and rANS under that distribution
passes    take an image through both, step by step
coder     the plugin, with its weights
"""
