"""The format's limits (spec/container.md, "Limits"). Each is checked before memory is taken for it."""

SCAN_POINTS = 1 << 31
PART_POINTS = 1 << 22
CELLS_PER_POINT = 64  # a grid may be this sparse, beyond FREE_CELLS
FREE_CELLS = 1 << 16
PART_CELLS = 1 << 24
GRID_ROWS = 1024
GRID_LAYERS = 8
FIELDS = 1024
POINT_BYTES = 4096
DIMENSIONS = 8
RECORD_BYTES = 1 << 36
RESOURCE_BYTES = 1 << 24
SOURCE_BYTES = 1 << 28  # a scan's header and trailer together
CHUNK_BYTES = 1 << 24
TABLE_BYTES = 1 << 29
GOP_FRAMES = 256
REFERENCES = 4
PREDICTED_PARTS = 4  # later frames refer to a frame's first parts only
GUIDES = 8
EARLIER_PLANES = 4
FIELD_DEPTH = 32
PLAIN_BYTES = 1 << 26  # of a chunk of packets
PACKET_GROUPS = 1024
PACKET_BYTES = 1 << 17
PACKET_FIELDS = 64
PACKET_LASERS = 1 << 15
PACKET_CHECKSUMS = 64
RECIPE_NUMBER = (1 << 62) - 1


def grid_cells(points: int) -> int:
    """The most cells that a grid for so many points may have."""
    return min(PART_CELLS, FREE_CELLS + CELLS_PER_POINT * points)
