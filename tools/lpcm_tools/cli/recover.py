"""lpcm recover."""

from ..progress import shown
from . import options as o
from .printing import note, plural, print_json, printable, results_beside, size_text


def command(file: o.File, output: o.Output, json: o.Json = False, force: o.Force = False) -> int:
    """Save what is whole in a cut or damaged file. Exits 0 if all was saved, 3 if part was, 1 if nothing was."""
    from .. import recovering

    recovery = recovering.recover(file, output, force=force, progress=shown)
    with results_beside(output):
        if json:
            print_json(recovery)
        else:
            for line in recovery.damage:
                note(line)
            attached = recovery.saved_attachment_bytes
            others = f", and {size_text(attached)} of attachments, packets included" if attached else ""
            print(f"saved {plural(recovery.saved_scans, 'scan')}{others}")
            for name, numbers in recovery.lost_scans.items():
                print(f"lost from track {printable(repr(name))}: scans {', '.join(map(str, numbers))}")
            for path in recovery.lost_attachments:
                print(f"lost, or kept only in part: {printable(path)}")
            if not recovery.end_known:
                print("the file's index is missing: whatever followed its last whole record is lost")
    return 0 if recovery.complete else 3
