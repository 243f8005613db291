"""The built-in plugins. They register as any package's do, through the entry-point group `lpcm`."""

from lpcm_core.registry import Plugin, hookimpl

_HERE = "lpcm_plugins"


@hookimpl
def lpcm_plugins() -> list[Plugin]:
    return [
        Plugin("format", "bin", f"{_HERE}.formats.bin:Bin", "KITTI, nuScenes and other bare records", 1, (".bin",)),
        Plugin("format", "npy", f"{_HERE}.formats.npy:Npy", "NumPy arrays", 1, (".npy",)),
        Plugin("format", "pcd", f"{_HERE}.formats.pcd:Pcd", "PCD: ascii, binary, compressed", 1, (".pcd",)),
        Plugin("format", "ply", f"{_HERE}.formats.ply:Ply", "PLY: ascii and binary", 1, (".ply",)),
        Plugin("format", "las", f"{_HERE}.formats.las:Las", "LAS and LAZ, 1.2 to 1.4", 1, (".las", ".laz")),
        Plugin(
            "format", "bag", f"{_HERE}.formats.bags.ros1:Ros1", "ROS 1 bags", 1, (".bag",), also_reads=(".bag.active",)
        ),
        Plugin(
            "format",
            "mcap",
            f"{_HERE}.formats.bags.mcap:Mcap",
            "MCAP, bare or of a ROS 2 bag",
            1,
            (".mcap",),
            also_reads=(".mcap.zstd",),
        ),
        Plugin(
            "format",
            "db3",
            f"{_HERE}.formats.bags.sqlite:Sqlite",
            "ROS 2 bags in SQLite",
            1,
            (".db3",),
            also_reads=(".db3.zstd",),
            companions=("-wal", "-shm", "-journal"),
        ),
        Plugin("layout", "beams", f"{_HERE}.layouts.beams.layout:Beams", "a spinning sensor's lasers and firings"),
        Plugin("layout", "sequence", f"{_HERE}.layouts.sequence.layout:Sequence", "any cloud, along its order"),
        Plugin("predictor", "plane-sphere", f"{_HERE}.predictors.plane_sphere:PlaneSphere", "intra: fitted surfaces"),
        Plugin("predictor", "pose-warp", f"{_HERE}.predictors.pose_warp:PoseWarp", "inter: neighbours, moved"),
        Plugin("predictor", "voxel-flow", f"{_HERE}.predictors.voxel_flow:VoxelFlow", "inter: a learned blend of them"),
        Plugin(
            "coder", "neural", f"{_HERE}.coders.neural.coder:Neural", "rANS with a learned distribution for each value"
        ),
        Plugin("coder", "rans", f"{_HERE}.coders.rans.coder:Rans", "rANS with a table for each context"),
        Plugin("coder", "ppmd", f"{_HERE}.coders.compressors:Ppmd", "PPMd variant I (order, memory_mb, gap)"),
        Plugin("coder", "zstd", f"{_HERE}.coders.compressors:Zstd", "Zstandard (level)"),
        Plugin("coder", "lz4", f"{_HERE}.coders.compressors:Lz4", "LZ4 (level)"),
        Plugin("coder", "deflate", f"{_HERE}.coders.compressors:Deflate", "Deflate (level)"),
        Plugin("coder", "brotli", f"{_HERE}.coders.compressors:Brotli", "Brotli (level)"),
    ]
