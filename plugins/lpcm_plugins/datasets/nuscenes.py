"""nuScenes names its scans NAME.pcd.bin, and that ending is all that tells its tools of the fifth field."""

from lpcm_core.contracts import Dataset
from lpcm_core.scans import Scan

FIELDS = ("x", "y", "z", "intensity", "ring")


class NuScenes(Dataset):
    def suffix(self, scan: Scan, format: str) -> str | None:
        is_own = format == "bin" and scan.points.dtype.names == FIELDS and not scan.header
        return ".pcd.bin" if is_own else None
