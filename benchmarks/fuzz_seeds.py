"""The small synthetic files that `fuzz.py parsers` edits: one for each parser of packets, messages and tables."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import feather

from lpcm_plugins.formats.bags.clouds import CLOUD
from lpcm_tools.packet_simulator import frames_of, pcap_of, pcapng_of, simulate_packets

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import cloud_messages
from recordings import START_NS, Message, write_recording
from samples import cloud


def write_seeds(folder: Path) -> None:
    _captures(folder)
    _bags(folder)
    points = cloud(120)
    columns = {name: points[name] for name in points.dtype.names}
    for codec in ("uncompressed", "lz4"):
        feather.write_feather(pa.table(columns), folder / f"{codec}.feather", codec)
    np.savez(folder / "stored.npz", points=points, pose=np.eye(4))
    np.savez_compressed(folder / "deflated.npz", **columns)


def _captures(folder: Path) -> None:
    """The short ones are too short for a search, and so quick."""
    packets = simulate_packets(20)
    (folder / "searched.pcap").write_bytes(pcap_of(frames_of(packets)))
    for name, capture_of in (("pcap", pcap_of), ("pcapng", pcapng_of)):
        for number, order in enumerate("<>"):
            (folder / f"{number}.{name}").write_bytes(capture_of(frames_of(packets[:10, :60], mtu=60), order))


def _bags(folder: Path) -> None:
    for kind in ("bag", "mcap", "db3"):
        encoding = cloud_messages.encoding_of(kind)
        livox = cloud_messages.message_of(
            cloud(40, cloud_messages.LIVOX_POINT), START_NS, cloud_messages.LIVOX, encoding
        )
        foxglove = cloud_messages.message_of(cloud(40), START_NS, cloud_messages.FOXGLOVE, encoding, topic="/other")
        write_recording(kind, folder / "dialects", [livox, foxglove])
        write_recording(kind, folder / "joined", cloud_messages.packets_of([cloud(160)], 8, encoding, CLOUD, 10**7))
        turn = (
            bytes([0, 1, 0, 0] + [0] * 8 + [4, 0, 0, 0, *b"top\0", 9, 0, 0, 0]) + simulate_packets(9)[:, :300].tobytes()
        )
        write_recording(kind, folder / "turn", [Message("/raw", "std_msgs/msg/UInt8MultiArray", START_NS, turn)])
    cloud_messages.write_protobuf(
        folder / "protobuf.mcap", [("/lidar", START_NS, cloud_messages.protobuf_of(cloud(40)))]
    )
