"""registry.md, and container.md, "Plugin": from a plugin record to the code that it names."""

import json
from collections.abc import Callable
from typing import Any

from . import byte_coders, predictors, rans, rans16, sequence
from .arithmetic import Reader, inflate, refusing, require
from .beams import Beams
from .neural import Neural
from .ray_table import RayTable

# Each makes a layout, a coder or a predictor from the plugin's parameters and data. All are at version 1.
PLUGINS: dict[tuple[str, str], Callable[[dict[str, Any], bytes], Any]] = {
    ("layout", "sequence"): lambda parameters, data: sequence.decode,
    ("layout", "beams"): lambda parameters, data: Beams(data).decode,
    ("layout", "ray-table"): lambda parameters, data: RayTable(data).decode,
    ("coder", "rans"): lambda parameters, data: rans.decode,
    ("coder", "rans16"): lambda parameters, data: rans16.decode,
    ("coder", "ppmd"): lambda parameters, data: byte_coders.ByteCoder(byte_coders.Ppmd(parameters).expand).decode,
    ("coder", "zstd"): lambda parameters, data: byte_coders.ByteCoder(byte_coders.expand_zstd).decode,
    ("coder", "lz4"): lambda parameters, data: byte_coders.ByteCoder(byte_coders.expand_lz4).decode,
    ("coder", "deflate"): lambda parameters, data: byte_coders.ByteCoder(inflate).decode,
    ("coder", "brotli"): lambda parameters, data: byte_coders.ByteCoder(byte_coders.expand_brotli).decode,
    ("coder", "neural"): lambda parameters, data: Neural(data).decode,
    ("predictor", "plane-sphere"): lambda parameters, data: predictors.plane_sphere,
    ("predictor", "pose-warp"): lambda parameters, data: predictors.pose_warp,
    ("predictor", "voxel-flow"): lambda parameters, data: predictors.VoxelFlow(parameters, data).predict,
}


class Plugin:
    """A plugin record. Its id, version and data matter only once a frame or a record of packets names it."""

    def __init__(self, reader: Reader) -> None:
        self.kind, self.id, self.version = reader.text(), reader.text(), reader.count()
        parameters, _summary, self.data = reader.text(), reader.text(), reader.blob()
        require(self.kind in ("layout", "predictor", "coder", "format"), f"a plugin is of the kind {self.kind!r}")
        with refusing("a plugin's parameters are not JSON", ValueError, RecursionError):
            self.parameters = json.loads(parameters or "{}")
        require(isinstance(self.parameters, dict), "a plugin's parameters are not an object")
        self.code: Any = None

    def use(self, kind: str) -> Any:
        require(self.kind == kind, f"a record names the {self.kind} {self.id!r} as its {kind}")
        require((kind, self.id) in PLUGINS, f"the file needs the {kind} {self.id!r}")
        require(self.version <= 1, f"the file needs version {self.version} of the {kind} {self.id!r}")
        self.code = self.code or PLUGINS[kind, self.id](self.parameters, self.data)
        return self.code
