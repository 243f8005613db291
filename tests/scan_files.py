"""Small synthetic scan files of every kind, written by hand or by the public libraries."""

import io
import struct

import laspy
import lzf
import numpy as np
from plyfile import PlyData, PlyElement

from samples import cloud, xyz

FACES = np.array([([0, 1, 2],)], [("vertex_indices", "i4", 3)])


def pcd(body, fields="x y z", size="4 4 4", type="F F F", count="1 1 1", points=2, data="binary", grid=None):
    width, height = grid or (points, 1)
    lines = f"VERSION 0.7\nFIELDS {fields}\nSIZE {size}\nTYPE {type}\nCOUNT {count}\nWIDTH {width}\nHEIGHT {height}\n"
    return f"{lines}VIEWPOINT 1 2 3 0 1 0 0\nPOINTS {points}\nDATA {data}\n".encode() + body


def ply(elements, **options):
    PlyData([PlyElement.describe(values, name) for name, values in elements.items()], **options).write(
        file := io.BytesIO()
    )
    return file.getvalue()


def las(compressed=False):
    header = laspy.LasHeader(version="1.4", point_format=7)
    header.scales, header.offsets = [0.01, 0.01, 0.001], [691000, 4500000, 0]
    header.add_extra_dim(laspy.ExtraBytesParams("amplitude", "f4"))
    header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('PROJCS["UTM",AUTHORITY["EPSG","32632"]]'))
    data = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(300, header=header))
    data.x, data.y, data.z = (xyz(cloud(300)) + header.offsets).T
    data.amplitude, data.red, data.gps_time = np.linspace(0, 1, 300), np.arange(300), np.linspace(1e8, 1e8 + 1, 300)
    data.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("someone", 7, "a tail", b"tail bytes")])
    data.write(file := io.BytesIO(), do_compress=compressed)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def text_rows(spelling):
    np.savetxt(file := io.BytesIO(), xyz(cloud()), spelling)
    return file.getvalue()


def compressed_pcd():
    columns = np.round(xyz(cloud()).T).astype("<f4").tobytes()
    packed = b"".join(bytes([29]) + columns[at : at + 30] for at in range(0, len(columns), 30))  # literals alone
    assert lzf.decompress(packed, len(columns)) == columns
    return pcd(struct.pack("<II", len(packed), len(columns)) + packed, points=50, data="binary_compressed")


def with_lists(text):
    rows = [(*point, np.arange(number % 3, dtype="i4")) for number, point in enumerate(xyz(cloud()))]
    return ply({"vertex": np.array(rows, [("x", "f4"), ("y", "f4"), ("z", "f4"), ("seen", object)])}, text=text)


SCAN_FILES = {
    "a.bin": lambda: cloud().tobytes(),
    "rows.npy": lambda: npy(xyz(cloud())),
    "columns.npy": lambda: npy(np.asfortranarray(xyz(cloud()))),
    "fields.npy": lambda: npy(cloud()),
    "binary.pcd": lambda: pcd(xyz(cloud()).astype("<f4").tobytes(), points=50),
    "text.pcd": lambda: pcd(text_rows("%.6f"), points=50, data="ascii"),
    "compressed.pcd": compressed_pcd,
    "binary.ply": lambda: ply({"vertex": cloud(), "face": FACES}),
    "text.ply": lambda: ply({"vertex": cloud(), "face": FACES}, text=True),
    "lists.ply": lambda: with_lists(text=False),
    "text lists.ply": lambda: with_lists(text=True),
    "a.las": las,
    "a.laz": lambda: las(compressed=True),
}
