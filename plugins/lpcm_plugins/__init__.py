"""The built-in plugins. They register as any package's do, through the entry-point group `lpcm`."""

import functools
from typing import Any

from lpcm_core.registry import Kind, Plugin, hookimpl


def _plugin(kind: Kind, id: str, factory: str, summary: str, **details: Any) -> Plugin:
    """`factory` lies in the package of its kind, and is imported only when the plugin is used."""
    return Plugin(kind, id, f"{__name__}.{kind}s.{factory}", summary, **details)


@hookimpl
def lpcm_plugins() -> list[Plugin]:
    return list(_built_in())


@functools.cache
def _built_in() -> list[Plugin]:
    """Made once, since every choice of a plugin asks for them."""
    return [
        _plugin("format", "bin", "bin:Bin", "KITTI, nuScenes and other bare records", suffixes=(".bin",)),
        _plugin("format", "npy", "npy:Npy", "NumPy arrays", suffixes=(".npy",)),
        _plugin("format", "npz", "npz:Npz", "NumPy's zip files of arrays", suffixes=(".npz",)),
        _plugin("format", "feather", "feather:Feather", "Feather tables, as of Argoverse 2", suffixes=(".feather",)),
        _plugin("format", "pcd", "pcd:Pcd", "PCD: ascii, binary, compressed", suffixes=(".pcd",)),
        _plugin("format", "ply", "ply:Ply", "PLY: ascii and binary", suffixes=(".ply",)),
        _plugin("format", "las", "las:Las", "LAS and LAZ, 1.2 to 1.4", suffixes=(".las", ".laz")),
        _plugin("format", "bag", "bags.ros1:Ros1", "ROS 1 bags", suffixes=(".bag",), also_reads=(".bag.active",)),
        _plugin(
            "format",
            "mcap",
            "bags.mcap:Mcap",
            "MCAP, bare or of a ROS 2 bag",
            suffixes=(".mcap",),
            also_reads=(".mcap.zstd",),
        ),
        _plugin(
            "format",
            "db3",
            "bags.sqlite:Sqlite",
            "ROS 2 bags in SQLite",
            suffixes=(".db3",),
            also_reads=(".db3.zstd",),
            companions=("-wal", "-shm", "-journal"),
            exports_as="mcap",  # as ROS 2 itself now does
        ),
        _plugin(
            "format",
            "pcap",
            "captures.capture:Capture",
            "pcap and pcapng captures of packets",
            suffixes=(".pcap", ".pcapng"),
            also_reads=(".pcap#", ".pcapng#", ".cap"),
            exports_as="npy",  # it has no scans of its own
        ),
        _plugin("dataset", "kitti", "kitti:Kitti", "stamps, camera poses and oxts records"),
        _plugin("dataset", "semantickitti", "semantickitti:SemanticKitti", "labels"),
        _plugin("dataset", "nuscenes", "nuscenes:NuScenes", "the ending of its scans' names"),
        _plugin("dataset", "argoverse", "argoverse:Argoverse", "poses, of versions 1 and 2"),
        _plugin("layout", "beams", "beams.layout:Beams", "a spinning sensor's lasers and firings"),
        _plugin("layout", "ray-table", "ray_table.layout:RayTableLayout", "rays that are the same in every scan"),
        _plugin("layout", "sequence", "sequence.layout:Sequence", "any cloud, along its order"),
        _plugin("predictor", "plane-sphere", "plane_sphere:PlaneSphere", "intra: fitted surfaces"),
        _plugin("predictor", "pose-warp", "pose_warp:PoseWarp", "inter: neighbours, moved"),
        _plugin("predictor", "voxel-flow", "voxel_flow:VoxelFlow", "inter: a learned blend of them"),
        _plugin("coder", "neural", "neural.coder:Neural", "rANS with a learned distribution for each value"),
        _plugin("coder", "rans", "rans.coder:Rans", "rANS with a table for each context"),
        _plugin("coder", "rans16", "rans16.coder:Rans16", "the same, twice as fast where values fit 16 bits"),
        _plugin("coder", "ppmd", "compressors:Ppmd", "PPMd variant I (order, memory_mb, gap)"),
        _plugin("coder", "zstd", "compressors:Zstd", "Zstandard (level)"),
        _plugin("coder", "lz4", "compressors:Lz4", "LZ4 (level)"),
        _plugin("coder", "deflate", "compressors:Deflate", "Deflate (level)"),
        _plugin("coder", "brotli", "compressors:Brotli", "Brotli (level)"),
    ]
