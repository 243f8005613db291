"""The built-in plugins. They register as any package's do, through the entry-point group `lpcm`."""

from lpcm_core.registry import Plugin, hookimpl

_HERE = "lpcm_plugins"


@hookimpl
def lpcm_plugins() -> list[Plugin]:
    return [
        Plugin("layout", "beams", f"{_HERE}.layouts.beams.layout:Beams", "a spinning sensor's lasers and firings"),
        Plugin("layout", "sequence", f"{_HERE}.layouts.sequence.layout:Sequence", "any cloud, along its order"),
        Plugin("coder", "rans", f"{_HERE}.coders.rans:Rans", "rANS with a table for each context"),
        Plugin("coder", "ppmd", f"{_HERE}.coders.compressors:Ppmd", "PPMd variant I (order, memory_mb)"),
        Plugin("coder", "zstd", f"{_HERE}.coders.compressors:Zstd", "Zstandard (level)"),
        Plugin("coder", "lz4", f"{_HERE}.coders.compressors:Lz4", "LZ4 (level)"),
        Plugin("coder", "deflate", f"{_HERE}.coders.compressors:Deflate", "Deflate (level)"),
        Plugin("coder", "brotli", f"{_HERE}.coders.compressors:Brotli", "Brotli (level)"),
    ]
