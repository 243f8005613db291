"""The main job, end to end, on a simulated drive."""

from pathlib import Path

from .decoding import decode
from .encoding import encode
from .files.poses import pose_lines
from .progress import Progress
from .simulator import SimulatedSensor, simulate_drive

STORED = "demo.lpcm"
SENSOR = SimulatedSensor(lasers=64, firings=2000, elevations_deg=(2, -24.8), order="laser", uneven=True)


def write_drive(folder: Path, count: int, sensor: SimulatedSensor = SENSOR) -> None:
    """A folder of KITTI-style scans, with their poses and stamps."""
    (folder / "scans").mkdir(parents=True)
    poses, stamps = [], []
    for scan in simulate_drive(count, sensor):
        scan.points.tofile(folder / "scans" / scan.name)
        poses.append(scan.pose)
        stamps.append(scan.stamp_ns or 0)
    (folder / "poses.txt").write_text("".join(f"{line}\n" for line in pose_lines(poses, stamps, tum=False)))
    (folder / "times.txt").write_text("".join(f"{stamp / 1e9:.6f}\n" for stamp in stamps))


def run_demo(folder: Path, count: int, progress: Progress) -> tuple[int, bool]:
    """Fill `folder` with a drive, its LPCM file and a restored copy. Returns its size, and if the copy is exact."""
    drive, stored, restored = folder / "drive", folder / STORED, folder / "restored"
    write_drive(drive, count)
    size = encode(drive, stored, progress=progress)
    decode(stored, restored, progress=progress)
    files = [path for path in drive.rglob("*") if path.is_file()]
    return size, all(path.read_bytes() == (restored / path.relative_to(drive)).read_bytes() for path in files)
