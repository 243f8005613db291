"""Makes the conformance streams with the codec: python -m making, from this folder's parent.

Streams are frozen, so it writes only those that are not there yet. All their data is synthetic.
"""
