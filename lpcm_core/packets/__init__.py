"""Raw packets, byte for byte (spec/packets.md). They are a better way to compress a chunk, and never become points.

runs          says where the packets of a stream lie among other bytes
description   says what a packet's bytes are: checksums, cells and numbers. It names no maker
checksums     cancels each checksum against the bytes that it covers
images        makes an image of each field of the cells, for the same coders as a scan's
sequences     codes counters, times and angles by their differences
group         takes like packets through those three, both ways
chunk         does so for all the groups of a chunk, and leaves its other bytes to zstd
search        finds a description. Only an encoder needs it
"""
